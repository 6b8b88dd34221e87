"""Which kinds of telemetry a tool call opened."""

import re
from collections.abc import Iterable
from functools import lru_cache

from openrca_inspect.results.reading.transcripts import Step
from openrca_inspect.systems.description import Table

KINDS = ("metrics", "traces", "logs")
KIND_SHOWN_BY = {
    "show_series": "metrics",
    "compare_peers": "metrics",
    "show_calls": "traces",
    "show_logs": "logs",
}
"""For each of the investigator's tools."""
_TOOLS_WITHOUT_CODE = {"list_directory", "submit", "think"}
_ERRORS_BEFORE_READING = {
    "Bad call",
    "Refused call",
    "FileNotFoundError",
    "SyntaxError",
    "IndentationError",
    "TabError",
}

_COMMENT = re.compile(r"(?:^|\s)#[ !].*|^[ \t]*#.*", re.MULTILINE)
_LISTS_FILES = re.compile(r"glob|walk|listdir|iterdir|scandir|\bfind |/\*|tables\(\)")
_READS_FILES = re.compile(r"read_csv|\b(?:open|load|sql)\(|\b(?:head|tail|cat|awk|grep) ")


def without_comments(code: str) -> str:
    return _COMMENT.sub("", code)


def kind_of(table: Table) -> str:
    if table.spans:
        return "traces"
    if table.entries:
        return "logs"
    for kind in KINDS:
        if table.path.casefold().startswith(kind.removesuffix("s")):
            return kind
    return "metrics"


def kinds_opened(step: Step, error: str | None, tables: Iterable[Table]) -> set[str]:
    if error in _ERRORS_BEFORE_READING or step.tool in _TOOLS_WITHOUT_CODE:
        return set()
    if step.tool in KIND_SHOWN_BY:
        return set() if error else {KIND_SHOWN_BY[step.tool]}
    code = without_comments("\n".join(step.arguments.values()))
    # A loop over whatever files there are names them only in what it prints.
    reads_every_file = _LISTS_FILES.search(code) and _READS_FILES.search(code)
    kinds = set()
    for table in tables:
        is_named = _mention_of(table.path).search(code)
        is_printed = reads_every_file and table.name in step.result
        if is_named or is_printed:
            kinds.add(kind_of(table))
    return kinds


@lru_cache(maxsize=1024)
def _mention_of(path: str) -> re.Pattern[str]:
    """A bare name can be a variable's, so it counts only as a file, a string or a table in SQL."""
    folder, _, file = path.rpartition("/")
    stem = file.removesuffix(".csv")
    name = re.escape(stem)
    first_word = re.escape(stem.partition("_")[0])
    as_file = rf"{name}(?:\.csv|\.parquet)(?<![\w-]{name}\.csv)"
    as_string = rf"""["'/]{name}["']"""
    in_sql = rf"(?:from|FROM|join|JOIN|describe|DESCRIBE)\s+{name}\b"
    as_pattern = rf"""["'/]{first_word}_?[*{{]"""
    forms = [as_file, as_string, in_sql, as_pattern]
    if folder:
        whole_folder = rf"""["'/]{re.escape(folder)}/(?:\*|\{{|\$)"""
        forms.append(whole_folder)
    return re.compile("|".join(forms))
