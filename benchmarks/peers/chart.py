"""Draws Kroton's speed over the fastest peer's, and its targets, as an SVG bar chart."""

import argparse
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

# Any other workload's target is 1.
TARGETS = {"rosenbrock": 3, "hierarchical": 3, "pendulum": 1.5, "letters": 2, "logistic": 1.5, "formula": 0.95,
           "mixture": 8, "mlp": 1.25, "lstm": 4, "gemm": 1, "gomoku_infer": 1.5, "gomoku_train": 1.5}
WIDTH, LEFT, RIGHT, TOP, ROW = 760, 110, 580, 56, 24
MET, MISSED, INK, GRID = "#2a78b5", "#e08a2e", "#222", "#ddd"


def speed_ratios(lines: Iterable[str]) -> dict[str, tuple[float, str]]:
    """For each workload, the ratio and the fastest peer. `compare` appends, and Kroton's row opens each run."""
    runs: dict[str, dict[str, float]] = {}
    for row in map(json.loads, filter(str.strip, lines)):
        if row["peer"] == "kroton":
            runs[row["workload"]] = {}
        runs.setdefault(row["workload"], {})[row["peer"]] = row["step_us"]
    ratios = {}
    for workload, times in runs.items():
        if (ours := times.pop("kroton", None)) and times:
            best = min(times, key=times.__getitem__)
            ratios[workload] = times[best] / ours, best
    return ratios


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{INK}">{words}</text>'


def upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def draw(ratios: dict[str, tuple[float, str]]) -> Iterator[str]:
    most = math.ceil(max(max(ratio, TARGETS.get(name, 1)) for name, (ratio, _) in ratios.items()))
    unit, bottom = (RIGHT - LEFT) / most, TOP + ROW * len(ratios)
    yield (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}"'
           f' viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif" font-size="13">')
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield text(LEFT, 22, '<tspan font-weight="bold">Kroton\'s speed over the fastest peer\'s</tspan>')
    yield text(LEFT, 42, "A black mark is the target. An orange bar falls short of it.")
    for tick in sorted({1, *range(0, most + 1, math.ceil(most / 12))}):
        yield upright(LEFT + tick * unit, TOP, bottom, "#888" if tick == 1 else GRID)
        yield text(LEFT + tick * unit, bottom + 18, str(tick), "middle")
    for i, (name, (ratio, peer)) in enumerate(ratios.items()):
        y, target = TOP + i * ROW, TARGETS.get(name, 1)
        colour = MET if ratio >= target else MISSED
        yield text(LEFT - 8, y + 16, name, "end")
        yield f'<rect x="{LEFT}" y="{y + 5}" width="{ratio * unit:.1f}" height="{ROW - 10}" fill="{colour}"/>'
        yield upright(LEFT + target * unit, y + 2, y + ROW - 2, INK, 2)
        yield text(RIGHT + 48, y + 16, f"{ratio:.2f}", "end")
        yield text(RIGHT + 58, y + 16, peer)
    yield "</svg>"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=argparse.FileType(), help="what compare --kroton ... --json wrote")
    parser.add_argument("svg", type=Path)
    args = parser.parse_args()
    if not (ratios := speed_ratios(args.results)):
        parser.error(f"{args.results.name} has no workload with both Kroton and a peer")
    args.svg.write_text("\n".join(draw(ratios)) + "\n")
