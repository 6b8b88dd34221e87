"""Which of a system's reasons a candidate's clues point to."""

from dataclasses import dataclass

from openrca_inspect.evidence.candidates import Clue
from openrca_inspect.evidence.plan import Section
from openrca_inspect.evidence.ranking import softplus
from openrca_inspect.evidence.topics import ALERTS, DEAD, RESOURCES
from openrca_inspect.evidence.vocabulary import reason_topics, words

# Whatever the description says, a fault of the key's topic also moves these.
_SIDE_EFFECTS = {
    "read": ("write", "memory", "cpu"),
    "space": ("write", "memory", "cpu"),
    "write": ("memory", "cpu"),
    "restart": ("memory", "cpu"),
    "memory": ("cpu",),
}
_PEAK_READINGS = 3
# A cause wins over its side effect even when its own signs score this much less.
_HEAD_START = 2.5
# A reason fits if its best sign weighs at least this.
_FITS = -1


@dataclass(frozen=True)
class Choice:
    name: str
    fits: bool
    """If not, it is only the least unlikely."""
    sign: Clue | None
    """The clue that plainly shows it, if one does."""


@dataclass(frozen=True)
class _Case:
    """The case for one reason: the clues that fit it, best first, each with its weight."""

    reason: Section
    signs: list[tuple[float, Clue]]

    @property
    def topic(self) -> str:
        return next(iter(reason_topics(self.reason["name"])), "")

    @property
    def is_plain(self) -> bool:
        """Calls suffer from faults of all kinds, so only KPIs and logs can settle which it is."""
        return any(
            weight > (0 if clue.readings > 1 else _HEAD_START - 1) and clue.kind != "trace"
            for weight, clue in self.signs
        )

    def explains(self, other: "_Case") -> bool:
        cause, effect = self.reason, other.reason
        if effect["name"] in cause["side_effects"] or cause["name"] in effect["side_effects"]:
            return effect["name"] in cause["side_effects"]
        if other.topic.endswith("waits") or effect["calls"]:
            # A component that is short of anything answers late.
            return self.topic in RESOURCES
        if "errors" in reason_topics(effect["name"]):
            # Errors that outlast a single restart are not its effect.
            lead = self.signs[0][1]
            return self.topic == "restart" and (lead.topic in DEAD or lead.readings > 1)
        return other.topic in _SIDE_EFFECTS.get(self.topic, ())


def choose_reason(clues: list[Clue], nearby: list[Clue], reasons: list[Section]) -> Choice:
    """`clues` are the candidate's, best first, and `nearby` those of its node at that time."""
    cases = [_Case(reason, _signs(reason, clues, nearby)) for reason in reasons]
    plain = [case for case in cases if case.is_plain]

    def support(case: _Case) -> tuple[bool, float, float, int]:
        is_explained = any(other.explains(case) for other in plain if other is not case)
        best_of_kind = {clue.kind: weight for weight, clue in reversed(case.signs)}
        total = round(sum(map(softplus, best_of_kind.values())), 6)
        # Of equals, the reason that should have left the fewest other signs.
        expected = len(case.reason["rises"] + case.reason["falls"] + case.reason["logs"])
        return bool(case.signs) and not is_explained, total, _finer_fit(case), -expected

    best = max(cases, key=support)
    fits = bool(best.signs) and best.signs[0][0] >= _FITS
    return Choice(best.reason["name"], fits, best.signs[0][1] if best.is_plain else None)


def _signs(reason: Section, clues: list[Clue], nearby: list[Clue]) -> list[tuple[float, Clue]]:
    name, signs = reason["name"], []
    topics = reason_topics(name)
    for clue in [*clues, *(clue for clue in nearby if name in clue.hinted)]:
        # Relative to the best clue, so that a faint candidate is read like a plain one.
        weight = clue.score - clues[0].score + _HEAD_START
        if clue.is_routine:
            continue
        if clue.topic in (*DEAD, "restart") and clue.score > 0:
            # It is a fact, however much larger its side effects are.
            weight = max(weight, _HEAD_START)
        if name in clue.hinted:
            # What the description itself calls a sign of this fault is not doubted.
            is_sure = (clue.is_notable or clue.kind == "log") and clue.readings > 1
            weight = max(weight, 1) if is_sure else weight - 2 * clue.is_slight
        elif clue.about in topics:
            # An alert is less exact than the KPIs, and an error's own words are more.
            weight += -1 if clue.topic in ALERTS else 1
        elif clue.topic in topics and (clue.worsens or clue.topic == "balance"):
            is_passed_over = clue.kind == "metric" and (reason["rises"] or reason["falls"])
            weight -= _HEAD_START if is_passed_over else 0.5
            # A latency alone does not say that the time is lost in the network.
            weight -= 1 if clue.topic == "latency" and reason["calls"] else 0
        elif clue.topic.endswith("waits") and (reason["calls"] or "waits" in "".join(topics)):
            weight -= _HEAD_START / 2
        else:
            continue
        signs.append((weight, clue))
    return sorted(signs, key=lambda sign: -sign[0])


def _finer_fit(case: _Case) -> float:
    """Tells apart reasons with the same best clues: by shape, by words, and by further clues."""
    if not case.signs:
        return 0
    name, lead = set(words(case.reason["name"]).split()), case.signs[0][1]
    shape = case.reason["shape"] or ("peak" if name & {"spike", "peak", "burst"} else "plateau")
    is_brief = lead.readings <= _PEAK_READINGS or lead.is_gradual
    # Each word of a long name that the KPI lacks speaks against it: `JVM` in `high JVM CPU load`.
    shared = len(name & set(words(lead.name).split())) - 0.6 * len(name)
    further = sum(weight > 0 for weight, _ in case.signs)
    return float(((shape == "peak") == is_brief) + shared / 2 + further)
