"""The examples in docs/clients.md run as they are printed."""

import json
import re
import sys

import pytest

from tests.support.client import ok
from tests.support.processes import ROOT
from tests.support.scripts import script, use

from .programs import run

pytestmark = pytest.mark.once

# Renders the page's hook, sends a message, approves its call, and then does what a reload does.
PAGE = """
import { createElement } from "react";
import { create } from "react-test-renderer";

const [url, session, token, text] = process.argv.slice(1);
const options = { url, session, token };
const messages = await loadMessages(options);
let chat;
create(createElement(() => void (chat = useRelayChat({ ...options, messages }))));

async function until(state) {
  for (;;) {
    if (chat?.error) throw chat.error;
    const part = chat?.status === "ready" && chat.messages.at(-1)?.parts.at(-1);
    if (chat && (!state || part?.state === state)) return part;
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
}

await until();
await chat.sendMessage({ text });
const { approval } = await until("approval-requested");
await chat.addToolApprovalResponse({ id: approval.id, approved: true });
await until("done");
console.log(JSON.stringify([chat.messages[1], (await loadMessages(options))[1]]));
"""


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.S)


@pytest.fixture
def settings(tenant):
    tenant.skill("financial-advisor")
    return {"RELAY_URL": tenant.url, "RELAY_KEY": tenant.admin.key}


def test_the_curl_examples_mint_a_token_and_list_origins(settings):
    minted, app = (json.loads(run("sh", "-c", each, **settings)) for each in examples("sh"))
    assert minted["token"].startswith("rlc_")
    assert "http://localhost:5173" in app["allowed_origins"]


def test_the_openai_example_gets_an_answer(settings):
    [example] = examples("python")
    said = run(sys.executable, "-c", example, **settings)
    assert "'financial-advisor'" in said
    assert said.endswith(" done\n")


def test_the_hook_holds_a_conversation_with_an_approval(node, tenant):
    tenant.tool("pay", "POST")
    body = {"session_id": "a/b c", "skills": ["helper"], "scopes": ["chat", "approve"]}
    token = ok(tenant.admin.post("/v1/client-tokens", body), 201)["token"]
    arguments = tenant.url, "a/b c", token, script(use("pay"), {"text": "Paid."})
    [example] = examples("js")
    shown, loaded = json.loads(run(node, "--input-type=module", "-e", example + PAGE, *arguments))
    assert shown["parts"][-1]["text"] == "Paid."
    assert shown == loaded
