"""Everyday methods for signals, geometry and learning, in the order of methods.cpp."""

from typing import Any

import numpy as np
from maker import F, Maker, Program, jax, jnp, lax, sp, torch
from programs import add, program
from recipes import cast

# Signals

add("signal.fir_filter", lambda m: Program(
    [m.f32(4, 1, m.n(50_000)), m.f32(1, 1, 63)], jax=lambda x, taps: lax.conv(x, taps, (1,), "VALID"),
    torch=lambda x, taps: F.conv1d(x, taps),
    numpy=lambda x, taps: sp.signal.oaconvolve(x, taps[..., ::-1], "valid", axes=2)))
add("signal.mel_spectrogram", lambda m: Program(
    [m.f32(m.n(2000), 257, 2), m.f32(257, 40, within=(0, 1))],
    lambda xp, parts, bank: xp.log((parts[..., 0] ** 2 + parts[..., 1] ** 2) @ bank + 1e-3)))
add("signal.frames", lambda m: Program(
    [m.f32(160 * m.n(1500) + 240), m.f32(400)],
    jax=lambda x, window: x[160 * jnp.arange(m.n(1500))[:, None] + jnp.arange(400)] * window,
    torch=lambda x, window: x.unfold(0, 400, 160) * window,
    numpy=lambda x, window: np.lib.stride_tricks.sliding_window_view(x, 400)[::160] * window))


@program("signal.peaks_f64")
def _(m: Maker) -> Program:
    def is_peak(x: Any) -> Any:
        return (x[1:-1] > x[:-2]) & (x[1:-1] > x[2:]) & (x[1:-1] > 0.5)

    return Program([m.f64(m.n(500_000))], torch=lambda x: is_peak(x).nonzero(as_tuple=True),
                   numpy=lambda x: is_peak(x).nonzero())


add("signal.mu_law", lambda m: Program(
    [m.f32(m.n(800_000))], lambda xp, x: xp.sign(x) * xp.log1p(255 * abs(x)) / 5.545))


@program("signal.resample_f64")
def _(m: Maker) -> Program:
    def resample(xp: Any, x: Any, at: Any) -> Any:
        i = cast(at, "int64")
        return x[i] + (at - i) * (x[i + 1] - x[i])

    return Program([m.f64(m.n(40_000)), m.f64(m.n(200_000), within=(0, m.n(40_000) - 1.01))], resample)


@program("signal.total_variation_grad")
def _(m: Maker) -> Program:
    def cost(xp: Any, x: Any) -> Any:
        down, across = x[:, 1:, :-1] - x[:, :-1, :-1], x[:, :-1, 1:] - x[:, :-1, :-1]
        return xp.sqrt(down * down + across * across + 1e-3).sum()

    return Program([m.f32(3, m.n(400), m.n(400))], cost, wrt=[0])


add("signal.haar", lambda m: Program(
    [m.f32(m.n(64), 2 * m.n(6000))],
    lambda xp, x: xp.concatenate([(x[:, ::2] + x[:, 1::2]) * 0.7071, (x[:, ::2] - x[:, 1::2]) * 0.7071], 1)))
add("signal.stereo_to_shorts", lambda m: Program(
    [m.f32(2, m.n(500_000), within=(-1.2, 1.2))],
    lambda xp, x: xp.stack(tuple(cast(x.clip(-1, 1) * 32_767, "int16")), 1)))


@program("signal.resonators_f64")
def _(m: Maker) -> Program:
    def on_jax(x: Any, gain: Any) -> Any:
        def step(state: Any, sample: Any) -> Any:
            y = sample + gain * state[0] - 0.9 * state[1]
            return (y, state[0]), y

        return lax.scan(step, (jnp.zeros_like(gain),) * 2, x)[1]

    return Program([m.f64(m.n(10_000)), m.f64(m.n(24))], jax=on_jax,
                   numpy=lambda x, gain: np.stack([sp.signal.lfilter([1], [1, -g, 0.9], x) for g in gain], 1))


# Geometry

@program("geometry.project")
def _(m: Maker) -> Program:
    def project(xp: Any, points: Any, turn: Any, shift: Any) -> Any:
        seen = points @ turn + shift
        return seen[:, :2] / seen[:, 2:]

    return Program([m.f32(m.n(200_000), 3), m.f32(3, 3), m.f32(3, within=(5, 6))], project)


@program("geometry.face_normals")
def _(m: Maker) -> Program:
    def normals(xp: Any, vertices: Any, faces: Any) -> Any:
        corners = vertices[faces]
        return xp.linalg.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])

    return Program([m.f32(m.n(20_000), 3), m.ints(m.n(50_000), 3, below=m.n(20_000))], normals)


add("geometry.quaternions_f64", lambda m: Program(
    [m.f64(m.n(60_000), 4), m.f64(m.n(60_000), 3)],
    lambda xp, q, v: v + 2 * xp.linalg.cross(q[:, 1:], xp.linalg.cross(q[:, 1:], v) + q[:, :1] * v)))


@program("geometry.chamfer_grad")
def _(m: Maker) -> Program:
    def on_jax(a: Any, b: Any) -> Any:
        squares = ((a[:, None] - b) ** 2).sum(2)
        return squares.min(0).mean() + squares.min(1).mean()

    def on_torch(a: Any, b: Any) -> Any:
        squares = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
        return squares.min(0).values.mean() + squares.min(1).values.mean()

    return Program([m.f32(m.n(1000), 3), m.f32(m.n(1200), 3)], jax=on_jax, torch=on_torch, wrt=[0])


add("geometry.springs_grad_f64", lambda m: Program(
    [m.f64(m.n(10_000), 3), *(m.ints(m.n(40_000), below=m.n(10_000)) for _ in range(2))],
    lambda xp, x, source, to: ((xp.sqrt(((x[source] - x[to]) ** 2).sum(1) + 0.01) - 1) ** 2).sum(), wrt=[0]))
add("geometry.skinning", lambda m: Program(
    [m.f32(m.n(20_000), 24), m.f32(24, 3, 4), m.f32(m.n(20_000), 4)],
    lambda xp, weights, bones, points: ((weights @ bones.reshape(24, 12)).reshape(-1, 3, 4) * points[:, None]).sum(2)))


@program("geometry.voxel_counts")
def _(m: Maker) -> Program:
    def count(xp: Any, points: Any) -> Any:
        cells = cast(points * 32, "int32")
        return xp.bincount(1024 * cells[:, 0] + 32 * cells[:, 1] + cells[:, 2], minlength=32**3)

    return Program([m.f32(m.n(300_000), 3, within=(0, 0.999))], count,
                   jax=lambda points: jnp.zeros((32,) * 3, "int32").at[tuple(cast(points * 32, "int32").T)].add(1))


@program("geometry.ray_spheres")
def _(m: Maker) -> Program:
    def trace(xp: Any, rays: Any, centres: Any) -> Any:
        along = rays @ centres.T
        room = along * along - (centres * centres).sum(1) + 1
        return xp.amin(xp.where(room > 0, along - xp.sqrt(abs(room)), 10), 1)

    return Program([m.f32(m.n(30_000), 3), m.f32(m.n(40), 3, within=(-3, 3))], trace)


@program("geometry.volume_rendering_grad")
def _(m: Maker) -> Program:
    def render(xp: Any, density: Any, colours: Any) -> Any:
        weights = xp.exp(density - density.cumsum(1)) * (1 - xp.exp(-density))
        return (weights[..., None] * colours).sum(1)

    return Program([m.f32(m.n(2000), 64, within=(0, 0.1)), m.f32(m.n(2000), 64, 3)], render, wrt=[0, 1])


@program("geometry.laplacian_3d_f64")
def _(m: Maker) -> Program:
    def average(u: Any) -> Any:
        return (u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, 1:-1, :-2]
                + u[1:-1, 1:-1, 2:]) / 6

    def in_a_copy(xp: Any, u: Any) -> Any:
        result = xp.asarray(u, copy=True)
        result[1:-1, 1:-1, 1:-1] = average(u)
        return result

    return Program([m.f64(*[m.n(80)] * 3)], in_a_copy, jax=lambda u: u.at[1:-1, 1:-1, 1:-1].set(average(u)))


# Learning

@program("learn.kmeans_step")
def _(m: Maker) -> Program:
    def nearest(x: Any, centres: Any) -> Any:
        return ((centres * centres).sum(1) - 2 * (x @ centres.T)).argmin(1)

    return Program([m.f32(m.n(20_000), 32), m.f32(m.n(50), 32)],
                   jax=lambda x, centres: jnp.zeros_like(centres).at[nearest(x, centres)].add(x),
                   torch=lambda x, centres: torch.zeros_like(centres).index_add_(0, nearest(x, centres), x))


@program("learn.sinkhorn_f64")
def _(m: Maker) -> Program:
    def balance(xp: Any, costs: Any) -> Any:
        kernel, u = xp.exp(costs), xp.ones_like(costs[:, 0])
        for _ in range(20):
            u = 1 / (kernel @ (1 / (u @ kernel)))
        return u

    return Program([m.f64(m.n(300), m.n(250))], balance)


add("learn.nmf_step", lambda m: Program(
    [m.f32(m.n(1000), m.n(800), within=(0, 1)), m.f32(m.n(1000), 12, within=(0.1, 1)),
     m.f32(12, m.n(800), within=(0.1, 1))], lambda xp, v, w, h: h * (w.T @ (v / (w @ h))) / w.sum(0)[:, None]))


@program("learn.focal_loss_grad")
def _(m: Maker) -> Program:
    def cost(functions: Any, against: Any) -> Any:
        return (functions.sigmoid(against) ** 2 * functions.softplus(against)).mean()

    return Program([m.f32(m.n(8000), m.n(80), within=(-4, 4)), m.f32(m.n(8000), m.n(80))], wrt=[0],
                   jax=lambda x, y: cost(jax.nn, -jnp.sign(y) * x), torch=lambda x, y: cost(F, -y.sign() * x))


@program("learn.distillation_grad")
def _(m: Maker) -> Program:
    def cost(xp: Any, log_softmax: Any, student: Any, teacher: Any) -> Any:
        target = log_softmax(teacher / 2, 1)
        return (xp.exp(target) * (target - log_softmax(student / 2, 1))).sum()

    return Program([m.f32(m.n(64), m.n(8000)) for _ in range(2)], wrt=[0],
                   jax=lambda *args: cost(jnp, jax.nn.log_softmax, *args),
                   torch=lambda *args: cost(torch, F.log_softmax, *args))


@program("learn.policy_clip_grad")
def _(m: Maker) -> Program:
    def cost(xp: Any, chosen: Any, gain: Any) -> Any:
        ratio = 6 * xp.exp(chosen)
        return (xp.minimum(ratio * gain, ratio.clip(0.8, 1.2) * gain) + 1).mean()

    return Program([m.f32(m.n(20_000), 6), m.ints(m.n(20_000), 1, below=6), m.f32(m.n(20_000), 1)], wrt=[0],
                   jax=lambda x, actions, gain: cost(jnp, jnp.take_along_axis(jax.nn.log_softmax(x), actions, 1), gain),
                   torch=lambda x, actions, gain: cost(torch, x.log_softmax(1).gather(1, actions), gain))


add("learn.route_experts", lambda m: Program(
    [m.f32(m.n(4000), m.n(128)), m.f32(m.n(128), 16)],
    jax=lambda x, router: jax.nn.softmax(lax.top_k(x @ router, 2)[0]),
    torch=lambda x, router: (x @ router).topk(2).values.softmax(1)))
add("learn.best_split_f64", lambda m: Program(
    [m.f64(m.n(16), m.n(5000)), m.f64(m.n(5000))],
    lambda xp, x, y: xp.amax(y[x.argsort(1)].cumsum(1) ** 2 / (xp.arange(len(y)) + 1), 1)))


@program("learn.pagerank_f64")
def _(m: Maker) -> Program:
    def iterate(xp: Any, totals: Any, source: Any, to: Any, share: Any) -> Any:
        ranks = xp.ones(nodes, dtype=share.dtype)
        for _ in range(5):
            ranks = 0.15 + totals(to, ranks[source] * share)
        return ranks

    nodes, edges = m.n(20_000), m.n(100_000)
    return Program([m.ints(edges, below=nodes), m.ints(edges, below=nodes), m.f64(edges, within=(0, 0.3))],
                   lambda xp, *args: iterate(xp, lambda to, terms: xp.bincount(to, terms, nodes), *args),
                   jax=lambda *args: iterate(jnp, lambda to, terms: jnp.zeros(nodes).at[to].add(terms), *args))


add("learn.low_rank_adapter_grad", lambda m: Program(
    [m.f32(m.n(256), m.n(512)), m.f32(m.n(512), m.n(512)), m.f32(m.n(512), 8), m.f32(8, m.n(512))], wrt=[2, 3],
    jax=lambda x, w, a, b: jax.nn.gelu((x @ w + x @ a @ b) / 16, approximate=False),
    torch=lambda x, w, a, b: F.gelu((x @ w + x @ a @ b) / 16)))
