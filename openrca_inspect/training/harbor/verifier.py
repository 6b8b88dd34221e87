"""What runs in the verifier's container, which starts once the agent's has been removed."""

import codecs
import json
import sys
from pathlib import Path

from openrca_inspect.scoring.explain import explain
from openrca_inspect.scoring.grading import outcome
from openrca_inspect.scoring.verdict import judge

CASE_FILE = "case.json"
GRADED_FILE = "graded.json"
"""The case with the answer, so that a job's folder is all that a report needs."""


def verify(case_file: Path, answer_file: Path, output: Path) -> None:
    # In rootless Docker the agent is root, and could leave a link to the label in its place.
    if answer_file.is_symlink() or not answer_file.is_file():
        sys.exit("The answer was not collected, so the agent's container broke. Retry the trial.")
    case = json.loads(case_file.read_bytes())
    answer = _decode(answer_file.read_bytes())
    verdict = judge(answer, case["target"], case["metadata"]["timezone"])
    print(explain(outcome(verdict.official, verdict.tolerant), verdict.official, verdict.tolerant))
    (output / GRADED_FILE).write_text(json.dumps({"case": case, "answer": answer}), "utf-8")
    rewards = {"reward": verdict.official.score, **verdict.values}
    (output / "reward.json").write_text(json.dumps(rewards), "utf-8")


def _decode(content: bytes) -> str:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


if __name__ == "__main__":
    verify(*map(Path, sys.argv[1:]))
