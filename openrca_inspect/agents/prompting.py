"""The system prompt, put together from prompts/ and a system's description."""

import re
from collections.abc import Collection, Mapping
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from openrca_inspect.runtime.errors import OpenRCAError, unknown_choice
from openrca_inspect.runtime.protocol import MAX_FIGURES, MAX_FIGURES_PER_CELL
from openrca_inspect.scoring.answers import write_answer
from openrca_inspect.systems.description import Description, System, Table

MAX_PROMPT_BYTES = 2**20
_UNITS = {"s": "seconds", "ms": "milliseconds"}
_VISIBLE = {
    "system": "Days other than the incident's may be there too.",
    "day": "Only the incident's day is there.",
}


class Workspace(NamedTuple):
    """What a prompt says of the sandbox and the protocol."""

    data_dir: str
    offset: str
    """That of the case's own half hour, since a zone may have several."""
    telemetry: str
    max_turns: int
    cell_timeout: float
    memory_bytes: int
    toolkit: bool
    plots: bool


def read_prompt(name: str) -> str:
    return (files("openrca_inspect.agents") / "prompts" / f"{name}.md").read_text("utf-8").strip()


def read_user_prompt(file: str) -> str:
    path = Path(file).expanduser()
    try:
        if path.stat().st_size > MAX_PROMPT_BYTES:
            raise OpenRCAError(f"system_prompt {path} is over 1 MB. Is it the right file?")
        text = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise OpenRCAError(
            f"system_prompt must name a text file, and {file[:200]!r} cannot be read: "
            f"{error.strerror}."
        ) from None
    except UnicodeDecodeError:
        raise OpenRCAError(f"system_prompt {path} is not UTF-8 text. Save it as UTF-8.") from None
    if not text:
        raise OpenRCAError(f"system_prompt {path} is empty. Write the prompt in it.")
    return text


def prompt_parts(
    system: System,
    workspace: Workspace,
    libraries: Mapping[str, str],
    absent_tables: Collection[str],
) -> dict[str, str]:
    """The value of each `{{placeholder}}`: single facts, and whole sections.

    Args:
        system: The case's.
        workspace: The run's settings.
        libraries: The versions that the sample's kernel has reported.
        absent_tables: The paths of the tables that the case's day lacks.
    """
    facts = {
        "about": system.description.about,
        "system": system.name,
        "timezone": system.description.timezone,
        "offset": workspace.offset,
        "data_dir": workspace.data_dir,
        "visible": _VISIBLE.get(workspace.telemetry, ""),
        "max_turns": str(workspace.max_turns),
        "cell_timeout": f"{workspace.cell_timeout:g}",
        "memory": f"{workspace.memory_bytes / 2**30:.3g} GiB",
        "libraries": ", ".join(f"{name} {version}" for name, version in libraries.items()),
        "template": write_answer(
            [{"time": "YYYY-MM-DD HH:MM:SS", "component": "COMPONENT", "reason": "REASON"}]
        ),
    }
    sections = {
        "telemetry": fill(_setting(workspace), facts),
        "schema": _schema(system.description, absent_tables),
        "candidates": _candidates(system.description),
        "method": read_prompt("method"),
        "answer_format": answer_format("answer_format", facts),
    }
    return facts | sections


def answer_format(prompt: str, facts: Mapping[str, str]) -> str:
    """The section on the answer. Its rules are the same wherever the answer is handed in."""
    rules = fill(read_prompt("answer_rules"), facts)
    return fill(read_prompt(prompt), {**facts, "answer_rules": rules})


def coding_agent_parts(parts: dict[str, str], telemetry: str) -> dict[str, str]:
    """The `prompt_parts` for an agent that brings its own tools."""
    if telemetry == "none":
        return parts
    return parts | {"telemetry": fill(read_prompt("coding_agent/telemetry"), parts)}


def fill(template: str, values: Mapping[str, str]) -> str:
    def value(placeholder: re.Match[str]) -> str:
        name = placeholder[1].casefold()
        if name not in values:
            raise unknown_choice("placeholder in system_prompt", placeholder[1], values)
        return values[name]

    return re.sub(r"\{\{ ?([A-Za-z_]+) ?\}\}", value, template)


def _setting(workspace: Workspace) -> str:
    if workspace.telemetry == "none":
        return read_prompt("no_telemetry")
    limits = {"per_cell": str(MAX_FIGURES_PER_CELL), "in_all": str(MAX_FIGURES)}
    plots = fill(read_prompt("plots"), limits) if workspace.plots else "- Plots cannot be shown."
    toolkit = f"\n\n{read_prompt('toolkit')}" if workspace.toolkit else ""
    return f"{read_prompt('telemetry')}{toolkit}\n{plots}"


def name_offset(time: datetime) -> str:
    offset = f"{time:%z}"
    return f"UTC{offset[0]}{int(offset[1:3])}:{offset[3:5]}".removesuffix(":00")


def _schema(description: Description, absent: Collection[str]) -> str:
    tables = "\n".join(_table(table) for table in description.tables if table.path not in absent)
    if absent:
        tables += "\n\nThe incident's day has no other tables, so skip any step that needs one."
    return with_notes(f"# The tables of a day\n\n{tables}", description)


def with_notes(section: str, description: Description) -> str:
    notes = "\n".join(f"- {note}" for note in description.notes)
    return f"{section}\n\nGood to know:\n\n{notes}" if notes else section


def _table(table: Table) -> str:
    unit = f"Unix {_UNITS[table.time_unit]}"
    for other in sorted(set(table.time_unit_on.values())):
        days = ", ".join(day for day in table.time_unit_on if table.unit_on(day) == other)
        unit += f", but **{_UNITS[other]}** on {days}"
    meanings = table.columns | {table.time_column: unit}
    columns = "; ".join(
        f"`{name}` ({meaning})" if meaning else f"`{name}`" for name, meaning in meanings.items()
    )
    return f"- `{table.path}`: {table.about} Columns: {columns}."


def _candidates(description: Description) -> str:
    components = "\n".join(
        f"- {level.capitalize()}s: {', '.join(names)}"
        for level, names in description.components.items()
    )
    reasons = "\n".join(f"- {reason.name}" for reason in description.reasons)
    return (
        f"# Candidates\n\nThe root cause is one of these components:\n\n{components}\n\n"
        f"Its reason is one of these:\n\n{reasons}"
    )
