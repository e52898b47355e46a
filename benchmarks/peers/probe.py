"""Drives kroton-bench-probe, and holds what sizes.py, tenfold.py and threads.py share."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Callable
from contextlib import suppress

from field import FIELD, expected, fault_in

BATCH_SECONDS = 0.05


class Probe:
    """A process that holds a workload ready, and sleeps between requests."""

    def __init__(self, program: str, workload: str, size: str = "default", threads: int = 0) -> None:
        self.workload, self.size = workload, size
        flags = [os.environ.get("KROTON_FLAGS"), "cache=false", f"threads={threads}" if threads else None]
        env = os.environ | {"KROTON_FLAGS": ",".join(filter(None, flags))}
        self.process = subprocess.Popen([program, workload, size], env=env, text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.facts = json.loads(self.reply())

    def __enter__(self) -> "Probe":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def request(self, what: str, seconds: float) -> None:
        with suppress(BrokenPipeError):  # reply() reports it
            print(what, seconds, file=self.process.stdin, flush=True)

    def reply(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line
        raise ChildProcessError(f"the probe of size {self.size} ended with status {self.process.wait()}")

    def ask(self, what: str, seconds: float) -> float:
        self.request(what, seconds)
        return float(self.reply())

    def fault(self, want: dict | None = None) -> str:
        """How its first three steps differ from `want`, by default the expected values of its size, or nothing."""
        want = want or expected(self.workload, "default" if self.size == "free" else self.size)
        row = self.facts | {"peer": "kroton", "workload": self.workload}
        # JSON has null for a NaN.
        if None in (row["check"], *row["moved"].values()):
            return f"{self.size} is not finite"
        return f"{self.size} {fault}" if (fault := fault_in(row, want)) else ""


def take_turns(probes: list[Probe], rounds: int) -> list[list[float]]:
    """For each probe, its seconds a step in each round."""
    times = [[probe.ask("time", BATCH_SECONDS) for probe in probes] for _ in range(rounds)]
    return [list(own) for own in zip(*times)]


def median_ratio(above: list[float], below: list[float]) -> float:
    """Round by round, since the machine's speed drifts."""
    return statistics.median(a / b for a, b in zip(above, below))


def verdict(passes: dict[str, bool], faults: list[str]) -> str:
    if any(faults):
        return "WRONG: " + "; ".join(filter(None, faults))
    missed = [name for name, passed in passes.items() if not passed]
    return "MISS: " + ", ".join(missed) if missed else "ok"


def parse_arguments(description: str, rounds: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program", help="path of kroton-bench-probe")
    parser.add_argument("workloads", nargs="*", default=list(FIELD), help="by default, all")
    parser.add_argument("--rounds", type=int, default=rounds, help="alternating rounds; the median is shown")
    args = parser.parse_intermixed_args()
    if not shutil.which(args.program):
        parser.error(f"{args.program} is not a program; ./run build makes build/bin/kroton-bench-probe")
    if unknown := [name for name in args.workloads if name not in FIELD]:
        parser.error(f"there is no workload {unknown[0]}; there are {', '.join(FIELD)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    return args


def print_table(args: argparse.Namespace, heading: str, row: Callable[[str, str, int], tuple[str, str]]) -> int:
    """`row(program, workload, rounds)` gives the figures and the verdict. Returns the exit status."""
    print(f"{'workload':13}{heading}", flush=True)
    all_pass = True
    for workload in args.workloads:
        try:
            figures, judged = row(args.program, workload, args.rounds)
        except ChildProcessError as error:
            figures, judged = "", f"FAILED: {error}"
        print(f"{workload:13}{figures}  {judged}", flush=True)
        all_pass &= judged == "ok"
    return 0 if all_pass else 1
