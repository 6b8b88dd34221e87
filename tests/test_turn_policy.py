"""The same replies get the same turns and score from the analyst, a coding agent and an episode."""

import asyncio
import random
from collections import defaultdict
from typing import NamedTuple

import pytest
from inspect_ai import Task
from inspect_ai.agent import as_solver
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, GenerateConfig, execute_tools, get_model
from inspect_ai.solver import solver
from inspect_ai.tool import ToolDef, ToolInfo
from inspect_ai.util import Store
from openai import AsyncOpenAI

from openrca_inspect import analyst, openrca_score
from openrca_inspect.agents.coding.programs import Program
from openrca_inspect.agents.coding.solver import run_program
from openrca_inspect.backends.calls import Link
from openrca_inspect.backends.tools import python
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.training import Episode
from testbed.model_server import NO_CHOICES, Raw, Said, question_of, served
from testbed.support import cases_of, py, run, score_of
from tests.agent_support import first_answer

_FILTERED = {"finish_reason": "content_filter", "message": {"role": "assistant", "content": ""}}
STALLS = ["empty", "only reasoning", "cut in reasoning", "cut in tags", "call as text", "cut call"]
CALLS = ["call", "call with draft"]
ANSWERS = ["right", "wrong", "cut answer"]
# A message alone does not show what these are, or what they mean for those that follow.
NEED_FINISH_REASON = ["filtered", "call after lone tag", "cut with no tags"]


def replies_by_name(right):
    return {
        "empty": Said(),
        "only reasoning": Said(reasoning=right),
        "cut in reasoning": Said(reasoning=right, cut_off=True),
        "cut in tags": Said(f"<think>{right}", cut_off=True),
        "call as text": Said('<tool_call>{"name": "python", "arguments": {}}</tool_call>'),
        "cut call": Said('<tool_call>{"name": "pyt', cut_off=True),
        "call": Said(calls=[py("1")]),
        "call with draft": Said(right, calls=[py("1")]),
        "right": Said(right),
        "wrong": Said(f"<think>{right}</think>I do not know."),
        "cut answer": Said(right[:20], cut_off=True),
        "filtered": Raw(200, NO_CHOICES.body | {"choices": [_FILTERED | {"index": 0}]}),
        "call after lone tag": Said("Hm.</think>", calls=[py("1")]),
        "cut with no tags": Said(right, cut_off=True),
    }


class Game(NamedTuple):
    max_turns: int
    replies: list[str]
    """The last one repeats."""


class Result(NamedTuple):
    score: float
    requests: int
    cells_run: int
    was_forced: bool


def plain_program(answer, seconds):
    """Like a coding agent's program, it runs tool calls and ends at a reply that has none."""
    tool = ToolDef(python())
    tools = [ToolInfo(name=tool.name, description=tool.description, parameters=tool.parameters)]

    async def converse(state):
        while True:
            sent = list(state.messages)
            state.output = await answer(get_model(), sent, tools, "auto", GenerateConfig())
            state.messages.append(state.output.message)
            if not state.output.message.tool_calls:
                return state
            state.messages += (await execute_tools(state.messages, [tool])).messages

    return converse


@solver
def coding_program():
    async def solve(state, generate):
        await run_program(Program("plain", plain_program), state, set())
        return state

    return solve


@solver
def without_a_sandbox(games):
    async def solve(state, generate):
        sample = state.store_as(OpenRCA)
        sample.system = "Bank"
        sample.telemetry = "none"
        sample.max_turns = games[int(state.input_text)].max_turns
        state.messages.insert(0, ChatMessageSystem(content="Find the cause."))
        return state

    return solve


class Table:
    """Plays games through each path, with a real client and a server on loopback."""

    def __init__(self, server, data_dir):
        self.server = server
        self.case = cases_of(data_dir, "bank")[0]
        self.replies = replies_by_name(first_answer(data_dir))

    async def call_kernel(self, tool, text):
        if tool == "python":
            self.cells_run[int(text)] += 1
        return "It ran."

    def deal(self, games):
        self.requests = defaultdict(int)
        self.cells_run = defaultdict(int)

        def script(request):
            number = int(question_of(request))
            names = games[number].replies
            reply = self.replies[names[min(self.requests[number], len(names) - 1)]]
            self.requests[number] += 1
            if isinstance(reply, Said) and reply.calls:
                return Said(reply.text, calls=[py(str(number))])
            return reply

        self.server.script = script

    def result(self, number, score, was_forced):
        assert self.server.invalid == []
        return Result(score, self.requests[number], self.cells_run[number], was_forced)

    def evaluate(self, games, agent):
        self.deal(games)
        labels = {"system": "Bank", "difficulty": "easy", "window": "one"}
        points = self.case.question.scoring_points
        dataset = [Sample(str(n), target=points, metadata=labels) for n in range(len(games))]
        task = Task(dataset, setup=without_a_sandbox(games), solver=agent, scorer=openrca_score())
        results = []
        for number, sample in enumerate(run(task, served()).samples):
            assert not sample.error, sample.error.traceback
            score = score_of(sample)
            forced = score.metadata["forced_answer"]
            results.append(self.result(number, score.value["score"], forced))
        return results

    def train(self, games, passes_finish_reason):
        self.deal(games)

        async def play(client, number):
            sample = OpenRCA(store=Store(), max_turns=games[number].max_turns)
            opening = [{"role": "user", "content": str(number)}]
            episode = Episode(self.case, opening, "official", Link(sample, None), None)
            while not episode.done:
                reply = await client.chat.completions.create(model="m", messages=episode.messages)
                (choice,) = reply.choices
                reason = choice.finish_reason if passes_finish_reason else None
                following = await episode.step(choice.message, reason)
                # This server refuses an empty message.
                said = choice.message.to_dict() | {"content": choice.message.content or "(none)"}
                episode.messages += [said, *following]
            return self.result(number, episode.grade(episode.answer).score, episode.out_of_turns)

        async def play_all():
            async with AsyncOpenAI() as client:
                return [await play(client, number) for number in range(len(games))]

        return asyncio.run(play_all())


@pytest.fixture
def table(model_server, generated, monkeypatch):
    table = Table(model_server, generated)
    monkeypatch.setattr("openrca_inspect.backends.tools.call_kernel", table.call_kernel)
    monkeypatch.setattr("openrca_inspect.agents.coding.solver.call_kernel", table.call_kernel)
    return table


def test_every_path_gives_the_expected_result(table):
    games, expected = zip(
        (Game(9, [*["cut in reasoning"] * 3, "right"]), Result(1, 4, 0, True)),
        (Game(9, [*["cut in tags"] * 3, "right"]), Result(1, 4, 0, True)),
        (Game(1, ["call", "call", "right"]), Result(1, 3, 1, True)),
        (Game(1, ["call", "call", "call", "right"]), Result(0, 3, 1, True)),
        (Game(9, ["cut in reasoning"]), Result(0, 5, 0, True)),
        (Game(9, ["empty", "empty", "call", "empty", "right"]), Result(1, 5, 1, False)),
        (Game(9, [*["cut call"] * 4, "call", "right"]), Result(1, 6, 1, False)),
        (Game(0, ["empty", "right"]), Result(1, 2, 0, True)),
        (Game(9, ["cut answer", "right"]), Result(0, 1, 0, False)),
        strict=True,
    )
    assert table.evaluate(games, as_solver(analyst())) == list(expected)
    assert table.evaluate(games, coding_program()) == list(expected)
    assert table.train(games, passes_finish_reason=True) == list(expected)
    assert table.train(games, passes_finish_reason=False) == list(expected)


@pytest.mark.slow
def test_any_replies_give_the_same_result_on_every_path(table):
    rng = random.Random(0)

    def draw_game(names):
        return Game(rng.randrange(7), [*rng.choices(names, k=rng.randrange(1, 8)), "right"])

    plain_names = STALLS * 2 + CALLS * 3 + ANSWERS
    plain_games = [draw_game(plain_names) for _ in range(20)]
    games = plain_games + [draw_game(plain_names + NEED_FINISH_REASON * 5) for _ in range(20)]

    evaluated = table.evaluate(games, as_solver(analyst()))
    assert table.evaluate(games, coding_program()) == evaluated
    assert table.train(games, passes_finish_reason=True) == evaluated
    assert table.train(plain_games, passes_finish_reason=False) == evaluated[:20]
    endings = {(result.score, result.was_forced) for result in evaluated}
    assert endings == {(0, False), (0, True), (1, False), (1, True)}
