"""Sending a call to the sample's kernel."""

import json
import math
import uuid

import anyio
from inspect_ai.model import ContentImage, ContentText
from inspect_ai.tool import ToolError, ToolResult
from inspect_ai.util import SandboxUnavailableError, sandbox, store_as

from openrca_inspect.errors import OpenRCAError
from openrca_inspect.kernel.session import INTERRUPT_SECONDS, START_SECONDS
from openrca_inspect.sample_store import OpenRCA

# Every figure is sent again with each later turn, and providers limit a request's size.
MAX_FIGURES = 20
_ATTEMPTS = 4
# The kernel keeps the time itself. This only catches a kernel that has stopped answering.
_SLACK_SECONDS = START_SECONDS + 4 * INTERRUPT_SECONDS


class SandboxFault(RuntimeError):
    """The sandbox broke. Inspect records a sample error, which it can retry, and no score."""


async def call_kernel(tool: str, text: str) -> ToolResult:
    """Carry out a call, and return its text and any figures for the model.

    Raises:
        ToolError: If the kernel refuses the call.
        SandboxFault: If there is no working kernel.
    """
    sample = store_as(OpenRCA)
    if not sample.client:
        raise OpenRCAError("OpenRCA's tools work only within the openrca_inspect tasks.")
    call = {"id": uuid.uuid4().hex, "tool": tool, "text": text, "timeout": sample.cell_timeout}
    reply = json.loads(await _deliver(sample.client, json.dumps(call), sample.cell_timeout))
    if reply["fault"]:
        raise SandboxFault(reply["fault"])
    for event in reply["events"]:
        sample.kernel_events = sample.kernel_events | {
            event: sample.kernel_events.get(event, 0) + 1
        }
    if reply["refusal"]:
        raise ToolError(reply["refusal"])
    if reply["images"]:
        return _with_figures(reply["text"], reply["images"], sample)
    return str(reply["text"]) or "(no output)"


def _with_figures(text: str, images: list[str], sample: OpenRCA) -> ToolResult:
    shown = images[: MAX_FIGURES - sample.figures_shown] if sample.plots else []
    sample.figures_shown += len(shown)
    if len(shown) < len(images):
        why = f"all {MAX_FIGURES} are used" if sample.plots else "they are off in this run"
        text += f"\n[{len(images) - len(shown)} figure(s) are not shown, since {why}.]"
    if not shown:
        return text.lstrip("\n")
    return [
        ContentText(text=text.lstrip("\n") or f"({len(shown)} figure(s))"),
        *(ContentImage(image=f"data:image/png;base64,{image}") for image in shown),
    ]


async def _deliver(client: list[str], call: str, cell_timeout: float) -> str:
    """The model's code can kill the client. Sending again is safe: the kernel knows the id."""
    for attempt in range(_ATTEMPTS):
        await anyio.sleep(attempt)
        try:
            result = await sandbox().exec(
                client,
                input=call,
                timeout=math.ceil(cell_timeout + _SLACK_SECONDS),
                timeout_retry=False,
                # Otherwise a few long cells would take all of Inspect's subprocess slots.
                concurrency=False,
            )
        except (SandboxUnavailableError, OSError) as error:
            # Inspect would pass these to the model as its own mistake, and score what followed.
            problem = str(error) or type(error).__name__
        else:
            if result.success and result.stdout.endswith("}"):
                return result.stdout
            problem = result.stderr.strip() or f"exit code {result.returncode}"
    raise SandboxFault(f"The sandbox stopped answering: {problem}")
