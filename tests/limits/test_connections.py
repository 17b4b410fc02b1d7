"""Open streams hold no thread or database connection, and a stalled reader holds up nobody."""

import contextlib
import socket

import psutil

from tests.support.scripts import script
from tests.support.sse import shown_text
from tests.support.waiting import DEADLINE

STREAMS = 120


def test_more_open_streams_than_database_connections_leave_other_requests_alone(
    server, tenant, gate
):
    prompt = script({"text": "At last.", "hold": gate.name})
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(tenant.chat.stream(prompt, f"s{n}")) for n in range(STREAMS)]
        gate.wait_arrived(STREAMS)
        assert tenant.chat.say("Hello")["finish_reason"] == "stop"
        assert psutil.Process(server.pid).num_threads() < STREAMS / 2
        gate.open()
        assert {shown_text(stream.finish()) for stream in streams} == {"At last."}


def test_a_client_that_stops_reading_stalls_nothing_and_can_resume(server, tenant, gate):
    piece = "é" * 9999 + " "  # six bytes each on the wire
    run_id = tenant.chat.queue(script({"text": piece, "repeat": 50, "hold": gate.name}))
    request = (
        f"GET /v1/runs/{run_id}/events HTTP/1.0\r\nHost: 127.0.0.1\r\n"
        f"Authorization: Bearer {tenant.chat.key}\r\n\r\n"
    )
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.settimeout(DEADLINE)
        stalled.connect(("127.0.0.1", server.port))
        stalled.sendall(request.encode())
        received = b""
        while b"context_resolved" not in received.rpartition(b"\n\n")[0]:
            chunk = stalled.recv(4096)
            assert chunk, received
            received += chunk
        gate.open()
        with tenant.chat.follow(run_id) as healthy:
            assert shown_text(healthy.finish()) == piece * 50
        assert tenant.chat.say("Hello")["finish_reason"] == "stop"
    cursor = received.rpartition(b"\n\n")[0].rpartition(b"id:")[2].split()[0].decode()
    assert shown_text(tenant.chat.follow(run_id, after=cursor).finish()) == piece * 50
