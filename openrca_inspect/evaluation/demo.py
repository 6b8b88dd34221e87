"""A whole run on generated data."""

from pathlib import Path

from inspect_ai import eval as run_eval
from inspect_ai.log import EvalLog

from openrca_inspect.agents.detector import detector
from openrca_inspect.evaluation.inspect_errors import message_of
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.synth import synthesize

_CASES_PER_SYSTEM = 4
_MEMORY = "1g"


def run_demo(folder: Path, model: str | None, sandbox: str | None, seed: int) -> EvalLog:
    """Generate a data set in `folder`, and run the model on it, or else the detector."""
    synthesize(folder / "data", seed=seed, cases=_CASES_PER_SYSTEM, size="tiny", realism="clean")
    try:
        (log,) = run_eval(
            "openrca_inspect/openrca",
            task_args={
                "data_dir": str((folder / "data").resolve()),
                "sandbox": sandbox or ("docker" if model else "local"),
                "memory": _MEMORY,
                "cpus": 1,
            },
            model=model or "none",
            solver=None if model else detector(),
            log_dir=str(folder / "logs"),
            display="plain" if model else "none",
            # The default sandbox's warning is about a model's code.
            log_level=None if model or sandbox else "error",
        )
    except OpenRCAError:
        raise
    except Exception as error:
        raise OpenRCAError(message_of(error)) from None
    if log.results is None or log.status != "success":
        cause = log.error.message if log.error else "it was interrupted"
        raise OpenRCAError(f"The run did not finish: {cause}\nIts log is {log.location}")
    return log
