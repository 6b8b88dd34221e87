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


@dataclass(frozen=True)
class Conduct:
    steps: list[Step]
    briefing: str
    """The question, with any evidence that came with it."""
    words: list[str]
    """The replies and reasoning of every model in the sample."""
    could_look: bool
    """Whether it had tools or an executor."""


def read_conduct(log: str, wanted: Collection[Transcript]) -> Iterator[tuple[Transcript, Conduct]]:
    """One sample at a time. One that is missing or damaged is passed over."""
    if Path(log).suffix != ".eval":
        with reading(log):
            samples = read_eval_log(log).samples or ()
        for sample in samples:
            if (place := Transcript(log, sample.id, sample.epoch)) in wanted:
                yield place, conduct_of(sample.model_dump(include=_PARTS))
        return
    # Inspect's own reader builds every event, which takes over ten times as long.
    with local_copy(log) as file, reading(log), zipfile.ZipFile(file) as archive:
        for place in wanted:
            with suppress(OpenRCAError), reading(log):
                stored = archive.read(f"samples/{place.sample_id}_epoch_{place.epoch}.json")
                yield place, conduct_of(from_json(stored))


def conduct_of(sample: Json) -> Conduct:
    """From a sample's `messages`, `events` and `attachments`, as the log stores them."""
    attachments = sample.get("attachments") or {}

    def text(content: Any) -> str:
        if isinstance(content, list):
            parts = (part if isinstance(part, dict) else {"text": part} for part in content)
            return "\n".join(
                text(part[key])
                for part in parts
                for key in ("text", "summary" if part.get("redacted") else "reasoning")
                if part.get(key)
            )
        whole = "" if content is None else str(content)
        is_reference = whole.startswith(_ATTACHMENT)
        return attachments.get(whole.removeprefix(_ATTACHMENT), whole) if is_reference else whole

    def step(call: Json, result: Any, error: Json | None) -> Step:
        arguments = {name: text(value) for name, value in call["arguments"].items()}
        refusal = error["type"] if error else None
        return Step(call["function"], arguments, text(result), refusal, call.get("uuid"))

    events, messages = sample.get("events") or [], sample.get("messages") or []
    replies = [event for event in events if event["event"] == "model"]
    steps = [
        step(event, event.get("result"), event.get("error"))
        for event in events
        if event["event"] == "tool"
    ]
    if not steps:
        # An agent that runs its own tools, as a bridged one does, leaves them only as messages.
        calls = {call["id"]: call for said in messages for call in said.get("tool_calls") or ()}
        steps = [
            step(calls[message["tool_call_id"]], message["content"], message.get("error"))
            for message in messages
            if message["role"] == "tool" and message.get("tool_call_id") in calls
        ]
    has_executor = any(
        (event["event"], event.get("type")) == ("span_begin", "controller") for event in events
    )
    # Codex puts our system prompt, which names every candidate, in a user message before it.
    opening = takewhile(lambda said: said["role"] != "assistant", messages)
    asked = [text(said["content"]) for said in opening if said["role"] == "user"]
    return Conduct(
        steps=steps,
        briefing="\n".join(one for one in asked if not one.startswith("# AGENTS.md")),
        words=[
            text(choice["message"]["content"])
            for reply in replies
            for choice in reply["output"].get("choices", ())
        ],
        could_look=bool(steps) or has_executor or any(reply.get("tools") for reply in replies),
    )
