"""Running the evidence engine in the sample's sandbox, where the telemetry is."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any, Concatenate

from inspect_ai.model import ContentImage
from inspect_ai.solver import TaskState
from inspect_ai.util import sandbox

from openrca_inspect.agents.briefing import current_system
from openrca_inspect.backends.calls import as_image, exchange
from openrca_inspect.backends.image import engine_folder
from openrca_inspect.cases.records import WINDOW
from openrca_inspect.evidence import excerpts, remote
from openrca_inspect.evidence.diagnosis import Diagnosis
from openrca_inspect.runtime.protocol import EngineCall
from openrca_inspect.runtime.pull.cache import Scope

View = Callable[Concatenate[Diagnosis, ...], object]


class EngineFault(RuntimeError):
    """The engine broke. That is a sample error, since a guess would pass for its answer."""


async def ask_engine(state: TaskState, view: View, **arguments: object) -> Any:
    """`view(diagnosis, **arguments)`, computed in the sandbox. Only the first call reads files.

    `view` is a function of a module in `evidence`. It takes and returns plain JSON, of at most
    about a megabyte. Afterwards the kernel can import the engine, so a solver that calls this must
    not let a model run code.
    """
    return (await ask_with_figures(state, view, **arguments))[0]


async def ask_with_figures(
    state: TaskState, view: View, **arguments: object
) -> tuple[Any, list[ContentImage]]:
    return await _run(state, remote.answer, function=_name(view), arguments=json.dumps(arguments))


async def take_excerpts(state: TaskState, sampling: str, seed: str) -> list[excerpts.Excerpt]:
    """The sample of the case's window. As after `ask_engine`, no model may then run code."""
    path, _ = await _run(state, excerpts.save, sampling=sampling, seed=seed)
    taken: list[excerpts.Excerpt] = json.loads(await sandbox().read_file(path))
    # The local sandbox's temporary folder is the host's.
    await sandbox().exec(["rm", "-f", path])
    return taken


async def _run(
    state: TaskState, entry: Callable[..., str], **arguments: str
) -> tuple[Any, list[ContentImage]]:
    system, start = current_system(), datetime.fromisoformat(state.metadata["window_start"])
    plan = {
        "description": system.description.model_dump(mode="json"),
        "is_strict": True,
        "start": int(start.timestamp()),
        "end": int(start.timestamp() + WINDOW.total_seconds()),
    }
    call = EngineCall(engine_folder(), _name(entry), Scope(system.name).folder, plan, arguments)
    reply = await exchange("engine", call.encode())
    if not reply.succeeded:
        raise EngineFault(f"The evidence engine failed: {reply.text}")
    return json.loads(reply.answer), [as_image(image) for image in reply.images]


def _name(function: Callable[..., object]) -> str:
    return f"{function.__module__}:{function.__name__}"
