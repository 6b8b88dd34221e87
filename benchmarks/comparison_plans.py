"""How often the sizes that `openrca estimate` plans find a difference, on simulated scores.

    python -m benchmarks.comparison_plans DATASET

DATASET holds the questions, whose windows are used. An attempt is right if its window's ease plus
its own luck passes a model's threshold. Each trial runs two models' pilots and plans from them.
Then it runs the whole task anew for the planned epochs, and applies the report's paired test.
"""

import argparse
from pathlib import Path

import numpy as np

from openrca_inspect.cases.cases import read_cases
from openrca_inspect.cases.pilots import choose_pilot
from openrca_inspect.results.estimate.power import plan_comparison
from openrca_inspect.systems.description import all_systems
from testbed.simulated_comparisons import Models, cases_per_window, power, try_plans


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--trials", type=int, default=1000)
    arguments = parser.parse_args()
    cases = [case for system in all_systems() for case in read_cases(arguments.dataset, system)]
    _, windows = np.unique([case.window for case in cases], return_inverse=True)
    one_pilot = [[1]] * 24 + [[0]] * 74
    for need in plan_comparison(one_pilot, [0.05, 0.1], 335, cases_per_window(windows)).needs:
        print(
            f"One pilot, {need.difference:.0%}: {need.fewest_epochs} to {need.most_epochs} epochs"
        )
    for models in (
        *(Models(0.05, 1), Models(0.05, 0.9), Models(0.05, 0), Models(0.1, 0)),
        *(Models(0.05, 0.9, ease_weight=0.5), Models(0.05, 0.9, ease_weight=0.93)),
    ):
        found = {k: power(models, windows, k, arguments.trials) for k in (1, 2, 3, 4, 5, 10, 100)}
        print(models, *(f"x{epochs}: {share:.0%}" for epochs, share in found.items()), sep="  ")
        for size, epochs in ((30, 1), (30, 2), (100, 2)):
            chosen = {case.id for case in choose_pilot(cases, size)}
            piloted = np.array([case.id in chosen for case in cases])
            median, named, works = try_plans(models, windows, piloted, epochs, arguments.trials)
            print(f"  pilots of {size} x{epochs}: {median:g} epochs, {named=:.0%}, {works=:.0%}")


if __name__ == "__main__":
    main()
