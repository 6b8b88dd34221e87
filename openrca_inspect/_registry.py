"""The entry point: importing it registers our tasks, solvers and scorers with Inspect."""

import sys
from functools import partial

from inspect_ai.scorer import scorer
from inspect_ai.util import registry_info

from openrca_inspect.agents.analyst import analyst
from openrca_inspect.agents.coding.solver import coding_agent
from openrca_inspect.agents.detector import detector
from openrca_inspect.agents.guess import guess
from openrca_inspect.agents.investigator import investigator
from openrca_inspect.agents.prompted import prompted
from openrca_inspect.agents.rca_agent import rca_agent
from openrca_inspect.scoring.scorer import openrca_case, openrca_reward, openrca_score
from openrca_inspect.tasks import bank, custom, market, openrca, telecom

# A log names its scorers without their package, and a plain `inspect score LOG` looks up those
# names. Inspect gives a bare name to a factory from outside any package, such as a partial.
for factory in (openrca_score, openrca_case, openrca_reward):
    metrics = registry_info(factory).metadata["metrics"]
    scorer(metrics, name=factory.__name__)(partial(factory))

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
