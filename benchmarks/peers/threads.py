"""Two threads against one, the CPU time of idle threads, and two processes that share two cores."""

import os
import statistics
import sys

from probe import Probe, median_ratio, parse_arguments, print_table, take_turns, verdict

SLOWDOWN, SHARE = 1.1, 1 / 3
IDLE_SECONDS, IDLE_CPU_SECONDS = 0.25, 0.01


def shares(pair: list[Probe], rounds: int) -> list[float]:
    """The part of its speed alone that each keeps beside the other."""
    kept = []
    for _ in range(rounds):
        alone = [own[0] for own in take_turns(pair, 1)]
        # Several steps, since one of the two takes its last without the other.
        seconds = max(0.25, 6 * max(alone))
        for probe in pair:
            probe.request("time", seconds)
        kept.append([own / float(probe.reply()) for own, probe in zip(alone, pair)])
    return [statistics.median(own) for own in zip(*kept)]


def row(program: str, workload: str, rounds: int) -> tuple[str, str]:
    with (Probe(program, workload, threads=1) as one, Probe(program, workload, threads=2) as two,
          Probe(program, workload, threads=2) as rival):
        single, double = take_turns([one, two], rounds)
        idle = two.ask("idle", IDLE_SECONDS)
        first, second = shares([two, rival], (rounds + 1) // 2)
    ratio = median_ratio(double, single)
    figures = (f"{1e6 * statistics.median(single):13.3f}{1e6 * statistics.median(double):13.3f}{ratio:7.2f}"
               f"{1e3 * idle:10.2f}{first:8.0%}{second:6.0%}")
    passes = {"two threads": ratio <= SLOWDOWN, "idle": idle <= IDLE_CPU_SECONDS,
              "sharing": min(first, second) >= SHARE}
    same = all(one.facts[key] == two.facts[key] for key in ("check", "moved"))
    return figures, verdict(passes, [two.fault(), "" if same else "one thread and two differ"])


if __name__ == "__main__":
    args = parse_arguments(__doc__, rounds=5)
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("this needs two cores")
    os.sched_setaffinity(0, cores)  # the probes inherit it
    print(f"Two threads may take {SLOWDOWN} times as long as one, and {1e3 * IDLE_CPU_SECONDS:.0f} ms of CPU in the"
          f" {1e3 * IDLE_SECONDS:.0f} ms after a call.\nEach of two processes must keep {SHARE:.0%} of its speed")
    sys.exit(print_table(args, f"{'one, us':>13}{'two, us':>13}{'ratio':>7}{'idle, ms':>10}{'shared':>14}", row))
