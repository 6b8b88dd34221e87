"""Keeping secrets, and the paths of this machine, out of what is made to be shared."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from inspect_ai.log import EvalLog
from inspect_ai.model import ModelOutput

from openrca_inspect.backends.registry import UNISOLATED
from openrca_inspect.backends.settings import SANDBOX_DATA_DIR
from openrca_inspect.results.reading.error_summaries import WITHHELD
from openrca_inspect.results.reading.log_files import provenance
from openrca_inspect.results.reading.log_locations import is_remote, shown_url
from openrca_inspect.scoring.scorer import is_server_error

HIDDEN = "[hidden]"
_ARGUMENTS = {
    *("task_args", "solver_args", "model_args", "model_roles", "model_generate_config", "metadata"),
    "model_base_url",
}
_SERVER_ERROR = f"[The server answered with an error. {WITHHELD}]"
_SHORTEST_QUOTE = 12
_SECRET_NAME = re.compile(
    r"secret(?!ar)|passw(?:or)?d|passphrase|credential|authorization|cookie|bearer|connection_?string"
    r"|(?:api|access|private|license|subscription|account|auth)_?key"
    r"|(?:api|access|auth|session|refresh|hf|hub|github|security)_?token(?!iz|s)"
    r"|(?:^|_)(?:auth|pwd|pass|dsn|headers?)$|^(?:key|token)$"
)
# `judge_key` may be a secret and `sort_key` a setting, so the value is hidden and still told apart.
_DOUBTFUL_NAME = re.compile(r"(?:^|_)(?:keys?|token|auth|pat|sig|signature)(?:_|$)")
# A word also starts after a line break within JSON or a repr, and after a terminal's colour.
_AFTER_ESCAPE = r"(?<=\\[nrt])|(?<=\[\dm)|(?<=[\[;]\d\dm)"
_TOKEN = re.compile(
    rf"(?=[shgxpAe])(?:\b|{_AFTER_ESCAPE})"
    r"(?:(?:sk-|hf_|gsk_|xai-|gh[pousr]_|github_pat_|glpat-|pplx-|AIza)(?=[A-Za-z_-]{0,99}+[\d*])"
    r"[\w*-]{20,}+|(?:AKIA|ASIA)[A-Z\d]{16}\b|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+)"
    r"|(?<=\bBearer )[\w.~+/=-]{8,}+|(?<=://)[^\s/@\"']{1,256}+(?=@)"
)
# In telemetry, one this short could be the name of a component.
_SHORT_TOKEN = re.compile(r"(?<![\w/-])sk-[\w*-]{4,}+")
# Any parameter of an address can be a key, whatever it is called.
_URL_QUERY = re.compile(r"""(?P<address>://[^\s?#"']{1,2000}+)[?#](?P<query>[^\s"'\[][^\s"']*+)""")
# So can a part of its path, at some gateways. This matches only a setting that is an address.
_URL_PATH = re.compile(r"^(?P<host>https?://[^\s/?#]++)/(?!…)(?P<path>[^\s?#]++)(?=$|\?)")
_USUAL_PATH = re.compile(r"(?:(?:v\d|api|openai|chat|completions)(?:/|$))+")
_ASSIGNMENT = re.compile(
    r"""(?P<name>(?<![\w-])[\w-]{3,40}+)["']?[ ]?[=:][ ]?["']?(?P<value>[^\s&?"',;{}\[\]]++)"""
)
_PART = r"""[^\s/\\"'`,;:<>|()\[\]{}]++"""
_START = rf"(?:(?<![\w/\\.~…}})\]*-])|{_AFTER_ESCAPE})"
_ROOT = rf"(?:file://)?(?:~|\.\.|[A-Za-z]:)?(?:[/\\]{_PART})"
_QUOTED_PATH = r"""(?<=["'])(?:/|[A-Za-z]:\\)[^"'\n/\\][^"'\n]{0,1000}+(?=["'])"""
_ANY_PATH = re.compile(rf"{_QUOTED_PATH}|(?:…|{_START}){_ROOT}(?:[/\\]{_PART})++")
_WHOLE_PATH = re.compile(r"(?:file://)?(?:~|\.\.|[A-Za-z]:)?[/\\][^\n]{1,1000}")
# In a transcript, most that looks like a path is the sandbox's, or telemetry.
_HOST_PATH = re.compile(
    rf"(?=/){_START}(?:/(?:home|Users)/{_PART}|/root(?![\w.-])"
    rf"|(?:/{_PART}){{1,30}}(?=/site-packages/|/bin/python|/openrca_inspect/))|(?<=PATH=)\S++"
)


def shown_path(path: str | Path) -> str:
    """A file as it is named from the working folder or, if it lies elsewhere, its name alone."""
    if is_remote(path):
        return shown_url(str(path))
    whole, here = Path(path).absolute(), Path.cwd()
    # Above the home folder, the way down would give the user's name.
    is_inside = whole.is_relative_to(here) and here not in Path.home().parents
    is_typed = not Path(path).is_absolute()
    if ".." in whole.parts or not (is_inside or is_typed):
        return whole.name
    return whole.relative_to(here).as_posix()


@lru_cache(maxsize=1024)
def is_secret(name: object) -> bool:
    return bool(_SECRET_NAME.search(_words(name)))


def _is_too_short_for_a_secret(value: object) -> bool:
    """Such as `pass=2` in a run's metadata, which tells it from another run."""
    return isinstance(value, int | float) and abs(value) < 100_000


class SettingsRedactor:
    """Knows the secrets among a run's arguments, which are any JSON value."""

    def __init__(self, arguments: Any) -> None:
        # A placeholder such as EMPTY or ollama would be found in innocent text.
        secrets = {
            secret
            for secret in _secrets(arguments)
            if len(secret) >= 12 or (len(secret) >= 6 and not secret.isalpha())
        }
        self._known = sorted(secrets, key=len, reverse=True)

    def setting(self, value: Any) -> Any:
        """An argument as it can be shown. Values that differ, other than in secrets, still do."""
        if isinstance(value, Mapping):
            return {
                self.setting(name): _hidden(inner)
                if _is_doubtful(name, inner)
                else self.setting(inner)
                for name, inner in value.items()
                if _is_too_short_for_a_secret(inner) or not is_secret(name)
            }
        if isinstance(value, list | tuple):
            return list(map(self.setting, value))
        if not isinstance(value, str):
            return value
        text = _URL_PATH.sub(_without_path, _URL_QUERY.sub(_without_query, value))
        text = _without_likely_secrets(self._without_secrets(text))
        if _WHOLE_PATH.fullmatch(text):
            # A solver's file is followed by its name.
            file, at, name = text.rpartition("@") if ".py@" in text else (text, "", "")
            return f"{_short_path(file)}{at}{name}"
        return _ANY_PATH.sub(lambda path: _short_path(path[0]), text)

    def model(self, name: str) -> str:
        """Local weights are named by their path, as in `vllm//checkpoints/final`."""
        provider, slash, rest = name.partition("/")
        return f"{provider}{slash}{self.setting(rest)}"

    def _without_secrets(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, HIDDEN)
        return _TOKEN.sub(HIDDEN, text)


class Redactor(SettingsRedactor):
    """Knows the secrets and folders that one log's header names."""

    def __init__(self, header: EvalLog) -> None:
        spec = header.eval
        arguments = [
            spec.model_dump(mode="json", include=_ARGUMENTS, fallback=str),
            header.plan.model_dump(mode="json", fallback=str),
        ]
        super().__init__(arguments)
        inside = str(spec.task_args.get("sandbox_data_dir", ""))
        folders = [provenance(header).get("data", {}).get("data_dir", "")]
        folders += [Path(header.location).absolute().parent, Path.cwd(), Path.home()]
        self._is_local = provenance(header).get("protocol", {}).get("sandbox") in UNISOLATED
        self._folders = [
            (folder, re.compile(rf"{_START}{re.escape(folder)}(?![\w-])"))
            for folder in sorted(map(str, folders), key=len, reverse=True)
            if folder.count("/") > 1 and not inside.startswith(folder)
        ]
        roles = (
            given if isinstance(given, list) else [given]
            for given in (spec.model_roles or {}).values()
        )
        names = [spec.model, *(role.model for given in roles for role in given)]
        weights = (name.partition("/")[2] for name in names)
        self._models = {path: _short_path(path) for path in weights if _WHOLE_PATH.fullmatch(path)}

    def transcript(self, text: str) -> str:
        """What a model or a tool wrote. Only what is surely ours is taken out."""
        text = self._without_secrets(text)
        if "/" not in text:
            return text
        for name, shown in self._models.items():
            text = text.replace(name, shown)
        for folder, pattern in self._folders:
            if folder in text:
                text = pattern.sub("…", text)
        return _HOST_PATH.sub("…", text) if self._is_local else text

    def sample(self, content: Any, stored: Mapping[str, Any]) -> Any:
        """Any part of the `stored` sample, in the same shape. Both are JSON values."""
        store = stored.get("store") or {}
        # A local sandbox is a temporary folder of the host's.
        data_dir = str(store.get("OpenRCA:data_dir") or "") if self._is_local else ""
        errors = sorted(set(_errors_given_as_replies(stored)), key=len, reverse=True)

        @cache
        def clean(text: str) -> str:
            if text.startswith("data:image/"):
                return text
            for error in errors:
                # An agent may have passed it on within a message of its own.
                if text == error or len(error) >= _SHORTEST_QUOTE:
                    text = text.replace(error, _SERVER_ERROR)
            if data_dir.count("/") > 2:
                text = text.replace(data_dir, SANDBOX_DATA_DIR)
                text = text.replace(data_dir.rpartition("/")[0], "…")
            return self.transcript(text)

        def walk(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(walk, value))
            if isinstance(value, dict):
                return {clean(key): walk(inner) for key, inner in value.items()}
            return clean(value) if isinstance(value, str) else value

        return walk(content)


def _secrets(value: Any, is_within_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            # Most headers are harmless, and their values are common words.
            is_named = is_secret(name) and not (isinstance(inner, Mapping) and "header" in name)
            is_long = _is_doubtful(name, inner) and len(str(inner)) >= 16
            yield from _secrets(inner, is_within_secret or is_named or is_long)
    elif isinstance(value, list):
        for inner in value:
            yield from _secrets(inner, is_within_secret)
    elif isinstance(value, str):
        if is_within_secret:
            yield value
        for url in _URL_QUERY.finditer(value):
            for name, given in parse_qsl(url["query"]):
                # A short one may be a date, such as an API's version.
                if is_secret(name) or len(given) >= 16:
                    yield given


def _errors_given_as_replies(sample: Mapping[str, Any]) -> Iterator[str]:
    attachments = sample.get("attachments") or {}
    calls = [event for event in sample.get("events") or () if event["event"] == "model"]
    for holder in (sample, *calls):
        output = ModelOutput.model_validate(holder.get("output") or {})
        if is_server_error(output) and output.message.text.strip():
            text = output.message.text
            yield attachments.get(text.removeprefix("attachment://"), text).strip()


def _without_query(url: re.Match[str]) -> str:
    """Parameters that are not named as secrets leave a digest, since they may choose the model."""
    parameters = parse_qsl(url["query"], keep_blank_values=True)
    return f"{url['address']}?{_hidden(dict(parameters))}"


def _without_path(url: re.Match[str]) -> str:
    if _USUAL_PATH.fullmatch(url["path"]):
        return url[0]
    return f"{url['host']}/…{_digest(url['path'].rstrip('/'))}"


def _hidden(value: Any) -> str:
    """A stand-in that differs where the value does, other than in what is named as a secret."""
    if isinstance(value, str) and value.startswith("[hidden"):
        return value
    if isinstance(value, Mapping):
        value = sorted(
            (str(name), str(inner)) for name, inner in value.items() if not is_secret(name)
        )
    return f"[hidden {_digest(value)}]" if value else HIDDEN


def _words(name: object) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", str(name)).casefold()


def _is_doubtful(name: object, value: object) -> bool:
    if name in {"default_query", "extra_query"}:
        return bool(value)
    return isinstance(value, str | list) and bool(_DOUBTFUL_NAME.search(_words(name)))


def _without_likely_secrets(text: str) -> str:
    return _ASSIGNMENT.sub(_hide_if_secret, _SHORT_TOKEN.sub(HIDDEN, text))


def _hide_if_secret(found: re.Match[str]) -> str:
    name = found["name"]
    is_hidden = is_secret(name) or _DOUBTFUL_NAME.search(_words(name))
    return found[0].removesuffix(found["value"]) + HIDDEN if is_hidden else found[0]


def _short_path(path: str) -> str:
    """Two checkpoints called `final` must not share a row, so the folder leaves a digest."""
    return f"…{_digest(path.rstrip('/'))}/{_last_name(path)}"


def _last_name(path: str) -> str:
    *above, name = re.split(r"[/\\]", path.rstrip("/\\"))
    return "~" if above[-1:] in (["home"], ["Users"]) else name


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:6]
