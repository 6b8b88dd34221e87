"""What every form of a diagnosis says first: the verdict, and what limits it."""

from dataclasses import dataclass
from datetime import datetime

from openrca_inspect.evidence.diagnosis import (
    STANDS_OUT,
    UNKNOWN,
    Diagnosis,
    Event,
    LogLine,
    Suspect,
)
from openrca_inspect.evidence.plain_text import chance, clipped
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.incidents.rendering.quotes import main_rows
from openrca_inspect.plurals_and_lists import counted, listed

EVENT_LENGTH = 300
# Below this confidence, a suspect that has no part in the failure shows only one finding.
_FAINT = 0.1
# An onset is known to a minute or so, so a deploy may seem to follow the failure that it caused.
_ONSET_ERROR = 1.5 * MINUTE


@dataclass(frozen=True)
class Overview:
    diagnosis: Diagnosis
    """With all of its suspects."""
    top: int = 5

    @property
    def shown(self) -> tuple[Suspect, ...]:
        return self.diagnosis.suspects[: self.top]

    @property
    def hidden(self) -> list[Suspect]:
        """The suspects that stand out and are not shown."""
        return list(filter(_stands_out, self.diagnosis.suspects[self.top :]))

    @property
    def blamed(self) -> list[Suspect]:
        """Those that stand out or, if something broke and none does, the likeliest."""
        suspects = self.diagnosis.suspects
        likeliest = suspects[:1] if self.diagnosis.is_broken else ()
        return list(filter(_stands_out, suspects)) or list(likeliest)

    @property
    def window(self) -> str:
        start, end = self.diagnosis.start, self.diagnosis.end
        return f"{start:%Y-%m-%d} {self._stretch(start, end)} ({start.tzinfo})"

    @property
    def verdict(self) -> str:
        """One sentence."""
        diagnosis = self.diagnosis
        if diagnosis.stands_out:
            first = self.blamed[0]
            return (
                f"The likely cause is {first.component} ({chance(first.confidence)}): "
                f"{reason_of(first)}, from {self.clock(first.time)}{_beside_deploy(first)}."
            )
        if self.blamed:
            first = self.blamed[0]
            return (
                f"Something broke, but the cause is unclear: the likeliest is {first.component} "
                f"({chance(first.confidence)}), from {self.clock(first.time)}"
                f"{_beside_deploy(first)}."
            )
        if diagnosis.is_broken:
            return "Something broke, but the telemetry points to no component."
        where = "the part of the window that has data" if self._is_partial else "this window"
        return f"Nothing stands out in {where}."

    @property
    def remarks(self) -> list[str]:
        """Who else is involved."""
        remarks = []
        if self.blamed and self.blamed[0].victims:
            names = listed(victim.component for victim in self.blamed[0].victims)
            remarks.append(f"It also affects {names}.")
        if self.blamed and self.blamed[0].possible_victims:
            names = listed(self.blamed[0].possible_victims)
            remarks.append(f"It may affect {names} too, though no call shows that.")
        others = [suspect for suspect in self.shown if _stands_out(suspect)][1:]
        if others:
            remarks.append(f"Also likely: {self._named(others)}.")
        if self.shown and not self.blamed:
            remarks.append("The suspects below are all weak.")
        return remarks

    @property
    def limits(self) -> list[str]:
        """What the reader does not get to see."""
        limits = []
        if self.diagnosis.covered and self._is_partial:
            first, last = self.diagnosis.covered
            limits.append(
                f"The data covers only {self._stretch(first, last)}. "
                "Nothing is known of the rest of the window."
            )
        if self.hidden:
            limits.append(
                f"--top {self.top} hides {counted(len(self.hidden), 'more suspect')} at "
                f"{STANDS_OUT:.0%} or more: {self._named(self.hidden)}."
            )
        return limits

    @property
    def table_notes(self) -> dict[str, list[str]]:
        unused = [f"{path}: {why}" for path, why in self.diagnosis.unused.items()]
        notes = {"Tables not used": unused, "Defects in the data": list(self.diagnosis.notes)}
        return {heading: items for heading, items in notes.items() if items}

    def cause_of(self, suspect: Suspect) -> Suspect | None:
        """The blamed suspect whose victim this one is."""
        for cause in self.blamed:
            is_victim = any(victim.component == suspect.component for victim in cause.victims)
            if is_victim and _overlap(cause, suspect) and not _stands_out(suspect):
                return cause
        return None

    def what_happened(self, suspect: Suspect) -> str:
        """A victim's own reason would read as a second fault."""
        cause = self.cause_of(suspect)
        return f"affected by {cause.component}" if cause else reason_of(suspect)

    def context(self, suspect: Suspect) -> list[str]:
        """The sentences that follow its findings."""
        deploy = deploy_of(suspect)
        sentences = list(suspect.evidence[len(suspect.findings) :])
        if deploy:
            what = clipped(deploy.text, EVENT_LENGTH).rstrip(".")
            sentences.insert(0, f"Deploy at {self.clock(deploy.time)}: {what}.")
        return sentences

    def rows_of(self, line: LogLine, suspect: Suspect) -> list[str]:
        """A cause and its victim may quote the same line. Its stack is shown only once."""
        rows = main_rows(line) or [""]
        earlier = self.shown[: self.shown.index(suspect)]
        findings = [one for other in earlier if not self.is_faint(other) for one in other.findings]
        if len(rows) > 1 and any(finding.line == line for finding in findings):
            return [rows[0], "[The stack is shown above.]"]
        return rows

    def is_faint(self, suspect: Suspect) -> bool:
        is_first = suspect is self.diagnosis.suspects[0]
        return suspect.confidence < _FAINT and not is_first and not self.cause_of(suspect)

    def clock(self, time: datetime | float) -> str:
        """With the day, if that is not the one on which the window starts."""
        start = self.diagnosis.start
        if not isinstance(time, datetime):
            time = datetime.fromtimestamp(time, start.tzinfo)
        return f"{time:%H:%M:%S}" if time.date() == start.date() else f"{time:%Y-%m-%d %H:%M:%S}"

    @property
    def _is_partial(self) -> bool:
        return self.diagnosis.covered != (self.diagnosis.start, self.diagnosis.end)

    def _stretch(self, first: datetime, last: datetime) -> str:
        ends = [self.clock(first), self.clock(last)]
        if not first.second and not last.second:
            ends = [end.removesuffix(":00") for end in ends]
        return " to ".join(ends)

    def _named(self, suspects: list[Suspect]) -> str:
        return listed(
            f"{suspect.component} from {self.clock(suspect.time)}" for suspect in suspects
        )


def reason_of(suspect: Suspect) -> str:
    return "reason unknown" if suspect.reason == UNKNOWN else suspect.reason


def end_of(suspect: Suspect) -> float:
    """When its first finding ends."""
    return max([suspect.time.timestamp(), *(finding.end for finding in suspect.findings[:1])])


def _stands_out(suspect: Suspect) -> bool:
    return suspect.confidence >= STANDS_OUT


def _overlap(cause: Suspect, other: Suspect) -> bool:
    slack = 2 * _ONSET_ERROR
    return cause.time.timestamp() - slack <= other.time.timestamp() <= end_of(cause) + slack


def deploy_of(suspect: Suspect) -> Event | None:
    """The last one before its onset, or else one just after."""
    onset = suspect.time.timestamp()
    deploys = [event for event in suspect.events if event.kind == "deploy"]
    near = [event for event in deploys if event.time <= onset + _ONSET_ERROR]
    return min(near, key=lambda event: (event.time > onset, abs(onset - event.time)), default=None)


def _beside_deploy(suspect: Suspect) -> str:
    deploy = deploy_of(suspect)
    if not deploy:
        return ""
    delay = round(suspect.time.timestamp() - deploy.time)
    if delay <= 0:
        return ", at about the time of its deploy"
    length = f"{delay} s" if delay < 2 * MINUTE else f"{round(delay / MINUTE)} min"
    return f", {length} after its deploy"
