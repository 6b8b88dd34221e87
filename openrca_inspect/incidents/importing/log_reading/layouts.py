"""The ways in which programs begin a line of text with its time.

A time with no year is given as --03-02 14:12:00, and one with no date as T14:12:00.
"""

import re
from collections.abc import Callable

from openrca_inspect.incidents.importing.fields import level_of
from openrca_inspect.incidents.importing.log_reading.entries import Entry, Fields
from openrca_inspect.incidents.importing.log_reading.text_fields import pairs_in, typed

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+|:\d{3}\b)?(?: [AP]M\b)?"
# Listed, since GET, POST and TEST look no different. The time parser decides what they mean.
_LETTERS = (
    "UTC|GMT|[CEW]ES?T|[ECMPAHN][SD]T|AK[SD]T|A[ECW][SD]T|NZ[SD]T|[BIJK]ST|IDT|MSK|HKT|SGT|PKT"
    "|SAST|[CEW]AT|WIB"
)
_OFFSET = r"Z|[+-]\d\d(?::?\d\d)?| [+-][01]\d:?[034][05]| [+-][01]\d(?= \[)"
_ZONE = rf"(?:{_OFFSET})?(?: (?:{_LETTERS})\b)?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d[-/]\d\d[-/]\d\d"
    rf"|{_WEEKDAY}(?:\d\d?[ /-]{_MONTH}[ /-]\d{{4}}|{_MONTH} +\d\d?,? \d{{4}})"
)
_TIME = (
    rf"(?P<time>(?>(?:{_DATE})(?:[T _:]|, | - ){_CLOCK}{_ZONE}"
    rf"|{_WEEKDAY}{_MONTH} +\d\d? {_CLOCK}{_ZONE} (?:19|20)\d\d\b))"
)
_YEARLESS = rf"(?P<month>{_MONTH}) +(?P<day>\d\d?) (?P<clock>{_CLOCK})"
_LEVEL = r"(?i:trace|debug|info|notice|warn(?:ing)?|error|severe|critical|fatal)\b|[DIWEF],"
# A level or something in brackets, as in `INFO [main] 2026-03-02` and `[GIN] 2026/03/02`.
_LEAD = rf"(?P<lead>(?:(?:{_LEVEL}|\[[^\]\d]{{1,40}}[\d ]{{0,9}}\])[ :|-]*+){{0,3}}?)"
# After a comma or a semicolon comes a table's next cell.
_REST = r"(?:\]|:?(?=\s|$)|(?=[|\[:]))\s*+(?:[-|]\s++|\|)?(?P<rest>.*)"

_SYSLOG_TAG = (
    rf"(?!(?:{_LEVEL})[ :])(?P<host>[\w.:-]+) (?P<tag>[\w./@()-]+)(?:\[(?P<pid>\d+)\])?: ?"
    r"(?P<rest>.*)"
)
_POSTGRES_LEVEL = re.compile(
    r"\b(LOG|INFO|NOTICE|WARNING|ERROR|FATAL|PANIC|DEBUG|DETAIL|HINT|STATEMENT|CONTEXT|QUERY):  "
)
_REDIS_LEVELS = {".": "DEBUG", "-": "DEBUG", "*": "NOTICE", "#": "WARN"}
_QUOTED = r'(?:[^"\\]++|\\.)*+'
# What is often added to an access log's line. nginx writes its seconds with three decimals.
_REQUEST_TIME = re.compile(r'(?:^|\s)"?(\d+\.\d{3})"?(?:\s|$)')
_WITH_UNIT = re.compile(r"\s(\d[\d.]*[nuµm]?s)$")

Layout = tuple[re.Pattern[str], Callable[[re.Match[str]], Entry]]


def timed_line(line: str, layouts: list[Layout]) -> Entry | None:
    for pattern, read in layouts:
        found = pattern.match(line)
        if found:
            return read(found)
    return None


def level_of_status(status: str) -> str:
    return "ERROR" if len(status) == 3 and status.startswith("5") else ""


def _time_then_text(found: re.Match[str]) -> Entry:
    lead, time, text = found.group("lead", "time", "rest")
    if lead:
        text = f"{lead.rstrip(' :|-[')} {text}"
    tag = _POSTGRES_LEVEL.search(text, 0, 200) if ":  " in text else None
    return Entry(time.replace(" - ", " "), tag[1] if tag else level_of("", text), text, {})


def _without_year(found: re.Match[str]) -> str:
    month = found["month"]
    number = month if month.isdigit() else _MONTHS.index(month) + 1
    return f"--{number:0>2}-{found['day']:0>2} {found['clock']}"


def _access(found: re.Match[str]) -> Entry:
    site, client, user, time, request, status, size, referrer, agent, rest = found.groups()
    fields: Fields = {"client": client, "status": int(status)}
    words = request.split(" ", 2)
    if len(words) > 1:
        fields["method"] = words[0]
        fields["path"] = words[1]
    if size.isdigit():
        fields["bytes"] = typed(size)
    for name, cell in ("site", site), ("user", user), ("referrer", referrer), ("agent", agent):
        if cell and cell != "-":
            fields[name] = cell
    if rest.strip(' "-'):
        fields = _after_request(rest) | fields
    return Entry(time, level_of_status(status), f"{request} {status}", fields)


def _after_request(rest: str) -> Fields:
    fields = pairs_in(rest) | {"rest": rest.strip()}
    seconds = _REQUEST_TIME.search(rest)
    with_unit = _WITH_UNIT.search(rest)
    if seconds:
        fields.setdefault("request_time", float(seconds[1]))
    elif with_unit:
        fields.setdefault("duration", with_unit[1])
    return fields


def _klog(found: re.Match[str]) -> Entry:
    fields = {"pid": typed(found["pid"]), "caller": found["caller"]}
    time = _without_year(found)
    if found["year"]:
        time = found["year"] + time[1:]
    return Entry(time, level_of(found["level"], ""), found["rest"], fields)


def _redis(found: re.Match[str]) -> Entry:
    time = f"{found['day']} {found['month']} {found['year']} {found['clock']}"
    fields = {"pid": typed(found["pid"]), "role": found["role"]}
    level = _REDIS_LEVELS[found["mark"]]
    return Entry(time if found["year"] else _without_year(found), level, found["rest"], fields)


def _redis_signal(found: re.Match[str]) -> Entry:
    return Entry(found["time"], "WARN", found["rest"], {"pid": typed(found["pid"])})


def _syslog(found: re.Match[str]) -> Entry:
    cells = {name: cell for name, cell in found.groupdict().items() if cell and cell != "-"}
    text = cells.get("rest", "")
    severity = str(int(cells["priority"]) % 8) if "priority" in cells else ""
    labels = ("host", cells.get("host", "")), ("syslog_identifier", cells.get("tag", ""))
    fields = {"pid": typed(cells["pid"])} if "pid" in cells else {}
    time = cells.get("time") or _without_year(found)
    # rsyslog writes a line break as its octal code.
    return Entry(time, level_of(severity, text), text.replace("#012", "\n"), fields, labels)


def _month_then_text(found: re.Match[str]) -> Entry:
    return Entry(_without_year(found), level_of("", found["rest"]), found["rest"], {})


def _clock_then_text(found: re.Match[str]) -> Entry:
    entry = _time_then_text(found)
    entry.time = f"T{entry.time}"
    return entry


def _compiled(*layouts: tuple[str, Callable[[re.Match[str]], Entry]]) -> list[Layout]:
    return [(re.compile(pattern, re.ASCII | re.DOTALL), read) for pattern, read in layouts]


USUAL = _compiled(
    (rf"{_LEAD}\[?{_TIME}{_REST}", _time_then_text),
    (
        r"(?:([\w.:-]++) )??([\w.:%-]++(?:, [\w.:]++)*+) \S++ (\S++) "
        rf'\[(\d[^\]]{{15,35}})\] "({_QUOTED})" (\d{{3}}) (\S++)'
        rf'(?: "({_QUOTED})" "({_QUOTED})")?(.*)',
        _access,
    ),
    (
        r"(?P<level>[IWEF])(?P<year>20\d\d)?(?P<month>[01]\d)(?P<day>[0-3]\d) "
        r"(?P<clock>\d\d:\d\d:\d\d\.\d+) +(?P<pid>\d+) (?P<caller>\S+)\] ?(?P<rest>.*)",
        _klog,
    ),
    (
        rf"(?P<pid>\d+):(?P<role>[A-Z]) (?P<day>\d\d) (?P<month>{_MONTH}) (?:(?P<year>\d{{4}}) )?"
        rf"(?P<clock>{_CLOCK}) (?P<mark>[.*#-]) ?(?P<rest>.*)",
        _redis,
    ),
    (r"(?P<pid>\d+):signal-handler \((?P<time>\d{10})\) (?P<rest>.*)", _redis_signal),
    (rf"(?:<(?P<priority>\d{{1,3}})>)?{_YEARLESS} {_SYSLOG_TAG}", _syslog),
    (
        rf"<(?P<priority>\d{{1,3}})>1 {_TIME} (?P<host>\S+) (?P<tag>\S+) (?P<pid>\S+) \S+ (?:- )?"
        r"(?P<rest>.*)",
        _syslog,
    ),
    (rf"\[?{_WEEKDAY}{_YEARLESS}{_REST}", _month_then_text),
)
SYSLOG = _compiled((rf"{_TIME} {_SYSLOG_TAG}", _syslog))
"""With a full date. Any two words and a colon fit, so a file as a whole must show that it is so."""
LOOSE = _compiled(
    (rf"(?P<lead>\S.{{0,80}}?)(?<![\w./-])\[?{_TIME}{_REST}", _time_then_text),
    (
        r"(?P<lead>)\[?(?P<time>1\d{9}(?:\d{3}|\.\d+)?|1\.\d{7,}e\+09)\]?\s++"
        r"(?P<rest>.*[A-Za-z].*)",
        _time_then_text,
    ),
    (rf"{_LEAD}\[?(?P<time>{_CLOCK}){_REST}", _clock_then_text),
)
"""These also fit lines within an entry, so they are only for files that the usual ones do not."""
