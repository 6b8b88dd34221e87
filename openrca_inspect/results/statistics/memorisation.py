"""Whether a model knows answers by heart: its plain runs against their disguised twins.

The names of these fields are the keys of `--format json`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from openrca_inspect.plurals_and_lists import listed
from openrca_inspect.results.reading.runs import CaseKey, Run, Setup
from openrca_inspect.results.statistics.comparisons import Difference, difference
from openrca_inspect.results.statistics.floor import Guesser
from openrca_inspect.results.statistics.intervals import SIGNIFICANCE, holm, smallest_effect
from openrca_inspect.results.statistics.run_scores import scored_strict


@dataclass(frozen=True)
class Twins:
    """Two runs that differ only in the disguise, on the cases that both scored."""

    run: str
    disguised_run: str
    telemetry: str
    plain: float
    disguised: float
    floor: float
    drop: Difference
    over_floor: Difference
    """That of the plain run."""
    detectable: float | None
    """The smallest drop that would show about 4 times in 5. None if the cases are too few."""


@dataclass(frozen=True)
class Memorisation:
    """One model with one solver and settings, whatever telemetry it saw."""

    run: str
    twins: list[Twins]
    sign: bool
    detectable: float | None
    verdict: str


def check_memorisation(
    runs: Sequence[Run], guesser: Guesser, notes: list[str]
) -> list[Memorisation]:
    groups: list[tuple[Setup, list[tuple[Run, Run]]]] = []
    alone = []
    for disguised in (run for run in runs if "disguise" in (run.setup.protocol or {})):
        plain = next((run for run in runs if _are_twins(run, disguised)), None)
        if plain is None:
            alone.append(disguised.name)
            continue
        setup = _without(plain.setup, "telemetry")
        if all(setup != known for known, _ in groups):
            groups.append((setup, []))
        next(pairs for known, pairs in groups if known == setup).append((plain, disguised))
    if alone:
        notes.append(
            f"No plain twin for {listed(alone)}. To check for memorisation, run the same cases "
            "with the same settings, tags and metadata without disguise, and report both."
        )
    return [_check(pairs, guesser) for _, pairs in groups]


def _without(setup: Setup, key: str) -> Setup:
    return replace(setup, protocol={k: v for k, v in (setup.protocol or {}).items() if k != key})


def _are_twins(plain: Run, disguised: Run) -> bool:
    # Telemetry that only one of them lacked would pass for an effect of the disguise.
    same_data = all(plain.origins.get(name, one) == one for name, one in disguised.origins.items())
    same_setup = plain.setup == _without(disguised.setup, "disguise")
    return same_setup and same_data and bool(_scores(plain).keys() & _scores(disguised).keys())


def _scores(run: Run) -> dict[CaseKey, float]:
    scores = {key: scored_strict(attempts) for key, attempts in run.attempts.items()}
    return {key: score for key, score in scores.items() if score is not None}


def _is_control(run: Run) -> bool:
    return (run.setup.protocol or {}).get("telemetry") == "none"


def _check(pairs: list[tuple[Run, Run]], guesser: Guesser) -> Memorisation:
    pairs = sorted(pairs, key=lambda pair: _is_control(pair[0]))
    tests = len(pairs) + sum(_is_control(plain) for plain, _ in pairs)
    twins = [_compare(*pair, guesser, SIGNIFICANCE / tests) for pair in pairs]
    signs = _signs(twins)
    detectable = min((pair.detectable for pair in twins if pair.detectable), default=None)
    if detectable is None:
        reach = "the cases are too few for any drop to show reliably"
    else:
        reach = f"a drop of {100 * detectable:.1f} points would show about 4 times in 5"
    fallen = max(twins, key=lambda pair: pair.drop.strict.value)
    if signs:
        found = f"A sign of memorisation: {signs[0]}"
    elif fallen.drop.strict.value > 0:
        cause = "chance" if fallen.plain > fallen.floor else "guessing"
        found = f"No clear sign of memorisation: {_fall(fallen)}, which {cause} can explain"
    else:
        found = "No sign of memorisation"
    return Memorisation(twins[0].run, twins, bool(signs), detectable, f"{found}; {reach}.")


def _compare(plain: Run, disguised: Run, guesser: Guesser, significance: float) -> Twins:
    before, after = _scores(plain), _scores(disguised)
    keys = [key for key in before if key in after]
    floor, guessed = guesser.floor(plain, keys)
    drops, windows = [before[key] - after[key] for key in keys], [key[1] for key in keys]
    return Twins(
        run=plain.name,
        disguised_run=disguised.name,
        telemetry=(plain.setup.protocol or {})["telemetry"],
        plain=fmean(before[key] for key in keys),
        disguised=fmean(after[key] for key in keys),
        floor=floor.strict,
        drop=difference(drops, windows),
        over_floor=difference([before[key] - guessed[key] for key in keys], windows),
        detectable=smallest_effect(drops, windows, significance),
    )


def _fall(pair: Twins) -> str:
    where = "without telemetry, " if pair.telemetry == "none" else ""
    return f"{where}strict accuracy falls from {pair.plain:.1%} to {pair.disguised:.1%} in disguise"


def _signs(twins: list[Twins]) -> list[str]:
    """What the tests found, after Holm's correction for their number."""
    tests = [(pair, pair.drop, _fall(pair)) for pair in twins]
    # A model can also know a case by its time of day, which the disguise keeps.
    tests += [
        (
            pair,
            pair.over_floor,
            f"without telemetry it scores {pair.plain:.1%}, and guessing {pair.floor:.1%}",
        )
        for pair in twins
        if pair.telemetry == "none"
    ]
    p_values = holm([test.p_value for _, test, _ in tests])
    return [
        text
        for (pair, test, text), p_value in zip(tests, p_values, strict=True)
        # Even a guess can fall, since the candidates come in another order.
        if p_value < SIGNIFICANCE and test.strict.value > 0 and pair.plain > pair.floor
    ]
