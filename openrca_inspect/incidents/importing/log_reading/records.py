"""An entry from a record, such as a JSON object, under the field names that loggers use."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from openrca_inspect.incidents.importing.documents import Document, decoded
from openrca_inspect.incidents.importing.fields import (
    LOKI_EXCEPTION,
    is_level,
    level_of,
    loki_line,
    refuse_answers,
    with_role,
)
from openrca_inspect.incidents.importing.intake import Intake
from openrca_inspect.incidents.importing.labels import EXACT, IDENTIFYING, fold, origin_of
from openrca_inspect.incidents.importing.log_reading import layouts
from openrca_inspect.incidents.importing.log_reading.entries import (
    Entry,
    EntryWriter,
    Fields,
    Labels,
)
from openrca_inspect.incidents.importing.log_reading.text_fields import (
    fields_in,
    flattened,
    json_object,
    typed,
)
from openrca_inspect.incidents.importing.log_reading.wrappers import is_cut_short, records_in
from openrca_inspect.incidents.importing.request_fields import request_keys

SAMPLED = 1000
# What shippers and stores wrap fields in.
_WRAPPERS = re.compile(
    r"^(?:(?:_source|fields|labels|kubernetes|resources?|attributes|jsonPayload|record|extra|"
    r"Properties)\.)+"
)
_THROWN = re.compile(
    r"(err|error|exception|thrown)(message|type|class|name|value)?|excinfo|stacktrace|x"
)
_STACK = re.compile(r"(err|error|exception)?(stack|stacktrace|traceback)|errorverbose")
_AMOUNT = re.compile(r"-?\d{1,8}(\.\d+)?")
_HOLE = re.compile(r"\{[@$]?(\w+)(?:[,:][^{}]*)?\}")
_LOG_GROUP = ("loggroup", "loggroupname")
_STATUS = ("status", "Status")
"""Datadog's name for a level."""
_TAGS = ("tags", "Tags", "attributes.tags", "content.tags", "ddtags")
_NAMING_TAG = re.compile(r'(?:^|[",])(env|pod_name|kube_namespace|kube_cluster_name):([^",]+)')
_ZONELESS = re.compile(r"[\d-]{10} [\d:.]+")
_DEEPEST = 3
"""Of JSON within a message within JSON."""


class _Roles(NamedTuple):
    """The keys that may have each role, likeliest first."""

    time: list[str]
    level: list[str]
    text: list[str]
    thrown: list[str]
    stack: list[str]
    labels: dict[str, str]
    names: dict[str, str]
    """What each of the other keys is called among the entry's fields."""


def read(documents: Iterable[Document], intake: Intake) -> None:
    """A file that is one JSON document, or several that are not one a line."""
    objects = decoded(documents, Fields, intake)
    head = list(islice(objects, SAMPLED))
    records = Records(intake, head)
    EntryWriter(intake).write_all(chain.from_iterable(map(records.entries, chain(head, objects))))


class Records:
    def __init__(self, intake: Intake, sample: list[Fields]) -> None:
        self._intake = intake
        self._roles = lru_cache(maxsize=1024)(self._find_roles)
        self._is_named = lru_cache(maxsize=4096)(_names_pod_and_service)
        self._regular = _regular_keys(sample)
        self._has_unwrapped = False

    def entries(self, document: Fields) -> Iterator[Entry]:
        """Its own entry, or those of the records that it wraps."""
        cells = _cells(document)
        roles = self._roles_of(cells)
        wrapped = [] if _is_entry(cells, roles) else records_in(document, self._is_record)
        if not wrapped:
            yield self._entry(document, cells, roles)
            return
        if not self._has_unwrapped:
            self._has_unwrapped = True
            self._regular |= _regular_keys(wrapped[:SAMPLED])
            self._roles.cache_clear()
        if len(wrapped) > 1 and is_cut_short(document, len(wrapped)):
            self._intake.warn("It says that its query has more results. Import those pages too.")
        for record in wrapped:
            cells = _cells(record)
            yield self._entry(record, cells, self._roles_of(cells))

    def labelled(self, line: str, cells: dict[str, str], is_from_loki: bool) -> Entry:
        """The entry, without its time, of a line that comes with labels or a table's cells."""
        options = self._intake.options
        cells = _with_tags(cells)
        naming, levels = _label_roles(tuple(cells), options.component, options.columns.get("level"))
        labels = tuple([(name, cells[name]) for name in naming if cells[name]])
        fields = {name: typed(cell) for name, cell in cells.items() if cell and name not in naming}
        level_key = next((name for name in levels if name in fields), None)
        if not level_key:
            level_key = next((name for name in _STATUS if is_level(fields.get(name))), None)
        level = level_of(str(fields.pop(level_key)), "") if level_key else ""
        thrown = [str(fields.pop(key)) for key in LOKI_EXCEPTION if is_from_loki and key in fields]
        text = " ".join([line.rstrip("\r\n"), *thrown])
        return self._opened(Entry("", level, text, fields, labels))

    def _opened(self, entry: Entry, depth: int = _DEEPEST) -> Entry:
        """With what its text says, which may be a whole line of another log, even in JSON."""
        record = json_object(entry.text) if depth else None
        if record is None:
            line = layouts.timed_line(entry.text, layouts.USUAL)
            if line:
                entry.level = entry.level or line.level
                entry.fields = line.fields | entry.fields
            entry.level = entry.level or level_of("", entry.text)
            entry.fields = fields_in(line.text if line else entry.text) | entry.fields
            return entry
        return self.opened_json(entry, record, depth)

    def opened_json(self, outer: Entry, record: Fields, depth: int = _DEEPEST) -> Entry:
        cells = _cells(record)
        inner = self._entry(record, cells, self._roles_of(cells), depth - 1, outer.text)
        has_pod, has_service = self._is_named(outer.labels)
        if not has_pod and self._is_named(inner.labels)[0]:
            nodes = [pair for pair in outer.labels if origin_of(dict([pair]), None).node]
            labels = (*nodes, *inner.labels)
        elif has_pod or has_service:
            labels = outer.labels
        else:
            labels = (*inner.labels, *outer.labels)
        # A label that names nothing here is a field like any other.
        named = {value for _, value in labels}
        spare = {name: value for name, value in outer.labels + inner.labels if value not in named}
        spare.pop(EXACT, None)
        return Entry(
            outer.time or inner.time,
            inner.level or outer.level,
            inner.text,
            spare | outer.fields | inner.fields,
            labels,
            outer.text if outer.text != inner.text else None,
        )

    def _is_record(self, record: Fields) -> bool:
        cells = _cells(record)
        return _is_entry(cells, self._roles_of(cells))

    def _entry(
        self, record: Fields, cells: Fields, roles: _Roles, depth: int = _DEEPEST, whole: str = ""
    ) -> Entry:
        time_key = _likeliest(cells, roles.time)
        text_key = _likeliest(cells, roles.text)
        level_key = roles.level[0] if roles.level else ""
        used = (time_key, text_key, level_key)
        fields = {name: cells[key] for key, name in roles.names.items() if key not in used}
        labels = tuple([(name, _text(cells[key])) for name, key in roles.labels.items()])
        level = level_of(_text(cells[level_key]), "") if level_key else ""
        if not level_key and is_level(fields.get("status")):
            level = level_of(fields.pop("status"), "")
        entry = Entry(_text(cells[time_key]) if time_key else "", level, "", fields, labels)
        if text_key:
            entry.text = _text(cells[text_key]).rstrip("\r\n")
            entry = self._opened(entry, depth)
            for key in roles.thrown:
                entry.text += f" {_text(cells[key])}"
        else:
            entry.text = whole or msgspec.json.encode(record).decode()
            entry.level = level or level_of("", entry.text)
            self._name_request(entry)
        for key in roles.stack:
            if cells[key] is not True:
                entry.text += f"\n{_text(cells[key])}"
        return entry

    def _name_request(self, entry: Entry) -> None:
        """Give an entry with no message the text that it would have in an access log."""
        if self._intake.options.columns.get("text") == "*":
            return
        keys = request_keys(tuple(entry.fields))
        if keys:
            entry.unparsed = entry.text
            entry.text = " ".join(str(entry.fields[key]) for key in keys)
            entry.level = entry.level or layouts.level_of_status(str(entry.fields[keys[-1]]))
        else:
            self._intake.note(
                "An entry with no message is kept whole. Name one with --column text=NAME."
            )

    def _roles_of(self, cells: Fields) -> _Roles:
        has_line_number = "line" in cells and bool(_AMOUNT.fullmatch(_text(cells["line"])))
        falses = tuple([key for key, value in cells.items() if value is False])
        return self._roles(tuple(cells), falses, has_line_number)

    def _find_roles(
        self, every_key: tuple[str, ...], falses: tuple[str, ...], has_line_number: bool
    ) -> _Roles:
        options = self._intake.options
        # An `error` that is false is none.
        keys = [key for key in every_key if key not in falses]
        key_of = {_WRAPPERS.sub("", key): key for key in reversed(keys)} | {k: k for k in keys}
        likeliest = {}
        for role in ("time", "level", "text"):
            found = (key_of[name] for name in with_role(role, key_of, options.columns.get(role)))
            likeliest[role] = sorted(found, key=lambda key: key not in self._regular)
        time, level, text = likeliest.values()
        bare = {key: fold(_WRAPPERS.sub("", key)) for key in keys}
        thrown = [key for key in keys if _THROWN.fullmatch(bare[key])]
        line = loki_line(keys, options.columns, has_line_number)
        if line:
            text = [line]
            thrown = [key_of[name] for name in LOKI_EXCEPTION if name in key_of]
        if options.columns.get("text") == "*":
            refuse_answers(keys)
            text = []
        elif not text and not self._intake.account.read:
            refuse_answers(keys)
        stack = [key for key in keys if _STACK.fullmatch(bare[key]) and key not in thrown]
        if not text:
            thrown = stack = []
        labels = self._labels(keys, key_of)
        names = {}
        for key in every_key:
            if key not in {*labels.values(), *thrown, *stack}:
                short = _WRAPPERS.sub("", key)
                names[key] = short if key_of.get(short) == key else key
        return _Roles(time, level, text, thrown, stack, labels, names)

    def _labels(self, keys: list[str], key_of: dict[str, str]) -> dict[str, str]:
        """The key of each label that says where an entry comes from."""
        options = self._intake.options
        labels = {name: key for name, key in key_of.items() if fold(name) in IDENTIFYING}
        if {"name", "pid", "hostname"} <= {*keys}:
            # Bunyan and pino call the program `name`.
            labels.setdefault("app", "name")
        for key in keys:
            if fold(key) in _LOG_GROUP:
                labels.setdefault("job", key)
        if labels.get("component") not in self._regular:
            # Go's loggers name a part of the program in this way.
            labels.pop("component", None)
        usual = {name: key for name, key in labels.items() if key in self._regular}
        said = origin_of(dict.fromkeys(usual, "x"), None)
        if said.service or said.pod:
            labels = usual
        wanted = fold(options.component or "")
        labels |= {name: key for name, key in key_of.items() if wanted and fold(name) == wanted}
        chosen = options.columns.get("component")
        if chosen in key_of:
            labels[EXACT] = key_of[chosen]
        return labels


def _regular_keys(sample: list[Fields]) -> set[str]:
    """Those that the logger writes.

    A field that few entries have was passed by the code that logs, so its `host` may be a peer,
    and its `body` an email's.
    """
    counts = Counter(chain.from_iterable(map(_cells, sample)))
    return {key for key, count in counts.items() if 2 * count > len(sample)}


@lru_cache(maxsize=1024)
def _label_roles(
    names: tuple[str, ...], component: str | None, level: str | None
) -> tuple[list[str], list[str]]:
    """Those that say where a line comes from, and those that may hold its level."""
    wanted = IDENTIFYING | {fold(component or "service")}
    return [name for name in names if fold(name) in wanted], with_role("level", names, level)


def _names_pod_and_service(labels: Labels) -> tuple[bool, bool]:
    origin = origin_of(dict(labels), None)
    return bool(origin.pod), bool(origin.service or origin.chosen)


def _is_entry(cells: Fields, roles: _Roles) -> bool:
    key = _likeliest(cells, roles.time)
    time = _text(cells[key]) if key else ""
    has_time = time and not time.startswith('["') and not _AMOUNT.fullmatch(time)
    return bool(has_time and (roles.text or request_keys(tuple(roles.names.values()))))


def _likeliest(cells: Fields, keys: list[str]) -> str:
    """A `time` of 30.2 is how long something took, and a `line` of 42 is where it was logged."""
    for key in keys[:-1]:
        if not _AMOUNT.fullmatch(_text(cells[key])):
            return key
    return keys[-1] if keys else ""


def _text(value: Any) -> str:
    return value if type(value) is str else msgspec.json.encode(value).decode()


def _with_tags(cells: Fields) -> Fields:
    """Datadog says only in tags such as `env:prod` which pod or environment a line is from."""
    for key in _TAGS:
        if key in cells:
            return dict(_NAMING_TAG.findall(_text(cells[key]))) | cells
    return cells


def _cells(record: Fields) -> Fields:
    """With what some loggers and stores write in their own ways put in the usual way."""
    cells = flattened(record)
    if "instant.epochSecond" in cells:
        second = cells.pop("instant.epochSecond")
        cells.setdefault("timestamp", f"{second}.{cells.pop('instant.nanoOfSecond', ''):0>9}")
    if "@t" in cells:
        cells.setdefault("@l", "Information")
    if "@ptr" in cells and _ZONELESS.fullmatch(_text(cells.get("@timestamp"))):
        # CloudWatch Logs Insights answers in UTC.
        cells["@timestamp"] += "Z"
    cells = _with_tags(cells)
    template = cells.pop("@mt", None)
    if template and "@m" not in cells:
        cells["@m"] = _HOLE.sub(lambda hole: _text(cells.get(hole[1], hole[0])), _text(template))
    return cells
