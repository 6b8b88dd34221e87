"""What an agent did in a sample: its calls, what it was shown, and what it wrote."""

import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from inspect_ai.log import read_eval_log
from pydantic_core import from_json

from openrca_inspect.call_status import CallStatus, status_in
from openrca_inspect.results.reading.log_files import reading
from openrca_inspect.results.reading.log_locations import local_copy
from openrca_inspect.results.reading.runs import Transcript
from openrca_inspect.runtime.errors import OpenRCAError

Json = Mapping[str, Any]
_PARTS = {"messages", "events", "attachments"}
_ATTACHMENT = "attachment://"


class Step(NamedTuple):
    tool: str
    arguments: dict[str, str]
    result: str
    refusal: str | None
    """The kind of Inspect's tool error. Claude Code gives one to a failed command too."""
    event: str | None = None
    ended: CallStatus | None = None
    """None if the log does not say, as before task version 3."""


@dataclass(frozen=True)
class TranscriptFacts:
    steps: list[Step]
    briefing: str
    """The question, with any evidence that came with it."""
    words: list[str]
    """The replies and reasoning of every model in the sample."""
    could_look: bool
    """Whether it had tools or an executor."""


def read_facts(
    log: str, wanted: Collection[Transcript]
) -> Iterator[tuple[Transcript, TranscriptFacts]]:
    """One sample at a time. One that is missing or damaged is passed over."""
    if Path(log).suffix != ".eval":
        with reading(log):
            samples = read_eval_log(log).samples or ()
        for sample in samples:
            place = Transcript(log, sample.id, sample.epoch)
            if place in wanted:
                yield place, facts_of(sample.model_dump(include=_PARTS))
        return
    # Inspect's own reader builds every event, which takes over ten times as long.
    with local_copy(log) as file, reading(log), zipfile.ZipFile(file) as archive:
        for place in wanted:
            with suppress(OpenRCAError), reading(log):
                stored = archive.read(f"samples/{place.sample_id}_epoch_{place.epoch}.json")
                yield place, facts_of(from_json(stored))


def facts_of(sample: Json) -> TranscriptFacts:
    """From a sample's `messages`, `events` and `attachments`, as the log stores them."""
    attachments = sample.get("attachments") or {}
    events = sample.get("events") or []
    messages = sample.get("messages") or []
    # An agent that runs its own tools, as a bridged one does, leaves them only as messages.
    steps = _steps_in_events(events, attachments) or _steps_in_messages(messages, attachments)
    replies = [event for event in events if event["event"] == "model"]
    words = []
    for reply in replies:
        for choice in reply["output"].get("choices", ()):
            words.append(_text(choice["message"]["content"], attachments))
    has_tools = any(reply.get("tools") for reply in replies)
    has_executor = any(_begins_span(event, "controller") for event in events)
    return TranscriptFacts(
        steps=steps,
        briefing=_briefing(messages, attachments),
        words=words,
        could_look=bool(steps) or has_tools or has_executor,
    )


def _steps_in_events(events: list[Json], attachments: Json) -> list[Step]:
    status_by_span = {}
    for event in events:
        status = status_in(event)
        if status:
            status_by_span[event.get("span_id")] = status
    steps = []
    # Inspect logs a call's event right after the start of the span that the call runs in.
    span_id = ""
    for event in events:
        if _begins_span(event, "tool"):
            span_id = event["id"]
        elif event["event"] == "tool":
            step = _step(event, event.get("result"), event.get("error"), attachments)
            steps.append(step._replace(ended=status_by_span.get(span_id)))
            span_id = ""
    return steps


def _steps_in_messages(messages: list[Json], attachments: Json) -> list[Step]:
    calls = {call["id"]: call for said in messages for call in said.get("tool_calls") or ()}
    steps = []
    for message in messages:
        if message["role"] == "tool" and message.get("tool_call_id") in calls:
            call = calls[message["tool_call_id"]]
            steps.append(_step(call, message["content"], message.get("error"), attachments))
    return steps


def _step(call: Json, result: Any, error: Json | None, attachments: Json) -> Step:
    arguments = {name: _text(value, attachments) for name, value in call["arguments"].items()}
    refusal = error["type"] if error else None
    return Step(call["function"], arguments, _text(result, attachments), refusal, call.get("uuid"))


def _briefing(messages: list[Json], attachments: Json) -> str:
    opening = takewhile(lambda said: said["role"] != "assistant", messages)
    asked = [_text(said["content"], attachments) for said in opening if said["role"] == "user"]
    # Codex puts our system prompt, which names every candidate, in a user message of its own.
    return "\n".join(text for text in asked if not text.startswith("# AGENTS.md"))


def _begins_span(event: Json, kind: str) -> bool:
    return bool(event["event"] == "span_begin" and event.get("type") == kind)


def _text(content: Any, attachments: Json) -> str:
    """Of a value, or of a list of content parts. A long text is stored as an attachment."""
    if not isinstance(content, list):
        text = "" if content is None else str(content)
        if text.startswith(_ATTACHMENT):
            return str(attachments.get(text.removeprefix(_ATTACHMENT), text))
        return text
    texts = []
    for item in content:
        part = item if isinstance(item, dict) else {"text": item}
        reasoning_key = "summary" if part.get("redacted") else "reasoning"
        for key in ("text", reasoning_key):
            if part.get(key):
                texts.append(_text(part[key], attachments))
    return "\n".join(texts)
