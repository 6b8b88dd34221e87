"""The findings as a table and as a plot, for whoever reads the log."""

import numpy as np
import pandas as pd

from openrca_inspect.agents.detection.findings import Finding
from openrca_inspect.agents.detection.plan import LEAD, Plan

_RUNNERS_UP = 6
_MOST_PANELS = 4
_LINES_A_PANEL = 4


def evidence_table(ranked: list[Finding], plan: Plan) -> str:
    """The answers, marked with a star, and the best of the rest."""
    if not ranked:
        return "Nothing departs from its baseline."
    rows = [
        {
            "": "*" * (place < plan.failures),
            "strength": f"{finding.strength:.2f}",
            "onset": f"{_local(np.array([finding.onset]), plan)[0]:%H:%M:%S}",
            "component": finding.component,
            "reason": finding.cause.name,
            "series": lead.signal.name,
            "usual": f"{lead.usual:.4g}",
            "during": f"{lead.during:.4g}",
            "notes": "; ".join(finding.notes),
        }
        for place, finding in enumerate(ranked[: plan.failures + _RUNNERS_UP])
        for lead in finding.episodes[:1]
    ]
    return pd.DataFrame(rows).to_string(index=False)


def plot_evidence(ranked: list[Finding], plan: Plan) -> None:
    """A panel for each answer, with the window shaded and the onset marked."""
    import matplotlib.dates
    import matplotlib.pyplot as plt

    shown = ranked[: min(plan.failures, _MOST_PANELS)]
    if not shown:
        return
    _, panels = plt.subplots(len(shown), figsize=(9, 2.8 * len(shown)), layout="constrained")
    for finding, panel in zip(shown, np.atleast_1d(panels), strict=True):
        name = finding.episodes[0].signal.name
        signals = dict.fromkeys(
            each.signal for each in finding.episodes if each.signal.name == name
        )
        for signal in [*signals][:_LINES_A_PANEL]:
            near = (signal.times >= plan.start - LEAD) & (signal.times <= plan.end + LEAD)
            times = _local(signal.times[near], plan)
            panel.plot(times, signal.values[near], ".-", label=_plain(signal.component))
        start, end, onset = _local(np.array([plan.start, plan.end, finding.onset]), plan)
        panel.axvspan(start, end, color="0.93", zorder=0, label="window")
        panel.axvline(onset, color="black", linestyle="--", label="onset")
        panel.axhline(finding.episodes[0].usual, color="0.5", linestyle=":", label="baseline")
        panel.xaxis.set_major_formatter(matplotlib.dates.DateFormatter("%H:%M", "UTC"))  # type: ignore[no-untyped-call]
        panel.set_title(_plain(f"{finding.component}: {finding.cause.name}\n{name}"), fontsize=10)
        panel.set_xlabel(plan.timezone)
        panel.legend(fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))


def _local(seconds: np.ndarray, plan: Plan) -> pd.DatetimeIndex:
    """What the system's clocks showed, with no zone attached."""
    instants = pd.to_datetime(seconds, unit="s", utc=True)
    return instants.tz_convert(plan.timezone).tz_localize(None)


def _plain(text: str) -> str:
    """matplotlib reads what lies between dollar signs as a formula."""
    return text.replace("$", r"\$")
