"""Bringing a folder of format 1, whose spans and logs have fewer columns, up to date.

Such a folder can be diagnosed as it is. The first import into it writes those tables anew.
"""

from typing import Any

import tomlkit

from openrca_inspect.incidents.importing.tables import TABLES

NEW_COLUMNS = {"spans": ("code", "peer", "version", "message"), "logs": ("fields",)}
_ROLES = {"spans": ("spans", NEW_COLUMNS["spans"]), "logs": ("entries", ("level", "fields"))}


def columns_of_format_1(table: str) -> list[str]:
    return [name for name in TABLES[table]["columns"] if name not in NEW_COLUMNS.get(table, ())]


def with_new_columns(text: str) -> str:
    """A system.toml with the new columns and their roles. What the user wrote stays."""
    document: Any = tomlkit.parse(text)
    for table, (section, roles) in _ROLES.items():
        ours = TABLES[table]
        for theirs in document["tables"]:
            if theirs["path"] != ours["path"]:
                continue
            for name in NEW_COLUMNS[table]:
                theirs["columns"].setdefault(name, ours["columns"][name])
            for role in roles:
                if section in theirs and role in theirs["columns"]:
                    theirs[section].setdefault(role, ours[section][role])
    return tomlkit.dumps(document)
