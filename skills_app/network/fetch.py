"""Sends one HTTP request to a tenant's server, and reads its reply up to a size limit."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import aiohttp
from multidict import CIMultiDictProxy
from yarl import URL

from skills_app.network.allowlist import HostAllowlist
from skills_app.network.charsets import decoded
from skills_app.network.guard import NOT_CONNECTED, Refused, session
from skills_app.network.proxy import ProxyError

SAFE_METHODS = ("GET", "HEAD")
MAX_REDIRECTS = 3

_TEXT_TYPE = re.compile(r"text/.*|.*[/+-](json|xml|yaml|ndjson|javascript|urlencoded)")


class FetchError(Exception):
    """The exchange failed. The message holds no URL, since a URL may hold a secret."""

    def __init__(self, message: str, *, sent: bool = False) -> None:
        super().__init__(message)
        self.sent = sent


@dataclass(frozen=True)
class Request:
    method: str
    url: URL
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None
    max_bytes: int = 2**20
    may_follow: Callable[[URL], bool] = lambda _: True
    secret_query: dict[str, str] = field(default_factory=dict, repr=False)
    max_file_bytes: int = 0  # A higher limit, for a body whose type does not say that it is text.


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    charset: str | None
    headers: CIMultiDictProxy[str]
    url: URL  # It has no secret query parameters.
    is_whole: bool = True

    @property
    def location(self) -> str:
        return self.headers.get("Location", "")

    @property
    def media_type(self) -> str:
        return _media_type(self.headers)

    @property
    def has_text_type(self) -> bool:
        return bool(_TEXT_TYPE.fullmatch(self.media_type))

    @property
    def text(self) -> str:
        return decoded(self.body, self.charset)


def _media_type(headers: CIMultiDictProxy[str]) -> str:
    return headers.get("Content-Type", "").partition(";")[0].strip().lower()[:100]


async def fetch(allowlist: HostAllowlist, request: Request) -> Reply:
    """Only GET and HEAD follow redirects. A redirect to another origin drops the secrets."""
    for _ in range(MAX_REDIRECTS + 1):
        reply = await _exchange(allowlist, request)
        if not (300 <= reply.status < 400 and reply.location and request.method in SAFE_METHODS):
            return reply
        try:
            url = request.url.join(URL(reply.location))
        except ValueError:
            raise FetchError("The server redirected to something that is not a URL.") from None
        if url.scheme not in ("http", "https") or not request.may_follow(url):
            raise FetchError("The server redirected to an address that is not allowed.")
        if url.origin() != request.url.origin():
            # Servers often copy the query into the address to which they redirect.
            secrets = request.secret_query.values()
            url = url.without_query_params(*(k for k, v in url.query.items() if v in secrets))
            request = replace(request, headers={}, secret_query={})
        request = replace(request, url=url)
    raise FetchError(f"The server redirected more than {MAX_REDIRECTS} times.")


async def _exchange(allowlist: HostAllowlist, request: Request) -> Reply:
    client = session(allowlist, once=request.method not in SAFE_METHODS)
    try:
        async with client.request(
            request.method,
            with_secrets(request.url, request.secret_query),
            headers=request.headers,
            data=request.body,
            allow_redirects=False,
        ) as response:
            is_text = _TEXT_TYPE.fullmatch(_media_type(response.headers))
            most = request.max_bytes if is_text else max(request.max_bytes, request.max_file_bytes)
            body = await body_of(response, most)
            return Reply(
                response.status,
                body,
                response.charset,
                response.headers,
                request.url,
                is_whole=len(body) <= most,
            )
    except aiohttp.ClientError as error:
        raise explained(error, request.url.host) from None


def with_secrets(url: URL, secret_query: dict[str, str]) -> URL:
    """The URL with these parameters, in place of any that it has under the same names."""
    if not secret_query:
        return url
    return url.without_query_params(*secret_query).extend_query(secret_query)


async def body_of(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """Reads the body, and stops as soon as it has more than `max_bytes`."""
    body = bytearray()
    while len(body) <= max_bytes and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body)


def explained(error: BaseException, host: str | None) -> FetchError:
    match error:
        case Refused() | ProxyError():
            return FetchError(str(error))
        case aiohttp.ClientConnectorDNSError():
            return FetchError(f"The host name {host} could not be resolved.")
        case aiohttp.ClientSSLError():
            return FetchError(f"The TLS certificate of {host} was not accepted.")
        case _ if isinstance(error, (*NOT_CONNECTED, aiohttp.InvalidURL)):
            return FetchError(f"Could not connect to {host}.")
    return FetchError("The connection broke before the reply was complete.", sent=True)
