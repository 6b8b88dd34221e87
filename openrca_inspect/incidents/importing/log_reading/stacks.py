"""Telling the lines of a stack or a crash from those that begin an entry."""

import re

from openrca_inspect.incidents.importing.fields import level_of

_CRASH = re.compile(
    r"^(?:panic: |fatal error: |Traceback \(most recent|Exception in thread |thread '.*' .*panicked"
    r"|Unhandled exception|Uncaught |Segmentation fault|terminate called|FATAL ERROR: "
    r"|(?:[\w$]+\.)*\w*(?:Error|Exception)(?:: |$))",
    re.MULTILINE,
)
_EXIT = re.compile(r"\S+ exited with code \d")
# Those of Java, Python and Go that are not indented.
_IN_STACK = re.compile(
    r"Caused by: |Traceback \(most recent|During handling of|The above exception|goroutine \d"
    r"|created by |\[signal |exit status \d|[\w./*()\[\]-]+\(.*\)$"
    r"|(?:[\w$]+\.)*\w*(?:Error|Exception)(?::|$)"
)
_FRAME = re.compile(r'\s+(?:at |File "|/)')
_ROUTINE = re.compile(r"(?i)trace|debug|info|notice|log")
_LEVEL_BELOW = re.compile(r".*\n(SEVERE|WARNING|INFO): ")
_MINUTE, _SECOND = len("2026-03-02T14:12"), len("2026-03-02T14:12:00")


def may_begin_entry(line: str) -> bool:
    return line[:1] not in " \t" and not _IN_STACK.match(line)


def is_frame(line: str) -> bool:
    return bool(_FRAME.match(line))


def is_exit(line: str) -> bool:
    """As Docker Compose reports one."""
    return bool(_EXIT.match(line))


def begins_apart(line: str, level_before: str) -> bool:
    """A crash is no part of the routine entry that happens to come before it."""
    return is_exit(line) or bool(_ROUTINE.match(level_before) and _CRASH.match(line))


def goes_on(previous: str, entry_stamp: str, line: str, stamp: str) -> bool:
    """Whether a line that a runtime stamped with a time belongs to the entry before it even so."""
    if stamp[:_MINUTE] != entry_stamp[:_MINUTE]:
        return False
    if line[:1] in " \t":
        return is_frame(line) or not level_of("", line[:12])
    is_close = stamp[:_SECOND] == entry_stamp[:_SECOND] or previous[:1] in " \t"
    return is_close and line != previous and bool(_IN_STACK.match(line))


def level_in(text: str) -> str:
    """That of an entry whose first line names none. java.util.logging names it on the second."""
    if "\n" not in text:
        return "ERROR" if _CRASH.match(text) else ""
    below = _LEVEL_BELOW.match(text)
    if below:
        return below[1]
    return "ERROR" if _CRASH.search(text) else ""
