"""The IPython shell that cells run in: what it starts with, and how it shows results and errors."""

import sys
import traceback
import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

from IPython.core.displayhook import DisplayHook
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from openrca_inspect.runtime.kernel.display import install_display
from openrca_inspect.runtime.kernel.streams import Streams

_PRELUDE = """
import json, os, re
from datetime import datetime, timedelta
import numpy as np
import pandas as pd
import pytz

DATA_DIR = os.environ["DATA_DIR"]
"""
_MAX_FRAMES = 6


class _PlainResult(DisplayHook):
    """Prints the last expression with no prompt, and keeps no reference to it."""

    def __call__(self, result: object = None) -> None:
        if result is not None:
            Shell.instance().streams.say(f"{result!r}\n")


class Shell(InteractiveShell):
    displayhook_class = _PlainResult
    streams: Streams

    def _tee(self, channel: str) -> AbstractContextManager[None]:  # type: ignore[override]
        # IPython would keep a copy of everything printed, without limit.
        return nullcontext()

    def ask_exit(self) -> NoReturn:
        raise SystemExit

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        """Show the cells' own lines and the error, without the libraries' frames."""
        error = sys.exception()
        if error is None or isinstance(error, SystemExit):
            return
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith("<ipython-input-")]
        for frame in own if len(own) <= _MAX_FRAMES else own[:1] + own[1 - _MAX_FRAMES :]:
            where = "" if frame.name == "<module>" else f" in {frame.name}"
            self.streams.say(f"Line {frame.lineno}{where}: {frame.line}\n")
        if isinstance(error, SyntaxError):
            error.filename = "<cell>"
        self.streams.say("".join(traceback.format_exception_only(error)))

    showsyntaxerror = showindentationerror = showtraceback


def start_shell() -> Shell:
    config = Config(
        {
            "HistoryManager": {"enabled": False},
            # With automagic, an undefined `load` or `time` would run an IPython command.
            "InteractiveShell": {"automagic": False, "cache_size": 0, "colors": "nocolor"},
        }
    )
    shell: Shell = Shell.instance(config=config)
    shell.streams = Streams()
    shell.user_ns["input"] = _refuse_input
    exec(_PRELUDE, shell.user_ns)
    install_display()
    warnings.filterwarnings("ignore", "To exit: use")
    return shell


def _refuse_input(prompt: object = "") -> NoReturn:
    raise EOFError("Nobody can type here. Put the value in the code instead of calling input().")
