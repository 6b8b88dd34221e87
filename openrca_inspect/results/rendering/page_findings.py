"""What the page can filter attempts by: rules that hold, errors of calls and confused reasons."""

from collections.abc import Sequence
from typing import TypedDict

from openrca_inspect.results.reading.runs import Attempt, Run
from openrca_inspect.results.statistics.run_scores import reason_answers
from openrca_inspect.results.why.rules import RULES


class Described(TypedDict):
    title: str
    """A link's `finding` filter names it by this."""
    meaning: str
    listed: bool
    """Whether the filter offers it and a case names it, without a link having led there."""


def confusion_title(system: str, label: str, answered: str) -> str:
    return f"{system}: {label}, answered as {answered}"


class PageFindings:
    """Each is described once, and an attempt holds positions in `described`."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.described: list[Described] = []
        self._positions: dict[str, int] = {}
        # By identity, since two attempts at a case can be equal.
        self._of_attempt: dict[int, list[int]] = {}
        attempts = [attempt for run in runs for attempt in run.all_attempts]
        for name, rule in RULES.items():
            for attempt in attempts:
                if name in attempt.findings:
                    self._add(attempt, rule.title, rule.finds, listed=True)
        for attempt in attempts:
            for error in attempt.call_errors:
                self._add(attempt, error, "A call failed in this way.", listed=True)
        for run in runs:
            for key, answers in reason_answers(run).items():
                for attempt, _ in answers:
                    meaning = "That is the label, and then the reason as read tolerantly."
                    self._add(attempt, confusion_title(*key), meaning, listed=False)

    def of(self, attempt: Attempt) -> list[int]:
        return self._of_attempt.get(id(attempt), [])

    def _add(self, attempt: Attempt, title: str, meaning: str, listed: bool) -> None:
        if title not in self._positions:
            self._positions[title] = len(self.described)
            self.described.append({"title": title, "meaning": meaning, "listed": listed})
        self._of_attempt.setdefault(id(attempt), []).append(self._positions[title])
