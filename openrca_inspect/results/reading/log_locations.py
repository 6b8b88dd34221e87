"""Finding logs wherever Inspect can write them: on this machine, or at a URL such as s3://.

A location is text, since `Path` would turn `s3://bucket` into `s3:/bucket`.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import fsspec
from dotenv import find_dotenv, load_dotenv
from inspect_ai.log import list_eval_logs

from openrca_inspect.results.reading.harbor_jobs import find_jobs, folders_outside_jobs
from openrca_inspect.runtime.errors import OpenRCAError

LOG_SUFFIXES = (".eval", ".json")
_LONGEST_CAUSE = 200


def is_remote(location: str | Path) -> bool:
    text = str(location)
    return "://" in text and not text.startswith("file://")


def local_path(location: str | Path) -> Path:
    return Path(str(location).removeprefix("file://"))


def find_logs(location: str | Path) -> list[str]:
    """The file itself, or a folder's logs at any depth, sorted by name. A folder may have none."""
    if is_remote(location):
        return _find_remote_logs(str(location))
    path = local_path(location)
    if not path.exists():
        raise OpenRCAError(f"{path} does not exist. Name a log, or a folder of logs.")
    if find_jobs(path):
        # An agent can write a file of any name into its job's folder.
        folders = folders_outside_jobs(path.absolute())
        listing = [log for one in folders for log in list_eval_logs(str(one), recursive=False)]
    elif path.is_dir():
        listing = list_eval_logs(str(path.absolute()))
    else:
        return [str(path)]
    return [str(log) for log in sorted(local_path(info.name) for info in listing)]


def find_harbor_jobs(location: str | Path) -> list[Path]:
    return [] if is_remote(location) else find_jobs(local_path(location))


@contextmanager
def local_copy(location: str | Path) -> Iterator[Path]:
    """The log as a file on this machine. A remote one is downloaded, and removed afterwards."""
    if not is_remote(location):
        yield local_path(location)
        return
    url = str(location)
    with tempfile.TemporaryDirectory(prefix="openrca-log-") as folder:
        copy = Path(folder, "log").with_suffix(Path(url).suffix)
        with _reaching(url), fsspec.open(url, "rb") as remote, copy.open("wb") as file:
            shutil.copyfileobj(remote, file)
        yield copy


def modified_at(location: str) -> float:
    """In seconds since 1970."""
    if not is_remote(location):
        return local_path(location).stat().st_mtime
    with _reaching(location):
        filesystem, path = fsspec.url_to_fs(location)
        return float(filesystem.modified(path).timestamp())


def shown_url(url: str) -> str:
    """The URL without a password or a query, either of which can be a credential."""
    parts = urlsplit(url)
    # Azure names the container where a user's name would stand.
    host = parts.netloc.rpartition("@")[2] if parts.password else parts.netloc
    return f"{parts.scheme}://{host}{parts.path}"


def _find_remote_logs(url: str) -> list[str]:
    # `inspect eval` takes a store's credentials from this file too.
    load_dotenv(find_dotenv(usecwd=True))
    with _reaching(url):
        if url.endswith(LOG_SUFFIXES):
            filesystem, path = fsspec.url_to_fs(url)
            if not filesystem.exists(path):
                raise FileNotFoundError("there is no such file")
            return [url]
        return sorted(info.name for info in list_eval_logs(url))


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Each store's library has errors of its own.
        cause = str(error).partition("\n")[0][:_LONGEST_CAUSE] or type(error).__name__
        raise OpenRCAError(
            f"Cannot read {shown_url(url)} ({cause}). Check the address, and set the same "
            "credentials as for inspect view."
        ) from None
