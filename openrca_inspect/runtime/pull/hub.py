"""Talking to the Hugging Face Hub.

Its client makes the addresses, headers and errors. The requests are ours, because its listing has
no timeout, and its download checks no hash and cannot continue what an earlier one began.
"""

import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from time import sleep
from typing import Any, TypeVar
from urllib.parse import quote

from huggingface_hub import constants, errors, get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, httpx, validate_repo_id

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Origin, RemoteFile, size_on_disk
from openrca_inspect.runtime.pull.causes import lasting_cause, passing_cause, seconds_to_wait
from openrca_inspect.runtime.pull.network import named_certificates
from openrca_inspect.runtime.pull.tokens import give_up_on, usable_token

T = TypeVar("T")

# A user is waiting for a question, whereas a download may be hours into an unattended run.
_QUESTION_ATTEMPTS = 4
_DOWNLOAD_ATTEMPTS = 6


def resolve(dataset: str, revision: str) -> Origin:
    """Pin a branch or tag to its commit, so that later pulls get the same files."""
    origin = Origin(dataset, revision, revision)
    if re.fullmatch("[0-9a-f]{40}", revision):
        return origin
    commit: str = _persist(lambda: _pages(origin, "revision")[0]["sha"], origin, "its commit")
    return Origin(dataset, revision, commit)


def list_files(origin: Origin, folder: str) -> list[RemoteFile]:
    def ask() -> list[RemoteFile]:
        return [
            RemoteFile(entry["path"], entry["size"], entry.get("lfs", {}).get("oid"), entry["oid"])
            for page in _pages(origin, "tree", f"/{quote(folder, safe='')}?recursive=true")
            for entry in page
            if entry["type"] == "file"
        ]

    return _persist(ask, origin, folder)


def offers_xet(origin: Origin, file: RemoteFile) -> bool:
    def ask() -> bool:
        with _request("HEAD", _address(origin, file)) as response:
            return "X-Xet-Hash" in response.headers

    is_possible = bool(file.sha256) and not constants.HF_HUB_DISABLE_XET
    return is_possible and _persist(ask, origin, file.path, _DOWNLOAD_ATTEMPTS)


def download(origin: Origin, file: RemoteFile, part: Path) -> None:
    """Continue the file at `part` from wherever it has got to, until its hash is right."""

    def fetch() -> None:
        part.touch()
        if (start := size_on_disk(part)) < file.size:
            rest = {"Range": f"bytes={start}-"} if start else {}
            # Not appended: a holder that wakes after losing its lease then only repeats bytes.
            with _request("GET", _address(origin, file), rest) as response, part.open("r+b") as out:
                out.seek(start if response.status_code == 206 else 0)
                for chunk in response.iter_bytes():
                    out.write(chunk)
                    if out.tell() > file.size:
                        break
        if not file.matches(part):
            part.unlink()
            raise ValueError("what arrived does not match the Hub's size and hash")

    _persist(fetch, origin, file.path, _DOWNLOAD_ATTEMPTS, lambda: size_on_disk(part))


def _persist(
    action: Callable[[], T],
    origin: Origin,
    what: str,
    attempts: int = _QUESTION_ATTEMPTS,
    progress: Callable[[], int] = lambda: 0,
) -> T:
    """Try until so many attempts in a row have got no further than any before them."""
    failures, furthest = 0, progress()
    while True:
        try:
            return action()
        except Exception as error:
            # The network's errors are httpx's, so one with a number is from our own disk.
            if isinstance(error, OpenRCAError) or (isinstance(error, OSError) and error.errno):
                raise
            failures = 1 if progress() > furthest else failures + 1
            furthest = max(furthest, progress())
            cause = lasting_cause(error, origin.revision)
            if cause or failures == attempts:
                raise OpenRCAError(
                    f"Cannot pull {what} from {origin.dataset}: {cause or passing_cause(error)}"
                ) from None
            sleep(seconds_to_wait(error, failures))


def _address(origin: Origin, file: RemoteFile) -> str:
    return hf_hub_url(origin.dataset, file.path, repo_type="dataset", revision=origin.commit)


def _pages(origin: Origin, topic: str, rest: str = "") -> list[Any]:
    validate_repo_id(origin.dataset)
    commit, pages = quote(origin.commit, safe=""), []
    url: str | None = f"{constants.ENDPOINT}/api/datasets/{origin.dataset}/{topic}/{commit}{rest}"
    while url:
        with _request("GET", url) as response:
            response.read()
            pages.append(response.json())
            url = response.links.get("next", {}).get("url")
    return pages


@contextmanager
def _request(method: str, url: str, more: dict[str, str] | None = None) -> Iterator[httpx.Response]:
    if constants.HF_HUB_OFFLINE:
        raise errors.OfflineModeIsEnabled
    token = usable_token()
    # A range counts the bytes as they are sent, so they must not be compressed.
    headers = build_hf_headers(token=token or False) | {"Accept-Encoding": "identity"}
    headers |= more or {}
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with (
        _client() as client,
        client.stream(
            method, url, headers=headers, timeout=timeout, follow_redirects=method == "GET"
        ) as response,
    ):
        if not (token and _rejects(response, token)):
            hf_raise_for_status(response)
            yield response
            return
    give_up_on(token, "has expired or is not valid (the Hub answered HTTP 401)")
    with _request(method, url, more) as response:
        yield response


def _rejects(response: httpx.Response, token: str) -> bool:
    """The host that a download is redirected to gets no token, so it cannot reject one."""
    was_sent = response.request.headers.get("Authorization") == f"Bearer {token}"
    return was_sent and response.status_code == 401


def _client() -> AbstractContextManager[httpx.Client]:
    try:
        if certificates := named_certificates():
            return httpx.Client(verify=_also_trusting(certificates))
        return nullcontext(get_session())
    except OSError:
        raise OpenRCAError(
            "SSL_CERT_FILE, or a variable like it, names no readable PEM file. Correct or unset it."
        ) from None


@cache
def _also_trusting(certificates: str) -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    context.load_verify_locations(cadata=certificates)
    return context
