"""What the name of a KPI or of a reason is about, going by the words that monitoring tools use."""

import re
from functools import cache

# The first match counts. Words are separated by single spaces.
_KPI_TOPICS = {
    "restart": r"restart|start time|uptime|\bup\b|\bon off\b|\bready\b|\balive\b",
    "io wait": r"\bwio\b|\bio ?wait",
    "cpu": r"cpu|\bload ?(avg|average|\d)|throttl",
    "memory": r"\bmem|heap|\brss\b|swap|\bgc\b|\boom",
    "read": r"(disk|dsk|\bfs|\bio)\b.*\b(read|r\b|rkb)",
    "write": r"(disk|dsk|\bfs|\bio)\b.*\b(writ|w\b|wkb)",
    "space": r"(disk|dsk|\bfs|filesystem|volume)\b.*(usage|used|free|avail|capacity|space)",
    "disk": r"disk|dsk|\bfs\b|\bio\b",
    "loss": r"retrans|(net|tcp|udp|packet).*(\berr|drop|loss|lost)|(sent|send|rec\w+) queue",
    "errors": r"\berr|fail|reject|timeout|succe|\b5xx",
    "latency": r"latenc|duration|delay|(response|elapsed|result|processing) time|\bm?rt\b",
    "connections": r"\bconn|\bsess|socket|descriptor|thread|tcp",
    "network": r"\bnet|packet|\b[rt]x\b",
    "traffic": r"request|workload|throughput|\b[qrt]ps\b|\bops\b|count",
}
# For each word of a reason, the topics in which such a fault shows.
_REASON_TOPICS = {
    r"cpu": ("cpu", "own time"),
    r"\bmem|heap|\boom|leak": ("memory",),
    r"\bread": ("read",),
    r"\bwrit": ("write",),
    r"space|\bfull": ("space",),
    r"disk|\bi o\b|\bio\b": ("read", "write", "disk"),
    r"loss|lost|drop|corrupt|retrans|duplic": ("erratic waits", "loss", "balance"),
    r"delay|latenc": ("steady waits",),
    r"slow": ("steady waits", "own time"),
    r"\bconn|pool|socket": ("connections", "failed calls"),
    r"kill|terminat|crash|restart|close|down|unavail": ("restart", "failed calls"),
    r"network": ("steady waits", "erratic waits", "loss", "balance"),
    r"exception|error|bug|code|wrong|deploy|config": (
        *("error lines", "missing lines", "missing spans", "errors", "failed calls"),
    ),
}
_INWARD = re.compile(r"\b(received?|recv|rcvd|rx|in)\b")
_OUTWARD = re.compile(r"\b(transmit(ted)?|sent|send|tx|out)\b")


@cache
def words(name: str) -> str:
    """`NETPacketsIn` and `net.packets_in` are both `net packets in`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+[a-z]*", name)).lower()


@cache
def kpi_topic(name: str) -> str:
    found = (topic for topic, pattern in _KPI_TOPICS.items() if re.search(pattern, words(name)))
    return next(found, "other")


def is_level(name: str) -> bool:
    """Memory and disk space in use can grow for hours, and are still no counters."""
    is_count = re.search(r"total$|count|fault|fail|\bgc\b", words(name))
    return kpi_topic(name) in ("memory", "space") and not is_count


@cache
def is_better_high(name: str) -> bool:
    return bool(re.search(r"free|idle|avail|succe|\bup\b|uptime|on off|ready|alive", words(name)))


@cache
def reason_topics(name: str) -> tuple[str, ...]:
    found = (shown for word, shown in _REASON_TOPICS.items() if re.search(word, words(name)))
    return next(found, ())


@cache
def flow(name: str) -> tuple[str, bool] | None:
    """For a count of packets: its name without the direction, and whether they are sent."""
    if kpi_topic(name) == "network" and "packet" in words(name):
        for pattern in (_INWARD, _OUTWARD):
            if pattern.search(words(name)):
                return pattern.sub("", words(name)), pattern is _OUTWARD
    return None
