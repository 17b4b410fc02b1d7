"""Tools that are one HTTP request."""

import re
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus, unquote

from yarl import URL

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from sessions_app.models import Tenant
from skills_app.network.allowlist import allowlist_of
from skills_app.network.fetch import SAFE_METHODS, FetchError, Reply, Request, fetch
from skills_app.tools.base import Call, LiveTool, OutcomeUnknown, ToolError, ToolSpec
from skills_app.tools.http_replies import MAX_FILE_BYTES, body_of, headers_of
from skills_app.tools.results import HEADERS

if TYPE_CHECKING:
    from skills_app.models import Tool

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")

_DOT_SEGMENT = re.compile(r"(^|[/\\])\.\.?($|[/\\;])")
_PLAIN_HEADER = re.compile(
    r"accept(-language|-encoding)?|content-type|user-agent|(.*-)?version", re.IGNORECASE
)
# The statuses by which a server says that it refused a request without acting on it. After any
# other failure it may have acted: servers redirect after a write, and gateways give up on one.
REFUSALS = frozenset(
    {400, 401, 402, 403, 404, 405, 406, 407, 409, 410, 411, 412, 413, 414, 415, 416, 417}
    | {421, 422, 423, 425, 426, 428, 429, 431, 451, 501, 505}
)


class HttpTool(LiveTool):
    def __init__(self, row: "Tool") -> None:
        effects: Any = "none" if row.method in SAFE_METHODS else "some"
        self.spec = ToolSpec(row.name, row.description, row.input_schema, effects, row.policy)
        self.target = f"{row.method} {row.url}"
        self.secrets = secrets_in(row.headers, row.secret_query)
        self._row = row

    async def run(self, input: Json, call: Call) -> Any:
        row = self._row
        url = fill(row.url, input)
        in_url = PLACEHOLDER.findall(row.url)
        rest = {key: value for key, value in input.items() if key not in in_url}
        headers = row.plain_headers | row.headers
        request = Request(row.method, url, headers, secret_query=row.secret_query)
        if row.method in SAFE_METHODS:
            return await send(replace(request, url=with_query(url, rest)), call)
        return await send(with_json(request, rest), call)


def fill(template: str, values: Json) -> URL:
    """The URL with each {name} replaced. No value can change the URL's structure."""
    pieces = PLACEHOLDER.split(template)
    for at, piece in enumerate(pieces):
        if at % 2 == 0:
            pieces[at] = quote(piece, safe="%/:?#[]@!$&'()*+,;=")
        elif values.get(piece) in (None, "", ".", ".."):
            raise ToolError(f"The input needs a value for {piece}, other than '.' or '..'.")
        elif "?" not in "".join(pieces[:at]) and has_dot_segment(as_text(values[piece])):
            raise ToolError(f"The value of {piece} cannot have '.' or '..' as a part of a path.")
        else:
            pieces[at] = quote(as_text(values[piece]), safe="")
    return URL("".join(pieces), encoded=True).with_host(URL(template).host or "")


def has_dot_segment(value: str) -> bool:
    """Escaping its slashes is not enough, because proxies decode a path before they resolve it."""
    return bool(_DOT_SEGMENT.search(unquote(re.sub("%(25)+", "%", value))))


def with_query(url: URL, values: Json) -> URL:
    """The URL with these parameters added. Parameters that the URL already has are kept."""
    pairs = [
        (key, as_text(item))
        for key, value in values.items()
        if value is not None and key not in url.query
        for item in (value if isinstance(value, list) else [value])
    ]
    return url.extend_query(pairs) if pairs else url


def with_json(request: Request, value: Any) -> Request:
    has_type = any(name.lower() == "content-type" for name in request.headers)
    headers = (
        request.headers if has_type else request.headers | {"Content-Type": "application/json"}
    )
    return replace(request, headers=headers, body=jsontext.encode(value))


def headers_for(call: Call, given: dict[str, str]) -> dict[str, str]:
    """The given headers with Relay's own. An end user's token replaces any `Authorization`."""
    headers = {
        **{name: value for name, value in given.items() if name.lower() not in call.trace_headers},
        **call.trace_headers,
        "Idempotency-Key": call.id,
        "X-Relay-User": quote(call.user_id, safe="@:+|/="),
    }
    if not call.user_token:
        return headers
    others = {name: value for name, value in headers.items() if name.lower() != "authorization"}
    return others | {"Authorization": f"Bearer {call.user_token}"}


async def send(request: Request, call: Call) -> Any:
    """Make a tool call's request, and return what the server answered."""
    headers = headers_for(call, request.headers)
    request = replace(request, headers=headers, max_file_bytes=MAX_FILE_BYTES)
    reply = await exchange(request, call.tenant)
    shown = headers_of(reply, request)
    if reply.status >= 300:
        failure = ToolError if reply.status in REFUSALS else OutcomeUnknown
        details = ({HEADERS: shown} if shown else {}) | {"body": await body_of(reply, call)}
        raise failure(f"HTTP {reply.status}", status=reply.status, **details)
    call.reply_headers.update(shown)
    return await body_of(reply, call) if reply.body else {"status": reply.status}


async def exchange(request: Request, tenant: Tenant) -> Reply:
    try:
        return await fetch(allowlist_of(tenant), request)
    except FetchError as error:
        raise (OutcomeUnknown if error.sent else ToolError)(str(error)) from None


def secrets_in(headers: dict[str, str], query: dict[str, str]) -> tuple[str, ...]:
    """What to remove from results. A header counts with and without a scheme such as `Bearer`."""
    values = [value for name, value in headers.items() if not _PLAIN_HEADER.fullmatch(name)]
    tokens = [value.rpartition(" ")[2] for value in values]
    return tuple({*values, *tokens, *(each for text in query.values() for each in _in_urls(text))})


def _in_urls(text: str) -> set[str]:
    """The ways in which a server may repeat a query's value, as in a link to the next page."""
    as_sent = URL.build(query={"": text}).raw_query_string.removeprefix("=")
    escaped = {as_sent, quote(text), quote(text, safe=""), quote_plus(text)}
    escaped |= {quote(each, safe=safe) for each in escaped for safe in ("", "/")}  # a URL in a URL
    return {text, *escaped, *(re.sub("%..", lambda code: code[0].lower(), s) for s in escaped)}


def as_text(value: Any) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value if isinstance(value, str) else jsontext.dumps(value)
