"""Reading a request's body, within the limits that apply to its sender."""

import gc
import io
import tempfile
from collections.abc import Awaitable, Callable
from typing import IO, Any

from relay_site.server.connections.in_flight import InFlight
from sessions_app.errors import RelayError
from sessions_app.lib.shares import Pacer

LARGE_BODY_BYTES = 2**16
MAX_BODY_BYTES = 2**20
MAX_UPLOAD_BYTES = 32 * 2**20
MAX_CONFIG_BYTES = 16 * 2**20
UPLOAD_PATHS = ("/admin/", "/v1/connectors/", "/v1/documents", "/v1/files")
# Their JSON may hold files. Their parser applies the usual limit to the rest of it.
INLINE_FILE_PATHS = ("/v1/chat/completions", "/v1/ui/chat")
# Parsing and storing this much takes about a tenth of a processor.
LARGE_BYTES_PER_SECOND = 4 * 2**20
FULL_COLLECTION_BYTES = 64 * 2**20

_pacer = Pacer(LARGE_BYTES_PER_SECOND)
_uncollected_bytes = 0


async def read_body(
    scope: dict[str, Any],
    receive: Any,
    flight: InFlight,
    check_sender: Callable[[], Awaitable[Any]],
) -> IO[bytes]:
    """`check_sender` is awaited before a large body is read, and raises if it may not be sent."""
    headers = dict(scope["headers"])
    is_upload = scope["path"].startswith(UPLOAD_PATHS) and b"multipart/" in headers.get(
        b"content-type", b""
    )
    has_files = is_upload or scope["path"] in INLINE_FILE_PATHS
    limit = MAX_UPLOAD_BYTES if has_files else MAX_BODY_BYTES
    if scope["path"] == "/v1/config":
        limit = MAX_CONFIG_BYTES
    body: IO[bytes] = tempfile.SpooledTemporaryFile(MAX_BODY_BYTES) if is_upload else io.BytesIO()  # noqa: SIM115
    announced, more, is_checked = int(headers.get(b"content-length", 0)), True, False
    while (size := max(announced, body.tell())) <= limit:
        if size > LARGE_BODY_BYTES and not is_checked:
            await check_sender()
            is_checked = True
        if not more:
            # DRF takes a request with no length, such as a chunked one, to have no body.
            if not announced and size:
                others = [each for each in scope["headers"] if each[0] != b"content-length"]
                scope["headers"] = [*others, (b"content-length", b"%d" % size)]
            if size > LARGE_BODY_BYTES:
                await _pacer.wait(scope["owner"], min(size, MAX_BODY_BYTES) if has_files else size)
                _collect_garbage(size)
            return body
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionError
        if not is_upload or body.tell() < MAX_BODY_BYTES:  # the rest of an upload is on disk
            flight.add(len(message.get("body", b"")))
        body.write(message.get("body", b""))
        more = message.get("more_body", False)
    raise RelayError("body_too_large", f"The body is over the limit of {limit // 2**20} MiB.")


def _collect_garbage(body_size: int) -> None:
    """Free the bodies of earlier requests, which Python's collector would be slow to notice.

    A finished request is a cycle of few objects, and the collector counts objects, not bytes.
    Requests that overlap reach the oldest generation, so that too is collected now and then.
    """
    global _uncollected_bytes
    is_due, _uncollected_bytes = divmod(_uncollected_bytes + body_size, FULL_COLLECTION_BYTES)
    gc.collect(2 if is_due else 1)
