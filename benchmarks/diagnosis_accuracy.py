"""How often the evidence engine is right on real incidents, with each system left out of its fit.

It needs SciPy.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.fit_weights import all_choices, fit
from benchmarks.incidents import (
    OLDER_SETS,
    UNDATED,
    Example,
    Window,
    folders_from_arguments,
    marks,
    observe_all,
    print_marks,
    windows,
)
from openrca_inspect.evidence.diagnosis import STANDS_OUT, Diagnosis, Suspect
from openrca_inspect.evidence.engine import conclude, examine
from openrca_inspect.evidence.ranking import fitted_weights

# A suspect is right if it names a failure's component this near to its time.
NEAR_SECONDS = 300
SUSPECTS = 5
BANDS = [0, 0.1, 0.25, 0.5, 0.75, 0.9, 1]
CASES = {
    "bank-046": ("Bank", "2021-03-04 13:30"),
    "telecom-007": ("Telecom", "2020-05-22 00:30"),
    "telecom-009": ("Telecom", "2020-05-22 02:00"),
}
Diagnosed = list[tuple[Window, Diagnosis]]


def ranking_of(diagnosis: Diagnosis) -> list[tuple]:
    return [(suspect.component, suspect.reason, suspect.time) for suspect in diagnosis.suspects]


def is_right(suspect: Suspect, window: Window) -> bool:
    return any(
        failure.component == suspect.component
        and (
            window.set_name in UNDATED
            or abs((failure.time - suspect.time).total_seconds()) <= NEAR_SECONDS
        )
        for failure in window.failures
    )


def print_verdicts(diagnosed: Diagnosed) -> None:
    totals = defaultdict(Counter)
    for window, diagnosis in diagnosed:
        strong = [one for one in diagnosis.suspects if one.confidence >= STANDS_OUT]
        kind = "failing" if window.failures else "quiet"
        totals[window.set_name].update(
            {
                kind: 1,
                f"{kind} raised": diagnosis.stands_out,
                f"{kind} broken": diagnosis.is_broken,
                "strong": len(strong),
                "right": sum(is_right(suspect, window) for suspect in strong),
            }
        )
    for name, total in {**totals, "all": sum(totals.values(), Counter())}.items():
        print(
            f"  {name:12} of {total['failing']:3} windows with failures, something broke in "
            f"{total['failing broken']:d} and a suspect stands out in {total['failing raised']:d}; "
            f"of {total['quiet']} quiet ones, in {total['quiet broken']:d} and "
            f"{total['quiet raised']:d}; {total['right']} of {total['strong']} of those are right"
        )


def print_confidence(diagnosed: Diagnosed) -> None:
    suspects = pd.DataFrame(
        {"confidence": suspect.confidence, "right": is_right(suspect, window)}
        for window, diagnosis in diagnosed
        for suspect in diagnosis.suspects
    )
    for band, own in suspects.groupby(pd.cut(suspects["confidence"], BANDS, include_lowest=True)):
        print(f"  confidence {band}: {own['right'].sum()} of {len(own)} right")


def print_engine(method: str, examples: list[Example], weights_for: Callable) -> Diagnosed:
    diagnosed = [
        (window, conclude(seen, weights_for(window.set_name), SUSPECTS))
        for window, seen in examples
    ]
    print_marks(method, ((window, ranking_of(one)) for window, one in diagnosed if window.failures))
    return diagnosed


def print_cases(reference: Path, work: Path) -> None:
    print()
    for case, (system, start) in CASES.items():
        folder = reference / "dataset" if system == "Bank" else work / "telecom"
        (window,) = (
            window
            for window in windows(folder, system)
            if f"{window.failures[0].window_start:%Y-%m-%d %H:%M}" == start
        )
        for hints, given in (("with hints", window), ("without", window.without_hints())):
            diagnosis = examine(given.plan)
            counted = marks(window.failures, ranking_of(diagnosis))
            print(f"{case}, {hints}: {counted}, confidence {diagnosis.suspects[0].confidence:.2f}")


def print_figures(with_hints: list[Example], without: list[Example], choices: dict) -> None:
    of_others = {name: fit(choices, left_out=name) for name in choices}
    left_out = print_engine("Each system left out of the fit", with_hints, of_others.get)
    print_verdicts(left_out)
    print_confidence(left_out)
    print_engine("The same, without hints", without, of_others.get)
    older = [one for one in with_hints if one[0].set_name in OLDER_SETS and one[0].failures]
    print_engine("As shipped", older, lambda _: fitted_weights())


def main() -> None:
    reference, work, lab = folders_from_arguments(__doc__)
    with_hints, without = observe_all(work, lab)
    print_figures(with_hints, without, all_choices(with_hints + without))
    print_cases(reference, work)


if __name__ == "__main__":
    main()
