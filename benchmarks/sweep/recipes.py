"""Everyday recipes for images, tables and models, in the order of recipes.cpp."""

from typing import Any

import numpy as np
from maker import F, Maker, Program, jax, jnp, jsp, lax, sp, torch
from programs import add, program


def cast(x: Any, dtype: str) -> Any:
    return x.astype(dtype) if hasattr(x, "astype") else x.to(getattr(torch, dtype))


def permute(x: Any, *axes: int) -> Any:
    return x.permute(axes) if hasattr(x, "permute") else x.transpose(axes)


def neighbours(x: Any) -> list[Any]:
    shifts = slice(None, -2), slice(1, -1), slice(2, None)
    return [x[rows, columns] for rows in shifts for columns in shifts]


def unit_rows(xp: Any, x: Any) -> Any:
    return x / xp.linalg.norm(x, axis=1, keepdims=True)


# Images

@program("image.grayscale_bytes")
def _(m: Maker) -> Program:
    def gray(xp: Any, x: Any) -> Any:
        red, green, blue = (cast(x[..., k], "int32") for k in range(3))
        return cast((77 * red + 150 * green + 29 * blue) >> 8, "uint8")

    return Program([m.ints(m.n(720), m.n(1280), 3, below=256, dtype="uint8")], gray)


@program("image.sobel")
def _(m: Maker) -> Program:
    def edges(xp: Any, x: Any) -> Any:
        p = neighbours(x)
        across = p[2] + 2 * p[5] + p[8] - p[0] - 2 * p[3] - p[6]
        down = p[6] + 2 * p[7] + p[8] - p[0] - 2 * p[1] - p[2]
        return xp.sqrt(across * across + down * down)

    return Program([m.f32(m.n(1000), m.n(1000))], edges)


@program("image.bilinear_sample")
def _(m: Maker) -> Program:
    def sample(xp: Any, image: Any, y: Any, x: Any) -> Any:
        i, j, u, v = cast(y, "int32"), cast(x, "int32"), (y - xp.floor(y))[:, None], (x - xp.floor(x))[:, None]
        return ((1 - u) * ((1 - v) * image[i, j] + v * image[i, j + 1])
                + u * ((1 - v) * image[i + 1, j] + v * image[i + 1, j + 1]))

    def on_torch(image: Any, y: Any, x: Any) -> Any:
        grid = torch.stack([x, y], 1)[None, None] * (2 / (side - 1)) - 1
        return F.grid_sample(image.permute(2, 0, 1)[None], grid, align_corners=True)[0, :, 0].T.contiguous()

    side = m.n(300)
    args = [m.f32(side, side, 3), *(m.f32(m.n(100_000), within=(0, side - 1.01)) for _ in range(2))]
    return Program(args, sample, torch=on_torch)


@program("image.patches")
def _(m: Maker) -> Program:
    def embed(xp: Any, x: Any, w: Any) -> Any:
        patches = permute(x.reshape(8, 3, count, 16, count, 16), 0, 2, 4, 3, 5, 1)
        return (patches.reshape(-1, 768) @ w).reshape(8, count * count, -1)

    count = m.n(14)
    return Program([m.f32(8, 3, 16 * count, 16 * count), m.f32(768, m.n(96))], embed)


@program("image.pixel_shuffle")
def _(m: Maker) -> Program:
    def shuffle(xp: Any, x: Any) -> Any:
        return x.reshape(2, 16, 2, 2, side, side).transpose(0, 1, 4, 2, 5, 3).reshape(2, 16, 2 * side, 2 * side)

    side = m.n(96)
    return Program([m.f32(2, 64, side, side)], shuffle, torch=lambda x: F.pixel_shuffle(x, 2))


@program("image.group_norm_grad")
def _(m: Maker) -> Program:
    def on_jax(x: Any, scale: Any, shift: Any) -> Any:
        groups = jax.nn.standardize(x.reshape(8, 16, -1), epsilon=1e-5)
        return groups.reshape(x.shape) * scale[:, None, None] + shift[:, None, None]

    return Program([m.f32(8, 64, m.n(40), m.n(40)), m.f32(64), m.f32(64)], jax=on_jax, wrt=[0, 1, 2],
                   torch=lambda x, scale, shift: F.group_norm(x, 16, scale, shift))


@program("image.box_overlaps")
def _(m: Maker) -> Program:
    def overlaps(xp: Any, low: Any, size: Any) -> Any:
        high, area = low + size, size[:, 0] * size[:, 1]
        width, height = ((xp.minimum(high[:, k, None], high[:, k]) - xp.maximum(low[:, k, None], low[:, k])).clip(0)
                         for k in range(2))
        common = width * height
        return common / (area[:, None] + area - common)

    return Program([m.f32(m.n(900), 2), m.f32(m.n(900), 2, within=(0.1, 1))], overlaps)


add("image.integral", lambda m: Program(
    [m.f32(3, m.n(600), m.n(600), within=(0, 1))], lambda xp, x: x.cumsum(1).cumsum(2)))
add("image.squeeze_excite", lambda m: Program(
    [m.f32(8, m.n(128), m.n(28), m.n(28)), m.f32(m.n(128), 16), m.f32(16, m.n(128))],
    lambda xp, x, down, up: x * (1 / (1 + xp.exp(-((x.mean((2, 3)) @ down).clip(0) @ up))))[..., None, None]))
add("image.median_filter", lambda m: Program(
    [m.f32(m.n(300), m.n(300))], lambda xp, x: xp.sort(xp.stack(neighbours(x), 2))[..., 4],
    torch=lambda x: torch.stack(neighbours(x), 2).median(2).values))


# Tables

add("table.column_medians_f64", lambda m: Program(
    [m.f64(2 * m.n(5000) + 1, m.n(20))], jax=lambda x: jnp.median(x, 0), torch=lambda x: x.median(0).values,
    numpy=lambda x: np.partition(x, len(x) // 2, 0)[len(x) // 2]))


@program("table.group_means_f64")
def _(m: Maker) -> Program:
    groups = m.n(500)
    return Program(
        [m.f64(m.n(100_000), 8), m.ints(m.n(100_000), below=groups)],
        jax=lambda x, keys: jnp.zeros((groups, 8)).at[keys].add(x) / jnp.zeros(groups).at[keys].add(1)[:, None],
        torch=lambda x, keys: x.new_zeros(groups, 8).index_add_(0, keys, x) / keys.bincount(minlength=groups)[:, None],
        numpy=lambda x, keys: np.stack([np.bincount(keys, c, groups) for c in x.T], 1) / np.bincount(keys)[:, None])


add("table.ranks_f64", lambda m: Program([m.f64(m.n(50), m.n(2000))], lambda xp, x: x.argsort(1).argsort(1)))
add("table.correlation_f64", lambda m: Program([m.f64(m.n(5000), m.n(120))], lambda xp, x: xp.corrcoef(x.T)))


@program("table.fill_missing")
def _(m: Maker) -> Program:
    def fill(xp: Any, x: Any) -> Any:
        with np.errstate(invalid="ignore"):
            x = xp.log(x)
        return xp.where(xp.isnan(x), xp.nanmean(x, 0), x)

    return Program([m.f32(m.n(30_000), m.n(40), within=(-0.1, 1))], fill)


add("table.filter_rows_f64", lambda m: Program(
    [m.f64(m.n(100_000), 6)], torch=lambda x: x[(x[:, 0] > 0) & (x[:, 3] < 0.5)],
    numpy=lambda x: x.compress((x[:, 0] > 0) & (x[:, 3] < 0.5), 0)))
add("table.buckets", lambda m: Program(
    [m.f32(m.n(200_000)), m.f32(20)], lambda xp, x, edges: xp.searchsorted(xp.sort(edges), x),
    torch=lambda x, edges: torch.bucketize(x, edges.sort().values)))


@program("table.rolling_mean_f64")
def _(m: Maker) -> Program:
    def rolling(xp: Any, x: Any) -> Any:
        totals = x.cumsum(0)
        return (totals[30:] - totals[:-30]) / 30

    return Program([m.f64(m.n(20_000), m.n(25))], rolling)


add("table.confusion", lambda m: Program(
    [m.f32(m.n(100_000), 10), m.ints(m.n(100_000), below=10)],
    lambda xp, scores, labels: xp.bincount(10 * labels + scores.argmax(1), minlength=100).reshape(10, 10),
    jax=lambda scores, labels: jnp.zeros((10, 10), int).at[labels, scores.argmax(1)].add(1)))
add("table.most_similar", lambda m: Program(
    [m.f32(m.n(20), m.n(96)), m.f32(m.n(20_000), m.n(96))],
    jax=lambda queries, items: lax.top_k(unit_rows(jnp, queries) @ unit_rows(jnp, items).T, 5)[0],
    torch=lambda queries, items: (F.normalize(queries) @ F.normalize(items).T).topk(5).values))


# Models

add("model.rms_norm_grad", lambda m: Program(
    [m.f32(m.n(1000), m.n(1024)), m.f32(m.n(1024))], wrt=[0, 1],
    jax=lambda x, w: x * lax.rsqrt((x * x).mean(1, keepdims=True) + 1e-6) * w,
    torch=lambda x, w: F.rms_norm(x, w.shape, w, 1e-6)))


@program("model.rotary")
def _(m: Maker) -> Program:
    def rotate(xp: Any, x: Any, angles: Any) -> Any:
        even, odd, cos, sin = x[..., ::2], x[..., 1::2], xp.cos(angles), xp.sin(angles)
        return xp.stack([even * cos - odd * sin, even * sin + odd * cos], 4).reshape(x.shape)

    def on_torch(x: Any, angles: Any) -> Any:
        turns = torch.complex(angles.cos(), angles.sin())
        return torch.view_as_real(torch.view_as_complex(x.unflatten(3, (32, 2))) * turns).flatten(3)

    return Program([m.f32(4, 8, m.n(512), 64), m.f32(m.n(512), 32, within=(0, 6))], rotate, torch=on_torch)


@program("model.gated_layer_one_token")
def _(m: Maker) -> Program:
    def layer(silu: Any, x: Any, gate: Any, up: Any, down: Any) -> Any:
        return (silu(x @ gate.T) * (x @ up.T)) @ down.T

    width, hidden = m.n(512), m.n(1408)
    return Program([m.f32(1, width), m.f32(hidden, width), m.f32(hidden, width), m.f32(width, hidden)],
                   jax=lambda *args: layer(jax.nn.silu, *args), torch=lambda *args: layer(F.silu, *args),
                   numpy=lambda *args: layer(lambda g: g * sp.special.expit(g), *args))


add("model.embedding_bag", lambda m: Program(
    [m.f32(m.n(30_000), m.n(64)), m.ints(m.n(1000), m.n(30), below=m.n(30_000))],
    lambda xp, table, ids: table[ids].mean(1), torch=lambda table, ids: F.embedding_bag(ids, table)))


@program("model.contrastive_grad")
def _(m: Maker) -> Program:
    def on_jax(a: Any, b: Any) -> Any:
        logits = 10 * unit_rows(jnp, a) @ unit_rows(jnp, b).T
        return (jax.nn.logsumexp(logits, 0) + jax.nn.logsumexp(logits, 1) - 2 * logits.diagonal()).mean()

    def on_torch(a: Any, b: Any) -> Any:
        logits, labels = 10 * F.normalize(a) @ F.normalize(b).T, torch.arange(len(a))
        return F.cross_entropy(logits, labels) + F.cross_entropy(logits.T, labels)

    return Program([m.f32(m.n(512), m.n(128)) for _ in range(2)], jax=on_jax, torch=on_torch, wrt=[0, 1])


@program("model.factorization_machine_grad")
def _(m: Maker) -> Program:
    def cost(softplus: Any, v: Any) -> Any:
        return softplus((v.sum(1) ** 2 - (v * v).sum(1)).sum(1) / 20).mean()

    return Program([m.f32(m.n(10_000), 16), m.ints(m.n(2000), 20, below=m.n(10_000))], wrt=[0],
                   jax=lambda factors, ids: cost(jax.nn.softplus, factors[ids]),
                   torch=lambda factors, ids: cost(F.softplus, F.embedding(ids, factors)))


@program("model.nucleus")
def _(m: Maker) -> Program:
    def keep(ordered: Any) -> Any:
        return ordered * (0.9 - ordered.cumsum(1)).clip(0)

    return Program([m.f32(4, m.n(32_000), within=(-8, 8))], jax=lambda x: keep(-jnp.sort(-jax.nn.softmax(x))),
                   torch=lambda x: keep(x.softmax(1).sort(descending=True).values),
                   numpy=lambda x: keep(np.sort(sp.special.softmax(x, 1))[:, ::-1]))


add("model.quantize_rows", lambda m: Program(
    [m.f32(m.n(1500), m.n(1000))], lambda xp, x: cast(xp.round(x * (127 / xp.amax(abs(x), 1)[:, None])), "int8")))


@program("model.viterbi_f64")
def _(m: Maker) -> Program:
    def on_jax(moves: Any, seen: Any) -> Any:
        def step(best: Any, row: Any) -> Any:
            paths = best[:, None] + moves
            return paths.max(0) + row, paths.argmax(0)

        return lax.scan(step, jnp.zeros(len(moves)), seen)

    return Program([m.f64(m.n(40), m.n(40)), m.f64(m.n(1000), m.n(40))], jax=on_jax)


@program("model.mixture_density_grad")
def _(m: Maker) -> Program:
    def cost(xp: Any, logsumexp: Any, head: Any, y: Any) -> Any:
        logits, means, log_scales = head[:, :5], head[:, 5:10], head[:, 10:]
        terms = logits - ((y - means) * xp.exp(-log_scales)) ** 2 / 2 - log_scales
        return (logsumexp(logits, 1) - logsumexp(terms, 1)).mean()

    return Program([m.f32(m.n(20_000), 15), m.f32(m.n(20_000), 1)], wrt=[0],
                   jax=lambda *args: cost(jnp, jsp.special.logsumexp, *args),
                   torch=lambda *args: cost(torch, torch.logsumexp, *args))
