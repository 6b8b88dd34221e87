"""The fields of a log that a bundle holds. Whatever is not listed here is left out.

A shape says what to copy of a JSON value. It is a function of the value, or a dict with the shape
of each key to keep. A dict also stands for each item of a list.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from inspect_ai.log import EvalLog

from openrca_inspect.results.reading.error_summaries import summarise_error
from openrca_inspect.results.reading.log_labels import shown_address, shown_headers
from openrca_inspect.results.reading.redaction import Redactor
from openrca_inspect.scoring.verdict import SCORE_KEYS

Json = dict[str, Any]
Shape = Callable[[Any], Any] | Mapping[str, "Shape"]


def pick(value: Any, shape: Shape) -> Any:
    if callable(shape):
        return shape(value)
    if isinstance(value, list):
        return [pick(item, shape) for item in value]
    return {
        key: None if inner is None else pick(inner, shape[key])
        for key, inner in value.items()
        if key in shape
    }


def _as_it_is(value: Any) -> Any:
    return value


def _whole(names: str) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), _as_it_is)


def _is_figure(value: Any) -> bool:
    if isinstance(value, dict):
        return all(key.isidentifier() and _is_figure(inner) for key, inner in value.items())
    return isinstance(value, int | float)


def _figures_and(names: str, prefix: str = "") -> Callable[[Json], Json]:
    """Numbers and flags, which hold no secret, and the named keys."""
    named = {prefix + name for name in names.split()}

    def keep(values: Json) -> Json:
        return {
            key: value
            for key, value in values.items()
            if key in named or (key.startswith(prefix) and _is_figure(value))
        }

    return keep


def _error(error: Json) -> Json:
    summary = summarise_error(error["message"])
    # The viewer shows the traceback, and not the message.
    return dict.fromkeys(("message", "traceback", "traceback_ansi"), summary)


def _content(content: str | list[Json]) -> str | list[Json]:
    if isinstance(content, str):
        return content
    return [pick(part, _PARTS[part["type"]]) for part in content if part["type"] in _PARTS]


def _phase(internal: Any) -> Json | None:
    """It tells commentary from the answer."""
    return pick(internal, _whole("message_phase")) if isinstance(internal, dict) else None


def _result(result: Any) -> Any:
    """A tool returns a plain value, one part or a list of them."""
    if isinstance(result, dict):
        return _content([result])
    return _content(result) if isinstance(result, list) else result


def _score(score: Json, scorer: str) -> Json:
    """Ours say only what follows from the answer. Another may quote a grader's error."""
    has_our_keys = isinstance(score["value"], dict) and score["value"].keys() >= set(SCORE_KEYS)
    is_ours = has_our_keys or scorer.rpartition("/")[2].startswith("openrca_")
    picked: Json = pick(score, _OUR_SCORE if is_ours else _whole("value"))
    return picked


def _scores(scores: Json) -> Json:
    return {scorer: _score(score, scorer) for scorer, score in scores.items()}


_OUR_SCORE = _whole("value answer explanation reason metadata")
_PARTS = {
    "text": _whole("type text refusal") | {"internal": _phase},
    "reasoning": _whole("type reasoning summary redacted"),
    "image": _whole("type image detail"),
}
# What the model read, since a tool's error goes to it.
_TOOL_ERROR = _whole("type message")
_MESSAGE: dict[str, Shape] = _whole("id role source tool_call_id function") | {
    "content": _content,
    "tool_calls": _whole("id function arguments parse_error view type"),
    "error": _TOOL_ERROR,
}
# Its `model` is left out: a server may give the path of its weights there.
_OUTPUT: dict[str, Shape] = _whole("completion usage time") | {
    "choices": _whole("stop_reason") | {"message": _MESSAGE}
}
_CASE: dict[str, Shape] = _whole("id epoch input target") | {
    "metadata": _figures_and(
        "system task_index difficulty day split window window_start timezone excerpt agent_version"
    )
}
_STORE = _figures_and(
    "backend case_id system offset telemetry libraries absent_tables asked forced_by", "OpenRCA:"
)
_EVERY_EVENT = _whole("event uuid span_id timestamp working_start pending completed working_time")
_RUN_CONFIG = _figures_and("limit sample_id epochs_reducer token_limit_type")


class SharedFields:
    """The shapes of one log's header, summaries and samples."""

    def __init__(self, header: EvalLog, redactor: Redactor) -> None:
        address = partial(shown_address, redactor=redactor)

        def by_model(usage: Json) -> Json:
            return {redactor.model(name): used for name, used in usage.items()}

        def settings(names: str) -> dict[str, Shape]:
            return dict.fromkeys(names.split(), redactor.setting)

        def roles(given: Json) -> Json:
            role: dict[str, Shape] = {
                **settings("config args"),
                "base_url": address,
                "model": redactor.model,
            }
            return {name: pick(models, role) for name, models in given.items()}

        def metadata(given: Json) -> Json:
            shown: Json = redactor.setting(given)
            # Their keys are the names of components and columns, such as auth, and no secrets.
            for key in given.get("openrca", {}).keys() & {"description", "disguises"}:
                shown["openrca"][key] = given["openrca"][key]
            if headers := shown_headers(header):
                shown.setdefault("openrca", {})["headers"] = headers
            return shown

        usage: dict[str, Shape] = _whole("role_usage") | {"model_usage": by_model}
        # What the user typed tells the runs of a report apart, so it stays, less its secrets.
        spec: Shape = {
            **_whole("eval_set_id eval_id run_id created task_id task_version packages viewer"),
            **settings("task task_display_name task_registry_name task_args task_args_passed"),
            **settings("solver solver_args solver_args_passed tags"),
            **settings("model_generate_config model_args"),
            "model_base_url": address,
            **settings("scorers metrics headline_metric"),
            "metadata": metadata,
            "dataset": _whole("name samples sample_ids shuffled"),
            "sandbox": _whole("type"),
            "model": redactor.model,
            "model_roles": roles,
            "config": _RUN_CONFIG,
        }
        results: Shape = _whole("total_samples completed_samples logged_samples headline") | {
            "scores": _whole("name scorer reducer scored_samples unscored_samples metrics")
        }
        self.header: Shape = {
            **_whole("version status invalidated total_samples"),
            **settings("tags"),
            "metadata": metadata,
            "eval": spec,
            "plan": settings("name config") | {"steps": settings("solver params params_passed")},
            "results": results,
            "stats": _whole("started_at completed_at") | usage,
            "error": _error,
        }
        progress: dict[str, Shape] = {
            **_CASE,
            **usage,
            **_whole("uuid started_at completed_at total_time working_time turn_count"),
            **_whole("token_limit token_limit_type token_limit_usage message_limit time_limit"),
            "scores": _scores,
        }
        self.summary: Shape = {
            **progress,
            **_whole("limit retries completed message_count"),
            "error": summarise_error,
        }
        self.sample: Shape = {
            **progress,
            "messages": _MESSAGE,
            "output": _OUTPUT,
            "store": _STORE,
            "events": self._events,
            "events_data": lambda pools: {
                "messages": pick(pools["messages"], _MESSAGE),
                "calls": [],
            },
            "limit": _whole("type limit"),
            "error": _error,
            "error_retries": lambda errors: list(map(_error, errors)),
        }
        self._event_shapes: dict[str, dict[str, Shape]] = {
            "sample_init": {"sample": _CASE},
            "sample_limit": _whole("type limit"),
            "span_begin": _whole("id parent_id type name"),
            "span_end": _whole("id"),
            "model": {
                **_whole("role input_refs tool_choice retries cache"),
                **settings("config"),
                "model": redactor.model,
                "input": _MESSAGE,
                "tools": _whole("name description parameters"),
                "output": _OUTPUT,
                "error": summarise_error,
            },
            "tool": {
                **_whole("type id function arguments view truncated failed message_id"),
                **_whole("agent agent_span_id"),
                "result": _result,
                "error": _TOOL_ERROR,
            },
            "compaction": _whole("type role tokens_before tokens_after"),
            "info": _whole("source data"),
            "score": _whole("target intermediate scorer"),
            "error": {"error": _error},
        }

    def _events(self, events: list[Json]) -> list[Json]:
        kept = []
        for event in events:
            kind = event["event"]
            is_foreign_note = kind == "info" and event.get("source") != "openrca"
            if kind not in self._event_shapes or is_foreign_note:
                continue
            copy = pick(event, _EVERY_EVENT | self._event_shapes[kind])
            if kind == "score":
                copy["score"] = _score(event["score"], event.get("scorer") or "")
            elif kind == "sample_limit":
                copy["message"] = f"The sample reached its {event['type']} limit."
            kept.append(copy)
        return kept
