"""Writing results to files."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import write_output

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    # The default line end makes the writer quote a cell that holds either of its characters.
    csv.writer(text).writerows(rows)
    return text.getvalue()


def inert(row: Iterable[object]) -> list[object]:
    """The cells, with an apostrophe before any text that a spreadsheet would run."""
    return [
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
        for cell in row
    ]


def plain_cell(value: object) -> object:
    """A list or a mapping becomes JSON."""
    return json.dumps(value, default=str) if isinstance(value, list | dict) else value


def save(path: Path, text: str | bytes | Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Write a result, but never over one of the files that it was made from."""
    # A log in a bucket has no path that exists.
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise OpenRCAError(f"{path} is one of the inputs. Name another file to write.")
    try:
        write_output(path, text)
    except OSError as error:
        raise OpenRCAError(f"Cannot write {path}: {error.strerror}. Name another place.") from None
