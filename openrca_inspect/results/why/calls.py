"""Reading one tool call: whether it failed, and which kinds of telemetry it opened."""

import re
from collections.abc import Hashable, Iterable
from functools import lru_cache

from openrca_inspect.results.reading.transcripts import Step
from openrca_inspect.results.why.agent_shells import Exit, exit_of, is_bad_call
from openrca_inspect.systems.description import Table

KINDS = ("metrics", "traces", "logs")
_TOOL_KINDS = {
    "show_series": "metrics",
    "compare_peers": "metrics",
    "show_calls": "traces",
    "show_logs": "logs",
}
_NOT_CODE = {"list_directory", "submit", "think"}
_NEVER_READ = {"Bad call", "Refused call", "FileNotFoundError"}
_NEVER_READ |= {"SyntaxError", "IndentationError", "TabError"}

# A log does not record whether a cell succeeded, so these follow what the kernel prints.
_NOTES = {
    "Timeout": re.compile(r"\[The (?:cell was interrupted|cell ran for over|command was stopped)"),
    "Out of memory": re.compile(
        r"\[(?:Python|The sandbox) ran out of memory(?! before)|\[The cell did"
    ),
    "Crash": re.compile(r"\[Python (?:crashed|exited).{0,20} during|\[The command was ended"),
}
_NAME = r"(?:[\w<>]{1,60}\.){0,8}(\w{1,60})(?::|$)"
_EXCEPTIONS = (
    re.compile(rf'File "<cell>", line \d+\n(?: .*\n){{0,9}}{_NAME}', re.MULTILINE),
    re.compile(rf"Line \d+(?: in \S{{1,200}})?: .{{0,4000}}\n{_NAME}", re.MULTILINE),
    re.compile(r"\A(UsageError): "),
)
_SCRIPT_EXCEPTION = re.compile(rf'^  File ".*", line \d+.*\n(?: .*\n){{0,9}}{_NAME}', re.MULTILINE)
_KILLED = 137
_CLASS = re.compile(r"(?:[A-Z]+[a-z\d]+){2,}[A-Z]*|\w*(?:Error|Exception)|error")
_EXIT_CODE = re.compile(r"^\[Exit code (\d+)\]", re.MULTILINE)
_UNCLEAR = re.compile(r" fits .{1,400}\. Call again with one name")

_COMMENT = re.compile(r"(?:^|\s)#[ !].*|^[ \t]*#.*", re.MULTILINE)
_SWEEP = re.compile(r"glob|walk|listdir|iterdir|scandir|\bfind |/\*|tables\(\)")
_READER = re.compile(r"read_csv|\b(?:open|load|sql)\(|\b(?:head|tail|cat|awk|grep) ")


def error_of(step: Step) -> str | None:
    """The kind of error. It holds none of the message, which can quote anything."""
    if ended := exit_of(step):
        return _error_at_exit(ended)
    if step.refusal == "parsing" or is_bad_call(step):
        return "Bad call"
    if step.refusal:
        return "Refused call"
    if step.tool in _TOOL_KINDS:
        return "Unknown name" if _UNCLEAR.search(step.result) else None
    for name, note in _NOTES.items():
        if note.search(step.result):
            return name
    if step.tool == "bash":
        code = _EXIT_CODE.search(step.result)
        # That is how grep says that it found nothing.
        is_silent_one = code and code.start() == 0 and code[1] == "1"
        return "Command failed" if code and not is_silent_one else None
    return _last_exception(step.result, _EXCEPTIONS)


def _error_at_exit(ended: Exit) -> str | None:
    if ended.code == 0 or ended == (1, ""):
        return None
    if ended.code == _KILLED:
        return "Out of memory"
    return _last_exception(ended.printed, [_SCRIPT_EXCEPTION]) or "Command failed"


def _last_exception(printed: str, patterns: Iterable[re.Pattern[str]]) -> str | None:
    for pattern in patterns:
        if names := [name for name in pattern.findall(printed) if _CLASS.fullmatch(name)]:
            return str(names[-1])
    return None


def essence(step: Step) -> Hashable:
    """Equal for calls that differ only in comments and spacing, and gave the same result."""
    given = ("".join(_COMMENT.sub("", text).split()) for _, text in sorted(step.arguments.items()))
    return step.tool, exit_of(step) or step.result, *given


def kind_of(table: Table) -> str:
    if table.spans or table.entries:
        return "traces" if table.spans else "logs"
    folder = table.path.casefold()
    return next((kind for kind in KINDS if folder.startswith(kind[:-1])), "metrics")


def kinds_opened(step: Step, error: str | None, tables: Iterable[Table]) -> set[str]:
    if error in _NEVER_READ or step.tool in _NOT_CODE:
        return set()
    if step.tool in _TOOL_KINDS:
        return set() if error else {_TOOL_KINDS[step.tool]}
    code = _COMMENT.sub("", "\n".join(step.arguments.values()))
    # A loop over whatever files there are names them only in what it prints.
    is_sweep = _SWEEP.search(code) and _READER.search(code)
    return {
        kind_of(table)
        for table in tables
        if _mention(table.path).search(code) or (is_sweep and table.name in step.result)
    }


@lru_cache(maxsize=1024)
def _mention(path: str) -> re.Pattern[str]:
    folder, _, file = path.rpartition("/")
    stem = file.removesuffix(".csv")
    name, prefix = re.escape(stem), re.escape(stem.partition("_")[0])
    # A bare name can be a variable's, so it counts only as a file, a string or a table in SQL.
    forms = [
        rf"{name}(?:\.csv|\.parquet)(?<![\w-]{name}\.csv)",
        rf"""["'/]{name}["']""",
        rf"(?:from|FROM|join|JOIN|describe|DESCRIBE)\s+{name}\b",
        rf"""["'/]{prefix}_?[*{{]""",
    ]
    if folder:
        forms.append(rf"""["'/]{re.escape(folder)}/(?:\*|\{{|\$)""")
    return re.compile("|".join(forms))
