"""One GRPO step on OpenRCA episodes, small enough for a CPU.

    openrca synth data --systems Telecom --cases 36 --size tiny
    python examples/grpo_step.py data

SmolLM2-135M-Instruct can neither call a tool nor write an answer, so all its rewards would be 0
and its gradient too. A few supervised steps first teach it both forms, with answers that are not
taken from any label. A model that can use tools needs only `reinforce`.
"""

import argparse
import asyncio
import json
import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback
from transformers.utils import get_json_schema
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer
from trl.chat_template_utils import qwen2_5_chat_template

from openrca_inspect.training.trl import EnvironmentFactory, openrca_score

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REASONS = ["CPU fault", "network delay", "network loss", "db connection limit", "db close"]
# The built-in prompt is several times as long, which a CPU would feel.
PROMPT = f"Find the reason for the failure. It is one of: {', '.join(REASONS)}."
ON_THE_CPU = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False}
QUIET = {"report_to": "none", "save_strategy": "no", "logging_steps": 1, "disable_tqdm": True}


class StopOnceItLearns(TrainerCallback):
    """A group whose rewards are all the same has no gradient, so another is drawn."""

    def on_log(self, args, state, control, logs=None, **_):
        if logs.get("grad_norm"):
            control.should_training_stop = True


def reinforce(model, tokenizer, factory, dataset, folder):
    config = GRPOConfig(
        folder,
        max_steps=8,
        num_generations=8,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=4,
        max_completion_length=96,
        max_tool_calling_iterations=factory.environment.max_turns,
        log_completions=True,
        **ON_THE_CPU,
        **QUIET,
    )
    trainer = GRPOTrainer(
        model,
        processing_class=tokenizer,
        args=config,
        train_dataset=dataset,
        environment_factory=factory,
        reward_funcs=openrca_score,
        callbacks=[StopOnceItLearns()],
    )
    trainer.train()
    return [logs for logs in trainer.state.log_history if "reward" in logs][-1]


def teach_the_forms(model, tokenizer, factory, dataset, folder):
    rollout, rows = factory(), []
    call = {"type": "function", "function": {"name": "list_directory", "arguments": {"path": "."}}}
    rollout.reset(**dataset[0])
    listing = asyncio.run(rollout.list_directory())
    tools = list(map(get_json_schema, (rollout.bash, rollout.list_directory, rollout.python)))
    for reason, row in zip(REASONS * 4, cycle(dataset), strict=False):
        turns = [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": listing},
            {"role": "assistant", "content": json.dumps({"1": {"root cause reason": reason}})},
        ]
        rows.append({"messages": row["prompt"] + turns, "tools": json.dumps(tools)})
    config = SFTConfig(
        folder,
        num_train_epochs=1,
        per_device_train_batch_size=1,
        learning_rate=3e-4,
        assistant_only_loss=True,
        train_sampling_strategy="sequential",
        **ON_THE_CPU,
        **QUIET,
    )
    lessons = Dataset.from_list(rows, on_mixed_types="use_json")
    SFTTrainer(model, processing_class=tokenizer, args=config, train_dataset=lessons).train()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_dir")
    parser.add_argument("--sandbox", default="docker")
    arguments = parser.parse_args()

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    # Its own template has no place for tools. This one uses the same special tokens.
    tokenizer.chat_template = qwen2_5_chat_template

    with TemporaryDirectory() as folder:
        (prompt := Path(folder, "prompt.md")).write_text(PROMPT, encoding="utf-8")
        task = {"systems": "Telecom", "max_turns": 2, "memory": "1g", "cpus": 1}
        with EnvironmentFactory(**vars(arguments), **task, system_prompt=prompt) as factory:
            # These ask only for the reason of one failure, so some guesses earn a reward.
            dataset = factory.dataset().filter(
                lambda row: (row["task_index"], row["failures"]) == ("task_2", 1)
            )
            if not dataset:
                parser.error("No training case asks only for one failure's reason. Generate more.")
            teach_the_forms(model, tokenizer, factory, dataset, folder)
            before = [weights.detach().clone() for weights in model.parameters()]
            step = reinforce(model, tokenizer, factory, dataset, folder)

    changed = sum(not old.equal(new) for old, new in zip(before, model.parameters(), strict=True))
    for name in ("step", "tools/call_frequency", "tools/failure_frequency", "reward", "grad_norm"):
        print(f"{name}: {step[name]:.3g}")
    print(f"The step changed {changed} of {len(before)} weight tensors.")
    # A gradient of NaN fails this too.
    if not (changed and step["grad_norm"] > 0):
        sys.exit("Nothing was trained, as no group's rewards gave a gradient.")


if __name__ == "__main__":
    main()
