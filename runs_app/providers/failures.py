"""A provider's failures in Relay's own words, since the provider's may hold a secret."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp

from runs_app.providers.base import PromptTooLong, ProviderError
from skills_app.network.guard import Refused
from skills_app.network.sse import StreamTooLong

_TOO_LONG = re.compile(
    r"prompt is too long|context_length_exceeded|maximum context length|exceed_context_size"
)
_ADVICE = {
    400: "It did not accept the request. The model may lack tools, or write fewer tokens.",
    401: "Check the API key.",
    402: "The account has no credit.",
    403: "The API key may not use this model.",
    404: "Check the base URL and the model's name.",
    429: "It is limiting requests, or the account's quota is used up.",
}
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError)

logger = logging.getLogger(__name__)


def refusal(status: int, text: str, retry_after: str = "") -> ProviderError:
    """For an error's status and body."""
    if status == 413 or _TOO_LONG.search(text):
        return PromptTooLong()
    logger.warning("A model provider answered with the status %s", status)
    advice = "Redirects are not followed." if 300 <= status < 400 else _ADVICE.get(status, "")
    return ProviderError(
        f"The model provider failed with the status {status}. {advice}".strip(),
        passing=status in (408, 409, 429) or status >= 500,
        retry_after=float(retry_after) if retry_after.isdecimal() else 0,
    )


def broke_off() -> ProviderError:
    message = "The model provider's answer broke off. If it always does, check the base URL."
    return ProviderError(message, passing=True)


def malformed() -> ProviderError:
    return ProviderError("The model provider's answer was malformed.", passing=True)


def too_large() -> ProviderError:
    return ProviderError("The model provider's answer was larger than Relay accepts.")


def unreachable(error: BaseException) -> ProviderError:
    while error.__cause__ and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    match error:
        case Refused():
            return ProviderError(str(error))
        case aiohttp.ClientConnectorDNSError():
            message = "The model provider's host name could not be resolved."
        case aiohttp.ClientSSLError():
            message = "The model provider's TLS certificate was not accepted."
        case _:
            message = "The connection to the model provider failed."
    return ProviderError(message, passing=True)


@contextmanager
def explained() -> Iterator[None]:
    """Turns what goes wrong in fetching and reading an answer into a ProviderError."""
    try:
        yield
    except aiohttp.ClientError as error:
        raise unreachable(error) from None
    except StreamTooLong:
        raise too_large() from None
    except _MALFORMED:
        raise malformed() from None
