"""What the labels in a KPI's name say: `http_requests_total:rate{code=503,peer=cart}`."""

import re
from functools import cache
from typing import NamedTuple

_LABEL = re.compile(r'([\w.]+)=("[^"]*"|[^,}]*)')
_STATUS_KEY = re.compile(r"(?i)(code|status|class|outcome|result|^success|^error(.type)?)$")
_FAILED = re.compile(
    r"(?i)5\d\d|5xx|(\w*_)?(err|error)|fail(ed|ure)?|exception|timeout|refused"
    r"|unavailable|internal|deadline_?exceeded|resource_?exhausted|data_?loss"
)
_FAILED_IN_GRPC = ("2", "4", "8", "13", "14", "15", "unknown")
_CALLEE_KEY = re.compile(
    r"(?i)peer|upstream|downstream|destination|^dst|target|dependency|callee|backend|remote"
    r"|^(to|host|server|server.address|service|db|db.system|database|store)$|cluster.name"
)
_CALLER_KEY = re.compile(r"(?i)^(source|src|from|client|caller)")
_OTHER_END = re.compile(r"(.+?)[_. -](from|to)[_. -](.+)")


class OtherEnd(NamedTuple):
    text: str
    """A name, an address or a URL."""
    is_caller: bool


@cache
def split(name: str) -> tuple[str, dict[str, str]]:
    """The name without its labels, and those."""
    base, _, labels = name.partition("{")
    return base, {key: value.strip('"') for key, value in _LABEL.findall(labels)}


@cache
def counts_failures(name: str) -> bool | None:
    """Whether the KPI is of requests that failed. None if it has no label for their outcome."""
    labels = split(name)[1].items()
    verdicts = [_is_failure(key, value) for key, value in labels if _STATUS_KEY.search(key)]
    return any(verdicts) if verdicts else None


def _is_failure(key: str, value: str) -> bool:
    key, value = key.lower(), value.lower()
    if key == "success":
        return value == "false"
    if key.startswith("error") and "code" not in key:
        return value not in ("", "false", "none", "0")
    return bool(_FAILED.fullmatch(value)) or ("grpc" in key and value in _FAILED_IN_GRPC)


@cache
def other_ends(name: str) -> tuple[OtherEnd, ...]:
    """Whatever may name the other end of the calls that the KPI measures."""
    base, labels = split(name)
    ends = []
    for key, value in labels.items():
        if _CALLER_KEY.search(key):
            ends.append(OtherEnd(value, is_caller=True))
        elif _CALLEE_KEY.search(key):
            ends.append(OtherEnd(value, is_caller=False))
    match = _OTHER_END.fullmatch(base)
    if match:
        ends.append(OtherEnd(match[3], is_caller=match[2] == "from"))
    return tuple(ends)


def measure_of(name: str) -> str:
    """The name without labels or another component's name, which could mislead."""
    base = split(name)[0]
    match = _OTHER_END.fullmatch(base)
    return match[1] if match else base
