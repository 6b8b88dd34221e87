"""The user's Hub token. A public data set needs none, so a bad one must not stand in its way."""

import logging
import os

from huggingface_hub import constants
from huggingface_hub.utils import get_token_to_send

logger = logging.getLogger(__name__)

_VARIABLES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
# What is wrong with each token that this process has given up on.
_faults: dict[str, str] = {}


def usable_token() -> str | None:
    token = _given_token()
    return None if token in _faults else token


def give_up_on(token: str, fault: str) -> None:
    if token not in _faults:
        _faults[token] = fault
        logger.warning(f"{_origin()} {fault}. Going on without it, as a public data set allows.")


def token_problem() -> str | None:
    """Why the user's token is not being sent, and how to replace it."""
    token = _given_token()
    if token not in _faults:
        return None
    variable = _variable()
    fix = f"Set {variable} to a valid one" if variable else "Run `hf auth login`"
    return f"{_origin()} {_faults[token]}. {fix}."


def _given_token() -> str | None:
    try:
        token: str | None = get_token_to_send(None)
    except (OSError, UnicodeError):
        # The file's path stands in for the token.
        token = constants.HF_TOKEN_PATH
        give_up_on(token, f"cannot be read from {token}")
    if token and not (token.isascii() and token.isprintable()):
        give_up_on(token, "holds characters that no token has")
    return token


def _variable() -> str | None:
    return next((name for name in _VARIABLES if os.environ.get(name)), None)


def _origin() -> str:
    variable = _variable()
    return f"The token in {variable}" if variable else "The saved Hugging Face token"
