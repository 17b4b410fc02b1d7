"""A write that the database refuses fails its own run, and no other in the same commit."""

import pytest
from django.db import connection

from tests.support.scripts import script

REFUSE = {
    "sqlite": (
        "CREATE TRIGGER refuse BEFORE INSERT ON sessions_app_message "
        "WHEN NEW.kind = 'answer' AND NEW.content LIKE '%Unstorable%' "
        "BEGIN SELECT RAISE(ABORT, 'refused'); END",
        "DROP TRIGGER refuse",
    ),
    "postgresql": (
        "ALTER TABLE sessions_app_message ADD CONSTRAINT refuse "
        "CHECK (kind <> 'answer' OR content::text NOT LIKE '%Unstorable%') NOT VALID",
        "ALTER TABLE sessions_app_message DROP CONSTRAINT refuse",
    ),
}


@pytest.fixture
def choosy_database(server):
    begin, end = REFUSE[connection.vendor]
    with connection.cursor() as cursor:
        cursor.execute(begin)
        yield
        cursor.execute(end)


@pytest.mark.logs_an_error
def test_one_unstorable_answer_among_many_fails_alone(tenant, gate, choosy_database):
    texts = ["Fine."] * 4 + ["Unstorable."] + ["Fine."] * 4
    streams = [
        tenant.chat.stream(script({"text": text, "hold": gate.name}), f"s{n}")
        for n, text in enumerate(texts)
    ]
    gate.wait_arrived(len(texts))
    gate.open()
    endings = [stream.finish()[-1] for stream in streams]
    assert [event.name for event in endings] == ["done"] * 4 + ["error"] + ["done"] * 4
    assert endings[4].data["code"] == "internal_error"
    assert tenant.chat.say(script({}), "s4")["finish_reason"] == "stop"
