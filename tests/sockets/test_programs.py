"""The two programs of docs/websocket.md work as printed."""

import re
import sys

import pytest

from tests.support.client import ok
from tests.support.processes import ROOT, Process
from tests.support.scripts import script
from tests.support.waiting import until

APP, AGENT = re.findall(r"```python\n(.*?)```", (ROOT / "docs/websocket.md").read_text(), re.S)


def program(source, tenant, *arguments, **settings):
    settings["RELAY_URL"] = tenant.url.replace("http", "ws")
    return Process([sys.executable, "-c", source, *arguments], settings)


def ask(tenant, agent_id, message):
    app = program(APP, tenant, agent_id, message, RELAY_KEY=tenant.chat.key).launch()
    try:
        return app.wait(), app.output
    finally:
        app.close()


@pytest.mark.once
def test_the_app_talks_to_a_hosted_agent_and_to_the_connected_one(tenant, athena, token):
    assert ask(tenant, "athena", script({"text": "Hi"})) == (0, "Hi\nReply: Hi\n")
    assert ask(tenant, "bot", "hello") == (1, "AGENT_OFFLINE: Agent not connected\n")
    with program(AGENT, tenant, RELAY_TOKEN=token):
        until(lambda: ok(tenant.admin.get("/v1/agents/bot"))["online"])
        assert ask(tenant, "bot", "hello there") == (0, "HELLO THERE \nReply: HELLO THERE\n")
