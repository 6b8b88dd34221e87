"""Which column of a CSV file, or field of a JSON log, holds what."""

import re
from collections.abc import Collection, Iterable, Mapping

import msgspec

from openrca_inspect.incidents.importing.labels import fold
from openrca_inspect.incidents.importing.options import NotTelemetry

# By their folded names, likeliest first.
_ROLES = {
    "time": "tsns timeunixnano timestamp timestampms timestampns ts datetime time t tdate "
    "eventtime logtime asctime timemillis realtimetimestamp timetimestamp timeiso8601 timelocal "
    "starttimeunixnano starttime start startedat createdat created date unixtime epoch "
    "observedtimestamp timegenerated messagetime startutc deployedat startsat activeat firedat "
    "lasttimestamp lastseen",
    "component": "component cmdbid",
    "kpi": "kpi kpiname metric metricname name measurement",
    "value": "value values val metricvalue",
    "text": "message msg text textpayload line body log logline logmessage content "
    "renderedmessage m mt messagetemplate shortmessage event raw",
    "level": "levelname level loglevel severitytext severity severitylevel detectedlevel lvl l s "
    "priority",
    "trace_id": "traceid trace",
    "span_id": "spanid span id",
    "parent_id": "parentid parentspanid parentspan parent pid",
    "operation": "operation operationname spanname name",
    "duration": "duration elapsedtime elapsed latency",
    "end": "endtimeunixnano endtime end stop",
    "status": "status statuscode otelstatuscode error haserror success",
    "kind": "kind",
}
ROLES = {role: names.split() for role, names in _ROLES.items()}
_UNIT = re.compile(r"(?:in)?(?:[nuμm]?s|(?:nano|micro|milli)(?:s|seconds)?|seconds|utc|unix)?")
_SYSLOG = ("FATAL", "FATAL", "CRITICAL", "ERROR", "WARN", "INFO", "INFO", "DEBUG")
LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")
_SHORT_LEVELS = {
    short: level
    for level, shorts in {
        "TRACE": "T V TRC TRCE VRB",
        "DEBUG": "D D1 D2 D3 D4 D5 DBG DBUG",
        "INFO": "I INF",
        "NOTICE": "N",
        "WARN": "W WRN",
        "ERROR": "E ERR FAIL",
        "CRITICAL": "C CRT CRIT",
        "FATAL": "F FTL PANIC",
    }.items()
    for short in shorts.split()
}
_WORDS = (
    "trace|debug|info|notice|warn(?:ing)?|err(?:or)?|severe|crit(?:ical)?|alert|emerg(?:ency)?"
    "|fatal|panic"
)
_LEVEL_WORD = re.compile(f"(?i){_WORDS}")
# A level in small letters, or cut short, is one only where it stands apart from the message.
_LEVEL_FIRST = re.compile(
    r"(?:(?:\[[^\]]{1,40}\]|\d++) ?){0,3}?"
    rf"(?:[\[<(](?:\w+:)?((?i:{_WORDS})|[DIWEF]|DBG|INF|WRN|FTL) *[\]>)]"
    rf"|((?i:{_WORDS}))(?: *[:|\t]|  | - )|(DBG|INF|WRN|ERR|FTL|[DIWEF])[ ,/:|\t]"
    # .NET's console.
    r"|(trce|dbug|fail): \S+\[\d+\])"
)
_LEVEL_IN_TEXT = re.compile(
    r"""\b(?:(?i:level|severity|lvl)["']?\s*[=:]\s*["']?([A-Za-z]+)"""
    r"|(TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|SEVERE|FATAL|CRITICAL)\b)"
)
_ENCODER = msgspec.json.Encoder(order="sorted")
ANSWERS = ("rootcause", "groundtruth")
"""How the folded name of a field begins that gives a failure's cause away."""
# Beside an entry's line and time, logcli and Grafana's Explore save only what is under these.
_LOKI_GROUPS = ("labels.", "fields.")
LOKI_EXCEPTION = ("exception_type", "exception_message")
"""An entry that came to Loki by OTLP has these beside its line, and not in it."""


def with_role(role: str, names: Iterable[str], chosen: str | None = None) -> list[str]:
    """The names that can have the role, likeliest first. `chosen` is that of --column."""
    folded = [(fold(name), name) for name in names]
    if chosen and (found := [name for key, name in folded if key == fold(chosen)]):
        return found
    may_have_unit = role in ("time", "duration", "end")
    return [
        name
        for usual in ROLES[role]
        for key, name in folded
        if key == usual
        or (
            may_have_unit
            and len(usual) > 2
            and key.startswith(usual)
            and _UNIT.fullmatch(key, len(usual))
        )
    ]


def loki_line(names: Collection[str], chosen: Mapping[str, str], is_number: bool) -> str | None:
    """The field with the whole line, if the names are those of an entry that was saved from Loki.

    It wins over what Loki parsed from it, such as a `msg`, but not over --column text=NAME.
    `is_number` says that the field `line` holds one, as it does where a logger names its caller.
    """
    by_folded_name = {fold(name): name for name in names}
    if "text" in chosen or "line" not in by_folded_name:
        return None
    if "tsns" in by_folded_name:
        # Grafana's CSV.
        return by_folded_name["line"]
    others = set(names) - {"line", "timestamp", "date"}
    has_only_labels = bool(others) and all(name.startswith(_LOKI_GROUPS) for name in others)
    return by_folded_name["line"] if has_only_labels and not is_number else None


def refuse_answers(names: Iterable[str]) -> None:
    """A list of failures has times too, and often lies among the exports."""
    folded = {*map(fold, names)}
    is_record = {"component", "reason"} <= folded and not with_role("text", folded)
    if is_record or any(name.startswith(ANSWERS) for name in folded):
        raise NotTelemetry(
            "It lists failures or their root causes, which a model must not see among the "
            "telemetry. If it is telemetry too, remove those fields."
        )


def level_of(written: str, text: str) -> str:
    """As it is written, or else as the text's start has it. Numbers are syslog's or Bunyan's."""
    if not written or written == "unknown":
        first_word = text[:9].partition(" ")[0]
        if first_word in LEVELS:
            return first_word
        found = _LEVEL_FIRST.match(text) or _LEVEL_IN_TEXT.search(text, 0, 200)
        written = found[found.lastindex or 0] if found else ""
    if written.isascii() and written.isdigit() and len(written) < 3:
        number = int(written)
        return _SYSLOG[number] if number < 8 else LEVELS[min(max(number // 10, 1), 6) - 1]
    return _SHORT_LEVELS.get(written.upper(), written)


def is_level(word: object) -> bool:
    return isinstance(word, str) and bool(_LEVEL_WORD.fullmatch(word))


def as_json(fields: Mapping[str, object]) -> str | None:
    """A log entry's flat fields, spelt alike whenever they are alike."""
    return _ENCODER.encode(fields).decode() if fields else None
