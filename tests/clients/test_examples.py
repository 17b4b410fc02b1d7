"""The examples in docs/clients.md run as they are printed."""

import json
import re
import sys

import pytest

from tests.support.client import ok
from tests.support.processes import ROOT
from tests.support.scripts import script, use, words

from .programs import run

pytestmark = pytest.mark.once

# Renders the page's hook, approves one answer's call, cancels the next answer, and reloads.
PAGE = """
import { createElement } from "react";
import { create } from "react-test-renderer";

const [url, session, token, paying, endless] = process.argv.slice(1);
const options = { url, session, token };
const tooLongToPost = { id: "old", role: "user", parts: [{ type: "text", text: "x".repeat(2e6) }] };
const messages = [tooLongToPost, ...(await loadMessages(options))];
let chat;
create(createElement(() => void (chat = useRelayChat({ ...options, messages }))));

async function until(state, status = "ready") {
  for (;;) {
    if (chat?.error) throw chat.error;
    const part = chat?.status === status && chat.messages.at(-1)?.parts.at(-1);
    if (chat && (!state || part?.state === state)) return part;
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
}

await until();
await chat.sendMessage({ text: paying });
const { approval } = await until("approval-requested");
await chat.addToolApprovalResponse({ id: approval.id, approved: true });
await until("done");
chat.sendMessage({ text: endless });
await until("streaming", "streaming");
await chat.cancel();
await until("done");
const answers = (messages) => messages.filter(({ role }) => role === "assistant");
console.log(JSON.stringify([chat.messages, await loadMessages(options)].map(answers)));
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


def test_the_hook_holds_a_conversation_with_an_approval_and_a_stop(node, tenant, gate):
    tenant.tool("pay", "POST")
    body = {"session_id": "a/b c", "skills": ["helper"], "scopes": ["chat", "approve"]}
    token = ok(tenant.admin.post("/v1/client-tokens", body), 201)["token"]
    endless = script({"words": 4, "hold_after": 1, "hold": gate.name})
    arguments = tenant.url, "a/b c", token, script(use("pay"), {"text": "Paid."}), endless
    [example] = examples("js")
    shown, loaded = json.loads(run(node, "--input-type=module", "-e", example + PAGE, *arguments))
    assert [answer["parts"][-1]["text"] for answer in shown] == ["Paid.", words(1)]
    assert shown[-1]["metadata"]["finish_reason"] == "cancelled"
    assert shown == loaded
    gate.wait_abandoned()
