"""The engine's side of a call from the host into a sandbox's kernel."""

import json
from collections.abc import Callable
from functools import lru_cache
from pkgutil import resolve_name

from openrca_inspect.evidence.diagnosis import Diagnosis
from openrca_inspect.evidence.engine import examine
from openrca_inspect.evidence.plan import Plan


def answer(function: str, plan: str, arguments: str) -> str:
    """Apply `module:name` to the plan's diagnosis. The rest, and the result, are JSON."""
    view: Callable[..., object] = resolve_name(function)
    return json.dumps(view(_diagnosis(plan), **json.loads(arguments)))


@lru_cache(maxsize=1)
def _diagnosis(plan: str) -> Diagnosis:
    return examine(Plan(**json.loads(plan)))


def leading(diagnosis: Diagnosis, count: int) -> list[tuple[float, str, str]]:
    """The time, component and reason of the best suspects, as an answer must give them."""
    first, last = diagnosis.start.timestamp(), diagnosis.end.timestamp() - 1
    return [
        (min(max(suspect.time.timestamp(), first), last), suspect.component, suspect.nearest_reason)
        for suspect in diagnosis.suspects[:count]
    ]


def summary(diagnosis: Diagnosis, count: int) -> str:
    lines = [] if diagnosis.stands_out else ["Nothing stands out."]
    for place, suspect in enumerate(diagnosis.suspects[:count], 1):
        heading = f"{place}. {suspect.time:%H:%M:%S} {suspect.component}: {suspect.reason}"
        lines += [f"{heading} ({suspect.confidence:.0%})"]
        lines += [f"   {sentence}" for sentence in suspect.evidence[:3]]
    lines += [f"Not used: {path}. {why}" for path, why in diagnosis.unused.items()]
    return "\n".join([*lines, *diagnosis.notes])


def plot(diagnosis: Diagnosis, count: int) -> None:
    """A panel for each of the best suspects, with the window shaded and the onset marked."""
    import matplotlib.pyplot as plt

    if not (shown := diagnosis.suspects[:count]):
        return
    size = 9, 2.8 * len(shown)
    _, panels = plt.subplots(len(shown), squeeze=False, figsize=size, layout="constrained")
    start, end = diagnosis.start.timestamp(), diagnosis.end.timestamp()
    for suspect, panel in zip(shown, panels.flat, strict=True):
        lead = suspect.findings[0]
        panel.plot([(time - start) / 60 for time in lead.series.times], lead.series.values, ".-")
        panel.axvspan(0, (end - start) / 60, color="0.93", zorder=0)
        panel.axvline((suspect.time.timestamp() - start) / 60, color="black", linestyle="--")
        panel.axhline(lead.usual, color="0.5", linestyle=":")
        title = f"{suspect.component}: {suspect.reason}\n{lead.series.name[:100]}"
        panel.set_title(title, fontsize=10, parse_math=False)
        panel.set_xlabel(f"Minutes after {diagnosis.start:%Y-%m-%d %H:%M %Z}")
