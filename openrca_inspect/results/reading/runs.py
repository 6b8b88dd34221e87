"""What a report is made from: runs, each a set of attempts at cases."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from openrca_inspect.cases.cases import Case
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


class Calls(NamedTuple):
    made: int
    failed: int
    repeated: int


class Transcript(NamedTuple):
    """Where an attempt's sample is, as the arguments of Inspect's `read_eval_log_sample`."""

    log: str
    sample_id: str | int
    epoch: int


@dataclass(frozen=True, slots=True)
class Attempt:
    """One answer to one case. One that is unscored has 0 for every score, and is in no figure."""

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
    judged_by: tuple[str, ...] = ()
    """The rules that could be applied to it, likewise."""
    calls: Calls | None = None
    """Likewise, if its transcript was read."""
    task_id: str = ""
    is_copy: bool = False
    """Whether Inspect's cache replayed the answer of an earlier sample."""
    reply_id: str | None = None
    trial: str | None = None
    """The folder of its trial, if Harbor ran it."""

    @property
    def is_scored(self) -> bool:
        return self.outcome not in UNSCORED

    def repeats(self, other: "Attempt") -> bool:
        """Whether it is a replay of the other, or both are of a third."""
        if not (self.is_copy and other.is_scored):
            return False
        return self.reply_id == other.reply_id if other.reply_id else self.text == other.text


def unscored(case: Case, why: str, text: str) -> Attempt:
    points = len(case.question.criteria)
    details: Details = {"met": [False] * points, "given": [None] * points, "time_errors": []}
    return Attempt(case, why, dict.fromkeys(SCORE_KEYS, 0.0), details, text)


def _without_copies(attempts: list[Attempt]) -> list[Attempt]:
    """A replay stays only if it is all there is of its original."""
    kept = [attempt for attempt in attempts if not attempt.is_copy]
    for attempt in attempts:
        if attempt.is_copy and not any(map(attempt.repeats, kept)):
            kept.append(attempt)
    return _among(attempts, kept)


def _among(attempts: list[Attempt], kept: list[Attempt]) -> list[Attempt]:
    # By identity, since two attempts at a case can be equal.
    identities = set(map(id, kept))
    return [attempt for attempt in attempts if id(attempt) in identities]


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
    labels: dict[str, Any] = field(default_factory=dict)
    """The log's metadata and tags, and where its models were served."""

    @property
    def traits(self) -> dict[str, Any]:
        """All of it, by the keys that `--group-by` takes."""
        named = {"model": self.model, "solver": self.solver, "data": self.data}
        traits = named | self.settings | (self.protocol or {}) | self.labels
        return {key: value for key, value in traits.items() if value is not None}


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
    is_split: bool = False
    """Whether it was run on the training or the test cases alone."""
    unfinished: Counter[str] = field(default_factory=Counter)
    """By id, the samples that were planned and are not in the log."""
    is_invalidated: bool = False
    folder_name: str = ""
    """That of its prediction files, above any that is named after a system."""
    name: str = ""
    copies: int = 0
    """How many replayed samples were left out."""
    pooled_over: list[str] = field(default_factory=list)
    """The keys in which its logs differ, and that `--group-by` set aside."""

    def add(self, attempt: Attempt) -> None:
        case = attempt.case.plain
        key = (self.setup.data, case.window, case.question.row, case.question.scoring_points)
        self.attempts.setdefault(key, []).append(attempt)

    def drop_copies(self) -> None:
        for key, attempts in self.attempts.items():
            self.attempts[key] = _without_copies(attempts)
            self.copies += len(attempts) - len(self.attempts[key])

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
        for key in other.attempts:
            theirs = other.attempts[key]
            ours = self.attempts.get(key, [])
            distinct = _without_copies(ours + theirs)
            self.copies += len(ours) + len(theirs) - len(distinct)
            ours = _among(ours, distinct)
            theirs = _among(theirs, distinct)
            self.attempts[key] = _not_made_good(ours, theirs) + _not_made_good(theirs, ours)
            made_good += len(ours) + len(theirs) - len(self.attempts[key])
        self.origins = other.origins | self.origins
        self.sources += other.sources
        self.offered = max(self.offered, other.offered)
        self.copies += other.copies
        self.is_split &= other.is_split
        self.is_invalidated |= other.is_invalidated
        return made_good

    @property
    def cases(self) -> list[Case]:
        return [attempts[0].case for attempts in self.attempts.values()]

    @property
    def scored_attempts(self) -> dict[CaseKey, list[Attempt]]:
        """What every figure is made from: the cases with a score, without their sample errors."""
        scored = {}
        for key, attempts in self.attempts.items():
            if kept := [attempt for attempt in attempts if attempt.is_scored]:
                scored[key] = kept
        return scored

    @property
    def lacks_scores(self) -> bool:
        return bool(self.unfinished) or not all(one.is_scored for one in self.all_attempts)

    @property
    def all_attempts(self) -> list[Attempt]:
        return [attempt for attempts in self.attempts.values() for attempt in attempts]
