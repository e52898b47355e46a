"""Matrix products of many shapes, in both float types and with either operand transposed, in the order of gemm.cpp."""

from functools import partial
from itertools import product
from typing import Any

from maker import Maker, Program
from programs import add

# Rows, depth and columns.
PRODUCTS = {
    "square_64": (64, 64, 64), "square_256": (256, 256, 256), "square_1024": (1024, 1024, 1024),
    "odd": (1000, 1023, 513), "tall_64": (20_000, 64, 64), "tall_8": (4096, 512, 8), "wide_64": (64, 64, 20_000),
    "wide_8": (8, 512, 4096), "deep_32": (32, 100_000, 32), "deep_128": (128, 8192, 128), "shallow": (1024, 8, 1024),
    "vector_256": (256, 256, 1), "vector_2048": (2048, 2048, 1), "vector_left": (1, 1024, 4096)}


def gemm(m: Maker, extents: tuple[int, int, int], layout: str, suffix: str) -> Program:
    def operand(shape: tuple[int, ...], letter: str) -> Any:
        scaled = [m.n(extent) if extent > 16 else extent for extent in shape if extent != 1]
        return (m.f64 if suffix else m.f32)(*(scaled[::-1] if letter == "t" else scaled))

    return Program([operand(extents[:2], layout[0]), operand(extents[1:], layout[1])],
                   lambda xp, a, b: (a.T if layout[0] == "t" else a) @ (b.T if layout[1] == "t" else b))


for (name, extents), suffix, layout in product(PRODUCTS.items(), ("", "_f64"), ("nn", "tn", "nt")):
    if (layout, extents[0]) != ("tn", 1) and (layout, extents[2]) != ("nt", 1):
        add(f"gemm.{name}_{layout}{suffix}", partial(gemm, extents=extents, layout=layout, suffix=suffix))
