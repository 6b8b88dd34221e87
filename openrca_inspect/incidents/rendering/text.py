"""A diagnosis for a terminal."""

import shutil
import textwrap

from openrca_inspect.evidence.diagnosis import Suspect
from openrca_inspect.evidence.plain_text import chance, one_line
from openrca_inspect.incidents.rendering.overview import Overview
from openrca_inspect.incidents.rendering.quotes import claim
from openrca_inspect.incidents.rendering.timeline import timeline

_WIDEST = 100


def as_text(overview: Overview) -> str:
    opening = [overview.verdict, *overview.remarks, f"Window: {overview.window}.", *overview.limits]
    blocks = [list(map(wrapped, opening)), _timeline(overview)]
    for place, suspect in enumerate(overview.shown, 1):
        blocks.append(_suspect(place, suspect, overview))
    for heading, items in overview.table_notes.items():
        blocks.append([f"{heading}:", *(wrapped(item, "- ") for item in items)])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _timeline(overview: Overview) -> list[str]:
    found = timeline(overview)
    if not found.moments:
        return []
    lines = ["Timeline:"]
    width = max(len(moment.kind) for moment in found.moments)
    for moment in found.moments:
        lead = f"  {overview.clock(moment.time)}  {one_line(moment.kind):{width}}  "
        lines.append(wrapped(": ".join(filter(None, [moment.component, moment.text])), lead))
    if found.note:
        lines.append(wrapped(found.note, "  "))
    return lines


def _suspect(place: int, suspect: Suspect, overview: Overview) -> list[str]:
    level = f" ({suspect.level})" if suspect.level else ""
    reason = overview.what_happened(suspect)
    number = f"{place}. "
    margin = " " * len(number)
    onset = f"Began {suspect.time:%Y-%m-%d %H:%M:%S}. Confidence {chance(suspect.confidence)}."
    lines = [wrapped(f"{suspect.component}{level}: {reason}", number), wrapped(onset, margin)]
    for finding in suspect.findings[:1] if overview.is_faint(suspect) else suspect.findings:
        lines.append(wrapped(claim(finding), f"{margin}- "))
        if finding.line:
            # Not wrapped, so that it can be copied and searched for.
            first, *stack = overview.rows_of(finding.line, suspect)
            rows = [f"{overview.clock(finding.line.time)} {first}", *stack]
            lines += [f"{margin}  | {row}" for row in rows]
    return lines + [wrapped(sentence, f"{margin}- ") for sentence in overview.context(suspect)]


def wrapped(text: str, lead: str = "") -> str:
    """Names stay whole, so that they can be copied and searched for."""
    return textwrap.fill(
        one_line(text),
        min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
