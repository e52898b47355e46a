"""The rate of work at awkward sizes, and with a free batch extent, over that at the default size."""

import statistics
import sys
from contextlib import ExitStack

from probe import Probe, median_ratio, parse_arguments, print_table, take_turns, verdict

THRESHOLD = 0.8


def row(program: str, workload: str, rounds: int) -> tuple[str, str]:
    with ExitStack() as stack:
        default = stack.enter_context(Probe(program, workload))
        sizes = ["awkward", "free"] if default.facts["has_batch"] else ["awkward"]
        others = [stack.enter_context(Probe(program, workload, size)) for size in sizes]
        base, *times = take_turns([default, *others], rounds)
    figures, passes = f"{1e6 * statistics.median(base):13.3f}", {}
    for probe, own in zip(others, times):
        rate = median_ratio(base, own) * probe.facts["work"] / default.facts["work"]
        figures += f"{1e6 * statistics.median(own):13.3f}{rate:7.0%}"
        passes[probe.size] = rate >= THRESHOLD
    return f"{figures:53}", verdict(passes, [probe.fault() for probe in (default, *others)])


if __name__ == "__main__":
    args = parse_arguments(__doc__, rounds=7)
    print(f"Each rate of work must be at least {THRESHOLD:.0%} of the default size's")
    sys.exit(print_table(args, f"{'default, us':>13}{'awkward, us':>13}{'rate':>7}{'free, us':>13}{'rate':>7}", row))
