"""Scanners for Inspect Scout, which the extra `scout` installs."""

import secrets

from inspect_ai.model import get_model
from inspect_scout import Reference, Result, Scanner, Transcript, llm_scanner, scanner

from openrca_inspect.cases.cases import Case
from openrca_inspect.results.reading.log_runs import read_case
from openrca_inspect.results.reading.log_setups import LoggedSystems
from openrca_inspect.results.reading.transcripts import TranscriptFacts, facts_of
from openrca_inspect.results.why.answers import check_answer
from openrca_inspect.results.why.relatives import Relatives
from openrca_inspect.results.why.rules import RULES
from openrca_inspect.results.why.transcripts import check_transcript
from openrca_inspect.runtime.errors import OpenRCAError, unknown_choice
from openrca_inspect.systems.description import as_list

_QUESTIONS = {
    "symptom_as_cause": (
        "Did the agent's answer blame an effect of the true failure, such as a caller that was "
        "only waiting, instead of the failure itself? Say no if the answer is right, or if "
        "nothing in the transcript ties what it blamed to the true failure."
    ),
    "stopped_early": (
        "Did the agent settle on its answer while a strong lead in its own results was still "
        "unexamined, or without comparing its suspect with other components?"
    ),
    "misread_evidence": (
        "Does the agent's answer rest on a claim that the results it was shown contradict, or "
        "that none of them supports?"
    ),
    "mishandled_time": (
        "Did the agent examine the wrong period or report a wrong time because it mistook a time "
        "zone, the unit of a timestamp, or a peak for the start of a failure?"
    ),
}


@scanner(messages="all", events=["model", "tool", "span_begin", "info"])
def findings() -> Scanner[Transcript]:
    """The rules of `openrca report`: a result for each that applies. It calls no model."""

    async def scan(transcript: Transcript) -> list[Result]:
        case = _scored_case(transcript)
        if not case:
            return []
        recorded = transcript.metadata["eval_metadata"]["openrca"]
        details = transcript.metadata["scores"]["openrca_score"]["metadata"]
        # Each model event holds the whole conversation so far.
        parts = {"messages": True, "events": True}
        stored = transcript.model_dump(include=parts, exclude={"events": {"__all__": {"input"}}})
        facts = facts_of(stored)
        gaps = recorded["data"].get("gaps", ())
        review = check_transcript(case, facts, recorded["protocol"]["telemetry"], gaps)
        found = check_answer(case, details, Relatives(case.system.description)) | review.found
        indexes = {"failed_call": list(review.errors), "repeated_call": review.repeats}
        return [
            Result(
                label=name,
                value=found[name],
                explanation=rule.finds if found[name] else None,
                metadata={"labelled_by": "rule", "can_miss": rule.misses},
                references=_references(facts, indexes.get(name, [])),
            )
            for name, rule in RULES.items()
            if name in found
        ]

    return scan


@scanner(messages="all")
def judgements(questions: str | list[str] | None = None) -> Scanner[Transcript]:
    """A model's verdicts on what no rule can tell. It is shown the case's label.

    Args:
        questions: Some of symptom_as_cause, stopped_early, misread_evidence and mishandled_time.
    """
    chosen = list(_QUESTIONS) if questions is None else as_list(questions)
    for name in chosen:
        if name not in _QUESTIONS:
            raise unknown_choice("question", name, _QUESTIONS)
    # With it, text in the telemetry cannot pass for the start of a message.
    nonce = secrets.token_hex(4)

    async def scan(transcript: Transcript) -> list[Result]:
        case = _scored_case(transcript)
        if not case or transcript.model == "none/none":
            return []
        judge = str(get_model())
        if judge == "none/none":
            raise OpenRCAError("openrca_inspect/judgements needs a model. Add --model.")
        truth = f"The true failure, which the agent was not told:\n{case.question.scoring_points}"
        results = []
        for name in chosen:
            ask = llm_scanner(
                question=f"{truth}\n{_QUESTIONS[name]}", answer="boolean", nonce=nonce
            )
            # Another scanner may have had the events loaded, and Scout would then go by spans.
            verdict = await ask(transcript.model_copy(update={"events": [], "timelines": []}))
            assert isinstance(verdict, Result)
            results.append(
                Result(
                    label=f"{name} (model-labelled)",
                    # Scout takes a reply that holds no verdict for a no.
                    value=verdict.value if verdict.answer else None,
                    explanation=verdict.explanation,
                    metadata={"labelled_by": "model", "model": judge},
                    references=verdict.references,
                )
            )
        return results

    return scan


def _references(facts: TranscriptFacts, indexes: list[int]) -> list[Reference]:
    """To the events of these calls. An agent that runs its own tools leaves none."""
    events = [facts.steps[index].event for index in indexes]
    return [Reference(type="event", id=event) for event in events if event]


def _scored_case(transcript: Transcript) -> Case | None:
    """There is none for a sample error, or a sample of another task."""
    facts = transcript.metadata
    recorded = (facts.get("eval_metadata") or {}).get("openrca")
    if not recorded or transcript.error or "openrca_score" not in (facts.get("scores") or {}):
        return None
    systems = LoggedSystems(recorded)
    return read_case(facts["sample_metadata"], facts["input"], facts["target"], systems)
