"""Finding the records in JSON that wraps them, as a log store's answer does.

They are the longest list, at any depth, whose items have a time and a message or a request.
"""

from collections.abc import Callable, Iterator
from typing import Any

from openrca_inspect.incidents.importing.labels import IDENTIFYING, fold
from openrca_inspect.incidents.importing.log_reading.entries import Fields

_DEEPEST = 6
_TRIED = 20
_ABOUT_ALL = IDENTIFYING | {"loggroup", "loggroupname", "logstream", "logstreamname"}
_SIGNS_OF_MORE = {"nexttoken", "nextpagetoken", "nextcursor", "after", "timedout", "partialresults"}

IsRecord = Callable[[Fields], bool]


def records_in(document: Fields, is_record: IsRecord) -> list[Fields]:
    """None, if it wraps none. Each record gets the labels that stand beside its list."""
    by_path: dict[tuple[str, ...], list[Fields]] = {}
    for path, records in _lists(document, (), is_record):
        by_path.setdefault(path, []).extend(records)
    if by_path:
        return max(by_path.values(), key=len)
    lone = _lifted(document, is_record)
    return [lone] if is_record(lone) else []


def is_cut_short(document: Fields, records: int, depth: int = 3) -> bool:
    """Whether it says that there are more records than it holds."""
    for key, value in document.items():
        name = fold(key)
        if name in _SIGNS_OF_MORE and value:
            return True
        if name in ("total", "totalresults", "recordsmatched"):
            total = value.get("value") if isinstance(value, dict) else value
            if isinstance(total, int | float) and total > records:
                return True
        is_about_records = isinstance(value, dict) and name not in ("shards", "clusters")
        if depth and is_about_records and is_cut_short(value, records, depth - 1):
            return True
    return False


def _lists(
    parent: Fields, path: tuple[str, ...], is_record: IsRecord
) -> Iterator[tuple[tuple[str, ...], list[Fields]]]:
    if len(path) >= _DEEPEST:
        return
    labels = {
        key: value
        for key, value in parent.items()
        if isinstance(value, str) and fold(key) in _ABOUT_ALL
    }
    for key, value in parent.items():
        items = _objects(value, parent) if isinstance(value, list) else []
        if any(is_record(_lifted(item, is_record)) for item in items[:_TRIED]):
            yield (*path, key), [labels | _lifted(item, is_record) for item in items]
            continue
        for child in [value] if isinstance(value, dict) else items:
            yield from _lists(child, (*path, key), is_record)


def _objects(items: list[Any], parent: Fields) -> list[Fields]:
    """A record may also be a row beside the names of its columns, or a list of its fields."""
    rows = [item for item in items if isinstance(item, list)]
    if not rows:
        return [item for item in items if isinstance(item, dict)]
    for columns in (parent.get("columns"), parent.get("fields"), parent.get("schema")):
        if isinstance(columns, list):
            names = [str(one.get("name") if isinstance(one, dict) else one) for one in columns]
            return [dict(zip(names, row, strict=False)) for row in rows]
    return [
        {str(cell.get("field")): cell.get("value") for cell in row if isinstance(cell, dict)}
        for row in rows
    ]


def _lifted(item: Fields, is_record: IsRecord) -> Fields:
    """A record may lie one object deeper, beside its id, and have each value in a list."""
    if is_record(item):
        return item
    for key, value in item.items():
        if isinstance(value, dict):
            inner = {
                name: one[0] if isinstance(one, list) and len(one) == 1 else one
                for name, one in value.items()
            }
            if is_record(inner):
                return {name: one for name, one in item.items() if name != key} | inner
    return item
