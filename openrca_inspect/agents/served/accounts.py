"""Errors that come of the user's account with a provider, and that no retry can cure."""

import re
from weakref import WeakSet

from inspect_ai.model import Model, ModelAPI, RetryDecision

from openrca_inspect.agents.served.refusals import Refusal, refusal_in
from openrca_inspect.attempts import Reach, reaching
from openrca_inspect.runtime.errors import OpenRCAError

# OpenAI's and Groq's wording. A limit that waiting would cure says "Rate limit reached".
_OVER_RATE_LIMIT = re.compile(r"Request too large.*?Limit:? (\d+), Requested:? (\d+)", re.DOTALL)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low")
_WRONG_KEY = re.compile(r"API key not valid|API key expired")
_UNAUTHORISED = 401
_PAYMENT_REQUIRED = 402
_NOT_FOUND = 404
_HAVE_REPLIED: WeakSet[ModelAPI] = WeakSet()


def note_reply(model: Model) -> None:
    _HAVE_REPLIED.add(model.api)


def raise_for_account(model: Model, refusal: Refusal) -> None:
    """Raise an error that names the ways out, if the account is why the server refused."""
    over_limit = _OVER_RATE_LIMIT.search(refusal.opening)
    if over_limit:
        limit = int(over_limit[1])
        raise reaching(
            Reach.CASE,
            OpenRCAError(
                f"Your account allows {limit} tokens a minute for {model}, and one request "
                f"needs {over_limit[2]}, so waiting cannot help. Raise the account's limit, "
                "choose a model with a higher one, lower --max-tokens, or keep requests smaller "
                f"with --solver openrca_inspect/analyst -S compaction={max(8000, limit // 2)}."
            ),
        )
    fix = _fix_for_every_sample(model, refusal)
    if fix:
        error = OpenRCAError(f"{fix} The server of {model} said: {refusal.opening}")
        raise reaching(Reach.RUN, error)


def _fix_for_every_sample(model: Model, refusal: Refusal) -> str:
    if refusal.status == _UNAUTHORISED or _WRONG_KEY.search(refusal.opening):
        return "The API key was refused. Set a valid one."
    if refusal.status == _PAYMENT_REQUIRED or _NO_CREDIT.search(refusal.opening):
        return "The account has no credit left. Add some."
    # A gateway also answers so for one request that none of its providers takes.
    if refusal.status == _NOT_FOUND and model.api not in _HAVE_REPLIED:
        return "The model was not found. Check its name and the base URL."
    return ""


def stop_futile_retries(model: Model) -> None:
    """Inspect retries every 429 for ever, and has no setting that tells one from another."""
    api = model.api
    if "should_retry" in vars(api):
        return
    usual_decision = api.should_retry

    def should_retry(ex: Exception) -> bool | RetryDecision:
        refusal = refusal_in(ex)
        said = refusal.opening if refusal else ""
        if _OVER_RATE_LIMIT.search(said) or _NO_CREDIT.search(said):
            return False
        return usual_decision(ex)

    api.should_retry = should_retry  # type: ignore[method-assign]
