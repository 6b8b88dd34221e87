"""Why a request to the Hub failed, in words that name the fix, and whether to try it again.

The client's own messages can hold signed addresses and passwords, which must stay out of logs.
"""

import re
import ssl
from typing import TypeVar

from huggingface_hub import constants, errors
from huggingface_hub.utils import httpx

from openrca_inspect.runtime.pull.network import proxies
from openrca_inspect.runtime.pull.tokens import token_problem

E = TypeVar("E", bound=BaseException)

_MAX_WAIT_SECONDS = 300


def lasting_cause(error: Exception, revision: str) -> str | None:
    """The cause, if trying again cannot help."""
    match error:
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set, and it is not in the cache. Unset it to go online."
        case errors.HFValidationError():
            return "that is not a data set's name. Give `dataset` as owner/name."
        case errors.RevisionNotFoundError():
            return f"there is no such revision as {revision}. Correct `revision`."
        case errors.RemoteEntryNotFoundError():
            return f"it is not there at revision {revision}. Check `dataset` and `revision`."
        case errors.HfHubHTTPError() if _is_refusal(error.response.status_code):
            return _refusal(error.response)
        case ImportError() if "socksio" in str(error):
            return "a SOCKS proxy is set, which needs one more package: pip install socksio"
        case ValueError() if "proxy URL" in str(error):
            return "a proxy variable must begin with http://, https://, socks5:// or socks5h://."
        case httpx.ProxyError() if not re.match(r"5\d\d|Proxy Server could not", str(error)):
            return (
                f"the proxy at {' or '.join(proxies())} refused {error.request.url.host} "
                f"({error}). Check its user and password, and that it allows that host."
            )
        case httpx.TransportError() if failure := _within(error, ssl.SSLCertVerificationError):
            return (
                f"the certificate of {error.request.url.host} is not trusted "
                f"({failure.verify_message}). If your network inspects TLS, set SSL_CERT_FILE to a "
                "PEM file that holds its certificate authority."
            )
    return None


def passing_cause(error: Exception) -> str:
    if isinstance(error, errors.HfHubHTTPError):
        problem = f"the Hub kept answering HTTP {error.response.status_code}"
    elif isinstance(error, httpx.TransportError):
        route = f" through the proxy at {' or '.join(proxies())}" if proxies() else ""
        problem = (
            f"the connection to {error.request.url.host}{route} keeps failing "
            f"({type(error).__name__}). Is this machine offline? Check the network, its firewall, "
            "the proxy settings and HF_ENDPOINT"
        )
    else:
        problem = re.sub(r"\?\S+|(?<=//)[^/\s]+@", "", str(error)).rstrip(".")
    return f"{problem}. What has arrived is kept, so run it again to continue."


def seconds_to_wait(error: Exception, failures: int) -> int:
    """What the Hub asks for, or else twice as long after each failure."""
    headers = error.response.headers if isinstance(error, errors.HfHubHTTPError) else {}
    asked = re.fullmatch(r"(\d+)", headers.get("Retry-After", "")) or re.search(
        r"\br=0; *t=(\d+)", headers.get("RateLimit", "")
    )
    return min(int(asked[1]) if asked else 1 << (failures - 1), _MAX_WAIT_SECONDS)


def _is_refusal(status: int) -> bool:
    return status < 500 and status not in {408, 425, 429}


def _refusal(response: httpx.Response) -> str:
    status, host = response.status_code, response.url.host
    if status == 407:
        return "the proxy wants a user and password (HTTP 407). Put them in its address."
    if status == 402:
        return "the Hub wants payment or a higher download quota (HTTP 402). Check your account."
    if response.url.netloc != httpx.URL(constants.ENDPOINT).netloc:
        return (
            f"{host}, where the Hub keeps the file, answered HTTP {status}. Check that your "
            "firewall or proxy allows that host."
        )
    if status in {401, 403, 404} and (problem := token_problem()):
        return (
            f"without a token there is no access, or no such data set (HTTP {status}). {problem} "
            "If the data set is public, check `dataset`."
        )
    if status in {401, 403, 404}:
        return (
            f"no access, or no such data set (HTTP {status}). Check `dataset`, and set HF_TOKEN "
            "or run `hf auth login` with a token that may read it."
        )
    return f"{host} refused the request (HTTP {status}). Check `dataset` and HF_ENDPOINT."


def _within(error: BaseException | None, kind: type[E]) -> E | None:
    """The client wraps the telling error in vaguer ones."""
    while error is not None and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error
