"""Parts of networks that join, pad or repeat their arrays, and sorts of short lines, in the order of blocks.cpp."""

import math
from collections.abc import Sequence
from typing import Any

from maker import F, Maker, Program, jax, jnp, lax, torch
from programs import SMALL, add, jax_conv, jax_pool, program, sort


def on_jax(x: Any, w: Any, padding: int = 1) -> Any:
    return jax.nn.relu(jax_conv(x, w, padding=padding))


def on_torch(x: Any, w: Any, padding: int = 1) -> Any:
    return F.conv2d(x, w, padding=padding).relu_()


def unet(m: Maker, wrt: Sequence[int] = ()) -> Program:
    def jax_unet(x: Any, a: Any, b: Any, c: Any) -> Any:
        skip = on_jax(x, a)
        low = on_jax(jax_pool(skip, -math.inf, lax.max, 2), b)
        return on_jax(jnp.concatenate([low.repeat(2, 1).repeat(2, 2), skip], 3), c)

    def torch_unet(x: Any, a: Any, b: Any, c: Any) -> Any:
        skip = on_torch(x, a)
        low = on_torch(F.max_pool2d(skip, 2), b)
        return on_torch(torch.cat([F.interpolate(low, scale_factor=2), skip], 1), c)

    x = m.f32(2, 16, 2 * m.n(32), 2 * m.n(32))
    weights = [m.f32(*sides, 3, 3, within=SMALL) for sides in [(32, 16), (64, 32), (16, 96)]]
    return Program([x, *weights], jax=jax_unet, torch=torch_unet, wrt=wrt, images=True)


add("block.unet", unet)
add("block.unet_grad", lambda m: unet(m, [1, 2, 3]))


@program("block.fire")
def _(m: Maker) -> Program:
    def jax_fire(x: Any, a: Any, b: Any, c: Any) -> Any:
        squeezed = on_jax(x, a)
        return jax_pool(jnp.concatenate([on_jax(squeezed, b, 0), on_jax(squeezed, c)], 3), -math.inf, lax.max, 2)

    def torch_fire(x: Any, a: Any, b: Any, c: Any) -> Any:
        squeezed = on_torch(x, a)
        return F.max_pool2d(torch.cat([on_torch(squeezed, b, 0), on_torch(squeezed, c)], 1), 2)

    x = m.f32(4, 16, m.n(54), m.n(54))
    weights = [m.f32(filters, 16, side, side, within=SMALL) for filters, side in [(16, 3), (64, 1), (64, 3)]]
    return Program([x, *weights], jax=jax_fire, torch=torch_fire, images=True)


add("block.uneven_padding", lambda m: Program(
    [m.f32(4, 8, m.n(64), m.n(64)), m.f32(48, 8, 3, 3, within=SMALL), m.f32(48, 48, 3, 3, within=SMALL)], images=True,
    jax=lambda x, a, b: lax.conv_general_dilated(on_jax(x, a), b, [2, 2], [(0, 1)] * 2,
                                                 dimension_numbers=("NHWC", "OHWI", "NHWC")),
    torch=lambda x, a, b: F.conv2d(F.pad(on_torch(x, a), (0, 1, 0, 1)), b, stride=2)))
add("block.grouped_queries", lambda m: Program(
    [m.f32(1, 16, 4, 64), m.f32(1, 4, m.n(2000), 64), m.f32(1, 4, m.n(2000), 64)],
    jax=lambda q, k, v: (jax.nn.softmax(q.reshape(1, 4, 16, 64) @ k.mT / 8) @ v).reshape(q.shape),
    torch=lambda q, k, v: F.scaled_dot_product_attention(q, k, v, enable_gqa=True)))

add("block.sort_rows_of_3", lambda m: sort(m.ints(m.n(200_000), 3, below=1000, dtype="int32")))
add("block.sort_rows_of_6_f64", lambda m: sort(m.f64(m.n(50_000), 6)))
add("block.sort_rows_of_16", lambda m: sort(m.f32(m.n(30_000), 16)))
add("block.argsort_rows_of_8", lambda m: Program([m.f32(m.n(50_000), 8)], lambda xp, x: x.argsort()))
add("block.median_of_7_frames", lambda m: Program(
    [m.f32(7, m.n(100_000))], lambda xp, x: xp.sort(x, 0)[3], torch=lambda x: x.median(0).values))
add("block.trimmed_mean_of_20", lambda m: Program(
    [m.f32(20, m.n(30_000))], lambda xp, x: xp.sort(x, 0)[2:-2].mean(0),
    torch=lambda x: x.sort(0).values[2:-2].mean(0)))
