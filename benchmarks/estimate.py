"""How often `openrca estimate` is right, on simulated costs and scores for the real cases.

    python -m benchmarks.estimate DATASET

DATASET holds the questions. Each trial draws how dear each case is, runs the pilot, and then runs
the whole task anew.
"""

import argparse
from pathlib import Path

from openrca_inspect.cases.cases import read_cases
from openrca_inspect.results.estimate.power import plan_comparison
from openrca_inspect.systems.description import select_systems
from testbed.simulated_costs import AGENTS, coverage, power


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--trials", type=int, default=2000)
    arguments = parser.parse_args()
    for systems in ("all", "Bank"):
        chosen = select_systems(systems)
        cases = [case for system in chosen for case in read_cases(arguments.dataset, system)]
        for agent in AGENTS:
            found = {size: coverage(cases, size, agent, arguments.trials) for size in (10, 30, 60)}
            cells = (f"{n}: {share:.1%} ({width:.1f}x)" for n, (share, width) in found.items())
            print(f"{systems:5}{agent.__name__:18}", *cells, sep="  ")
    for right in (9, 29):
        plan = plan_comparison([[1]] * right + [[0]] * (98 - right), [0.07, 0.1, 0.2], 335, 1)
        for need in plan.needs:
            sizes = [(need.cases, 1), *([(335, need.epochs)] if (need.epochs or 1) > 1 else [])]
            for cases, epochs in sizes:
                found = power(plan.strict, need.difference, cases, epochs, arguments.trials)
                print(f"{plan.strict:.0%} + {need.difference:.0%}, {cases} x {epochs}: {found:.0%}")


if __name__ == "__main__":
    main()
