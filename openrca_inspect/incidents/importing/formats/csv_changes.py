"""Deploys, alerts and Kubernetes' events in CSV."""

import re
from collections.abc import Iterable

import numpy as np

from openrca_inspect.incidents.importing.event_texts import alert_text
from openrca_inspect.incidents.importing.fields import with_role
from openrca_inspect.incidents.importing.formats.kubernetes import object_labels
from openrca_inspect.incidents.importing.formats.sheet import Sheet
from openrca_inspect.incidents.importing.labels import fold
from openrca_inspect.incidents.importing.tables import TABLES

# By their folded names, likeliest first.
_KINDS = ("kind", "eventkind", "eventtype", "type", "event", "category", "action", "change")
_VERSIONS = (
    *("version", "newversion", "toversion", "release", "revision", "imagetag", "image"),
    *("commit", "sha", "gitsha", "commitsha"),
)
_ALERTS = ("alertname", "alert", "alarmname", "alarm", "monitorname", "monitor")
_OBJECTS = ("object", "involvedobject", "regarding")
_REMARKS = ("summary", "description", "title", "note", "details", "comment")
_CHANGE = (
    r"(re)?deploy\w*|release[ds]?|roll(ed|ing)?[ _-]?(out|back)|(up|down)graded?|revert(ed)?|"
    r"config\w*([ _-]\w+)?|(feature[ _-]?)?flag([ _-]\w+)?|migration|change"
)
_MEANINGS = {
    "deploy": re.compile(rf"(?i){_CHANGE}|restart|scal(e|ing)\w*"),
    "alert": re.compile(r"(?i)alerts?|alarms?"),
    "kubernetes": re.compile(r"(?i)kubernetes|k8s"),
}
_ABOUT_DEPLOYS = re.compile(r"(deployed|released)(at|by)|deployer|(old|previous|from)version")
_ANNOUNCES_A_DEPLOY = re.compile(r"(?i)(deploy(ed)?|roll(ed)? ?(out|back))\b")
_TELLS_OF_A_CHANGE = re.compile(rf"(?i)\b({_CHANGE})\b")


def holds_events(sheet: Sheet) -> bool:
    """A log or a table of metrics may have a version, a type or a monitor too."""
    if "kind" in sheet.intake.options.columns or _kind_column(sheet) is not None:
        return True
    if sheet.names == [*TABLES["events"]["columns"]]:
        return True
    if _has_objects(sheet) or _column(sheet, ["alertname"]) is not None:
        return True
    alert, version = _column(sheet, _ALERTS), _column(sheet, _VERSIONS)
    others = set(range(len(sheet.names))) - {version, *sheet.time_columns}
    numbers = {at for at in others if sheet.samples[at] and sheet.holds_numbers(at)}
    if alert is not None:
        return not numbers and sheet.is_filled(alert)
    if sheet.find("level") is not None or sheet.find("value") is not None:
        return False
    text = _text_column(sheet)
    messages = [] if text is None else sheet.samples[text]
    if version is None:
        is_listed = text is not None and sheet.is_filled(text) and not numbers
        return is_listed and bool(messages) and all(map(_ANNOUNCES_A_DEPLOY.match, messages))
    headings = (sheet.names[at] for at in {*others, *sheet.time_columns} - numbers)
    if any(_ABOUT_DEPLOYS.fullmatch(fold(heading)) for heading in headings):
        return True
    if not messages:
        return not numbers
    telling = [message for message in messages if _TELLS_OF_A_CHANGE.search(message)]
    # Each deploy has its own version, while a log has many messages of each.
    is_varied = len(sheet.samples[version]) >= max(2, len(messages))
    return is_varied or 2 * len(telling) >= len(messages)


def read(sheet: Sheet) -> None:
    naming, kind, text = sheet.naming_columns(), _kind_column(sheet), _text_column(sheet)
    if not naming and (name := _column(sheet, ["name"])) is not None:
        naming = {name: "service"}
    alert, subject = _column(sheet, _ALERTS), _column(sheet, _OBJECTS)
    version = _column(sheet, _VERSIONS)
    usual = "kubernetes" if _has_objects(sheet) else "deploy" if alert is None else "alert"
    said = {*naming, *sheet.time_columns, kind, text, alert, version}
    for batch in sheet:
        groups, group = sheet.groups(batch, naming)
        origins, kinds, texts = [], [], []
        for number, row in enumerate(zip(*(cells.to_pylist() for cells in batch), strict=True)):
            cell: dict[int | None, str] = {None: "", **dict(enumerate(row))}
            labels = groups[group[number]]
            if usual == "kubernetes":
                labels = labels | object_labels(*cell[subject].rpartition("/")[::2])
            rest = {name: cell[at] for at, name in enumerate(sheet.names) if at not in said}
            origins.append(sheet.intake.origin(labels))
            kinds.append(_meaning(cell[kind]) or usual)
            if cell[alert]:
                texts.append(alert_text(rest | {"alertname": cell[alert]}, cell[text]))
            else:
                texts.append(_text(cell[kind], cell[version], cell[text], rest))
        sheet.intake.add_columns(
            "events",
            time=sheet.times(batch),
            origin=np.array(origins, np.int32),
            kind=kinds,
            text=texts,
        )


def _text(kind: str, version: str, message: str, rest: dict[str, str]) -> str:
    """All that the row says, and each thing once."""
    opening = [] if kind.lower() in _MEANINGS else [kind]
    if version not in message:
        opening.append(f"version {version}")
    text = ": ".join(filter(None, [" ".join(filter(None, opening)), message])) or kind
    more = ", ".join(f"{name}={cell}" for name, cell in rest.items() if cell)
    return f"{text} ({more})" if text and more else text or more


def _meaning(cell: str) -> str:
    return next((kind for kind, words in _MEANINGS.items() if words.fullmatch(cell)), "")


def _column(sheet: Sheet, names: Iterable[str]) -> int | None:
    folded = [*map(fold, sheet.names)]
    return next((folded.index(name) for name in names if name in folded), None)


def _kind_column(sheet: Sheet) -> int | None:
    if "kind" in sheet.intake.options.columns:
        return sheet.find("kind")
    if sheet.find("value") is not None:
        return None
    for at in (_column(sheet, [name]) for name in _KINDS):
        if at is not None and sheet.is_filled(at):
            known = [cell for cell in sheet.samples[at] if _meaning(cell)]
            if 2 * len(known) > len(sheet.samples[at]):
                return at
    return None


def _text_column(sheet: Sheet) -> int | None:
    named = with_role("text", sheet.names, sheet.intake.options.columns.get("text"))
    found = [*map(sheet.names.index, named), _column(sheet, _REMARKS)]
    return next((at for at in found if at is not None and at != _kind_column(sheet)), None)


def _has_objects(sheet: Sheet) -> bool:
    """As `kubectl get events` prints them: pod/cart-0."""
    at = _column(sheet, _OBJECTS)
    has_reasons = _column(sheet, ["reason"]) is not None
    return at is not None and has_reasons and all("/" in cell for cell in sheet.samples[at])
