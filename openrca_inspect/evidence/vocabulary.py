"""What the name of a KPI or of a reason is about, going by the words that monitoring tools use."""

import re
from functools import cache

from openrca_inspect.evidence.kpi_labels import counts_failures, measure_of, split
from openrca_inspect.evidence.topics import UNSEARCHED

# The first match counts. Words are separated by single spaces.
_KPI_TOPICS = {
    "bookkeeping": r"^(scrape|promhttp|alerts)\b|last seen|timestamp|last scrape",
    # What a language's runtime counts swings widely in health. Its process's memory tells enough.
    "runtime": r"^(go (gc|memstats|sched)|python gc)\b",
    "restart": r"restart|(start|boot) time|uptime",
    "down": r"(\bup|\bready|(?<!keep) alive|^alive|healthy|probe success|replicas available)$"
    r"|\bon off\b|\b(ready|available) replicas",
    "io wait": r"\bwio\b|\bio ?wait",
    # Any one thread can fill a core.
    "core": r"single cpu|\bcpu \d+ ",
    "cpu": r"cpu|\bload ?(avg|average|\d)|throttl",
    "memory": r"\bmem|heap|\brss\b|swap|\bgc\b|\boom",
    "read": r"(disk|dsk|\bfs|\bio)\b.*\b(read|r\b|rkb)",
    "write": r"(disk|dsk|\bfs|\bio)\b.*\b(writ|w\b|wkb)",
    "space": r"(disk|dsk|\bfs|filesystem|volume)\b.*(usage|used|free|avail|capacity|space)",
    "disk": r"disk|dsk|\bfs\b|\bio\b",
    "loss": r"retrans|(net|tcp|udp|packet).*(\berr|drop|loss|lost)|(sent|send|rec\w+) queue",
    "errors": r"\berr|fail|reject|timeout|succe|\b5xx|availability|exception",
    "latency": r"latenc|duration|delay|(response|elapsed|result|processing) time|\bm?rt\b"
    r"|\b(request|response|query|call|command|wait)s? (milli)?(seconds|ms|time)\b",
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
    r"delay|latenc": ("steady waits", "latency"),
    r"slow": ("steady waits", "own time", "latency"),
    r"\bconn|pool|socket": ("connections",),
    r"kill|terminat|crash|restart|close|down|unavail|stop": ("restart", "down", "silent"),
    r"availab": ("errors", "failed calls", "down", "silent"),
    r"network": ("steady waits", "erratic waits", "loss", "balance", "latency"),
    r"exception|error|bug|code|wrong|deploy|config": (
        *("error lines", "missing lines", "missing spans", "errors", "failed calls"),
    ),
}
_TEXT_TOPICS = {
    "connections": r"too many (clients|connections|open files)|max number of clients"
    r"|connection slots|pool.{0,30}(exhaust|time ?out|timed out|limit)",
    "memory": r"out of memory|\boom\b|cannot allocate memory|memory error",
    "space": r"no space left|disk (is )?full",
}
_ALERT_TOPICS = {
    "down": r"\bdown\b|crash|absent|unreachable|not ready",
    **{topic: _KPI_TOPICS[topic] for topic in ("restart", "cpu", "memory", "space", "errors")},
    "latency": r"latenc|slow",
}
_COMPLAINT = re.compile(
    r"(?i)refused|reset by peer|timed? ?out|deadline|unreachable|unavailable|upstream|downstream"
    r"|dependency|\bpeer\b|\bcall(ing|ed)?\b(?! last)|\bconnect|dial tcp|no such host|bad gateway"
    r"|http error|(code|status)\w*\W{1,3}50[234]\b"
)
_TIME_UNITS = {
    "usecs?|us|microseconds": 1e-6,
    "msecs?|ms|millis|milliseconds": 1e-3,
    "s|secs?|seconds": 1,
}
_LONGEST_TEXT = 2000
_INWARD = re.compile(r"\b(received?|recv|rcvd|rx|in)\b")
_OUTWARD = re.compile(r"\b(transmit(ted)?|sent|send|tx|out)\b")


@cache
def words(name: str) -> str:
    """`NETPacketsIn` and `net.packets_in` are both `net packets in`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+[a-z]*", name)).lower()


@cache
def kpi_topic(name: str) -> str:
    """Labels count only if the name itself says nothing, since they hold paths and other names."""
    measure, labels = measure_of(name), split(name)[1]
    if re.search(r"_(created|info|bucket)$|^ALERTS", measure):
        return "bookkeeping"
    topic = _first_topic(_KPI_TOPICS, words(measure))
    # The rate of a histogram counts what was measured, whatever that is.
    is_count = measure.endswith((":rate", ":count")) and "total" not in measure
    if is_count and topic == "latency":
        topic = "traffic"
    if topic == "down" and labels.get("condition", "true") != "true":
        return "bookkeeping"
    if topic == "cpu" and labels.get("mode") == "iowait":
        return "io wait"
    if topic in ("", "traffic") and counts_failures(name):
        return "errors"
    return topic or "other"


def _first_topic(patterns: dict[str, str], text: str) -> str:
    return next((topic for topic, pattern in patterns.items() if re.search(pattern, text)), "")


@cache
def text_topic(text: str) -> str:
    """What an error line or an alert says has gone wrong, or nothing."""
    return _first_topic(_TEXT_TOPICS, words(text[:_LONGEST_TEXT]))


@cache
def alert_topic(text: str) -> str:
    """An alert's name, unlike a line, mentions a resource only if it is about it."""
    name = words(re.split(r"[{(:]", text)[0])
    return text_topic(text) or _first_topic(_ALERT_TOPICS, name)


def event_topic(kind: str, text: str) -> str:
    """Empty for an event that is no sign of trouble."""
    if kind == "alert":
        if re.search(r"(?i)\((info|none|low)\)|watchdog|deadmansswitch|resolved", text):
            return ""
        return "mild alert" if re.search(r"(?i)\((warn|warning|minor|ticket)\)", text) else "alert"
    if kind == "kubernetes":
        if re.search(r"OOMKill|CrashLoop|Back-off restarting|Evicted|failed liveness probe", text):
            return "restart"
        if re.search(r"Warning|Unhealthy|Failed|BackOff|NotReady", text):
            return "mild alert"
    return ""


@cache
def is_complaint(text: str) -> bool:
    """Whether an error is that of a call to another component."""
    return bool(_COMPLAINT.search(text[:_LONGEST_TEXT]))


@cache
def is_proxy(component: str) -> bool:
    """Such a component passes on whatever the ones behind it answer."""
    return bool(
        re.search(r"nginx|ingress|gateway|proxy|envoy|traefik|\b[ae]?lb\b", words(component))
    )


@cache
def is_share(name: str) -> bool:
    pattern = r"share|ratio\b|perc|pct|util|success rate|availability|cpu load|heap memory usage$"
    return "%" in name or bool(re.search(pattern, words(measure_of(name))))


@cache
def seconds_in_unit(name: str) -> float:
    """NaN if the name states no unit of time."""
    said = words(measure_of(name))
    found = (size for unit, size in _TIME_UNITS.items() if re.search(rf"\b({unit})\b", said))
    return next(found, float("nan"))


@cache
def is_client_side(name: str) -> bool:
    """Whether the KPI measures the calls that its component makes."""
    return bool(
        re.search(r"\b(client|upstream|outbound|outgoing|dependency)\b", words(measure_of(name)))
    )


@cache
def request_period(name: str) -> str:
    """For a count of requests, what it is per: `s`, `min` or `reading`. Otherwise empty."""
    said = words(measure_of(name))
    is_of_requests = re.search(r"request|workload|throughput|\b[qrt]ps\b", said)
    if not is_of_requests or re.search(r"flight|progress|active|resource|size|bytes", said):
        return ""
    if "minute" in words(name):
        return "min"
    return "reading" if re.search(r"\b(sum|count)$", said) else "s"


def may_be_counter(name: str) -> bool:
    """The import has already turned its counters into `:rate`s, which may well keep rising."""
    is_derived = re.search(r":(rate|mean|p\d+|error_share)$", measure_of(name))
    return not (is_derived or is_level(name) or kpi_topic(name) in UNSEARCHED or is_share(name))


def is_level(name: str) -> bool:
    """Memory and disk space in use can grow for hours, and are still no counters."""
    is_count = re.search(r"total$|count|fault|fail|\bgc\b", words(name))
    return kpi_topic(name) in ("memory", "space") and not is_count


@cache
def is_better_high(name: str) -> bool:
    said = words(
        f"{measure_of(name)} {split(name)[1].get('mode', '')} {split(name)[1].get('state', '')}"
    )
    return bool(re.search(r"free|idle|\bavail|\bsucce|\bup\b|uptime|on off|ready|alive", said))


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
