"""A model's opinion, kept apart from the engine's ranking and marked as the model's."""

from dataclasses import dataclass

from openrca_inspect.evidence.opinion import Opinion
from openrca_inspect.incidents.rendering.text import wrapped
from openrca_inspect.plurals_and_lists import counted


@dataclass(frozen=True)
class Section:
    """The words that the terminal and the page share."""

    heading: str
    paragraphs: list[str]
    lists: dict[str, list[str]]


def opinion_section(opinion: Opinion) -> Section:
    if opinion.error:
        return Section(f"The model {opinion.name} gave no opinion", [opinion.error], {})
    found = dict.fromkeys(
        f"From {citation.source}: {citation.line}" for citation in opinion.evidence if citation.line
    )
    not_found = [citation.quote for citation in opinion.evidence if not citation.line]
    notes = [] if found else ["It lists no evidence that could be confirmed."]
    notes += opinion.notes
    look_ups = counted(opinion.look_ups, "look-up")
    notes.append(f"It made {look_ups} and used {counted(opinion.tokens, 'token')}.")
    lists = {
        "It cites these lines, which it was really given": list(found),
        "It also cites these, which were NOT found in what it was given": not_found,
        "It suggests checking next": list(opinion.check_next),
        "Notes": notes,
    }
    paragraphs = [_comparison(opinion)] if opinion.component else []
    if opinion.conclusion:
        paragraphs.append(f"In its words: {opinion.conclusion}")
    return Section(
        f"The opinion of the model {opinion.name}, which may be wrong",
        paragraphs,
        {heading: items for heading, items in lists.items() if items},
    )


def opinion_as_text(opinion: Opinion) -> str:
    section = opinion_section(opinion)
    # The model's words are indented, so that they cannot pass for a heading or for the engine's.
    lines = [wrapped(f"{section.heading}:")]
    lines += [wrapped(paragraph, "  ") for paragraph in section.paragraphs]
    for heading, items in section.lists.items():
        lines += ["", wrapped(f"{heading}:", "  ")]
        lines += [wrapped(item, "  - ") for item in items]
    return "\n".join(lines)


def _comparison(opinion: Opinion) -> str:
    if opinion.engine_rank:
        return f"It blames {opinion.component}, the engine's suspect {opinion.engine_rank}."
    return f"It blames {opinion.component}, which is not among the engine's suspects."
