"""The entry point: importing it registers our tasks, solvers and scorers with Inspect."""

import sys

from openrca_inspect.agents.analyst import analyst
from openrca_inspect.agents.coding.solver import coding_agent
from openrca_inspect.agents.detector import detector
from openrca_inspect.agents.guess import guess
from openrca_inspect.agents.investigator import investigator
from openrca_inspect.agents.prompted import prompted
from openrca_inspect.agents.rca_agent import rca_agent
from openrca_inspect.scoring.scorer import openrca_case, openrca_reward, openrca_score
from openrca_inspect.tasks import bank, custom, market, openrca, telecom

# Scout is an extra, and too slow to import for every `inspect` command.
if "inspect_scout" in sys.modules:
    import openrca_inspect.results.why.scanners  # noqa: F401

__all__ = [
    "analyst",
    "bank",
    "coding_agent",
    "custom",
    "detector",
    "guess",
    "investigator",
    "market",
    "openrca",
    "openrca_case",
    "openrca_reward",
    "openrca_score",
    "prompted",
    "rca_agent",
    "telecom",
]
