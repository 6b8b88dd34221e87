"""Foreseeing Inspect's limits, which would end a case without asking for the answer."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anyio
from inspect_ai.model import ChatMessage, ModelOutput, get_model, get_model_info
from inspect_ai.util import Limit, sample_limits

from openrca_inspect.agents.served.histories import estimated_tokens
from openrca_inspect.sample_store import ForcedBy

# Tables take more tokens than the same bytes of prose, so new text may cost more than the old.
_GROWTH_MARGIN = 1.5
_LEAST_ANSWER_SECONDS = 5
_AMPLE_ANSWER_SECONDS = 60
_SAFE_SHARE = 0.9


class _Spending:
    """Of one limit, step by step."""

    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._first = self._latest = limit.usage
        self._steps = 0
        self.largest_step = self.largest_reply = 0.0

    @property
    def left(self) -> float:
        return math.inf if self._limit.remaining is None else self._limit.remaining

    @property
    def mean_step(self) -> float:
        return (self._latest - self._first) / max(1, self._steps)

    def note_reply(self) -> None:
        self.largest_reply = max(self.largest_reply, self._limit.usage - self._latest)

    def end_step(self) -> None:
        self.largest_step = max(self.largest_step, self._limit.usage - self._latest)
        self._latest = self._limit.usage
        self._steps += 1


class Allowance:
    """What is left of a sample's limits, and whether that pays for a step and then the answer.

    A step is taken to cost what the dearest one so far did, and more if its request is larger.
    Sizes are in estimated tokens.
    """

    def __init__(self, opening: Sequence[ChatMessage]) -> None:
        self._limits = limits = sample_limits()
        self._tokens = _Spending(limits.token)
        self._cost = _Spending(limits.cost)
        self._time = _Spending(limits.time)
        self._working = _Spending(limits.working)
        self._turns = _Spending(limits.turn)
        self._size = self._largest_size = max(1, estimated_tokens(opening))
        self._length = len(opening)
        self._largest_growth = self._most_new_messages = 0
        self._slowest_reply = 0.0
        self._deadline: anyio.CancelScope | None = None

    def note_reply(self, output: ModelOutput) -> None:
        """A step's first reply. rca_agent's executor makes further calls in the same step."""
        self._tokens.note_reply()
        self._cost.note_reply()
        self._slowest_reply = max(self._slowest_reply, output.time or 0)
        self._move_deadline()

    @contextmanager
    def until_time_to_answer(self) -> Iterator[anyio.CancelScope]:
        """Cancels its block when just enough time is left, since any cell or call can run long."""
        with anyio.CancelScope() as self._deadline:
            self._move_deadline()
            yield self._deadline

    def end_step(self, next_request: Sequence[ChatMessage], length: int) -> ForcedBy | None:
        """The limit that leaves no room for another step, if any. `length` is the record's."""
        for spending in (self._tokens, self._cost, self._time, self._working, self._turns):
            spending.end_step()
        size = estimated_tokens(next_request)
        self._largest_size = max(self._largest_size, self._size)
        self._largest_growth = max(self._largest_growth, size - self._size)
        self._most_new_messages = max(self._most_new_messages, length - self._length)
        self._size = size
        self._length = length
        return self._nearest_limit()

    def affordable_size(self, size: int) -> int:
        """How much of a request of this size the limits on tokens and cost still pay for."""
        with_margin = size + int((_GROWTH_MARGIN - 1) * max(0, size - self._largest_size))
        share = 1.0
        for left, price in (
            (self._tokens.left, self._reply_price(self._tokens, with_margin)),
            (self._cost.left, self._answer_cost(with_margin)),
        ):
            if price > left:
                share = min(share, _SAFE_SHARE * left / price)
        return int(share * size)

    def _nearest_limit(self) -> ForcedBy | None:
        later_size = self._size + self._largest_growth
        answer_tokens = self._reply_price(self._tokens, later_size)
        if self._tokens.left < self._step_price(self._tokens) + answer_tokens:
            return "tokens"
        if self._cost.left < self._step_price(self._cost) + self._answer_cost(later_size):
            return "cost"
        if self._time.left < self._time.mean_step + self._answer_seconds(self._limits.time):
            return "time"
        working_needed = self._working.largest_step + self._answer_seconds(self._limits.working)
        if self._working.left < working_needed:
            return "time"
        if self._turns.left < self._turns.largest_step + 1:
            return "turns"
        # The request for the answer is a message too.
        messages_needed = self._length + self._most_new_messages + 2
        if messages_needed > (self._limits.message.limit or math.inf):
            return "messages"
        return None

    def _reply_price(self, spending: _Spending, size: int) -> float:
        return spending.largest_reply * max(1, size / self._largest_size)

    def _step_price(self, spending: _Spending) -> float:
        rise = self._reply_price(spending, self._size) - spending.largest_reply
        calls = max(1, self._turns.largest_step)
        return spending.largest_step + calls * rise

    def _answer_cost(self, size: int) -> float:
        """Turning the tools off can void a provider's cache of the prompt."""
        info = get_model_info(get_model()) if self._limits.cost.limit else None
        uncached = 0.0
        if info and info.cost:
            per_million = max(info.cost.input, info.cost.input_cache_write)
            uncached = _GROWTH_MARGIN * size * per_million / 1e6
        return max(uncached, self._reply_price(self._cost, size))

    def _answer_seconds(self, limit: Limit) -> float:
        whole = limit.limit or 0
        ample = min(whole / 10, _AMPLE_ANSWER_SECONDS)
        return min(max(_LEAST_ANSWER_SECONDS, ample, 2 * self._slowest_reply), whole / 2)

    def _move_deadline(self) -> None:
        if self._deadline:
            seconds = self._time.left - self._answer_seconds(self._limits.time)
            self._deadline.deadline = anyio.current_time() + seconds
