"""Which column of a CSV file, or field of a JSON log, holds what."""

import re
from collections.abc import Collection, Iterable, Mapping

from openrca_inspect.incidents.importing.labels import fold
from openrca_inspect.incidents.importing.options import NotTelemetry

# By their folded names, likeliest first.
_ROLES = {
    "time": "tsns timeunixnano timestamp timestampms timestampns ts datetime time t tdate "
    "eventtime logtime asctime timemillis realtimetimestamp timetimestamp timeiso8601 timelocal "
    "starttimeunixnano starttime start startedat createdat created date unixtime epoch "
    "observedtimestamp deployedat startsat activeat firedat lasttimestamp lastseen",
    "component": "component cmdbid",
    "kpi": "kpi kpiname metric metricname name measurement",
    "value": "value values val metricvalue",
    "text": "message msg text textpayload line body log logline logmessage content "
    "renderedmessage m mt messagetemplate shortmessage event",
    "level": "levelname level loglevel severitytext severity detectedlevel lvl l s priority",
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
_LEVEL_IN_TEXT = re.compile(
    r"""(?i:\b(?:level|severity|lvl)["']?\s*[=:]\s*["']?([a-z]+))"""
    r"|\b(TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|CRITICAL)\b"
)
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


def loki_text(line: str, labels: Mapping[str, str]) -> str:
    """An entry's text, which is the same however the entry was saved."""
    exception = [labels[name] for name in LOKI_EXCEPTION if labels.get(name)]
    return " ".join([line.rstrip("\r\n"), *exception])


def refuse_answers(names: Iterable[str]) -> None:
    """A list of failures has times too, and often lies among the exports."""
    folded = {*map(fold, names)}
    is_record = {"component", "reason"} <= folded and not with_role("text", folded)
    if is_record or any(name.startswith(("rootcause", "groundtruth")) for name in folded):
        raise NotTelemetry(
            "It lists failures or their root causes, which a model must not see among the "
            "telemetry. If it is telemetry too, remove those fields."
        )


def level_of(written: str, text: str) -> str:
    """As it is written, or else as the text's start has it. Numbers are syslog's or Bunyan's."""
    if written.isascii() and written.isdigit() and len(written) < 3:
        number = int(written)
        return _SYSLOG[number] if number < 8 else LEVELS[min(max(number // 10, 1), 6) - 1]
    if written and written != "unknown":
        return written
    found = _LEVEL_IN_TEXT.search(text, 0, 200)
    return found[1] or found[2] if found else ""
