"""The evidence cards that the investigator starts from."""

from datetime import datetime

from openrca_inspect.evidence.diagnosis import Diagnosis, Suspect
from openrca_inspect.evidence.plain_text import chance, clipped, fitted, size

CARDS = 10
# No tokenizer makes more tokens than bytes, so with their frame the cards are under 6,000 tokens.
ROOM = 5_800
_HEADING, _SENTENCE, _REMARKS = 180, 330, 600


def cards(diagnosis: Diagnosis) -> str:
    """Every card has its heading and best sentence. The room that is left goes to the first."""
    suspects = diagnosis.suspects[:CARDS]
    closing = fitted(_remarks(diagnosis), _REMARKS)
    shown = [[_heading(place, suspect)] for place, suspect in enumerate(suspects, 1)]
    left = ROOM - size(closing) - sum(size(f"{card[0]}\n") for card in shown)
    waiting = [
        (_urgency(suspect, place, number), place, f"- {clipped(sentence, _SENTENCE)}")
        for place, suspect in enumerate(suspects)
        for number, sentence in enumerate([*suspect.evidence, *_events(suspect)])
    ]
    kept = set()
    for at in sorted(range(len(waiting)), key=lambda at: waiting[at][0]):
        if size(waiting[at][2]) <= left:
            left -= size(waiting[at][2])
            kept.add(at)
    for at in sorted(kept):
        shown[waiting[at][1]].append(waiting[at][2])
    return "\n\n".join([*map("\n".join, shown), closing]).strip()


def _remarks(diagnosis: Diagnosis) -> list[str]:
    remarks = []
    if diagnosis.is_broken and not diagnosis.stands_out:
        remarks.append("Something broke, but no single suspect is likely.")
    elif not diagnosis.stands_out:
        remarks.append("Nothing stands out: no suspect is likely.")
    if not diagnosis.covered:
        remarks.append("The window has no data.")
    elif diagnosis.covered != (diagnosis.start, diagnosis.end):
        first, last = diagnosis.covered
        remarks.append(f"The data covers only {first:%H:%M:%S} to {last:%H:%M:%S}.")
    remarks += [f"Not used: {path}. {why}" for path, why in diagnosis.unused.items()]
    return [*remarks, *diagnosis.notes]


def _events(suspect: Suspect) -> list[str]:
    """The first of each kind."""
    sentences: dict[str, str] = {}
    for event in suspect.events:
        time = datetime.fromtimestamp(event.time, suspect.time.tzinfo)
        sentences.setdefault(event.kind, f"Event at {time:%H:%M:%S} ({event.kind}): {event.text}")
    return list(sentences.values())


def _heading(place: int, suspect: Suspect) -> str:
    level = f" ({suspect.level})" if suspect.level else ""
    return clipped(
        f"{place}. {suspect.component}{level}; reason: {suspect.reason}; "
        f"onset: {suspect.time:%Y-%m-%d %H:%M:%S}; confidence: {chance(suspect.confidence)}",
        _HEADING,
    )


def _urgency(suspect: Suspect, place: int, number: int) -> tuple[int, int]:
    if number == 0:
        return 0, place
    # What follows the findings is short, and tells a victim from a cause.
    return (1, place) if number >= len(suspect.findings) else (2, place + 2 * number)
