"""The rules that need the transcript."""

import re
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

from openrca_inspect.cases.cases import Case
from openrca_inspect.results.reading.transcripts import Step, TranscriptFacts
from openrca_inspect.results.why.agent_shells import exit_of
from openrca_inspect.results.why.call_errors import error_of
from openrca_inspect.results.why.opened_tables import KINDS, kind_of, kinds_opened, without_comments
from openrca_inspect.runtime.pull.cache import Scope

_QUOTED_NAME = re.compile(r"""["'`]([^"'`\n,]{1,100})["'`]""")
_LIST_OF_NAMES = re.compile(rf"(?:{_QUOTED_NAME.pattern}[,\s]{{0,40}}){{4,}}")


@dataclass(frozen=True, slots=True)
class Review:
    found: dict[str, bool]
    """Whether each rule holds. One that cannot be judged for this attempt is left out."""
    calls: int
    errors: dict[int, str]
    """By the call's index among the steps."""
    repeats: list[int]
    """The indexes of the calls that repeat an earlier one."""


def check_transcript(
    case: Case, facts: TranscriptFacts, telemetry: str, gaps: Collection[str]
) -> Review:
    """`telemetry` and `gaps` are the log's, so that what was not there is not held against it."""
    if not facts.words:
        # No model took part, so any calls are a baseline's own.
        return Review({}, 0, {}, [])
    errors = _failed_calls(facts.steps)
    repeats = _repeated_calls(facts.steps)

    found: dict[str, bool] = {}
    if facts.could_look:
        found["failed_call"] = bool(errors)
        found["repeated_call"] = bool(repeats)
    if facts.could_look and telemetry != "none":
        found |= _check_kinds(case, facts, errors, gaps)
    if telemetry != "none":
        found |= _check_culprits(case, facts)
    return Review(found, len(facts.steps), errors, repeats)


def _failed_calls(steps: list[Step]) -> dict[int, str]:
    errors = {}
    for index, step in enumerate(steps):
        error = error_of(step)
        if error:
            errors[index] = error
    return errors


def _repeated_calls(steps: list[Step]) -> list[int]:
    seen: set[Hashable] = set()
    repeats = []
    for index, step in enumerate(steps):
        key = _repeat_key(step)
        if key in seen:
            repeats.append(index)
        seen.add(key)
    return repeats


def _repeat_key(step: Step) -> Hashable:
    """Equal for calls that differ only in comments and spacing, and gave the same result."""
    arguments = []
    for name in sorted(step.arguments):
        words = without_comments(step.arguments[name]).split()
        arguments.append("".join(words))
    # Codex puts a new id and a duration in every result.
    result = exit_of(step) or step.result
    return step.tool, result, tuple(arguments)


def _check_kinds(
    case: Case, facts: TranscriptFacts, errors: dict[int, str], gaps: Collection[str]
) -> dict[str, bool]:
    day = Scope(case.system.name, case.plain.day).folder
    unopened_tables = [
        table for table in case.system.description.tables if f"{day}/{table.path}" not in gaps
    ]
    offered = {kind_of(table) for table in unopened_tables}
    opened: set[str] = set()
    for index, step in enumerate(facts.steps):
        kinds = kinds_opened(step, errors.get(index), unopened_tables) & offered
        if kinds:
            opened |= kinds
            unopened_tables = [table for table in unopened_tables if kind_of(table) not in opened]
    found = {f"no_{kind}": kind not in opened for kind in KINDS if kind in offered}
    if len(offered) > 1:
        found["one_kind"] = len(opened) == 1
    return found


def _check_culprits(case: Case, facts: TranscriptFacts) -> dict[str, bool]:
    culprits = {point.label for point in case.question.criteria if point.element == "component"}
    if not culprits:
        return {}
    written = list(facts.words)
    shown = [facts.briefing]
    for step in facts.steps:
        written += step.arguments.values()
        shown.append(step.result)
    found = {"culprit_unseen": False, "culprit_ignored": False}
    for culprit in culprits:
        peers = _peers_of(case, culprit)
        if _comes_up(culprit, peers, written):
            continue
        if _comes_up(culprit, peers, shown):
            found["culprit_ignored"] = True
        else:
            found["culprit_unseen"] = True
    return found


def _peers_of(case: Case, component: str) -> Collection[str]:
    """The candidates of its level."""
    for names in case.system.description.components.values():
        if component in names:
            return names
    return ()


def _comes_up(name: str, peers: Collection[str], texts: Iterable[str]) -> bool:
    """node-1 is not in node-10, but a service is in its pods' names."""
    folded_name = name.casefold()
    folded_peers = {peer.casefold() for peer in peers}
    whole_name = re.compile(rf"(?<![a-z\d]){re.escape(folded_name)}(?![a-z\d])")

    # Models paste the candidates into their code, and print a column's distinct values.
    def drop_if_most_peers(listing: re.Match[str]) -> str:
        listed = folded_peers.intersection(_QUOTED_NAME.findall(listing[0]))
        return " " if 2 * len(listed) > len(folded_peers) else listing[0]

    for text in map(str.casefold, texts):
        if folded_name in text and whole_name.search(_LIST_OF_NAMES.sub(drop_if_most_peers, text)):
            return True
    return False
