"""A finding's real log line, as it is set below the sentence."""

from openrca_inspect.evidence.diagnosis import Finding, LogLine
from openrca_inspect.evidence.log_text import EXCEPTION, gist
from openrca_inspect.evidence.plain_text import printable

_SHORT = 200
_AT_EACH_END = 5


def claim(finding: Finding) -> str:
    """Its sentence, without the gist of a line that is short enough to be read at a glance."""
    if finding.line and len(finding.line.text) < _SHORT and "\n" not in finding.line.text:
        return finding.text.removesuffix(f" {gist(finding.line.text)}")
    return finding.text


def all_rows(line: LogLine) -> list[str]:
    return [printable(row.expandtabs(4)) for row in line.text.splitlines()]


def main_rows(line: LogLine) -> list[str]:
    """Of a long stack, both ends and each exception that it names."""
    rows = all_rows(line)
    middle = rows[_AT_EACH_END:-_AT_EACH_END]
    thrown = [row for row in middle if EXCEPTION.search(row) and not row.startswith(" ")]
    thrown = thrown[-_AT_EACH_END:]
    left_out = len(middle) - len(thrown)
    if left_out < _AT_EACH_END:
        return rows
    gap = f"[{left_out} lines are left out]"
    return [*rows[:_AT_EACH_END], gap, *thrown, *rows[-_AT_EACH_END:]]
