"""TRL's real asynchronous rollout worker against a scripted server on loopback.

It needs the extra `trl`, and downloads a tokenizer: pytest tests/live_trl.py
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
from accelerate import PartialState
from transformers import AutoTokenizer
from trl import AsyncGRPOConfig
from trl.chat_template_utils import qwen2_5_chat_template
from trl.trainer.async_grpo_trainer import AsyncRolloutWorker

from openrca_inspect.training.trl import EnvironmentFactory, openrca_score
from testbed.support import answer_key, containers_of, wait_for

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CALL = '<tool_call>\n{"name": "python", "arguments": {"code": "6 * 7"}}\n</tool_call>'


def scripted_vllm(tokenizer, answer):
    """It calls a tool, and then gives the right answer every other time."""
    answers = count()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = CALL
            if "<tool_response>\n42" in tokenizer.decode(request["prompt"]):
                text = answer if next(answers) % 2 else "I do not know."
            tokens = tokenizer.encode(text + tokenizer.eos_token)
            logprobs = {"token_logprobs": [0.0] * len(tokens)}
            logprobs["top_logprobs"] = [{f"token_id:{token}": 0.0} for token in tokens]
            body = json.dumps({"choices": [{"token_ids": tokens, "logprobs": logprobs}]})
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


@pytest.mark.docker
def test_the_rollout_worker_gets_rewards_and_leaves_no_container(generated, monkeypatch):
    PartialState()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = qwen2_5_chat_template
    answer = next(iter(answer_key(generated, "Bank").values()))
    arguments = {"systems": "Bank", "num_examples": 1, "cpus": 1, "memory": "512m"}
    with (
        scripted_vllm(tokenizer, answer) as server,
        EnvironmentFactory(data_dir=generated, **arguments) as factory,
    ):
        config = AsyncGRPOConfig(
            "output",
            vllm_server_base_url=f"http://127.0.0.1:{server.server_port}",
            num_generations=2,
            max_concurrent_rollouts=2,
            use_cpu=True,
            bf16=False,
        )
        worker = AsyncRolloutWorker(
            config,
            model_name=MODEL,
            dataset=factory.dataset(),
            reward_funcs=[openrca_score],
            processing_class=tokenizer,
            eos_token_ids=[tokenizer.eos_token_id],
            environment_factory=factory,
        )
        worker.start()
        child = worker._process.pid
        try:
            samples = [worker.rollout_buffer.get(timeout=200) for _ in range(2)]
        finally:
            worker.stop()
            server.shutdown()
    assert sorted(sample.metrics["reward_trained"] for sample in samples) == [0, 1]
    assert [sample.completion[1]["content"] for sample in samples] == ["42", "42"]
    wait_for(lambda: not containers_of(child))
