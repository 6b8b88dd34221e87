"""What follows a model's reply. The tool loop, coding agents and training all ask this module.

A reply with no tool call is the answer, unless it is a stall, which gets a reminder. Every reply
takes a turn. When the turns are used up, or the replies keep coming empty, the answer is asked
for. Nothing here calls a model or keeps any state.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from inspect_ai.model import ModelOutput

from openrca_inspect.agents.served.stalls import Stall, stall_in
from openrca_inspect.sample_store import ForcedBy

GO_ON: dict[Stall, str] = {
    "empty_reply": "Your reply held no text and no tool call. Call a tool, or give your answer.",
    "tool_call_as_text": (
        "Your tool call arrived as plain text, so nothing was run. Make it again as a real tool "
        "call, or give your answer."
    ),
    "malformed_tool_call": (
        "Your tool call was malformed, so nothing was run. Make it again, with the name of a tool "
        "and valid arguments, or give your answer."
    ),
    "commentary_only": "That was commentary, with no tool call. Call a tool, or give your answer.",
}
# A reply that is cut off in its reasoning is empty and costs a whole reply's tokens, and a model
# that does this tends to do it again. Every empty reply counts, because a trainer may pass on
# the message alone, which does not show why it ended.
MOST_EMPTY_IN_A_ROW = 3
MOST_REQUESTS_FOR_ANSWER = 2


@dataclass(frozen=True)
class Move:
    """Unless the reply is the answer, its tool calls are run first."""

    is_answer: bool = False
    forced_by: ForcedBy | None = None
    """Why the answer is to be asked for now, if it is."""
    reminder: str = ""
    """What to tell a model that goes on working and has no tool result to read."""


def next_move(
    replies: Sequence[ModelOutput],
    turns_left: int,
    objection_to: Callable[[str], str] | None = None,
) -> Move:
    """What follows the last of `replies`, before the answer has been asked for.

    Args:
        replies: The model's replies so far, oldest first.
        turns_left: How many more it may give before it is asked for the answer.
        objection_to: Says why an answer cannot be taken, or nothing if it can.
    """
    reply = replies[-1]
    reminder = reminder_after(reply)
    if _is_in_words(reply):
        if objection_to and reply.stop_reason != "content_filter":
            reminder = objection_to(reply.completion)
        if not reminder:
            return Move(is_answer=True)
    forced_by = why_answer_is_due(replies, turns_left)
    if forced_by:
        return Move(forced_by=forced_by)
    return Move(reminder=reminder)


def why_answer_is_due(replies: Sequence[ModelOutput], turns_left: int) -> ForcedBy | None:
    """Why the next request must be the one for the answer, or None if the model may go on."""
    if turns_left <= 0:
        return "turns"
    latest_stalls = [stall_in(reply) for reply in replies[-MOST_EMPTY_IN_A_ROW:]]
    if latest_stalls.count("empty_reply") == MOST_EMPTY_IN_A_ROW:
        return "empty_replies"
    return None


def reminder_after(reply: ModelOutput) -> str:
    """What a model is told after a stall. Any other reply gets no reminder."""
    stall = stall_in(reply)
    return GO_ON[stall] if stall else ""


def should_ask_again(reply: ModelOutput, times_asked: int) -> bool:
    """After a request for the answer. Tool calls are no longer run, and the last reply stands."""
    return times_asked < MOST_REQUESTS_FOR_ANSWER and not _is_in_words(reply)


def _is_in_words(reply: ModelOutput) -> bool:
    return not reply.message.tool_calls and not stall_in(reply)
