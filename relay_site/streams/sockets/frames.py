"""Parses the WebSocket frames that come in, and builds those that go out."""

import asyncio
import json
import re
from typing import Any, NoReturn

from relay_site.http.downloads import content_url
from runs_app.envelopes import Envelope
from sessions_app.errors import RelayError, invalid
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json

PING, PONG = '{"type":"ping"}', '{"type":"pong"}'
# The limit in both directions. Client libraries close the socket on a larger frame, which would
# lose its other events too.
MAX_BYTES = 2**20
# A frame of this many characters or more is parsed on a thread, so that it blocks no other socket.
PARSED_IN_PLACE = 16_384

_CODES = {
    "agent_not_found": "AGENT_NOT_FOUND",
    "forbidden": "NOT_ALLOWED",
    "unauthorized": "NOT_ALLOWED",
    "body_too_large": "PAYLOAD_TOO_LARGE",
    "prompt_too_long": "PAYLOAD_TOO_LARGE",
    "rate_limited": "RATE_LIMITED",
    "quota_exceeded": "RATE_LIMITED",
    "invalid_body": "INVALID_MESSAGE",
    "idempotency_conflict": "INVALID_MESSAGE",
    "event_not_found": "INVALID_MESSAGE",
    "file_not_found": "INVALID_MESSAGE",
    "unsupported_file": "INVALID_MESSAGE",
    "run_not_found": "INVALID_MESSAGE",
    "already_replaced": "INVALID_MESSAGE",
}
_EVENT_ID = re.compile("evt_[0-9a-f]{32}")
_MEMBER = re.compile(r'\s*[{,]\s*("(?:[^"\\]++|\\.)*+")\s*:\s*')


def _no_constant(name: str) -> NoReturn:
    raise invalid("frame", f"{name} is not JSON.")


_skip_value = json.JSONDecoder(parse_constant=_no_constant).raw_decode
_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def event_id_of(run_id: str) -> str:
    return f"evt_{run_id.removeprefix('run_')}"


def run_id_of(event_id: str) -> str:
    """Returns an empty string for a malformed event id, which might not be safe to look up."""
    return f"run_{event_id[4:]}" if _EVENT_ID.fullmatch(event_id) else ""


async def parse(text: str) -> Json:
    try:
        is_brief = len(text) < PARSED_IN_PLACE
        frame = jsontext.parse(text) if is_brief else await asyncio.to_thread(jsontext.parse, text)
    except ValueError as error:
        raise invalid("frame", f"This is not valid JSON: {error}") from None
    if not isinstance(frame, dict):
        raise invalid("frame", "A frame is a JSON object.")
    return frame


def members(text: str) -> dict[str, str]:
    """The exact text of each value of an object that `parse` has accepted."""
    found, at = {}, 0
    while member := _MEMBER.match(text, at):
        _, at = _skip_value(text, member.end())
        found[json.loads(member[1])] = text[member.end() : at]
    return found


def text_in(frame: Json, field: str, longest: int | None = None) -> str:
    if not isinstance(value := frame.get(field), str):
        raise invalid(field, "This field is required, and must be a text.")
    if longest and len(value) > longest:
        raise invalid(field, f"It has at most {longest:,} characters.")
    return value


def fits(text: str) -> bool:
    return len(text.encode()) <= MAX_BYTES


def write(value: object) -> str:
    """JSON that keeps non-ASCII text as it is.

    Only lone surrogates, which UTF-8 lacks, are escaped.
    """
    return _as_json(value).encode(errors="backslashreplace").decode()


def with_payload(frame: Json, envelope: Envelope) -> str:
    if envelope.attachments:
        files = [each | {"url": content_url(each["id"])} for each in envelope.attachments]
        frame = frame | {"attachments": files}
    head = write(frame | {"thread_id": envelope.thread})
    return f'{head[:-1]},"payload":{envelope.payload}}}'


def error(code: str, message: str, **fields: Any) -> str:
    blank = {"type": "error", "event_id": None, "agent_id": None}
    return write(blank | fields | {"error": message, "code": code})


def refusal(failure: RelayError, **about: Any) -> str:
    """An error frame. Its `cause` is the REST API's error code, which is finer than `code`."""
    details = failure.details if failure.code == "provider_failure" and failure.details else {}
    code = details.get("reason") or _CODES.get(failure.code, "AGENT_ERROR")
    extras = {"agent_code": details.get("agent_code"), "retry_after": failure.retry_after}
    known = {name: value for name, value in (about | extras).items() if value is not None}
    return error(code, failure.message, cause=failure.code, **known)
