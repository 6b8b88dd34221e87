"""The text of an event that several kinds of export can give."""

from collections.abc import Mapping

from openrca_inspect.incidents.importing.labels import INCIDENTAL, fold

_SAID_OTHERWISE = {"alertname", "alertstate", "severity"}


def alert_text(labels: Mapping[str, str], summary: str = "") -> str:
    """Such as `DiskFull{mount=/} (critical): 99% used`. Its labels tell it from its like."""
    own = [
        f"{label}={value}"
        for label, value in sorted(labels.items())
        if label == "pod" or not (label in _SAID_OTHERWISE or fold(label) in INCIDENTAL)
    ]
    text = labels.get("alertname") or "Alert"
    text += "{" + ",".join(own) + "}" if own else ""
    text += f" ({labels['severity']})" if labels.get("severity") else ""
    return f"{text}: {summary}" if summary else text
