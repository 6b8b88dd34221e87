"""The name of each series in the table, and its part in a histogram."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from openrca_inspect.incidents.importing.counters import Course, split_name
from openrca_inspect.incidents.importing.intake import Kind, Series
from openrca_inspect.incidents.importing.labels import INCIDENTAL, OTLP_SCOPE, SCOPING, fold

# Of the labels that tell two series apart, these are tried first.
_TELLING = ("pod", "instance", "host", "node", "namespace", "container", "cluster", "scope")
_SCOPING_IN_FORMAT_1 = {"namespace", "kubernetesnamespace"}

InheritedKpis = dict[str, dict[str, tuple[str, int, int]]]
"""By component and KPI, then by a digest of the other labels: its name, start and end."""
_Labels = tuple[tuple[str, str], ...]


class Kpi(NamedTuple):
    series: int
    stream: int
    """The first series that is the same reading, as from another file or another kind of file."""
    head: int
    """The stream that its rows are named after: its own, or its histogram's count."""
    component: str
    name: str
    labels: str
    kind: Kind
    """`gauge`, `counter` or `delta`."""
    part: str
    """`sum` or `bucket`, unless it is the head."""
    bound: str | None
    """A bucket's upper one. It is text, since JSON has no infinity."""
    is_histogram: bool
    """Whether each point has a sum of its own."""


class _Stream(NamedTuple):
    component: str
    name: str
    kind: Kind
    labels: _Labels
    incidental: _Labels
    bound: float | None
    is_histogram: bool


def name_kpis(
    series: Mapping[int, Series],
    courses: Mapping[int, Course],
    kinds: Mapping[int, Kind],
    components: Mapping[int, str],
    service_of: Mapping[str, str],
    inherited: InheritedKpis,
) -> list[Kpi]:
    """`components` are by origin."""
    members: dict[_Stream, list[int]] = defaultdict(list)
    for number, one in sorted(series.items()):
        bound = _bound(one)
        labels = tuple(pair for pair in one.labels if bound is None or pair[0] != "le")
        place = components[one.origin], one.name, kinds[number]
        members[_Stream(*place, labels, one.incidental, bound, courses[number].has_total)].append(
            number
        )
    heads = _histogram_heads(members)
    names, times = {}, {}
    for stream, numbers in members.items():
        first = numbers[0]
        if stream not in heads:
            names[first] = stream._replace(labels=series[first].labels)
        elif heads[stream] == stream:
            names[first] = stream._replace(name=_stem(stream))
        ran = [courses[number] for number in numbers]
        times[first] = min(course.first for course in ran), max(course.last for course in ran)
    braces = _labels(names, times, service_of, inherited)
    kpis = []
    for stream, numbers in members.items():
        head = members[heads.get(stream, stream)][0]
        part = "" if head == numbers[0] else "sum" if stream.bound is None else "bucket"
        written = str(stream.bound) if stream in heads and stream.bound is not None else None
        named = stream.component, names[head].name, braces[head], stream.kind, part, written
        kpis += [Kpi(number, numbers[0], head, *named, stream.is_histogram) for number in numbers]
    return sorted(kpis)


def _bound(one: Series) -> float | None:
    try:
        bound = float(dict(one.labels)["le"])
    except (KeyError, ValueError):
        return None
    return None if math.isnan(bound) else bound


def _stem(stream: _Stream) -> str:
    stem, suffix = split_name(stream.name)
    return stream.name if suffix == "_total" else stem


def _histogram_heads(streams: Mapping[_Stream, object]) -> dict[_Stream, _Stream]:
    """For each part of a histogram or summary: its count, or else its bucket of everything."""
    families = defaultdict(list)
    for stream in streams:
        is_total = stream.kind == "counter" and split_name(stream.name)[1] in ("_count", "_sum")
        if (is_total or stream.bound is not None) and not stream.is_histogram:
            families[stream._replace(name=_stem(stream), bound=None)].append(stream)
    heads: dict[_Stream, _Stream] = {}
    for family in families.values():
        buckets = [stream for stream in family if stream.bound is not None]
        whole = [stream for stream in buckets if stream.bound == math.inf]
        counts = [one for one in family if one.bound is None and one.name.endswith("_count")]
        sums = [one for one in family if one.bound is None and one.name.endswith("_sum")]
        # A few buckets without the last were chosen for their own sake.
        parts = [*counts, *(buckets if whole else ()), *sums]
        if (counts or whole) and len(parts) > 1:
            heads |= dict.fromkeys(parts, (counts or whole)[0])
    return heads


def _labels(
    names: Mapping[int, _Stream],
    times: Mapping[int, tuple[int, int]],
    service_of: Mapping[str, str],
    inherited: InheritedKpis,
) -> dict[int, str]:
    """A series' own labels and, if another of that name runs at the same time, what differs."""
    groups: dict[tuple[str, bool], dict[int, dict[str, str]]] = defaultdict(dict)
    own: dict[int, dict[str, str]] = {}
    earlier: dict[int, str] = {}
    claimed = set()
    for number, (component, name, kind, labels, incidental, *_) in names.items():
        same = {component, service_of.get(component, "")}
        same |= {text.rpartition("/")[2] for text in same}
        # Beside an `image`, cAdvisor's `name` is that of one run of a container.
        left_out = INCIDENTAL | {"name"} if "image" in dict(labels) else INCIDENTAL
        own[number] = {k: v for k, v in labels if fold(k) not in left_out and v not in same}
        rest = {k: v for k, v in (*incidental, *labels) if k not in own[number]}
        # A counter's rows have a suffix, which tells them from those of a gauge of its name.
        groups[f"{component}\n{name}{_braces(own[number])}", kind == "gauge"][number] = rest
        if inherited:
            scoping = {k: v for k, v in labels if _was_in_names(k) and v not in same}
            key = f"{component}\n{name}{_braces(own[number] | scoping)}"
            added = {k for k, _ in incidental if k.startswith(OTLP_SCOPE)}
            digest = _digest({k: v for k, v in rest.items() if k not in {*scoping, *added}})
            if digest in inherited.get(key, {}) and (key, digest) not in claimed:
                claimed.add((key, digest))
                earlier[number] = inherited[key][digest][0]
    found = {}
    for (key, _), group in groups.items():
        known = inherited.get(key, {})
        spans = [times[number] for number in group if number not in earlier]
        spans = sorted(spans + [(first, last) for _, first, last in known.values()])
        # A restarted process takes over the name of the one before it.
        overlap = any(later[0] <= sooner[1] for sooner, later in pairwise(spans))
        telling = _telling([*group.values()]) if overlap else []
        taken = {name for name, _, _ in known.values()}
        for number in sorted(group, key=lambda number: sorted(group[number].items())):
            rest = group[number]
            told = own[number] | {label: rest[label] for label in telling if label in rest}
            if overlap and _braces(told) in taken:
                told["series"] = _digest(rest)[:6]
            found[number] = earlier.get(number, _braces(told))
            taken.add(found[number])
    return found


def _was_in_names(label: str) -> bool:
    return fold(label) in SCOPING and fold(label) not in _SCOPING_IN_FORMAT_1


def _digest(labels: Mapping[str, str]) -> str:
    return hashlib.sha256(repr(sorted(labels.items())).encode()).hexdigest()[:12]


def _telling(group: list[dict[str, str]]) -> list[str]:
    """Few labels by which all in the group differ."""

    def rank(label: str) -> tuple[int, str]:
        words = enumerate(_TELLING)
        return next((n for n, word in words if word in label.lower()), len(_TELLING)), label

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
