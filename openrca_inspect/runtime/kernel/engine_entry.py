"""Carrying out an `EngineCall`. Only the host knows the folder that the call names."""

import json
import os
from pathlib import Path
from pkgutil import resolve_name

import openrca_inspect
from openrca_inspect.runtime.protocol import EngineCall


def call_engine(call: EngineCall) -> str:
    """The answer, as JSON. From then on this process can import the engine."""
    if call.engine_folder not in openrca_inspect.__path__:
        openrca_inspect.__path__.append(call.engine_folder)
    columnar_dir = os.environ.get("COLUMNAR_DIR")
    plan = call.plan | {
        "telemetry": str(Path(os.environ["DATA_DIR"], call.system_folder)),
        "columnar": str(Path(columnar_dir, call.system_folder)) if columnar_dir else None,
    }
    answer: str = resolve_name(call.function)(plan=json.dumps(plan), **call.arguments)
    return answer
