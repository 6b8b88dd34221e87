"""Runs `bank-046` in Docker with a real model and server, in contexts of three sizes.

    python -m benchmarks.real_model DATASET FOLDER [SOLVER...]

DATASET holds Bank's questions and its telemetry for 2021_03_04. FOLDER keeps the weights and the
logs. So small a model answers badly: read whether each score's reason is true to its transcript.
"""

import os
import subprocess
import sys
from pathlib import Path

from inspect_ai.log import list_eval_logs, read_eval_log

from benchmarks.small_model import served

# The prompt takes about 1,550 tokens: it fits with room, with little, and not at all.
CONTEXTS = (8192, 1792, 1024)


def run(dataset: Path, logs: Path, solver: str, url: str) -> bool:
    """Print the conversation and its score. Returns whether there is a score."""
    subprocess.run(
        [
            *(Path(sys.executable).with_name("inspect"), "eval", "openrca_inspect/bank"),
            *("--model", "openai-api/llama/smollm2", "--solver", f"openrca_inspect/{solver}"),
            *("--sample-id", "bank-046", "-T", f"data_dir={dataset}", "-T", "max_turns=3"),
            *("--max-tokens", "300", "--temperature", "0", "--log-dir", logs, "--display", "none"),
        ],
        env=os.environ | {"LLAMA_BASE_URL": url, "LLAMA_API_KEY": "none"},
        check=True,
    )
    (sample,) = read_eval_log(list_eval_logs(str(logs))[0]).samples
    for message in sample.messages[2:]:
        print(f"[{message.role}] {message.text[:600]}")
    if sample.error:
        print(f"ERROR: {sample.error.message}")
        return False
    score = sample.scores["openrca_score"]
    print(f"SCORE {score.value['score']}, {score.metadata['outcome']}: {score.explanation}")
    return True


def main(dataset: Path, folder: Path, solvers: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    scored = []
    for context in CONTEXTS:
        with served(folder, context) as url:
            for solver in solvers:
                print(f"\n===== {solver}, {context} tokens of context =====", flush=True)
                scored.append(run(dataset, folder / "logs", solver, url))
    sys.exit(not all(scored))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), sys.argv[3:] or ["analyst", "rca_agent"])
