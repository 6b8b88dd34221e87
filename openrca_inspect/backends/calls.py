"""Sending a call to the sample's kernel."""

import json
import re
import uuid
from collections import Counter
from contextvars import ContextVar
from typing import NamedTuple

import anyio
from inspect_ai.model import ContentImage, ContentText
from inspect_ai.tool import ToolError, ToolResult
from inspect_ai.util import ExecResult, SandboxUnavailableError, sandbox, store_as

from openrca_inspect.attempts import Reach, reaching
from openrca_inspect.backends.admission import PLACE
from openrca_inspect.backends.interface import RanOutOfMemory, SandboxFault, Send
from openrca_inspect.backends.registry import BACKENDS
from openrca_inspect.call_status import CallStatus, log_status
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.protocol import MAX_FIGURES, Call, Reply, ToolName
from openrca_inspect.sample_store import OpenRCA

_ATTEMPTS = 4
# The kernel holds several copies of a call, within the sandbox's memory.
_MAX_CHARACTERS = 1_000_000
_PLAIN_WORDS = re.compile(r"[A-Za-z0-9 ',/]*")
_RESTARTED = Reply(
    "[The sandbox ran out of memory (read fewer columns, or read in chunks), so the kernel was "
    "restarted with its usual imports. All variables were lost.]",
    events=["out_of_memory", "restart"],
    status="out_of_memory",
)


class Link(NamedTuple):
    sample: OpenRCA
    send: Send


EPISODE: ContextVar[Link | None] = ContextVar("openrca_episode", default=None)
"""In a training episode, what stands for the store and the sandbox of Inspect's sample."""


async def call_kernel(tool: ToolName, text: str) -> ToolResult:
    """Carry out a call, and return its text and any figures for the model.

    Raises:
        ToolError: If the kernel refuses the call.
        SandboxFault: If there is no working kernel, or the machine has run out of memory.
    """
    if len(text) > _MAX_CHARACTERS:
        refusal = f"A call may hold at most {_MAX_CHARACTERS:,} characters."
        reply = Reply("", refusal=refusal, status="refused")
    else:
        reply = await exchange(tool, text)
    sample = _current_sample()
    if tool == "python":
        sample.cell_succeeded = reply.succeeded
    # A training episode has no log.
    if not EPISODE.get():
        log_status(CallStatus(reply.status, reply.exception))
    if reply.refusal:
        raise ToolError(f"{reply.refusal}\n{reply.text}".strip())
    if reply.images:
        return _with_figures(reply.text, reply.images, sample)
    return reply.text or "(no output)"


async def exchange(tool: ToolName, text: str) -> Reply:
    """Carry out a call, count its events, and return the kernel's reply as it is."""
    sample = _current_sample()
    if not (sample.client or EPISODE.get()):
        raise OpenRCAError("OpenRCA's tools work only within the openrca_inspect tasks.")
    place = PLACE.get()
    if place:
        place.held_bytes = 0
    try:
        reply = await _deliver(sample, tool, text)
    except RanOutOfMemory:
        # This is a fault if it was the node that ran out.
        await check_kernel({})
        reply = _RESTARTED
    if place:
        place.report(reply)
    if reply.served_reads:
        sample.served_reads += reply.served_reads
    if reply.events:
        sample.kernel_events = dict(Counter(sample.kernel_events) + Counter(reply.events))
    return reply


async def check_kernel(sizes: dict[str, int]) -> Reply:
    """A sample's first call. It waits for Python, and is refused unless these files can be read."""
    return await _deliver(_current_sample(), "check", json.dumps(sizes))


def fence_for(text: str) -> str:
    """A Markdown code fence that nothing in the text can close."""
    return "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))


def as_image(png_in_base64: str) -> ContentImage:
    return ContentImage(image=f"data:image/png;base64,{png_in_base64}")


def _with_figures(text: str, images: list[str], sample: OpenRCA) -> ToolResult:
    shown = images[: MAX_FIGURES - sample.figures_shown] if sample.plots else []
    sample.figures_shown += len(shown)
    if len(shown) < len(images):
        why = f"all {MAX_FIGURES} are used" if sample.plots else "they are off in this run"
        text += f"\n[{len(images) - len(shown)} figure(s) are not shown, since {why}.]"
    if not shown:
        return text.lstrip("\n")
    # Inspect's viewer reads the text beside an image as Markdown, which ruins a printed table.
    text, fence = text.strip("\n"), fence_for(text)
    if not _PLAIN_WORDS.fullmatch(text):
        text = f"{fence}\n{text}\n{fence}"
    return [
        ContentText(text=text or f"({len(shown)} figure(s))"),
        *map(as_image, shown),
    ]


async def _deliver(sample: OpenRCA, tool: ToolName, text: str) -> Reply:
    """The model's code can kill the client. Sending again is safe: the kernel knows the id."""
    call = Call(uuid.uuid4().hex, tool, text, sample.cell_timeout)
    for attempt in range(_ATTEMPTS):
        await anyio.sleep(attempt)
        try:
            result = await _run_client(sample, call)
        except (SandboxUnavailableError, OSError) as error:
            # Inspect would pass these to the model as its own mistake, and score what followed.
            problem = str(error) or type(error).__name__
            continue
        try:
            reply = Reply.decode(result.stdout)
        except ValueError:
            said = result.stderr.strip() or result.stdout[:200]
            problem = said or f"exit code {result.returncode}"
            continue
        if reply.machine_killed:
            raise _killed(reply.fault, reply.peak_bytes)
        if reply.fault:
            raise SandboxFault(reply.fault)
        return reply
    raise _killed(
        f"The sandbox stopped answering: {problem.rstrip('.')}. It may have been stopped from "
        "outside, as happens when the machine runs out of memory."
    )


def _killed(message: str, peak_bytes: int = 0) -> SandboxFault:
    if place := PLACE.get():
        place.note_kill(peak_bytes)
    return reaching(Reach.MACHINE, SandboxFault(message))


async def _run_client(sample: OpenRCA, call: Call) -> ExecResult[str]:
    if link := EPISODE.get():
        return await link.send(call)
    return await BACKENDS[sample.backend].run_client(sandbox(), sample.client, call)


def _current_sample() -> OpenRCA:
    link = EPISODE.get()
    return link.sample if link else store_as(OpenRCA)
