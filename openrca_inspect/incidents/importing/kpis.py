"""The name of each series in the table, and whether it is a counter."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from openrca_inspect.incidents.importing.intake import Series
from openrca_inspect.incidents.importing.labels import INCIDENTAL, fold
from openrca_inspect.incidents.importing.ledger import Ledger
from openrca_inspect.incidents.importing.options import Options

_SUFFIX = re.compile(r"(.*?)(_total|_count|_sum|_bucket|)", re.DOTALL)
# node_exporter passes these counters on under the kernel's names, and with no type.
_KERNEL_COUNTER = re.compile(
    r"node_netstat_(?!.*(CurrEstab|Forwarding|MaxConn|Rto|DefaultTTL))|node_vmstat_(pg|pswp|oom)"
)
MANY_RISES = 10
# Of the labels that tell two series apart, these are tried first.
_TELLING = ("pod", "instance", "host", "node", "namespace", "container")


@dataclass(frozen=True)
class Course:
    """How a series ran."""

    first: int
    last: int
    has_total: bool
    rises: int
    falls: int
    dips: int
    """Falls by less than half, which a restart seldom is."""
    rises_twice: bool
    """At two steps in a row, which a counter cannot do between two scrapes."""


@dataclass(frozen=True)
class Kpi:
    series: int
    component: str
    name: str
    labels: str
    kind: str
    """`gauge`, `counter`, `delta`, or a histogram's `sum` or `bucket` in a series of its own."""
    count: int | None
    """For a `sum`: the series of its count."""
    is_histogram: bool


def name_kpis(
    series: Mapping[int, Series],
    courses: Mapping[int, Course],
    components: Mapping[int, str],
    options: Options,
    ledger: Ledger,
) -> list[Kpi]:
    counters = _counters(series, courses, options, ledger)
    number_of = {one: number for number, one in series.items()}

    def sibling(one: Series, suffix: str) -> int | None:
        labels = tuple(pair for pair in one.labels if pair[0] != "le")
        return number_of.get(one._replace(name=_split(one.name)[0] + suffix, labels=labels))

    found = {}
    for number, one in series.items():
        name, kind, count = one.name, str(one.kind), None
        if kind in ("untyped", "column") or _said(name, options) is not None:
            kind = "counter" if name in counters else "gauge"
        stem, suffix = _split(name)
        if kind == "counter" and suffix in ("_count", "_sum", "_bucket"):
            counted = sibling(one, "_count")
            if counted is not None and sibling(one, "_sum") is not None:
                name, kind = stem, "counter" if suffix == "_count" else suffix[1:]
                count = counted if suffix == "_sum" else None
        found[number] = name, kind, count
    named = {
        n: (components[series[n].origin], name)
        for n, (name, kind, _) in found.items()
        if kind not in ("sum", "bucket")
    }
    labels = _labels(series, named, courses, ledger)
    return [
        Kpi(
            n,
            components[series[n].origin],
            name,
            labels.get(n, ""),
            kind,
            count,
            courses[n].has_total,
        )
        for n, (name, kind, count) in found.items()
    ]


def _split(name: str) -> tuple[str, str]:
    match = _SUFFIX.fullmatch(name)
    assert match
    return match[1], match[2]


def _said(name: str, options: Options) -> bool | None:
    for patterns, is_counter in ((options.gauges, False), (options.counters, True)):
        if any(re.fullmatch(pattern, name) for pattern in patterns):
            return is_counter
    return None


def _counters(
    series: Mapping[int, Series], courses: Mapping[int, Course], options: Options, ledger: Ledger
) -> set[str]:
    """Those that are named as Prometheus names counters, and that do not plainly go up and down."""
    moves: dict[str, Counter[str]] = defaultdict(Counter)
    for number, one in series.items():
        course = courses[number]
        moves[one.name].update(rises=course.rises, falls=course.falls, dips=course.dips)
        moves[one.name][one.kind] = 1
    for name, seen in moves.items():
        stem, suffix = _split(name)
        if (said := _said(name, options)) is not None:
            ledger.is_counter[name] = said
        elif not (seen["untyped"] or seen["column"]):
            continue
        elif suffix or _KERNEL_COUNTER.match(name):
            steps = seen["rises"] + seen["falls"]
            wanders = seen["dips"] > max(1, steps / 10) or seen["falls"] > max(2, steps / 3)
            is_paired = f"{stem}_sum" in moves and f"{stem}_count" in moves
            is_sure = is_paired or suffix not in ("_count", "_sum")
            if seen["column"]:
                # A panel often shows a rate under its counter's name.
                is_likely = is_sure and seen["rises"] > 3 * seen["dips"]
            else:
                is_likely = is_sure or (seen["rises"] > 0 and not seen["dips"])
            ledger.is_counter.setdefault(name, is_likely and not wanders)
        elif seen["rises"] >= MANY_RISES and not seen["falls"]:
            # It may as well be a leak. The user is told, and decides.
            ledger.is_counter.setdefault(name, False)
    return {name for name, is_counter in ledger.is_counter.items() if is_counter}


def _labels(
    series: Mapping[int, Series],
    named: Mapping[int, tuple[str, str]],
    courses: Mapping[int, Course],
    ledger: Ledger,
) -> dict[int, str]:
    """A series' own labels and, if another of that name runs at the same time, what differs."""
    groups: dict[str, dict[int, dict[str, str]]] = defaultdict(dict)
    own: dict[int, dict[str, str]] = {}
    for number, (component, name) in named.items():
        one, same = series[number], (component, ledger.service_of.get(component))
        # Beside an `image`, cAdvisor's `name` is that of one run of a container.
        left_out = INCIDENTAL | {"name"} if "image" in dict(one.labels) else INCIDENTAL
        own[number] = {k: v for k, v in one.labels if fold(k) not in left_out and v not in same}
        rest = {k: v for k, v in (*one.incidental, *one.labels) if k not in own[number]}
        groups[f"{component}\n{name}{_braces(own[number])}"][number] = rest
    found = {}
    for key, group in groups.items():
        known = ledger.series.setdefault(key, {})
        digests = {
            n: hashlib.sha256(repr(sorted(rest.items())).encode()).hexdigest()[:12]
            for n, rest in group.items()
        }
        for n, digest in digests.items():
            name, first, last = known.get(digest, ("?", courses[n].first, courses[n].last))
            known[digest] = name, min(first, courses[n].first), max(last, courses[n].last)
        spans = sorted((first, last) for _, first, last in known.values())
        # A restarted process takes over the name of the one before it.
        overlap = any(later[0] <= earlier[1] for earlier, later in pairwise(spans))
        telling = _telling([*group.values()]) if overlap else []
        taken = {name for name, _, _ in known.values()}
        for n, digest in digests.items():
            if known[digest][0] == "?":
                labels = own[n] | {label: group[n][label] for label in telling if label in group[n]}
                name = _braces(labels)
                name = (
                    _braces(labels | {"series": digest[:6]}) if overlap and name in taken else name
                )
                taken.add(name)
                known[digest] = name, *known[digest][1:]
            found[n] = known[digest][0]
    return found


def _telling(group: list[dict[str, str]]) -> list[str]:
    """Few labels by which all in the group differ."""

    def rank(label: str) -> tuple[int, str]:
        return next((n for n, word in enumerate(_TELLING) if word in label.lower()), 9), label

    labels = sorted({label for one in group for label in one}, key=rank)
    if len(group) == 1:
        return [label for label in labels[:1] if rank(label)[0] < len(_TELLING)]
    chosen: list[str] = []
    told = 1
    for label in labels:
        if told < (now := len({tuple(map(one.get, [*chosen, label])) for one in group})):
            chosen, told = [*chosen, label], now
    return chosen


def _braces(labels: Mapping[str, str]) -> str:
    return "{" + ",".join(f"{k}={v}" for k, v in sorted(labels.items())) + "}" if labels else ""
