"""What a report is made from: runs, each a set of attempts at cases."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from openrca_inspect.benchmark.cases import Case
from openrca_inspect.scoring.readings import Readings
from openrca_inspect.scoring.verdict import SCORE_KEYS, Details

Data = Literal["openrca", "custom", "generated"]
"""The kinds of data, in the order of the leaderboard."""

UNSCORED = ("error", "missing")
"""A sample error, and a row that a prediction file lacks. Neither is the model's doing."""
_UNANSWERED = ("no_answer", "limit", "cut_off", "context_overflow", "refusal")
OUTCOMES = ("correct", "wrong", "format", "count", *_UNANSWERED, *UNSCORED)

CaseKey = tuple[Data, str, int, str]
"""Equal for the same question with the same labels on the same kind of data, in any disguise."""


class Usage(NamedTuple):
    input_tokens: int | None = None
    output_tokens: int | None = None
    turns: int | None = None
    seconds: float | None = None
    cost: float | None = None
    forced_answer: bool | None = None
    model_events: tuple[str, ...] = ()


class Transcript(NamedTuple):
    """Where an attempt's sample is, as the arguments of Inspect's `read_eval_log_sample`."""

    log: str
    sample_id: str | int
    epoch: int


@dataclass(frozen=True, slots=True)
class Attempt:
    """One answer to one case. One that is unscored has 0 for every score."""

    case: Case
    outcome: str
    values: dict[str, float]
    details: Details
    text: str
    """The answer as read, or the error."""
    epoch: int = 1
    usage: Usage = field(default_factory=Usage)
    transcript: Transcript | None = None
    """A prediction file has none."""
    in_pilot: bool = False
    readings: Readings | None = None
    """Where the official and the tolerant reading differ."""
    findings: tuple[str, ...] = ()
    """The rules that hold for it, once `explain_runs` has applied them."""
    call_errors: tuple[str, ...] = ()
    """The kinds of error that its calls met, likewise."""

    @property
    def is_scored(self) -> bool:
        return self.outcome not in UNSCORED


def unscored(case: Case, why: str, text: str) -> Attempt:
    points = len(case.question.criteria)
    details: Details = {"met": [False] * points, "given": [None] * points, "time_errors": []}
    return Attempt(case, why, dict.fromkeys(SCORE_KEYS, 0.0), details, text)


def _not_made_good(attempts: list[Attempt], others: list[Attempt]) -> list[Attempt]:
    """The attempts, less one sample error for each score among the others."""
    errors = [at for at, attempt in enumerate(attempts) if not attempt.is_scored]
    made_good = errors[: sum(attempt.is_scored for attempt in others)]
    return [attempt for at, attempt in enumerate(attempts) if at not in made_good]


@dataclass(frozen=True)
class Setup:
    """What must be equal for attempts to share a row of the leaderboard."""

    data: Data
    model: str
    solver: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """The solver's arguments, the model's settings and the model roles."""
    protocol: dict[str, Any] | None = None
    """What the task allowed. A prediction file does not say."""


@dataclass(frozen=True)
class Origin:
    """Where one system's questions and telemetry came from."""

    folder: Path = field(compare=False)
    questions_sha256: str | None = None
    gaps: tuple[str, ...] = ()
    version: str | None = None
    """What else tells two copies apart, such as the description of a user's own system."""

    def is_copy_of(self, other: "Origin") -> bool:
        """Whether they are the same data, though one may lack parts of it."""
        return (self.questions_sha256, self.version) == (other.questions_sha256, other.version)


@dataclass
class Run:
    """A row of the leaderboard."""

    setup: Setup
    origins: dict[str, Origin]
    sources: list[str]
    attempts: dict[CaseKey, list[Attempt]] = field(default_factory=dict)
    offered: int = 0
    """How many cases its largest task had, before any `--limit`."""
    unfinished: Counter[str] = field(default_factory=Counter)
    """By id, the samples that were planned and are not in the log."""
    is_invalidated: bool = False
    folder_name: str = ""
    """That of its prediction files, above any that is named after a system."""
    name: str = ""

    def add(self, attempt: Attempt) -> None:
        case = attempt.case.plain
        key = (self.setup.data, case.window, case.question.row, case.question.scoring_points)
        self.attempts.setdefault(key, []).append(attempt)

    def scored(self) -> Counter[str]:
        return Counter(attempt.case.id for attempt in self.all_attempts if attempt.is_scored)

    def can_absorb(self, other: "Run") -> bool:
        origins = other.origins.items()
        agrees = all(self.origins.get(system, origin) == origin for system, origin in origins)
        # Only the real benchmark's systems are known to belong together wherever they lie.
        is_one_set = (
            self.setup.data == "openrca"
            or self.origins.keys() & other.origins.keys()
            or {origin.folder for origin in self.origins.values()}
            & {origin.folder for origin in other.origins.values()}
        )
        return agrees and bool(is_one_set) and self.setup == other.setup

    def absorb(self, other: "Run") -> int:
        """Take another's cases, and count the sample errors that the other run made good.

        Cases that both have become further epochs, but a run that was started again after a
        fault must not be pulled down by its first try.
        """
        self.unfinished = (self.unfinished - other.scored()) + (other.unfinished - self.scored())
        made_good = 0
        for key, theirs in other.attempts.items():
            ours = self.attempts.get(key, [])
            self.attempts[key] = _not_made_good(ours, theirs) + _not_made_good(theirs, ours)
            made_good += len(ours) + len(theirs) - len(self.attempts[key])
        self.origins = other.origins | self.origins
        self.sources += other.sources
        self.offered = max(self.offered, other.offered)
        self.is_invalidated |= other.is_invalidated
        return made_good

    @property
    def cases(self) -> list[Case]:
        return [attempts[0].case for attempts in self.attempts.values()]

    @property
    def all_attempts(self) -> list[Attempt]:
        return [attempt for attempts in self.attempts.values() for attempt in attempts]
