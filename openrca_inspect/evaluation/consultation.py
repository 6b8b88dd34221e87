"""Asking a model about a diagnosis. The turn loop needs an eval, so this runs one of one sample."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from dotenv import find_dotenv, load_dotenv
from inspect_ai import Task
from inspect_ai import eval as run_eval
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSample
from inspect_ai.model import GenerateConfig, Model, ModelOutput, get_model
from inspect_ai.solver import Generate, Solver, TaskState, solver

from openrca_inspect.addresses import safe_address
from openrca_inspect.agents.incident_investigator import Investigation
from openrca_inspect.agents.served.model import ServerFault, overflowed
from openrca_inspect.agents.served.refusals import refusal_in
from openrca_inspect.agents.served.stalls import stall_in
from openrca_inspect.evaluation.inspect_errors import message_of
from openrca_inspect.evidence.diagnosis import Diagnosis
from openrca_inspect.evidence.opinion import Opinion, read_opinion
from openrca_inspect.evidence.plain_text import clipped
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.sample_store import FORCED_BECAUSE, OpenRCA

# Inspect would retry and wait for ever, and here someone waits for the answer.
MOST_RETRIES = 1
MOST_MINUTES = 15
_ERROR_ROOM = 900
_SHORTEST_KEY = 8
_SERVE_MORE = "Serve a larger context, as docs/open-models.md describes."


def consult(
    diagnosis: Diagnosis,
    name: str,
    base_url: str | None,
    model_args: dict[str, Any],
    say: Callable[[str], None],
) -> Opinion:
    """The model's opinion. If it gives none, for whatever reason, the opinion's `error` says why.

    Args:
        diagnosis: The engine's, with all its suspects.
        name: The model's, as Inspect takes it.
        base_url: Its server, if that is not the provider's usual one.
        model_args: For the provider's client.
        say: Tells the user what will be sent, before it is.
    """
    # `inspect eval` takes keys from this file too.
    load_dotenv(find_dotenv(usecwd=True))
    secrets = [base_url, model_args.get("api_key")]
    try:
        config = GenerateConfig(max_retries=MOST_RETRIES)
        model = get_model(name, config=config, base_url=base_url, memoize=False, **model_args)
        secrets += [model.api.base_url, model.api.api_key]
        if model.api.base_url and "://" not in model.api.base_url:
            raise OpenRCAError("Its base URL must begin with http:// or https://.")
        say(
            f"Asking {_whereabouts(model)}. It is sent the suspects' evidence, and the names, "
            "values and log lines that it looks up."
        )
        return _investigate(diagnosis, name, model)
    except KeyboardInterrupt:
        return Opinion(name, error="It was interrupted.")
    except Exception as error:
        message = message_of(error)
        for secret in secrets:
            if isinstance(secret, str) and len(secret) >= _SHORTEST_KEY:
                message = message.replace(secret, "[hidden]")
        return Opinion(name, error=clipped(message, _ERROR_ROOM))


def _investigate(diagnosis: Diagnosis, name: str, model: Model) -> Opinion:
    investigation = Investigation(diagnosis)
    sample = _run_sample(investigation, model)
    reply = sample.output
    if sample.limit:
        raise OpenRCAError(f"It gave no answer within {MOST_MINUTES} minutes.")
    _refuse_non_answer(reply)
    return replace(
        read_opinion(name, reply.completion, investigation.sources, diagnosis),
        notes=tuple(_notes(reply, sample.store_as(OpenRCA))),
        look_ups=investigation.look_ups,
        tokens=sum(usage.total_tokens for usage in sample.model_usage.values()),
    )


def _run_sample(investigation: Investigation, model: Model) -> EvalSample:
    errors: list[Exception] = []

    @solver
    def investigate() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            try:
                state.output = await investigation.run()
            except Exception as error:
                # The log would keep only its text, and not its cause.
                errors.append(error)
            return state

        return solve

    logs = run_eval(
        Task([Sample("Diagnose the incident.", id="incident")], solver=investigate()),
        model=model,
        time_limit=MOST_MINUTES * 60,
        # The log holds the user's telemetry. In memory, not even a kill leaves it behind.
        log_dir="memory://openrca-diagnose",
        log_realtime=False,
        log_level="critical",
        display="none",
        ctl_server=False,
    )
    if errors:
        raise _explained(errors[0], model)
    if not logs or logs[0].status == "cancelled":
        raise KeyboardInterrupt
    if logs[0].error:
        raise OpenRCAError(logs[0].error.message)
    return (logs[0].samples or [])[0]


def _explained(error: Exception, model: Model) -> Exception:
    """A client's error, in words that name the fix. Ours do already."""
    if isinstance(error, OpenRCAError | ServerFault):
        return error
    refusal = refusal_in(error)
    if refusal:
        return OpenRCAError(f"Its server answered with status {refusal.status}: {refusal.opening}")
    # When its retries are used up, Inspect raises Tenacity's error, caused by the last one.
    if hasattr(error, "last_attempt"):
        return OpenRCAError(
            f"No call to {_whereabouts(model)} succeeded. Check the address and the server, or "
            f"try again later. The last error was: {error.__cause__}"
        )
    return OpenRCAError(f"{type(error).__name__}: {error}")


def _refuse_non_answer(reply: ModelOutput) -> None:
    if overflowed(reply):
        raise OpenRCAError(f"Its context is too small for the evidence. {_SERVE_MORE}")
    if reply.stop_reason == "content_filter":
        raise OpenRCAError("The provider's content filter stopped its reply.")
    if reply.message.tool_calls or stall_in(reply):
        raise OpenRCAError("It gave no answer in words, even when asked for one. Try another.")


def _notes(reply: ModelOutput, sample: OpenRCA) -> Iterator[str]:
    if sample.forced_answer:
        yield f"{FORCED_BECAUSE[sample.forced_by]}, so it was asked to answer."
    if reply.stop_reason == "max_tokens":
        yield "Its answer was cut off at the limit on tokens."
    if "prompt_truncated" in sample.model_events:
        yield f"Its server seems to cut the prompt, so it may have missed evidence. {_SERVE_MORE}"
    if "tool_call_as_text" in sample.model_events:
        yield "It wrote a tool call as text, which was not run. Check the server's tool parser."


def _whereabouts(model: Model) -> str:
    base_url = model.api.base_url
    return f"{model} at {safe_address(base_url)}" if base_url else str(model)
