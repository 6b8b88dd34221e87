"""Which metrics are counters, where their export does not say."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from openrca_inspect.incidents.importing.intake import Kind, Series
from openrca_inspect.incidents.importing.options import Options
from openrca_inspect.plurals_and_lists import listed
from openrca_inspect.runtime.errors import OpenRCAError

MANY_RISES = 10
_SUFFIX = re.compile(r"(.*?)(_total|_count|_sum|_bucket|)", re.DOTALL)
# node_exporter passes these counters on under the kernel's names, and with no type.
_KERNEL_COUNTER = re.compile(
    r"node_netstat_(?!.*(CurrEstab|Forwarding|MaxConn|Rto|DefaultTTL))|node_vmstat_(pg|pswp|oom)"
)
_MEASURE = re.compile(r"(?i)(seconds|duration|latency|time|[_.][mnu]s)$")
_RECORDED_RATE = re.compile(r".*:(.*_)?(i?rate|increase).*")
_IS_HELD = re.compile(
    r"(?i)(activity|active|open|idle|pending|waiting|current|in_?flight|in_?use|live|running|"
    r"connection|conn|client|session|thread|goroutine|process|worker|lock|queue|backlog|fd|"
    r"descriptor|handle|object|item|entry|key|replica|pod|node|member|consumer)(e?s)?"
    r"([_.](request|message|task|job)s?)?$"
)


@dataclass(frozen=True)
class Course:
    """How a series ran."""

    first: int
    last: int
    file: int
    """The first that has it."""
    has_total: bool
    has_fractions: bool
    steps: int
    rises: int
    falls: int
    dips: int
    """Falls by less than half, which a restart seldom is."""
    first_rise: int | None
    """When the first step up began."""
    last_rise: int | None
    zigzags: bool
    """Files take turns in it, and each is far closer to itself than to the other."""

    @property
    def climbs(self) -> bool:
        """From its start, as a busy counter does. A gauge that leaves its usual level does not."""
        if self.first_rise is None or self.dips > self.rises / MANY_RISES:
            return False
        is_early = self.first_rise - self.first <= (self.last - self.first) / 10
        return is_early and (self.rises >= MANY_RISES or self.rises + self.falls == self.steps)

    @property
    def climbs_throughout(self) -> bool:
        is_late = self.last - (self.last_rise or 0) <= (self.last - self.first) / 10
        return self.climbs and is_late


@dataclass(frozen=True)
class Typing:
    kinds: dict[int, Kind]
    """Of each series: `gauge`, `counter` or `delta`."""
    guesses: dict[str, bool]
    """Of each metric that is like a counter, whether it is read as one."""


def split_name(name: str) -> tuple[str, str]:
    match = _SUFFIX.fullmatch(name)
    assert match
    return match[1], match[2]


def is_named_like_counter(name: str) -> bool:
    return bool(split_name(name)[1] or _KERNEL_COUNTER.match(name))


def said_by_flags(names: Iterable[str], options: Options) -> dict[str, bool]:
    said = {}
    for name in names:
        for patterns, is_counter in ((options.counters, True), (options.gauges, False)):
            if any(re.fullmatch(pattern, name) for pattern in patterns):
                said[name] = is_counter
    return said


def type_series(
    series: Mapping[int, Series], courses: Mapping[int, Course], said: Mapping[str, bool]
) -> Typing:
    """`said` overrules a server's types, and these overrule names and values."""
    metrics: dict[tuple[str, Kind], list[Course]] = defaultdict(list)
    for number, one in series.items():
        metrics[one.name, one.kind].append(courses[number])
    names = {name for name, _ in metrics}
    verdicts: dict[tuple[str, Kind], bool | None] = {}
    for (name, kind), found in metrics.items():
        is_typed = kind == "untyped" and {(name, "counter"), (name, "gauge")} & metrics.keys()
        if name in said or kind not in ("untyped", "column") or is_typed:
            continue
        if is_named_like_counter(name):
            verdicts[name, kind] = _is_counter(name, kind, found, names)
        elif any(c.rises >= MANY_RISES for c in found) and not any(c.falls for c in found):
            # It may as well be a leak. The user is told, and decides.
            verdicts[name, kind] = False
    settled = _settled(verdicts, metrics)
    kinds: dict[int, Kind] = {}
    for number, one in series.items():
        if one.name in said:
            kinds[number] = "counter" if said[one.name] else "gauge"
        elif one.kind in ("untyped", "column"):
            is_typed_counter = one.kind == "untyped" and (one.name, "counter") in metrics
            is_counter = settled.get((one.name, one.kind), is_typed_counter)
            kinds[number] = "counter" if is_counter else "gauge"
        else:
            kinds[number] = one.kind
    return Typing(kinds, {name: is_counter for (name, _), is_counter in settled.items()})


def _is_counter(name: str, kind: Kind, courses: list[Course], names: set[str]) -> bool | None:
    """None if its name and values allow both."""
    if _wanders(courses) or _RECORDED_RATE.fullmatch(name):
        return False
    stem, suffix = split_name(name)
    # A panel or a recording rule often shows a rate under its counter's name.
    may_be_rate = kind == "column" or ":" in name
    climbs = any(course.climbs_throughout if may_be_rate else course.climbs for course in courses)
    rises = any(course.rises for course in courses)
    parts = {f"{stem}_count", f"{stem}_sum", f"{stem}_bucket"} & names
    if suffix in ("_count", "_sum") and len(parts) == 1 and not (rises and _MEASURE.search(stem)):
        is_busy = any(one.climbs and 2 * one.rises > one.steps for one in courses)
        is_steady = is_busy or any(course.climbs_throughout for course in courses)
        return is_steady and not _IS_HELD.search(stem)
    if climbs:
        return True
    # Events are counted in whole numbers, and their rates are not.
    is_amount = suffix == "_sum" or (suffix == "_total" and _MEASURE.search(stem))
    if not is_amount and any(course.has_fractions for course in courses):
        return False
    if not may_be_rate:
        return True
    return None if rises and not any(course.dips for course in courses) else False


def _wanders(courses: Collection[Course]) -> bool:
    moves = sum(course.rises + course.falls for course in courses)
    dips, falls = sum(course.dips for course in courses), sum(course.falls for course in courses)
    return dips > max(1, moves / 10) or falls > max(2, moves / 3)


def _settled(
    verdicts: Mapping[tuple[str, Kind], bool | None],
    metrics: Mapping[tuple[str, Kind], list[Course]],
) -> dict[tuple[str, Kind], bool]:
    """A file that has some counters as they are has the others so too."""
    files = {key: {course.file for course in metrics[key]} for key in verdicts}
    with_counters = {file for key in verdicts if verdicts[key] for file in files[key]}
    doubtful = [key for key in verdicts if verdicts[key] is None and not files[key] & with_counters]
    if doubtful:
        names = sorted(name for name, _ in doubtful)
        pattern = re.escape(names[0]) if len(names) == 1 else "REGEX"
        raise OpenRCAError(
            f"Nothing was imported. The values of {listed(names)} could be a counter's, or a rate "
            f"that kept its counter's name. If they are rates, pass --gauge '{pattern}'. If they "
            f"are running totals, pass --counter '{pattern}'."
        )
    return {key: verdict is not False for key, verdict in verdicts.items()}
