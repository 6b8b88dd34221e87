"""The OpenRCA benchmark as an Inspect AI task package."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openrca_inspect.agents.analyst import analyst
    from openrca_inspect.agents.coding.solver import coding_agent
    from openrca_inspect.agents.detector import detector
    from openrca_inspect.agents.guess import guess
    from openrca_inspect.agents.investigator import investigator
    from openrca_inspect.agents.prompted import prompted
    from openrca_inspect.agents.rca_agent import rca_agent
    from openrca_inspect.agents.submission import checked_submit
    from openrca_inspect.backends.tools import bash, list_directory, python, telemetry_tools
    from openrca_inspect.data.prefetch import pull
    from openrca_inspect.evidence.diagnosis import Suspect
    from openrca_inspect.incidents.diagnose import diagnose
    from openrca_inspect.runtime.errors import OpenRCAError
    from openrca_inspect.scoring.grading import Grade, grade
    from openrca_inspect.scoring.scorer import openrca_score
    from openrca_inspect.tasks import bank, custom, market, openrca, telecom

# Loaded on first use: the kernel and the pull live in this package and must not import Inspect.
_MODULE_OF = {
    "Grade": "scoring.grading",
    "OpenRCAError": "runtime.errors",
    "Suspect": "evidence.diagnosis",
    "analyst": "agents.analyst",
    "bank": "tasks",
    "bash": "backends.tools",
    "checked_submit": "agents.submission",
    "coding_agent": "agents.coding.solver",
    "custom": "tasks",
    "detector": "agents.detector",
    "diagnose": "incidents.diagnose",
    "grade": "scoring.grading",
    "guess": "agents.guess",
    "investigator": "agents.investigator",
    "list_directory": "backends.tools",
    "market": "tasks",
    "openrca": "tasks",
    "openrca_score": "scoring.scorer",
    "prompted": "agents.prompted",
    "pull": "data.prefetch",
    "python": "backends.tools",
    "rca_agent": "agents.rca_agent",
    "telecom": "tasks",
    "telemetry_tools": "backends.tools",
}

__all__ = [
    "Grade",
    "OpenRCAError",
    "Suspect",
    "analyst",
    "bank",
    "bash",
    "checked_submit",
    "coding_agent",
    "custom",
    "detector",
    "diagnose",
    "grade",
    "guess",
    "investigator",
    "list_directory",
    "market",
    "openrca",
    "openrca_score",
    "prompted",
    "pull",
    "python",
    "rca_agent",
    "telecom",
    "telemetry_tools",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
