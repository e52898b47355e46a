"""Turns a workload into a callable step for each peer, the way a user who wants speed would."""

from collections.abc import Callable
from functools import reduce
from types import SimpleNamespace
from typing import Any

import numpy as np
from workloads import Arrays, Workload

Step = Callable[[], Any]
LOOP = 100  # steps per call for the "-loop" peers, which keeps Python out of the timing


def functions(module: Any, **rest: Any) -> SimpleNamespace:
    same = {name: getattr(module, name) for name in ("exp", "log", "sin", "sqrt", "tanh", "sum", "mean")}
    return SimpleNamespace(**same, abs=abs, **rest)


def plain_batch_norm(x: Any, gamma: Any, beta: Any, mean: Any, var: Any) -> Any:
    def spread(v: Any) -> Any:
        return v[None, :, None, None]

    if mean is None:
        mean = x.mean(axis=(0, 2, 3))
        var = ((x - spread(mean)) ** 2).mean(axis=(0, 2, 3))
    return (x - spread(mean)) * spread(gamma / (var + np.float32(1e-5)) ** 0.5) + spread(beta)


def plain_layer_norm(x: Any, gamma: Any, beta: Any) -> Any:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / ((centred**2).mean(axis=-1, keepdims=True) + np.float32(1e-5)) ** 0.5 * gamma + beta


def symbolic_step(lib: Any, xp: SimpleNamespace, work: Workload, mode: str) -> Step:
    def fold(step: Callable, state: tuple, sequence: Any) -> list:
        history, _ = lib.scan(lambda x, *s: list(step(s, x)), sequences=[sequence], outputs_info=list(state))
        return [h[-1] for h in history]

    xp.fold = fold
    params = {k: lib.shared(v) for k, v in work.params.items()}
    loss = work.loss(xp, params, {k: lib.shared(v) for k, v in work.data.items()})
    updates = []
    if work.rate:
        for p, g in zip(params.values(), lib.grad(loss, list(params.values()))):
            number = np.dtype(p.dtype).type
            if work.momentum:
                velocity = lib.shared(np.zeros_like(p.get_value()))
                g = number(work.momentum) * velocity + g
                updates.append((velocity, g.astype(p.dtype)))
            updates.append((p, (p - number(work.rate) * g).astype(p.dtype)))
    step = lib.function([], lib.Out(loss, borrow=True), updates=updates, mode=mode)
    step.trust_input = True
    return step


def theano_step(work: Workload) -> Step:
    import theano
    import theano.tensor as t

    def logsumexp(x: Any, axis: int) -> Any:
        top = theano.gradient.zero_grad(x.max(axis=axis, keepdims=True))
        return t.log(t.sum(t.exp(x - top), axis=axis)) + top.sum(axis=axis)

    def conv2d(x: Any, w: Any, pad: int) -> Any:
        return t.nnet.conv2d(x, w, border_mode=pad, filter_flip=False)

    xp = functions(t, dot=t.dot, sigmoid=t.nnet.sigmoid, relu=t.nnet.relu, log_softmax=t.nnet.logsoftmax,
                   logsumexp=logsumexp, conv2d=conv2d, batch_norm=plain_batch_norm)
    return symbolic_step(theano, xp, work, "FAST_RUN")


def pytensor_step(work: Workload, mode: str) -> Step:
    import pytensor
    import pytensor.tensor as t

    xp = functions(t, dot=t.dot, sigmoid=t.sigmoid, logsumexp=t.logsumexp,
                   log_softmax=lambda x: t.special.log_softmax(x, axis=-1))
    return symbolic_step(pytensor, xp, work, mode)


def jax_step(work: Workload, repeat: int) -> Step:
    import jax
    import jax.numpy as jnp

    def causal_attention(q: Any, k: Any, v: Any) -> Any:
        scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
        return jax.nn.softmax(jnp.where(jnp.tri(q.shape[-2], dtype=bool), scores, -jnp.inf)) @ v

    jax.config.update("jax_enable_x64", True)
    xp = functions(
        jnp, dot=jnp.dot, sigmoid=jax.nn.sigmoid, relu=jax.nn.relu, log_softmax=jax.nn.log_softmax,
        logsumexp=jax.nn.logsumexp, batch_norm=plain_batch_norm,
        conv2d=lambda x, w, pad: jax.lax.conv(x, w, (1, 1), "SAME"),
        fold=lambda step, state, xs: jax.lax.scan(lambda s, x: (step(s, x), None), state, xs)[0],
        iterate=lambda step, state, count: jax.lax.fori_loop(0, count, lambda _, s: step(s), state),
        layer_norm=plain_layer_norm, causal_attention=causal_attention,
        gelu=lambda x: jax.nn.gelu(x, approximate=False), add_inside=lambda u, change: u + jnp.pad(change, 1),
    )
    params, data = jax.device_put((work.params, work.data))
    if not work.rate:
        forward = jax.jit(lambda p, d: work.loss(xp, p, d))
        return lambda: forward(params, data).block_until_ready()

    def once(state: tuple, d: Arrays) -> tuple:
        p, velocity = state
        loss, g = jax.value_and_grad(lambda p: work.loss(xp, p, d))(p)
        if work.momentum:
            g = velocity = jax.tree.map(lambda v, g: work.momentum * v + g, velocity, g)
        return (jax.tree.map(lambda p, g: p - work.rate * g, p, g), velocity), loss

    def many(state: tuple, d: Arrays) -> tuple:
        return jax.lax.scan(lambda s, _: once(s, d), state, length=repeat)

    compiled = jax.jit(many if repeat > 1 else once, donate_argnums=0)
    state = (params, jax.tree.map(jnp.zeros_like, params) if work.momentum else None)

    def step() -> Any:
        nonlocal state
        state, loss = compiled(state, data)
        return loss.block_until_ready()

    return step


def torch_model(work: Workload, device: str = "cpu") -> Any:
    import torch
    import torch.nn.functional as f

    def tensor(value: np.ndarray) -> Any:
        t = torch.from_numpy(value).to(device)
        return t.contiguous(memory_format=torch.channels_last) if t.dim() == 4 else t

    xp = functions(
        torch, dot=torch.matmul, sigmoid=torch.sigmoid, relu=torch.relu, logsumexp=torch.logsumexp,
        log_softmax=lambda x: f.log_softmax(x, -1), fold=lambda step, state, xs: reduce(step, xs.unbind(), state),
        conv2d=lambda x, w, pad: f.conv2d(x, w, padding=pad),
        batch_norm=lambda x, gamma, beta, mean, var: f.batch_norm(x, mean, var, gamma, beta, training=mean is None),
        iterate=lambda step, state, count: reduce(lambda s, _: step(s), range(count), state),
        layer_norm=lambda x, gamma, beta: f.layer_norm(x, gamma.shape, gamma, beta),
        causal_attention=lambda q, k, v: f.scaled_dot_product_attention(q, k, v, is_causal=True),
        gelu=f.gelu, add_inside=lambda u, change: u + f.pad(change, (1, 1, 1, 1)),
    )

    class Model(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.data = [tensor(v) for v in work.data.values()]
            params = (torch.nn.Parameter(tensor(v), bool(work.rate)) for v in work.params.values())
            self.params = torch.nn.ParameterList(params)

        def forward(self, *data: Any) -> Any:
            return work.loss(xp, dict(zip(work.params, self.params)), dict(zip(work.data, data)))

    return Model().eval()


def torch_step(work: Workload, compiled: bool, device: str = "cpu", cuda_graphs: bool = False) -> Step:
    import torch

    model = torch_model(work, device)
    params = list(model.params)
    options = {"freezing": not work.rate, "triton.cudagraphs": cuda_graphs}
    forward = torch.compile(model, options=options) if compiled else model
    if not work.rate:
        return torch.no_grad()(lambda: forward(*model.data))
    velocity = [torch.zeros_like(p) for p in params]

    def step() -> Any:
        loss = forward(*model.data)
        grads = torch.autograd.grad(loss, params)
        with torch.no_grad():
            if work.momentum:
                torch._foreach_mul_(velocity, work.momentum)
                torch._foreach_add_(velocity, grads)
            torch._foreach_add_(params, velocity if work.momentum else grads, alpha=-work.rate)
        return loss.detach()

    return step


def onnxruntime_step(work: Workload) -> Step:
    import io

    import onnxruntime
    import torch

    model, file = torch_model(work), io.BytesIO()
    torch.onnx.export(model, tuple(model.data), file, input_names=list(work.data), dynamo=False)
    session = onnxruntime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"])
    return lambda: session.run(None, work.data)[0]


def casadi_step(work: Workload) -> Step:
    import casadi as ca

    def fold(step: Callable, state: tuple, xs: Any) -> list:
        s, x = ca.MX.sym("s", len(state)), ca.MX.sym("x")
        free = ca.MX.sym("free", flat.numel())
        body = ca.substitute(ca.vertcat(*step(ca.vertsplit(s), x)), flat, free)
        loop = ca.Function("body", [s, x, free], [body]).expand().fold(xs.numel())
        return ca.vertsplit(loop(ca.vertcat(*state), xs.T, flat))

    start = np.concatenate(list(work.params.values()))
    flat = ca.MX.sym("flat", start.size)
    ends = np.cumsum([0, *(v.size for v in work.params.values())]).tolist()
    data = {k: v.tolist() if v.dtype.kind == "i" else ca.DM(v) for k, v in work.data.items()}
    xp = SimpleNamespace(exp=ca.exp, sin=ca.sin, sum=ca.sum1, fold=fold)
    loss = work.loss(xp, dict(zip(work.params, ca.vertsplit(flat, ends))), data)
    once = ca.Function("once", [flat], [flat - work.rate * ca.gradient(loss, flat), loss])
    jit = {"jit": True, "compiler": "shell", "jit_options": {"flags": ["-O3", "-march=native"]}}
    looped = ca.Function("looped", [flat], once.mapaccum(LOOP)(flat), jit)
    state = ca.DM(start)

    def step() -> Any:
        nonlocal state
        states, losses = looped(state)
        state = states[:, -1]
        return losses

    return step


PEERS: dict[str, Callable[[Workload], Step]] = {
    "theano": theano_step,
    "pytensor-c": lambda work: pytensor_step(work, "CVM"),
    "pytensor-numba": lambda work: pytensor_step(work, "NUMBA"),
    "jax": lambda work: jax_step(work, 1),
    "jax-loop": lambda work: jax_step(work, LOOP),
    "torch": lambda work: torch_step(work, compiled=False),
    "torch-compile": lambda work: torch_step(work, compiled=True),
    "onnxruntime": onnxruntime_step,
    "casadi-loop": casadi_step,
}
