"""Draws each program's speed ratio as a dot, with a row for each group, as an SVG."""

import argparse
import json
import math
import statistics
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 110, 690, 56, 24
FASTER, SLOWER = "#2a78b5", "#e08a2e"


def ratios_by_group(programs: dict[str, dict[str, Any]]) -> dict[str, list[float]]:
    groups: dict[str, list[float]] = {}
    for name, systems in programs.items():
        if peers := [row["step_us"] for system, row in systems.items() if system != "kroton"]:
            groups.setdefault(name.split(".")[0], []).append(min(peers) / systems["kroton"]["step_us"])
    return groups


def draw(groups: dict[str, list[float]]) -> Iterator[str]:
    doublings = [math.log2(ratio) for ratios in groups.values() for ratio in [*ratios, 0.5, 2]]
    least, most, bottom = math.floor(min(doublings)), math.ceil(max(doublings)), TOP + ROW * len(groups)

    def x_of(ratio: float) -> int:
        return round(LEFT + (math.log2(ratio) - least) / (most - least) * (RIGHT - LEFT))

    yield (f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" width="{WIDTH}"'
           ' font-family="sans-serif" font-size="13" fill="#222">')
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield f'<text x="{LEFT}" y="22" font-weight="bold">Kroton\'s speed over the fastest peer\'s, in the sweep</text>'
    yield f'<text x="{LEFT}" y="42">A dot is a program, orange if Kroton is slower. A black mark is the mean.</text>'
    for tick in (2.0 ** power for power in range(least, most + 1)):
        yield f'<path d="M{x_of(tick)} {TOP}V{bottom}" stroke="{"#888" if tick == 1 else "#ddd"}"/>'
        yield f'<text x="{x_of(tick)}" y="{bottom + 18}" text-anchor="middle">{tick:g}</text>'
    for row, (group, ratios) in enumerate(groups.items()):
        y, mean = TOP + row * ROW + ROW // 2, statistics.geometric_mean(ratios)
        yield f'<text x="{LEFT - 12}" y="{y + 4}" text-anchor="end">{escape(group)}</text>'
        for ratio in ratios:
            yield f'<circle cx="{x_of(ratio)}" cy="{y}" r="4" opacity="0.7" fill="{SLOWER if ratio < 1 else FASTER}"/>'
        yield f'<path d="M{x_of(mean)} {y - 9}v18" stroke="#222" stroke-width="2"/>'
        yield f'<text x="{RIGHT + 50}" y="{y + 4}" text-anchor="end">{mean:.2f}</text>'
    yield "</svg>"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=argparse.FileType(), help="what compare --json wrote")
    parser.add_argument("svg", type=Path)
    args = parser.parse_args()
    if not (found := ratios_by_group(json.load(args.results))):
        parser.error(f"{args.results.name} has no program with a peer")
    args.svg.write_text("\n".join(draw(found)) + "\n")
