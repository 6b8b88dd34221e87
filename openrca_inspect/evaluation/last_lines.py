"""What a run says last if samples have no score. Inspect shows such a run much like a whole one."""

import ast
import atexit
import re
import shlex
import sys
import textwrap
from collections import defaultdict
from collections.abc import Mapping

from inspect_ai.log import EvalLog, EvalSampleSummary, read_eval_log_sample_summaries_async
from inspect_ai.util import display_type

from openrca_inspect.plurals_and_lists import listed

_CAUSES_SHOWN = 5
_SAMPLES_SHOWN = 3
_CAUSE_CHARACTERS = 700
_REPR = re.compile(r"\w+\((['\"].*['\"])\)", re.DOTALL)
_AT_EXIT: dict[str, list[str]] = {}
"""By task id, so that a retry which succeeds withdraws them."""


async def print_last_lines(log: EvalLog) -> None:
    lines = await _last_lines(log)
    if display_type() == "full":
        # This display still holds the screen, and prints its results only after every hook.
        _AT_EXIT[log.eval.task_id] = lines
    else:
        _AT_EXIT.pop(log.eval.task_id, None)
        _print(lines)


@atexit.register
def _print_at_exit() -> None:
    for lines in _AT_EXIT.values():
        _print(lines)


def _print(lines: list[str]) -> None:
    for line in lines:
        print(line, file=sys.stderr, flush=True)


async def _last_lines(log: EvalLog) -> list[str]:
    total = len(log.eval.dataset.sample_ids or ()) * (log.eval.config.epochs or 1)
    completed = log.results.completed_samples if log.results else 0
    # Inspect says what is needed of a run that the user interrupted.
    if log.status == "cancelled" or completed == total:
        return []
    samples = await read_eval_log_sample_summaries_async(log.location)
    errors = {_name(sample): sample.error for sample in samples if sample.error}
    if log.status == "success" and samples and not errors:
        return []
    # With --no-log-samples there are none to count.
    scored = sum(1 for sample in samples if sample.scores and not sample.error) or completed
    lines = [
        f"INCOMPLETE: {total - scored} of {total} samples have no score "
        f"({log.eval.task}, {log.eval.model})."
    ]
    if log.results:
        lines[0] += f" The metrics above are of the other {scored}."
    lines += _causes(errors)
    if log.error and not any(log.error.message in message for message in errors.values()):
        lines.append(f"  The run stopped: {_plain(log.error.message)}")
    # With --no-fail-on-error the status is a success, which an eval-set does not run again.
    if log.eval.eval_set_id and log.status != "success":
        lines.append("To retry only those, run the same eval-set command again.")
    else:
        lines.append(f"To retry only those: inspect eval-retry {shlex.quote(log.location)}")
    return lines


def _name(sample: EvalSampleSummary) -> str:
    return str(sample.id) if sample.epoch == 1 else f"{sample.id} (epoch {sample.epoch})"


def _causes(errors: Mapping[str, str]) -> list[str]:
    samples_by_cause = defaultdict(list)
    for name, message in errors.items():
        # These were only running when the run stopped.
        if not message.startswith("Cancelled"):
            samples_by_cause[_plain(message)].append(name)
    commonest = sorted(samples_by_cause.items(), key=lambda item: len(item[1]), reverse=True)
    lines = []
    for cause, names in commonest[:_CAUSES_SHOWN]:
        lines.append(f"  {listed(sorted(names), _SAMPLES_SHOWN)}: {cause}")
    if len(commonest) > _CAUSES_SHOWN:
        lines.append(f"  The log has {len(commonest) - _CAUSES_SHOWN} other message(s).")
    return lines


def _plain(message: str) -> str:
    """One line, without the class and the quotes that Inspect keeps of an exception."""
    wrapped = _REPR.fullmatch(message)
    if wrapped:
        try:
            message = str(ast.literal_eval(wrapped[1]))
        except (ValueError, SyntaxError):
            message = wrapped[1]
    # A server wrote part of it, and must not steer the terminal.
    printable = "".join(letter if letter.isprintable() else " " for letter in message)
    return textwrap.shorten(printable, _CAUSE_CHARACTERS, placeholder=" ...")
