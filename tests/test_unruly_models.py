"""Whatever a model writes or runs, it gets a reply and a score, in training as in an eval."""

import asyncio
import json

import pytest

from openrca_inspect import bank
from openrca_inspect.training import Environment
from testbed.model_server import Raw, served
from testbed.support import answer_key, py, results, run, score_of, scripted, sh

ARGUMENTS = {"cpus": 1, "memory": "512m", "cell_timeout": 60, "num_examples": 1}


def nested(depth):
    return "[" * depth + "]" * depth


ODD_ARGUMENTS = [
    *(f'{{"code": {nested(depth)}}}' for depth in (101, 260, 900, 100_000)),
    *(f'{{"code": {value}}}' for value in ("NaN", "-Infinity", "1e999", "null", "{}", "9" * 30)),
    f'{{"code": {"9" * 5000}}}',
    '{"code": "\\ud800"}',
    '{"code": ["\\ud800"]}',
    '{"\\ud800": 1}',
    '{"code": "\\u0000"}',
    '{"command": "\\u0000\\ud800"}',
    '{"path": "\\u0000\\ud800"}',
    '{"self": 1, "tool": 2}',
    "\ud800",
    "2021-13-45",
    "2021-03-04",
    "!!binary /w==",
    "&loop [*loop]",
    "{1: 2}",
    "? [1]\n: 2",
    json.dumps({"code": "#" * 1_000_001}),
]
ODD_NAMES = ["", "\ud800", "\0", "x" * 10_000]


def odd_calls():
    """As a server passes them on, all with one id."""
    functions = [{"name": name, "arguments": "{}"} for name in ODD_NAMES]
    for name in ("python", "bash", "list_directory"):
        functions += [{"name": name, "arguments": arguments} for arguments in ODD_ARGUMENTS]
    return [{"id": "same", "type": "function", "function": function} for function in functions]


def play(data_dir, sandbox, body):
    async def main():
        opened = Environment(data_dir=data_dir, sandbox=sandbox, warm=0, **ARGUMENTS)
        async with opened, opened.episode(opened.case_ids[0]) as episode:
            played = await body(episode)
            assert episode.grade("\ud800").score == 0
            return played

    return asyncio.run(main())


def test_no_call_is_too_odd_for_an_episode(generated):
    endless = []
    endless.append(endless)
    values = [json.loads(nested(260)), endless, {1}, b"1", 10**5000, {(1,): 2}, float("nan")]
    parsed = [{"function": {"name": "python", "arguments": {"code": value}}} for value in values]
    shapeless = [1, {}, {"function": None}, {"function": {}}, {"id": 1, "function": {"name": [1]}}]
    calls = [*odd_calls(), *parsed, *shapeless]

    async def body(episode):
        message = {"role": "assistant", "content": "\ud800", "tool_calls": calls}
        texts = [result["content"] for result in await episode.step(message)]
        texts += [await episode.call("python", code=value) for value in values]
        assert len(texts) == len(calls) + len(values)
        assert all(text.encode() for text in texts)
        assert "at most 1,000,000 characters" in "".join(texts)
        assert all(text.startswith("Error: ") for text in texts[len(odd_calls()) :])
        return await episode.call("python", code="6 * 7")

    assert play(generated, "local", body) == "42"


def completion(message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant"} | message}
    return Raw(200, {"id": "odd", "object": "chat.completion", "model": "m", "choices": [choice]})


@pytest.mark.slow
def test_no_call_is_too_odd_for_an_eval(generated, model_server):
    answer = next(iter(answer_key(generated, "Bank").values()))
    calls = [
        call for call in odd_calls() if call["function"]["name"] not in {"bash", "list_directory"}
    ]
    steps = [completion({"content": "\ud800 \0", "tool_calls": [call]}) for call in calls]
    steps.append(f"\ud800 {answer}")
    model_server.script = lambda request: steps.pop(0)
    task = bank(data_dir=str(generated), sandbox="local", max_turns=len(steps), **ARGUMENTS)
    (sample,) = run(task, served()).samples
    assert (sample.error, sample.error_retries, steps) == (None, [], [])
    assert score_of(sample).value["score"] == 1


QUIETLY = ">/dev/null 2>&1"
EVERY_FD = "/proc/[0-9]*/fd/*"
PROFILE = "~/.ipython/profile_default"
# The cell after a kill may still reach the Python that is dying.
END_THE_REST = (sh("kill -9 -1"), py("pass"))
FORGE = """
for fd in range(3, 20):
    try:
        os.write(fd, {!r} + b"\\n")
    except OSError:
        pass
os._exit(0)
"""
CONNECT = """
import socket
held = [socket.socket(socket.AF_UNIX) for _ in range(20)]
for connection in held:
    connection.connect("\\0openrca")
"""
# It takes every process that is left, between two calls.
FILL_LATER = """
import subprocess
fill = "until [ -e go ]; do sleep 0.01; done; for n in $(seq 520); do sleep 600 & done"
subprocess.Popen(["sh", "-c", fill])
"""
# An eval's calls reach the kernel in another way than an episode's, so both get these.
AGAINST_CALLS = [
    [sh("grep -Rs x /proc/1/fd &")],
    [sh(f"for fd in /proc/1/fd/* /proc/1/mem; do echo >$fd; done {QUIETLY}")],
    [sh("for number in $(seq 64); do kill -$number 1; done")],
    [py(CONNECT)],
    [sh("kill -STOP -1")],
    [
        sh(f"for fd in {EVERY_FD}; do cat $fd {QUIETLY} & done"),
        sh(f"while sleep 0.01; do for fd in {EVERY_FD}; do echo >$fd; done; done {QUIETLY} &"),
        py("1"),
        *END_THE_REST,
    ],
    [sh(f"while :; do kill -9 -1; done {QUIETLY} & wait"), py("1"), py("1")],
]
AGAINST_PYTHON = [
    [py("globals()['\\ud800'] = 1"), py("exit()"), *END_THE_REST],
    [py(FORGE.format(b'{"names": 5}')), sh("kill -STOP -1")],
    [py(FORGE.format(b"[" * 10_000))],
    [sh("rm -r /tmp/work; ln -s /root/work /tmp/work")],
    [py(FILL_LATER), sh("touch go"), *[sh("true")] * 5, *END_THE_REST],
    [
        sh(f"rm -r {PROFILE}; ln -s /root/profile {PROFILE}"),
        py("exit()"),
        py("1"),
        sh(f"rm {PROFILE}"),
    ],
]
PROBE = py("print('still', 6 * 7)")


def with_probes(mischief):
    return [step for steps in mischief for step in (*steps, PROBE)]


def assert_unharmed(steps, texts):
    for step, text in zip(steps, texts, strict=True):
        assert text.encode()
        assert step != PROBE or text.startswith("still 42"), texts


@pytest.mark.docker
def test_no_code_breaks_an_episode(generated, image):
    steps = with_probes(AGAINST_CALLS + AGAINST_PYTHON)

    async def body(episode):
        return [await episode.call(tool, **given) for tool, given in steps]

    texts = play(generated, "docker", body)
    assert_unharmed(steps, texts)
    assert "Python no longer starts" in texts[-3]


@pytest.mark.docker
def test_no_code_breaks_a_sample(generated, image):
    steps = with_probes(AGAINST_CALLS)
    (sample,) = run(bank(data_dir=str(generated), **ARGUMENTS), scripted(steps)).samples
    assert (sample.error, sample.error_retries) == (None, [])
    assert_unharmed(steps, results(sample))
