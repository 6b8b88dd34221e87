"""An imported folder's system.toml: a draft at first, and then only what later imports add."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import tomlkit

from openrca_inspect.incidents.drafting.draft import Outline, draft_text, toml_tables
from openrca_inspect.incidents.importing.components import service_pattern
from openrca_inspect.incidents.importing.ledger import Ledger
from openrca_inspect.incidents.importing.tables import TABLES
from openrca_inspect.incidents.importing.toml_edits import add_pairs, edited_list


def draft(ledger: Ledger, tables: Collection[str]) -> dict[str, Any]:
    """The part of a description that the telemetry decides."""
    levels = dict(ledger.levels)
    runs_on = {name: nodes[0] for name, nodes in ledger.nodes_of.items() if len(nodes) == 1}
    pattern = service_pattern(ledger)
    for pod, service in ledger.service_of.items():
        if pod in ledger.levels and service in pod:
            levels.setdefault(service, "service")
    # One node that holds everything would explain anything.
    for node in {*runs_on.values()} if len({*runs_on.values()}) > 1 else ():
        levels.setdefault(node, "node")
    components = defaultdict(list)
    for name, level in sorted(levels.items()):
        components[level].append(name)
    return {
        "service_pattern": pattern,
        "components": dict(sorted(components.items())),
        "runs_on": dict(sorted(runs_on.items())),
        "tables": [table for table in TABLES if table in tables],
    }


def first_text(name: str, zone: str, drafted: dict[str, Any], reasons: Iterable[str]) -> str:
    tables = [TABLES[table] for table in drafted["tables"]]
    outline = Outline(drafted["components"], tables, drafted["runs_on"], drafted["service_pattern"])
    return draft_text(name, zone, outline, reasons)


def updated_text(text: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    """Carry over what changed from one draft to the next, wherever the user has not edited."""
    document: Any = tomlkit.parse(text)
    if document.get("service_pattern") == old.get("service_pattern") != new["service_pattern"]:
        _set(document, "service_pattern", new["service_pattern"])
    _update_nodes(document, old.get("runs_on", {}), new["runs_on"])
    _update_components(document, old.get("components", {}), new["components"])
    paths = {table["path"] for table in document["tables"]}
    fresh = (TABLES[table] for table in new["tables"] if table not in old.get("tables", ()))
    missing = [table for table in fresh if table["path"] not in paths]
    if missing:
        added: Any = tomlkit.parse("\n" + "\n".join(toml_tables(missing)))
        is_inline = isinstance(document["tables"], tomlkit.items.Array)
        document["tables"].extend(missing if is_inline else added["tables"])
    return tomlkit.dumps(document)


def _update_nodes(document: Any, old: dict[str, str], new: dict[str, str]) -> None:
    written, added = document.get("runs_on", {}), {}
    for pod in sorted({*old, *new}):
        if written.get(pod) == old.get(pod) != new.get(pod):
            if pod in old:
                _set(written, pod, new.get(pod))
            else:
                added[pod] = new[pod]
    if added:
        add_pairs(document, "runs_on", added)


def _update_components(document: Any, old: dict[str, list[str]], new: dict[str, list[str]]) -> None:
    listed = document["components"]
    written = {level: set(names.unwrap()) for level, names in listed.items()}
    everywhere = [reason for reason in document["reasons"] if {*reason["levels"]} >= {*listed}]
    # The user may have renamed a level.
    homes = {level: level for level in (*old, *new)}
    for level in homes.keys() - written.keys():
        renamed = (own for own, names in written.items() if names & {*old.get(level, ())})
        homes[level] = next(renamed, level)
    before = {name: homes[level] for level, names in old.items() for name in names}
    after = {name: homes[level] for level, names in new.items() for name in names}
    moved = {name for name, home in before.items() if name in written.get(home, ())}
    moved = {name for name in moved if after.get(name) not in (None, before[name])}
    removed = (before.keys() - after.keys()) | moved
    present = set(before).union(*written.values()) - moved
    for home in dict.fromkeys([*written, *after.values()]):
        added = [name for name in after if after[name] == home and name not in present]
        if added and home not in listed:
            listed[home] = []
            for reason in everywhere:
                reason["levels"].append(home)
        if added or removed & written.get(home, set()):
            listed[home] = edited_list(listed[home], added, removed)
    for level in [level for level in listed if not listed[level]]:
        del listed[level]
        for reason in (reason for reason in document["reasons"] if level in reason["levels"]):
            reason["levels"] = [one for one in reason["levels"] if one != level] or [*listed]


def _set(table: Any, key: str, value: str | None) -> None:
    if value is None:
        del table[key]
    else:
        table[key] = value
