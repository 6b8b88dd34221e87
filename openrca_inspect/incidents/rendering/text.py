"""A diagnosis for a terminal, and for a program."""

import json
import shutil
import textwrap
from datetime import datetime

from openrca_inspect.evidence.diagnosis import STANDS_OUT, Diagnosis, Finding
from openrca_inspect.evidence.plain_text import chance, one_line

_WIDEST = 100


def window(diagnosis: Diagnosis) -> str:
    start, end = diagnosis.start, diagnosis.end
    clock = "%H:%M:%S" if start.second or end.second else "%H:%M"
    day = "" if end.date() == start.date() else f"{end:%Y-%m-%d} "
    return f"{start:%Y-%m-%d} {start:{clock}} to {day}{end:{clock}} ({start.tzinfo})"


def verdict(diagnosis: Diagnosis) -> str:
    if not (suspects := diagnosis.suspects):
        return "Nothing stands out: no candidate's telemetry changes in this window."
    if not diagnosis.stands_out:
        return "Nothing stands out. These are the likeliest suspects, and all are weak."
    likely = sum(suspect.confidence >= STANDS_OUT for suspect in suspects)
    return f"Suspects at {STANDS_OUT:.0%} confidence or more: {likely} of {len(suspects)} shown."


def as_text(diagnosis: Diagnosis) -> str:
    blocks = [[_wrapped(window(diagnosis)), _wrapped(verdict(diagnosis))]]
    for place, suspect in enumerate(diagnosis.suspects, 1):
        level = f" ({suspect.level})" if suspect.level else ""
        number = f"{place}. "
        margin = " " * len(number)
        onset = f"Began {suspect.time:%Y-%m-%d %H:%M:%S}. Confidence {chance(suspect.confidence)}."
        blocks.append(
            [
                _wrapped(f"{suspect.component}{level}: {suspect.reason}", number),
                _wrapped(onset, margin),
                *(_wrapped(sentence, f"{margin}- ") for sentence in suspect.evidence),
            ]
        )
    unused = [f"{path}: {why}" for path, why in diagnosis.unused.items()]
    for heading, items in (("Tables not used:", unused), ("Defects in the data:", diagnosis.notes)):
        if items:
            blocks.append([heading, *(_wrapped(item, "- ") for item in items)])
    return "\n\n".join(map("\n".join, blocks))


def as_json(diagnosis: Diagnosis) -> str:
    def described(finding: Finding) -> dict[str, object]:
        return {
            "component": finding.series.component,
            "series": finding.series.name,
            "kind": finding.series.kind,
            "start": datetime.fromtimestamp(finding.start, diagnosis.start.tzinfo).isoformat(),
            "end": datetime.fromtimestamp(finding.end, diagnosis.start.tzinfo).isoformat(),
            "usual": finding.usual,
            "during": finding.during,
        }

    suspects = [
        {
            "component": suspect.component,
            "level": suspect.level,
            "reason": suspect.reason,
            "time": suspect.time.isoformat(),
            "confidence": suspect.confidence,
            "evidence": suspect.evidence,
            "findings": list(map(described, suspect.findings)),
        }
        for suspect in diagnosis.suspects
    ]
    whole = {
        "start": diagnosis.start.isoformat(),
        "end": diagnosis.end.isoformat(),
        "stands_out": diagnosis.stands_out,
        "suspects": suspects,
        "unused": diagnosis.unused,
        "notes": diagnosis.notes,
    }
    return json.dumps(whole, indent=2)


def _wrapped(text: str, lead: str = "") -> str:
    """Names stay whole, so that they can be copied and searched for."""
    return textwrap.fill(
        one_line(text),
        min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
