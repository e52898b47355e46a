"""Times programs, or groups of them, on one peer, and prints a line of JSON for each."""

import argparse
import ctypes
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import blocks  # noqa: F401 (adds to PROGRAMS)
import gemm  # noqa: F401 (adds to PROGRAMS)
import gradbench  # noqa: F401 (adds to PROGRAMS)
import library  # noqa: F401 (adds to PROGRAMS)
import matrices  # noqa: F401 (adds to PROGRAMS)
import methods  # noqa: F401 (adds to PROGRAMS)
import numpy as np
import recipes  # noqa: F401 (adds to PROGRAMS)
import science  # noqa: F401 (adds to PROGRAMS)
import trades  # noqa: F401 (adds to PROGRAMS)
from casadi_peer import casadi_step
from maker import Form, Maker, Program, ca, jax, jnp, noise, sp, torch
from programs import PROGRAMS

Step = Callable[[], list[Any]]
SHARES = (0.61, 0.83, 0.37, 0.94, 0.52, 1)  # A step in the group "free" is one call for each.
RATE = 0.01


def listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (list, tuple)) else [result]


def jax_with_grad(form: Form, wrt: list[int], *args: Any) -> list[Any]:
    def of_some(*some: Any) -> Any:
        changed = dict(zip(wrt, some))
        return form(*(changed.get(i, arg) for i, arg in enumerate(args)))

    y, pull = jax.vjp(of_some, *(args[i] for i in wrt))
    return list(pull(y)) if y.ndim else [y, *pull(jnp.ones_like(y))]


def jax_adam(form: Form, args: list[Any], count: int) -> Step:
    def update(state: Any, rest: list[Any]) -> Any:
        parameters, means, squares, number = state
        value, *gradients = form(*parameters, *rest)
        number += 1
        means = [0.9 * m + 0.1 * g for m, g in zip(means, gradients)]
        squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, gradients)]
        rate, spread = RATE / (1 - 0.9**number), (1 - 0.999**number) ** -0.5
        parameters = [p - rate * m / (jnp.sqrt(v) * spread + 1e-8) for p, m, v in zip(parameters, means, squares)]
        return (parameters, means, squares, number), value

    compiled, rest = jax.jit(update, donate_argnums=0), args[count:]
    state = (args[:count], *([jnp.zeros_like(p) for p in args[:count]] for _ in range(2)), jnp.float32(0))

    def step() -> list[Any]:
        nonlocal state
        state, value = compiled(state, rest)
        return [value.block_until_ready()]

    return step


def jax_step(form: Form, program: Program) -> Step:
    args = [jax.device_put(a.transpose(0, 2, 3, 1) if program.images and a.ndim == 4 else a) for a in program.args]
    if program.wrt:
        form = partial(jax_with_grad, form, list(program.wrt))
    if program.adam:
        return jax_adam(form, args, program.adam)
    compiled = jax.jit(form)
    return lambda: [y.block_until_ready() for y in listed(compiled(*args))]


def torch_step(form: Form, program: Program, channels_last: bool = False) -> Step:
    args = [torch.tensor(a) for a in program.args]
    args = [a.to(memory_format=torch.channels_last) if channels_last and a.ndim == 4 else a for a in args]
    wrt = [args[i].requires_grad_() for i in program.wrt]

    def step() -> list[Any]:
        y = form(*args)
        if not wrt:
            return listed(y)
        return list(torch.autograd.grad(y, wrt, y.detach())) if y.ndim else [y.detach(), *torch.autograd.grad(y, wrt)]

    def finished(results: list[Any]) -> list[Any]:
        if args[0].is_cuda:
            torch.cuda.synchronize()
        return results

    if not program.adam:
        return lambda: finished(step())
    adam = torch.optim.Adam(args[: program.adam], lr=RATE, fused=True)

    def train() -> list[Any]:
        value, *gradients = step()
        for parameter, gradient in zip(args, gradients):
            parameter.grad = gradient
        adam.step()
        return finished([value])

    return train


def numpy_step(form: Form, program: Program) -> Step:
    return lambda: listed(form(*program.args))


STEPS: dict[str, Callable[[Form, Program], Step]] = {
    "jax": jax_step, "torch": torch_step, "numpy": numpy_step, "casadi": casadi_step}


def start(peer: str, device: str) -> Any:
    """Pays for imports and one-time set-up, and returns the peer's array module."""
    libc = ctypes.CDLL(None)  # Kroton reuses its outputs, so the peers keep freed memory and take no page faults.
    for option, value in ((-1, 2**31 - 1), (-2, 2**26), (-4, 0), (-8, 1)):  # trim, top pad, mmaps, arenas
        libc.mallopt(option, value)
    if peer == "jax":
        jax.config.update("jax_platforms", device)
        jax.config.update("jax_default_matmul_precision", "highest")  # On a GPU the default is TF32.
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        jax.jit(jnp.sum)(jnp.ones(3)).block_until_ready()
        return jnp
    if peer == "torch":
        if device != "cpu":  # A default device slows every call a little.
            torch.set_default_device(device)
            torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
        torch.ones(3, requires_grad=True).sum().backward()
        return torch
    if peer == "casadi":
        return ca
    sp.linalg.inv(np.eye(3))
    return np


def seconds_per_step(step: Step) -> float:
    """The median over batches of about 15 ms that take 0.15 s together, after 0.05 s of warm-up."""
    count, begin = 0, time.perf_counter()
    while time.perf_counter() - begin < 0.05:
        step()
        count += 1
    count, begin = max(1, count * 3 // 10), time.perf_counter()
    batches: list[float] = []
    while (before := time.perf_counter()) - begin < (0.3 if len(batches) < 3 else 0.15):
        for _ in range(count):
            step()
        batches.append((time.perf_counter() - before) / count)
    return sorted(batches)[len(batches) // 2]


def checks(outputs: list[Any], channels_last: bool) -> dict[str, float]:
    """`probe` is each output's direction along a fixed noise. Unlike `check`, it sees signs and order."""
    check = probe = 0.0
    for output in outputs:
        y = np.asarray(output.cpu() if hasattr(output, "cpu") else output)
        y = (np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y).astype(np.float64)
        y = (y.transpose(0, 3, 1, 2) if channels_last and y.ndim == 4 else y).ravel()
        check += float(np.abs(y).sum())
        if squares := float((y * y).sum()):
            probe += float((y * (2 * noise(y.size, 1000) - 1)).sum()) / squares**0.5
    return {"check": check, "probe": probe}


def measure(peer: str, module: Any, name: str, scale: float) -> dict[str, Any] | None:
    programs = [PROGRAMS[name](Maker(scale, share)) for share in (SHARES if name.startswith("free.") else (1,))]
    program = programs[0]
    form = getattr(program, peer) or (peer != "casadi" and program.every and partial(program.every, module))
    if not form or (peer == "numpy" and (program.wrt or program.adam)):
        return None
    ways = [STEPS[peer]]
    if peer == "torch" and program.images:
        ways.append(partial(torch_step, channels_last=True))
    rows: list[dict[str, Any]] = []
    for way in ways:
        calls = [way(form, each) for each in programs]
        step = calls[0] if len(calls) == 1 else lambda: [y for call in calls for y in call()]
        begin = time.perf_counter()
        step()
        first = time.perf_counter() - begin
        found = checks(step(), peer == "jax" and program.images)  # The second result shows the first updates.
        rows.append({"name": name, "first_ms": first * 1e3, "step_us": seconds_per_step(step) * 1e6, **found})
    best = min(rows, key=lambda row: row["step_us"])
    return best | {"channels_first_us": rows[0]["step_us"]} if len(rows) > 1 else best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=list(STEPS))
    parser.add_argument("names", nargs="*", metavar="NAME", help="a program, or its part before the dot")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the main extents")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - {*PROGRAMS, *(name.split(".")[0] for name in PROGRAMS)}:
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")

    module, status = start(args.peer, args.device), 0
    for name in PROGRAMS:
        if args.names and not {name, name.split(".")[0]} & set(args.names):
            continue
        try:
            if row := measure(args.peer, module, name, args.scale):
                print(json.dumps(row), flush=True)
        except Exception as error:
            print(f"{name} failed on {args.peer}: {error!r:.300}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
