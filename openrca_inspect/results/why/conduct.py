"""The rules that need the transcript."""

import re
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from openrca_inspect.benchmark.cases import Case
from openrca_inspect.results.reading.transcripts import Conduct
from openrca_inspect.results.why import calls
from openrca_inspect.runtime.pull.cache import Scope

_ITEM = re.compile(r"""["'`]([^"'`\n,]{1,100})["'`]""")
_LIST = re.compile(rf"(?:{_ITEM.pattern}[,\s]{{0,40}}){{4,}}")


@dataclass(frozen=True, slots=True)
class Review:
    found: dict[str, bool]
    """Whether each rule holds. One that cannot be judged for this attempt is left out."""
    calls: int
    errors: dict[int, str]
    """By the call's place among the steps."""
    repeats: list[int]


def check_conduct(case: Case, conduct: Conduct, telemetry: str, gaps: Collection[str]) -> Review:
    """`telemetry` and `gaps` are the log's, so that what was not there is not held against it."""
    if not conduct.words:
        # No model took part, so any calls are a baseline's own.
        return Review({}, 0, {}, [])
    steps = conduct.steps
    errors = {at: error for at, step in enumerate(steps) if (error := calls.error_of(step))}
    first: dict[Hashable, int] = {}
    repeats = [
        at for at, step in enumerate(steps) if first.setdefault(calls.essence(step), at) != at
    ]

    found: dict[str, bool] = {}
    if conduct.could_look:
        found |= {"failed_call": bool(errors), "repeated_call": bool(repeats)}
    if conduct.could_look and telemetry != "none":
        found |= _kinds(case, conduct, errors, gaps)
    if telemetry != "none":
        found |= _culprits(case, conduct)
    return Review(found, len(steps), errors, repeats)


def _kinds(
    case: Case, conduct: Conduct, errors: dict[int, str], gaps: Collection[str]
) -> dict[str, bool]:
    day = Scope(case.system.name, case.plain.day).folder
    tables = [
        table for table in case.system.description.tables if f"{day}/{table.path}" not in gaps
    ]
    offered = {calls.kind_of(table) for table in tables}
    opened: set[str] = set()
    for at, step in enumerate(conduct.steps):
        if kinds := calls.kinds_opened(step, errors.get(at), tables) & offered:
            opened |= kinds
            tables = [table for table in tables if calls.kind_of(table) not in opened]
    found = {f"no_{kind}": kind not in opened for kind in calls.KINDS if kind in offered}
    return found | ({"one_kind": len(opened) == 1} if len(offered) > 1 else {})


def _culprits(case: Case, conduct: Conduct) -> dict[str, bool]:
    culprits = {point.label for point in case.question.criteria if point.element == "component"}
    if not culprits:
        return {}
    arguments = (text for step in conduct.steps for text in step.arguments.values())
    written = [*conduct.words, *arguments]
    shown = [conduct.briefing, *(step.result for step in conduct.steps)]
    levels = case.system.description.components.values()
    found = {"culprit_unseen": False, "culprit_ignored": False}
    for culprit in culprits:
        peers = next((names for names in levels if culprit in names), ())
        if not _comes_up(culprit, peers, written):
            found["culprit_ignored" if _comes_up(culprit, peers, shown) else "culprit_unseen"] = (
                True
            )
    return found


def _comes_up(name: str, peers: Collection[str], texts: Iterable[str]) -> bool:
    """node-1 is not in node-10, but a service is in its pods' names."""
    plain, others = name.casefold(), {peer.casefold() for peer in peers}
    whole = re.compile(rf"(?<![a-z\d]){re.escape(plain)}(?![a-z\d])")

    # Models paste the candidates into their code, and print a column's distinct values.
    def unless_of_all(listing: re.Match[str]) -> str:
        listed = others.intersection(_ITEM.findall(listing[0]))
        return " " if 2 * len(listed) > len(others) > 0 else listing[0]

    return any(
        plain in text and whole.search(_LIST.sub(unless_of_all, text))
        for text in map(str.casefold, texts)
    )
