"""Alerts, as the APIs of Alertmanager and Prometheus list them and as a webhook gets them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Raw

from openrca_inspect.incidents.importing.documents import Document, decoded, fields_of
from openrca_inspect.incidents.importing.event_texts import alert_text
from openrca_inspect.incidents.importing.formats.events import Event, add_events
from openrca_inspect.incidents.importing.intake import Intake

_AROUND = ("data", "alerts", "groups", "rules")
_STARTS = ("startsAt", "activeAt")
_SUMMARIES = ("summary", "description", "message")
# Grafana's answer also lists what is normal.
_NOT_FIRING = ("pending", "inactive", "normal")


def is_answer(fields: Mapping[str, Raw]) -> bool:
    if "labels" in fields and fields.keys() & _STARTS:
        return True
    if "alerts" in fields:
        return "receiver" in fields or _holds_alerts(fields["alerts"])
    if fields.keys() != {"status", "data"}:
        return False
    inner = fields_of(fields["data"]).keys()
    return bool(inner & {"alerts", "groups"}) or (not inner and _holds_alerts(fields["data"]))


def _holds_alerts(listed: Raw) -> bool:
    text = bytes(listed)
    return b'"labels"' in text and any(f'"{start}"'.encode() in text for start in _STARTS)


def read(documents: Iterable[Document], intake: Intake) -> None:
    add_events(intake, _events(decoded(documents, dict[str, Any], intake), intake))
    if not intake.account.read["events"]:
        intake.note("No alert in it is firing.")


def _events(found: Iterable[Any], intake: Intake) -> Iterator[Event]:
    for item in found:
        if not isinstance(item, dict):
            continue
        if not item.keys() & _STARTS:
            for inner in filter(None, map(item.get, _AROUND)):
                yield from _events(inner if isinstance(inner, list) else [inner], intake)
            continue
        labels, annotations = _texts(item.get("labels")), _texts(item.get("annotations"))
        if str(item.get("state")).lower().startswith(_NOT_FIRING):
            intake.skip("alerts that are not firing", example=labels.get("alertname", ""))
            continue
        summary = next(filter(None, map(annotations.get, _SUMMARIES)), "")
        start = next(filter(None, map(item.get, _STARTS)), "")
        yield Event(str(start), labels, "alert", alert_text(labels, summary))


def _texts(found: object) -> dict[str, str]:
    pairs = found.items() if isinstance(found, dict) else ()
    return {key: str(value) for key, value in pairs if value is not None}
