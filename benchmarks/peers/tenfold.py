"""At ten times the size: the rate of work, the growth of memory, and the speed over the fastest leading peer."""

import statistics
import sys

from field import LEADERS, measure, median_of, missing_peers
from probe import Probe, median_ratio, parse_arguments, print_table, take_turns, verdict

RATE, SPEED = 0.8, 0.9
LEAST_BYTES = 2e6  # a smaller peak is the allocator's noise


def row(program: str, workload: str, rounds: int) -> tuple[str, str]:
    runs: dict[str, list[dict]] = {peer: [] for peer in [*LEADERS[workload], "jax"]}
    small: list[float] = []
    large: list[float] = []
    with Probe(program, workload) as default, Probe(program, workload, "tenfold") as tenfold:
        for _ in range(rounds):
            for times, more in zip((small, large), take_turns([default, tenfold], 5)):
                times += more
            for peer, own in runs.items():
                own += filter(None, [measure(peer, workload, size="tenfold")])
    peers = [median_of(own) for own in runs.values() if own]
    if not peers:
        raise ChildProcessError("no peer ran")
    best = min(peers, key=lambda peer: peer["step_us"])

    step_us = 1e6 * statistics.median(large)
    speed = best["step_us"] / step_us
    rate = median_ratio(small, large) * tenfold.facts["work"] / default.facts["work"]
    before, after = (max(probe.facts["peak_bytes"], LEAST_BYTES) for probe in (default, tenfold))
    data = tenfold.facts["data_bytes"] / default.facts["data_bytes"]
    figures = (f"{step_us:14.3f}{rate:7.0%}{before / 1e6:8.0f}{after / 1e6:9.0f}{after / before:8.1f}{data:6.1f}"
               f"{speed:7.2f} {best['peer']:13}")
    passes = {"rate": rate >= RATE, "memory": after / before <= data, "speed": speed >= SPEED,
              "a peer failed": len(peers) == len(runs)}
    return figures, verdict(passes, [default.fault(), tenfold.fault({"check": best["check"], "moved": {}})])


if __name__ == "__main__":
    args = parse_arguments(__doc__, rounds=1)
    if problem := missing_peers():
        sys.exit(problem)
    print(f"The rate of work must be at least {RATE:.0%} of the default size's, the peak memory must grow no more than"
          f" the data,\nand the speed must be at least {SPEED} times the fastest peer's")
    heading = f"{'tenfold, us':>14}{'rate':>7}{'MB':>8}{'tenfold':>9}{'growth':>8}{'data':>6}{'speed':>7} {'over':13}"
    sys.exit(print_table(args, heading, row))
