"""One HTTP exchange with a tenant's server, bounded in size."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import aiohttp
from yarl import URL

from skills_app.network.guard import Refused, session
from skills_app.network.policy import Grants

SAFE_METHODS = ("GET", "HEAD")
MAX_REDIRECTS = 3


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


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    charset: str | None
    location: str
    complete: bool

    @property
    def text(self) -> str:
        return self.body.decode(self.charset or "utf-8-sig", errors="replace")


async def fetch(grants: Grants, request: Request) -> Reply:
    """Only GET and HEAD follow redirects, and they leave their headers at the first origin."""
    for _ in range(MAX_REDIRECTS + 1):
        reply = await _exchange(grants, request)
        if not (300 <= reply.status < 400 and reply.location and request.method in SAFE_METHODS):
            return reply
        url = request.url.join(URL(reply.location))
        if url.scheme not in ("http", "https") or not request.may_follow(url):
            raise FetchError("The server redirected to an address that is not allowed.")
        same_origin = url.origin() == request.url.origin()
        request = replace(request, url=url, headers=request.headers if same_origin else {})
    raise FetchError(f"The server redirected more than {MAX_REDIRECTS} times.")


async def _exchange(grants: Grants, request: Request) -> Reply:
    client = session(grants, once=request.method not in SAFE_METHODS)
    try:
        async with client.request(
            request.method,
            request.url,
            headers=request.headers,
            data=request.body,
            allow_redirects=False,
        ) as response:
            body = bytearray()
            while len(body) <= request.max_bytes and (chunk := await response.content.readany()):
                body += chunk
            location, complete = (
                response.headers.get("Location", ""),
                len(body) <= request.max_bytes,
            )
            return Reply(response.status, bytes(body), response.charset, location, complete)
    except Refused as error:
        raise FetchError(str(error)) from None
    except aiohttp.ClientConnectorDNSError:
        raise FetchError(f"The host name {request.url.host} could not be resolved.") from None
    except aiohttp.ClientSSLError:
        raise FetchError(f"The TLS certificate of {request.url.host} was not accepted.") from None
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL):
        raise FetchError(f"Could not connect to {request.url.host}.") from None
    except aiohttp.ClientError:
        raise FetchError("The connection broke before the reply was complete.", sent=True) from None
