"""Running the evidence engine in the sample's sandbox, where the telemetry is."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any, Concatenate

from inspect_ai.model import ContentImage, ContentText
from inspect_ai.solver import TaskState
from inspect_ai.util import sandbox

from openrca_inspect.agents.briefing import current_system
from openrca_inspect.backends.calls import call_kernel
from openrca_inspect.backends.image import engine_folder
from openrca_inspect.benchmark.records import WINDOW
from openrca_inspect.evidence import excerpts, remote
from openrca_inspect.evidence.diagnosis import Diagnosis
from openrca_inspect.runtime.pull.cache import Scope

View = Callable[Concatenate[Diagnosis, ...], object]
# The kernel reports an exception as text, so a cell has to say that it reached its end.
_MARK = "The engine's answer: "
_CELL = """\
def _ask(hidden, folder, entry, plan, arguments):
    import json, os, pkgutil, openrca_inspect
    if hidden not in openrca_inspect.__path__:
        openrca_inspect.__path__.append(hidden)
    copies = os.environ.get("COLUMNAR_DIR")
    plan["telemetry"] = os.path.join(os.environ["DATA_DIR"], folder)
    plan["columnar"] = copies and os.path.join(copies, folder)
    return pkgutil.resolve_name(entry)(plan=json.dumps(plan), **arguments)
print({mark!r} + _ask(*{inputs!r}))"""


class EngineFault(RuntimeError):
    """The engine broke. That is a sample error, since a guess would pass for its answer."""


async def ask_engine(state: TaskState, view: View, **arguments: object) -> Any:
    """`view(diagnosis, **arguments)`, computed in the sandbox. Only the first call reads files.

    `view` is a function of a module in `evidence`. It takes and returns plain JSON, which as text
    must fit in a cell's output. Afterwards the kernel can import the engine, so a solver that
    calls this must not let a model run code.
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
    inputs = engine_folder(), Scope(system.name).folder, _name(entry), plan, arguments
    result = await call_kernel("python", _CELL.format(mark=_MARK, inputs=inputs))
    parts = result if isinstance(result, list) else [ContentText(text=str(result))]
    text = "".join(part.text for part in parts if isinstance(part, ContentText))
    try:
        answer = json.loads(f"\n{text}".partition(f"\n{_MARK}")[2].partition("\n")[0])
    except ValueError:
        raise EngineFault(f"The evidence engine failed: {text}") from None
    return answer, [part for part in parts if isinstance(part, ContentImage)]


def _name(function: Callable[..., object]) -> str:
    return f"{function.__module__}:{function.__name__}"
