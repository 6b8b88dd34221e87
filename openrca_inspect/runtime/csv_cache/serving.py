"""The `pd.read_csv` of the model's session, which gives a stored frame if that is the same."""

import os
import warnings
from contextlib import suppress
from functools import update_wrapper
from pathlib import Path
from typing import Any

import pandas as pd

from openrca_inspect.runtime.csv_cache.entries import Entry
from openrca_inspect.runtime.csv_cache.frames import StoredFrame, reading_settings

# Arguments that only say what pandas does anyway.
_DEFAULTS = {"sep": ",", "header": 0, "encoding": "utf-8", "engine": "c", "low_memory": True}
_Read = tuple[pd.DataFrame, list[Warning]]


class ReadServer:
    def __init__(self, data_dir: Path, folder: Path) -> None:
        self.served = 0
        self._data_dir = data_dir
        self._folder = folder
        self._original = pd.read_csv

    def install(self) -> None:
        original = self._original

        def read_csv(*args: Any, **kwargs: Any) -> Any:
            stored = None
            with suppress(Exception):
                stored = self._stored_read(*args, **kwargs)
            try:
                if stored is None:
                    return original(*args, **kwargs)
                self.served += 1
                frame, said = stored
                for warning in said:
                    warnings.warn(type(warning)(*warning.args), stacklevel=2)
                return frame
            except BaseException as error:
                # A traceback that the model prints must not show this function.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise

        # pandas' warnings name the first caller whose file is not one of pandas' own.
        read_csv.__code__ = read_csv.__code__.replace(co_filename=original.__code__.co_filename)
        pd.read_csv = update_wrapper(read_csv, original)
        # So that pickle finds it, as it must for a pool of processes.
        read_csv.__module__ = "pandas"

    def _stored_read(self, filepath_or_buffer: Any, *, usecols: Any = None, **others: Any) -> _Read:
        """Raises anything at all if the call is not known to give just this."""
        for name, value in others.items():
            _require(type(value) is type(_DEFAULTS[name]) and value == _DEFAULTS[name])
        _require(isinstance(filepath_or_buffer, str | Path))
        path = os.path.relpath(filepath_or_buffer, self._data_dir)
        entry = Entry.within(self._folder, path, Path(filepath_or_buffer))
        # A Path drops a slash at the end, which pandas would refuse.
        _require(str(filepath_or_buffer).endswith(".csv") and not path.startswith(os.pardir))
        _require(entry.is_ready())

        stored = StoredFrame(entry.frame_file)
        contents = stored.contents
        _require(contents.settings == reading_settings(self._original))
        if usecols is None:
            return stored.load(), contents.warnings

        whole = stored.load(with_objects=False)
        names = _selected(usecols, list(whole.columns))
        _require(contents.selectable.issuperset(names))
        return pd.DataFrame({name: whole[name] for name in names}, copy=False), []


def _selected(usecols: Any, columns: list[str]) -> list[str]:
    """In the file's order, as pandas gives them."""
    _require(type(usecols) in {list, tuple, set, range} and len(usecols) > 0)
    if all(type(item) is int for item in usecols):
        _require(set(usecols) <= set(range(len(columns))))
        return [name for position, name in enumerate(columns) if position in usecols]
    _require(all(type(item) is str and item in columns for item in usecols))
    return [name for name in columns if name in usecols]


def _require(condition: bool) -> None:
    if not condition:
        raise LookupError
