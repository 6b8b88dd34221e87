"""An import from start to finish."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import msgspec

from openrca_inspect.incidents.importing import description, migration
from openrca_inspect.incidents.importing.fields import ROLES
from openrca_inspect.incidents.importing.files import find_files, read_file
from openrca_inspect.incidents.importing.folder import Change
from openrca_inspect.incidents.importing.formats import prometheus_server
from openrca_inspect.incidents.importing.formats.prometheus_server import Server
from openrca_inspect.incidents.importing.intake import Account, Intake, Staging
from openrca_inspect.incidents.importing.ledger import FORMAT, LEDGER_FILE, Ledger, read_ledger
from openrca_inspect.incidents.importing.merging import Merger
from openrca_inspect.incidents.importing.naming import name_rows
from openrca_inspect.incidents.importing.options import NotTelemetry, Options, Unreadable
from openrca_inspect.incidents.importing.tables import TABLES
from openrca_inspect.runtime.errors import OpenRCAError, unknown_choice
from openrca_inspect.runtime.tables.instants import read_window
from openrca_inspect.systems.checks import timezone_problem
from openrca_inspect.systems.folders import SYSTEM_FILE, days_in
from openrca_inspect.systems.own_system import read_own_systems

_MEMORY, _THREADS = "450MB", 4
_PROBLEMS_SHOWN = 10
_Source = tuple[Path | str, Callable[[Intake], None]]
"""A file or a query, and what reads it."""


@dataclass(frozen=True)
class Imported:
    accounts: list[Account]
    notes: list[str]
    components: dict[str, list[str]]
    """By level. It is empty if no file gave a row, and then nothing was written."""
    window: tuple[datetime, datetime] | None
    on_nodes: int = 0
    """How many components are tied to a node."""


def import_exports(
    folder: Path,
    paths: Iterable[Path],
    options: Options,
    server: Server | None,
    reasons: Iterable[str],
) -> Imported:
    """Add the files' telemetry to the folder, or raise an error and leave it as it was.

    If the folder has no description yet, its draft offers the `reasons` too.
    """
    _check(folder, options)
    try:
        with ExitStack() as stack:
            change = Change(folder, stack)
            earlier = None if options.replace else read_ledger(folder).component
            options = replace(options, component=options.component or earlier)
            ledger, zone = _ledger(folder, options), _zone(folder, options)
            staging = Staging(change.scratch, options, ledger.origins, ledger.all_series)
            with closing(staging):
                _read(staging, _sources(find_files(paths, folder), server, options, zone))
            return _merge(folder, change, staging, ledger, zone, reasons)
    except (RuntimeError, duckdb.InterruptException) as error:
        if "interrupted" not in str(error).lower():
            raise
        # This is how DuckDB passes on Ctrl-C.
        raise KeyboardInterrupt from None
    except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
        cause = str(error).splitlines()[0]
        raise OpenRCAError(
            f"Nothing was imported: {cause}. {folder} and $TMPDIR must be writable, and have room."
        ) from None


def _check(folder: Path, options: Options) -> None:
    if folder.exists() and not folder.is_dir():
        raise OpenRCAError(f"{folder} is a file. Name first the folder to import into.")
    if options.timezone and (problem := timezone_problem(options.timezone)):
        raise OpenRCAError(f"--timezone {problem}")
    for role in options.columns.keys() - ROLES.keys():
        raise unknown_choice("role for --column", role, ROLES)
    for pattern in (*options.counters, *options.gauges):
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise OpenRCAError(f"{pattern[:200]!r} is not a regular expression: {error}.") from None


def _ledger(folder: Path, options: Options) -> Ledger:
    ledger = read_ledger(folder)
    if options.replace or not ledger.levels:
        return Ledger(component=options.component, drafted=ledger.drafted)
    if options.component != ledger.component:
        raise OpenRCAError(
            f"The components in {folder} are named without --component {options.component}. To "
            "rename them, import all the files again with --replace."
        )
    return ledger


def _zone(folder: Path, options: Options) -> ZoneInfo:
    """That of the folder's days."""
    if not (folder / SYSTEM_FILE).exists():
        return ZoneInfo(options.timezone or "UTC")
    system, *others = read_own_systems(folder)
    if others:
        raise OpenRCAError(f"{folder} holds several deployments. Import into a folder of its own.")
    return system.zone


def _sources(
    files: list[Path], server: Server | None, options: Options, zone: ZoneInfo
) -> Iterator[_Source]:
    if server:
        try:
            start, end = read_window(
                server.start, server.end, ZoneInfo(options.timezone or zone.key)
            )
        except ValueError as error:
            raise OpenRCAError(str(error)) from None
        window, kinds = (start / 1e6, end / 1e6), prometheus_server.kinds_of(server)
        for query in server.queries:
            yield query, partial(prometheus_server.read, server, query, window, kinds)
    yield from ((path, partial(read_file, path)) for path in files)


def _read(staging: Staging, sources: Iterable[_Source]) -> None:
    problems = []
    for name, read in sources:
        intake = Intake(staging, name)
        try:
            read(intake)
            intake.flush()
        except NotTelemetry as error:
            intake.account.format = ""
            intake.account.notes.clear()
            intake.account.skipped.clear()
            intake.account.warnings = {f"It is not imported. {error.message}": None}
        except Unreadable as error:
            problems.append(f"\n  {name}: {error.message}")
            if len(problems) == _PROBLEMS_SHOWN:
                break
    if problems:
        raise OpenRCAError(f"Nothing was imported.{''.join(problems)}")


def _merge(
    folder: Path,
    change: Change,
    staging: Staging,
    ledger: Ledger,
    zone: ZoneInfo,
    reasons: Iterable[str],
) -> Imported:
    scratch = staging.folder
    settings: dict[str, str | bool | int | float | list[str]] = {
        "memory_limit": _MEMORY,
        "threads": min(os.cpu_count() or 1, _THREADS),
        "temp_directory": str(scratch / "spill"),
        "autoinstall_known_extensions": False,
    }
    files: dict[Path, Path | None] = {}
    tables = set()
    is_outdated = read_ledger(folder).format < FORMAT
    with duckdb.connect(config=settings) as database, ExitStack() as stack:
        # After Ctrl-C a query's threads go on, and closing would wait for them.
        stack.callback(database.interrupt)
        database.execute("SET enable_progress_bar = false")
        merger = Merger(database, scratch, zone, ledger.log_extents)
        naming = name_rows(database, staging, ledger, folder)
        files |= naming.files
        # Spans and logs give metrics too.
        for table in sorted(TABLES, key=lambda table: table == "metrics"):
            described = TABLES[table]
            paths = {day: folder / "telemetry" / day / described["path"] for day in days_in(folder)}
            old = {day: path for day, path in paths.items() if path.exists()}
            is_moved = ledger.timezone not in ("", zone.key)
            rewrite_all = is_moved or (is_outdated and table in migration.NEW_COLUMNS)
            rewrite_all |= table in naming.revised
            if rewrite_all or staging.options.replace:
                files |= dict.fromkeys(old.values())
            old = {} if staging.options.replace else old
            is_read = any(account.read[table] for account in staging.accounts)
            is_read |= table == "events" and naming.implies_events
            is_read |= table == "metrics" and bool(merger.requests.days)
            new = (
                merger.merge(table, old, rewrite_all, staging)
                if is_read or (rewrite_all and old)
                else {}
            )
            files |= {folder / "telemetry" / day / described["path"]: at for day, at in new.items()}
            tables |= {table} if old or new else set()
        naming.notes += merger.requests.notes()
    if merger.first > merger.last:
        return Imported(staging.accounts, [], {}, None)
    drafted = description.draft(ledger, tables)
    text = _description(folder, zone, ledger, drafted, reasons)
    if is_outdated:
        text = migration.with_new_columns(text)
    ledger.format, ledger.drafted, ledger.timezone = FORMAT, drafted, zone.key
    for name, content in ((LEDGER_FILE, msgspec.json.encode(ledger)), (SYSTEM_FILE, text.encode())):
        path = folder / name
        if not path.exists() or path.read_bytes() != content:
            (scratch / name).write_bytes(content)
            files[path] = scratch / name
    change.commit(files)
    first, last = (datetime.fromtimestamp(ms / 1000, zone) for ms in (merger.first, merger.last))
    on_nodes = len(drafted["runs_on"])
    return Imported(staging.accounts, naming.notes, drafted["components"], (first, last), on_nodes)


def _description(
    folder: Path, zone: ZoneInfo, ledger: Ledger, drafted: dict[str, object], reasons: Iterable[str]
) -> str:
    if (path := folder / SYSTEM_FILE).exists():
        text = path.read_bytes().decode("utf-8-sig")
        return description.updated_text(text, ledger.drafted, drafted)
    return description.first_text(folder.resolve().name, zone.key, drafted, reasons)
