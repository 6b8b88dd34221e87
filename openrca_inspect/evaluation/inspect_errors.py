"""Inspect's errors for a missing key, provider or Docker, which have no public class."""

from rich.text import Text

from openrca_inspect.runtime.errors import OpenRCAError


def message_of(error: Exception) -> str:
    """Inspect's own errors carry a `message` in Rich's markup."""
    message = getattr(error, "message", None)
    if message is None or isinstance(error, OpenRCAError):
        return str(error)
    return Text.from_markup(str(message)).plain.removeprefix("ERROR: ")
