"""An event's attachments reach a hosted agent's model, and a connected agent can read them."""

import pytest

from tests.support.client import Client, refusal
from tests.support.files import files_sent, image, upload

pytestmark = pytest.mark.once


def test_a_hosted_agents_model_sees_a_file_that_comes_alone(tenant, app, athena):
    app.offer("athena", "t", {}, attachments=[upload(tenant.chat, image())])
    assert app.ending()["type"] == "reply"
    assert files_sent(tenant) == [image()] and "{}" not in tenant.last_request().texts("user")[0]
    for wrong in (["file_none"], "file_none", [1]):
        assert app.offer("athena", "t", {}, attachments=wrong)["code"] == "INVALID_MESSAGE"


def test_a_connected_agent_reads_only_the_files_that_were_sent_to_it(tenant, app, bot, token):
    sent, other = upload(tenant.chat, b"For the bot", "a.txt"), upload(tenant.chat, b"Not for it")
    app.offer("bot", "t", {"message": "Read it"}, attachments=[sent])
    [file] = bot.take()["attachments"]
    agent = Client(tenant.url, token)
    assert (file["name"], agent.get(file["url"]).content) == ("a.txt", b"For the bot")
    assert refusal(agent.get(f"/v1/files/{other}/content")) == (404, "file_not_found")
