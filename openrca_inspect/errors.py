"""The error for faults that the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches

from click import ClickException


class OpenRCAError(ClickException, ValueError):
    """A fault in the input or the environment. Its message names the fix.

    It is a `ClickException` so that `inspect` and `openrca` both print it without a traceback.
    """


def unknown_choice(what: str, given: object, choices: Iterable[str]) -> OpenRCAError:
    """An error that lists the valid choices and suggests the nearest."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(str(given).casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[nearest[0]]}?" if nearest else ""
    return OpenRCAError(
        f"Unknown {what} {given!r}.{hint} Choose from: {', '.join(by_folded.values())}."
    )
