"""What takes many quiet seconds to see. Both waits start together, so that they cost one."""

from types import SimpleNamespace

import pytest

from tests.support.scripts import script
from tests.support.sse import names

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def waits(shared_server, stand_in):
    server, gate = shared_server("uvicorn"), stand_in.gate()
    chat = server.site.tenant(server).chat
    throttled = chat.queue(script({"fail": {"status": 429, "times": 1, "retry_after": 3600}}))
    with chat.stream(script({"hold": gate.name})) as quiet:
        yield SimpleNamespace(chat=chat, throttled=throttled, quiet=quiet, gate=gate)


def test_an_hour_long_retry_after_is_capped(waits):
    assert waits.chat.wait(waits.throttled)["status"] == "done"


def test_a_quiet_stream_gets_a_comment(waits):
    assert waits.quiet.read_until(lambda: waits.quiet.comments > 0)
    waits.gate.open()
    assert names(waits.quiet.finish())[3:] == ["usage", "text", "done"]
