"""Whether `openrca report` finds the faults that scripted models commit on purpose.

    python -m benchmarks.findings [--cases 20] [--dir FOLDER]

Each solver runs on generated data, with real kernels. A script draws each case's faults and
remembers them. The report must name exactly those cases.
"""

import argparse
import tempfile
from pathlib import Path

from openrca_inspect.results.reading.inputs import read_runs
from openrca_inspect.results.reading.prediction_files import Leniency
from openrca_inspect.results.statistics.report import build_report
from openrca_inspect.results.why.rules import RULES
from openrca_inspect.synth import synthesize
from testbed.planted_faults import SOLVERS, SYSTEMS, compare, run_planted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20, help="For each of three systems.")
    parser.add_argument("--dir", type=Path, help="Keep the data and logs here.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.dir or Path(scratch)).absolute()
        synthesize(
            folder / "data", SYSTEMS, cases=arguments.cases, days=2, size="tiny", realism="clean"
        )
        totals = {rule: [0, 0, 0] for rule in RULES}
        for solver in SOLVERS:
            log, faults = run_planted(folder / "data", solver, folder / "logs")
            (run,) = build_report(read_runs([log], None, Leniency(False, None), []), None, []).runs
            findings = {rule: found.case_ids for rule, found in run.why.findings.items()}
            for rule, (planted, found) in compare(findings, faults, solver).items():
                for at, cases in enumerate([planted, planted & found, found - planted]):
                    totals[rule][at] += len(cases)
                if planted != found:
                    print(solver, rule, "differs in", *sorted(planted ^ found))
    totals["all"] = [sum(column) for column in zip(*totals.values(), strict=True)]
    for rule, (planted, found, false) in totals.items():
        print(f"{rule:16} planted {planted:3}, found {found:3}, found where not planted {false}")


if __name__ == "__main__":
    main()
