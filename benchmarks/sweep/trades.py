"""Programs from finance, sequence processing and simulation, in the order of trades.cpp."""

from typing import Any

import numpy as np
from maker import F, Maker, Program, jax, jnp, jsp, lax, sp, torch
from programs import add, program
from recipes import cast

# Finance


@program("finance.option_greeks_f64")
def _(m: Maker) -> Program:
    def price(xp: Any, erf: Any, spot: Any, vol: Any) -> Any:
        d = xp.log(spot) / vol + vol / 2
        return (spot * (1 + erf(d * 0.5**0.5)) - 1 - erf((d - vol) * 0.5**0.5)).sum() / 2

    return Program([m.f64(m.n(100_000), within=(0.5, 2)), m.f64(m.n(100_000), within=(0.1, 0.5))], wrt=[0, 1],
                   jax=lambda *args: price(jnp, jsp.special.erf, *args),
                   torch=lambda *args: price(torch, torch.erf, *args))


add("finance.asian_option", lambda m: Program(
    [m.f32(m.n(10_000), m.n(100), within=(-0.05, 0.05))],
    lambda xp, moves: (xp.exp(moves.cumsum(1)).mean(1) - 1).clip(0).mean()))


@program("finance.value_at_risk_f64")
def _(m: Maker) -> Program:
    worst = m.n(20_000) // 20
    return Program([m.f64(m.n(20_000), m.n(30)), m.f64(m.n(30), 4)],
                   jax=lambda returns, weights: -lax.top_k(-(returns @ weights).T, worst)[0].mean(1),
                   torch=lambda returns, weights: (returns @ weights).topk(worst, 0, False, False).values.mean(0),
                   numpy=lambda returns, weights: np.partition(returns @ weights, worst, 0)[:worst].mean(0))


@program("finance.log_returns_f64")
def _(m: Maker) -> Program:
    def returns_and_spread(xp: Any, prices: Any) -> Any:
        logs = xp.log(prices)
        returns = logs[1:] - logs[:-1]
        return returns, xp.std(returns, axis=0, correction=0)

    return Program([m.f64(m.n(2500), m.n(200), within=(1, 2))], returns_and_spread)


@program("finance.binomial_tree_f64")
def _(m: Maker) -> Program:
    def on_jax(x: Any) -> Any:
        payoff = x.clip(0)
        return lax.fori_loop(
            0, m.n(400), lambda _, v: jnp.maximum(jnp.pad(0.499 * (v[1:] + v[:-1]), (0, 1)), payoff), payoff)

    return Program([m.f64(2 * m.n(400))], jax=on_jax)


add("finance.bond_prices_grad_f64", lambda m: Program(
    [m.f64(m.n(5000), 60, within=(0, 1)), m.f64(m.n(5000), 1, within=(0.01, 0.1))],
    lambda xp, flows, rate: (flows / (1 + rate) ** ((xp.arange(60) + 1) / 2)).sum(1), wrt=[1]))


@program("finance.daily_bars")
def _(m: Maker) -> Program:
    def bars(xp: Any, prices: Any) -> Any:
        ticks = prices.reshape(-1, 78)
        return xp.stack([ticks[:, 0], xp.amax(ticks, 1), xp.amin(ticks, 1), ticks[:, -1]], 1)

    return Program([m.f32(m.n(20_000) * 78)], bars)


@program("finance.winsorize_f64")
def _(m: Maker) -> Program:
    def clipped(x: Any, ordered: Any) -> Any:
        return x.clip(ordered[:, m.n(500) // 20, None], ordered[:, -1 - m.n(500) // 20, None])

    return Program([m.f64(m.n(200), m.n(500))], lambda xp, x: clipped(x, xp.sort(x)),
                   torch=lambda x: clipped(x, x.sort().values))


add("finance.portfolio_risks_f64", lambda m: Program(
    [m.f64(m.n(4000), m.n(60)), m.definite(m.n(60), m.n(60))],
    lambda xp, weights, covariance: xp.sqrt(xp.einsum("pi,pi->p", weights @ covariance, weights))))
add("finance.loan_defaults_grad", lambda m: Program(
    [m.f32(m.n(50_000), 14), m.f32(14), m.ints(m.n(50_000), below=7), m.f32(7)], wrt=[1, 3],
    jax=lambda x, w, grades, level: jax.nn.softplus(x @ w + level[grades]).mean(),
    torch=lambda x, w, grades, level: F.softplus(x @ w + level.index_select(0, grades)).mean()))


# Text

add("text.bigram_counts", lambda m: Program(
    [m.ints(m.n(500_000), below=96, dtype="uint8")],
    lambda xp, text: xp.bincount(96 * cast(text[:-1], "int32") + text[1:], minlength=96 * 96),
    jax=lambda text: jnp.zeros((96, 96), int).at[text[:-1], text[1:]].add(1)))
add("text.masked_mean", lambda m: Program(
    [m.f32(32, m.n(128), m.n(256)), m.ints(32, 1, below=m.n(128))],
    lambda xp, x, last: (cast(xp.arange(m.n(128)) <= last, "float32")[:, None] @ x)[:, 0] / cast(last + 1, "float32")))


@program("text.tf_idf")
def _(m: Maker) -> Program:
    def weights(xp: Any, counts: Any) -> Any:
        counts = cast(counts, "float32")
        return counts / counts.sum(1)[:, None] * xp.log(len(counts) / counts.clip(max=1).sum(0))

    return Program([m.ints(m.n(500), m.n(3000), below=3, dtype="int32")], weights)


add("text.beam_step", lambda m: Program(
    [m.f32(8, 4, m.n(16_000)), m.f32(8, 4, 1)],
    jax=lambda logits, scores: lax.top_k((jax.nn.log_softmax(logits) + scores).reshape(8, -1), 4)[0],
    torch=lambda logits, scores: logits.log_softmax(2).add_(scores).flatten(1).topk(4).values))
add("text.skip_gram_grad", lambda m: Program(
    [m.f32(m.n(10_000), 50), m.f32(m.n(10_000), 50), m.ints(m.n(1000), below=m.n(10_000)),
     m.ints(m.n(1000), 6, below=m.n(10_000))], wrt=[0, 1],
    jax=lambda a, b, centre, others: jax.nn.softplus((a[centre][:, None] * b[others]).sum(2)).mean(),
    torch=lambda a, b, centre, others: F.softplus(F.embedding(others, b) @ F.embedding(centre, a)[..., None]).mean()))
add("text.hamming_distances", lambda m: Program(
    [m.ints(m.n(rows), 100, below=4, dtype="uint8") for rows in (300, 400)],
    lambda xp, a, b: (a[:, None] != b).sum(2), torch=lambda a, b: torch.cdist(a.float(), b.float(), 0)))


@program("text.relative_bias")
def _(m: Maker) -> Program:
    def biased(xp: Any, scores: Any, table: Any) -> Any:
        return scores + table[:, (xp.arange(m.n(256))[:, None] - xp.arange(m.n(256))).clip(-32, 32) + 32]

    return Program([m.f32(8, m.n(256), m.n(256)), m.f32(8, 65)], jax=lambda *args: jax.nn.softmax(biased(jnp, *args)),
                   torch=lambda *args: biased(torch, *args).softmax(2))


add("text.gated_recurrence_grad", lambda m: Program(
    [m.f32(m.n(500), 4, m.n(96)) for _ in range(2)], wrt=[0, 1],
    jax=lambda x, gates: lax.scan(
        lambda h, row: (row[0] + row[1] * h,) * 2, jnp.zeros_like(x[0]), (x, jax.nn.sigmoid(gates)))[1]))


@program("text.reverse_padded")
def _(m: Maker) -> Program:
    def rows(xp: Any, lengths: Any) -> Any:
        place = xp.arange(m.n(200))
        return m.n(200) * xp.arange(64)[:, None] + xp.where(place < lengths, lengths - 1 - place, place)

    return Program([m.f32(64, m.n(200), m.n(64)), m.ints(64, 1, below=m.n(200))],
                   lambda xp, x, lengths: x.reshape(-1, m.n(64))[rows(xp, lengths)],
                   torch=lambda x, lengths: F.embedding(rows(torch, lengths), x.flatten(0, 1)))


add("text.convolution_over_time", lambda m: Program(
    [m.f32(32, m.n(100), m.n(60)), m.f32(m.n(100), m.n(100), 3)],
    jax=lambda x, w: lax.conv(x, w, (1,), "VALID").max(2).clip(0), torch=lambda x, w: F.conv1d(x, w).amax(2).relu_()))


# Simulations

def around(xp: Any, x: Any, axis: int) -> Any:
    return xp.roll(x, 1, axis) + xp.roll(x, -1, axis)


@program("simulate.life")
def _(m: Maker) -> Program:
    def step(xp: Any, cells: Any) -> Any:
        columns = cells + around(xp, cells, 0)
        neighbours = columns + around(xp, columns, 1) - cells
        return (neighbours == 3) | ((neighbours == 2) & (cells == 1))

    return Program([m.ints(m.n(1000), m.n(1000), below=2, dtype="uint8")], step)


@program("simulate.reaction_diffusion")
def _(m: Maker) -> Program:
    def step(xp: Any, u: Any, v: Any) -> Any:
        spread_u, spread_v = (around(xp, x, 0) + around(xp, x, 1) - 4 * x for x in (u, v))
        reaction = u * v * v
        return u + 0.16 * spread_u - reaction, v + 0.08 * spread_v + reaction

    return Program([m.f32(m.n(500), m.n(500)) for _ in range(2)], step)


@program("simulate.mandelbrot")
def _(m: Maker) -> Program:
    def iterate(xp: Any, a: Any, b: Any) -> Any:
        x, y = a, b
        for _ in range(50):
            x, y = x * x - y * y + a, 2 * x * y + b
        return x

    def on_jax(a: Any, b: Any) -> Any:
        return lax.fori_loop(0, 50, lambda _, z: (z[0] ** 2 - z[1] ** 2 + a, 2 * z[0] * z[1] + b), (a, b))[0]

    return Program([m.f32(m.n(200), m.n(200), within=(-0.4, high)) for high in (0.2, 0.4)], iterate, jax=on_jax)


@program("simulate.lennard_jones_grad_f64")
def _(m: Maker) -> Program:
    def energy(xp: Any, x: Any) -> Any:
        apart = x.T[:, :, None] - x.T[:, None]
        sixth = 1 / (((apart - 10 * xp.round(apart / 10)) ** 2).sum(0) + 0.8) ** 3
        return (sixth * sixth - sixth).sum()

    return Program([m.f64(m.n(500), 3, within=(0, 10))], energy, wrt=[0])


@program("simulate.particle_resampling_f64")
def _(m: Maker) -> Program:
    def resample(xp: Any, states: Any, logits: Any) -> Any:
        edges = xp.exp(logits).cumsum(0)
        return states[xp.searchsorted(edges, (xp.arange(len(edges), dtype=edges.dtype) + 0.5) * edges[-1] / len(edges))]

    return Program([m.f64(m.n(1000), 6), m.f64(m.n(1000))], resample)


@program("simulate.value_iteration_f64")
def _(m: Maker) -> Program:
    def iterate(xp: Any, to: Any, chance: Any, reward: Any) -> Any:
        values = xp.zeros_like(reward[:, 0])
        for _ in range(20):
            values = xp.amax(reward + (chance * values[to]).sum(2), 1)
        return values

    states = m.n(2000)
    inputs = [m.ints(states, 4, 3, below=states), m.f64(states, 4, 3, within=(0, 0.6)), m.f64(states, 4)]
    return Program(inputs, iterate)


add("simulate.shortest_paths", lambda m: Program(
    [m.f32(m.n(200), m.n(200), within=(0, 1))], lambda xp, d: xp.amin(d[..., None] + d, 1)))
add("simulate.element_forces_f64", lambda m: Program(
    [m.f64(m.n(8000), 8, 8), m.f64(m.n(8000)), m.ints(m.n(8000), 8, below=m.n(8000))],
    lambda xp, k, u, corners: xp.bincount(corners.ravel(), xp.einsum("eij,ej->ei", k, u[corners]).ravel(), len(u)),
    jax=lambda k, u, corners: jnp.zeros_like(u).at[corners].add((k * u[corners][:, None]).sum(2))))


@program("simulate.kernel_density_f64")
def _(m: Maker) -> Program:
    def density(logsumexp: Any, samples: Any, grid: Any) -> Any:
        return logsumexp(-8 * sum((grid[:, k, None] - samples[:, k]) ** 2 for k in range(2)), 1)

    return Program([m.f64(m.n(1000), 2), m.f64(m.n(600), 2)], jax=lambda *args: density(jsp.special.logsumexp, *args),
                   torch=lambda *args: density(torch.logsumexp, *args),
                   numpy=lambda *args: density(sp.special.logsumexp, *args))


@program("simulate.multigrid_transfer_f64")
def _(m: Maker) -> Program:
    def detail(xp: Any, fine: Any) -> Any:
        coarse = (fine[::2, ::2] + fine[::2, 1::2] + fine[1::2, ::2] + fine[1::2, 1::2]) / 4
        return (fine.reshape(half, 2, half, 2) - coarse[:, None, :, None]).reshape(fine.shape)

    half = m.n(350)
    return Program([m.f64(2 * half, 2 * half)], detail)
