"""The one drafter of a system.toml, for an import and for a folder of tables alike."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from openrca_inspect.incidents.drafting.reasons import draft_reasons


@dataclass(frozen=True)
class Outline:
    """The part of a description that the telemetry decides."""

    components: dict[str, list[str]]
    """By level."""
    tables: list[dict[str, Any]]
    runs_on: dict[str, str] = field(default_factory=dict)
    service_pattern: str | None = None


def draft_text(name: str, timezone: str, outline: Outline, reasons: Iterable[str]) -> str:
    """A system.toml that works as it is, and offers those reasons among others."""
    printable = "".join(filter(str.isprintable, name)).strip()
    top = {
        "name": printable or "system",
        "about": "a software system",
        "timezone": timezone,
    }
    if outline.service_pattern:
        top["service_pattern"] = outline.service_pattern
    lines = [
        "# A draft. The model reads `about`, `folder`, the candidates and the tables.",
        "# `openrca import` keeps your edits when it adds to this file.",
        *_toml_pairs(top),
        "",
        "# The model sees `folder` in its paths. It does not see `name`, which may tell what",
        "# happened.",
        "[[deployments]]",
        'folder = "system"',
        "",
        "# The candidates, by level.",
        "[components]",
        *_toml_pairs(outline.components),
        "",
    ]
    if outline.runs_on:
        lines += ["[runs_on]", *_toml_pairs(outline.runs_on), ""]
    lines += [
        "# Common reasons, and any that record.csv gave. Add your own, and remove any that means",
        "# the same as another. For the detector, list in `rises` the KPIs that each drives up.",
    ]
    for reason in draft_reasons(reasons, list(outline.components)):
        lines += ["[[reasons]]", *_toml_pairs(reason), ""]
    lines.append("# Say what each table and column holds, and check the units.")
    return "\n".join([*lines, *toml_tables(outline.tables)])


def toml_tables(tables: Iterable[dict[str, Any]]) -> Iterator[str]:
    for table in tables:
        yield "[[tables]]"
        yield from _toml_pairs({key: value for key, value in table.items() if key != "columns"})
        yield "[tables.columns]"
        yield from _toml_pairs(table["columns"])
        yield ""


def _toml_pairs(values: dict[str, Any]) -> Iterator[str]:
    for key, value in values.items():
        is_bare = re.fullmatch(r"[A-Za-z0-9_-]+", key)
        yield f"{key if is_bare else _toml(key)} = {_toml(value)}"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_toml_pairs(value))} }}"
    # JSON's strings and lists are TOML's too, apart from this one character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
