"""Each route's success fits its schema. A fuzzer seldom gets as far as an approval or a resend."""

import jsonschema_rs
import pytest

from tests.support.client import ok
from tests.support.embeddings_server import KEY, EmbeddingsServer
from tests.support.scripts import script, together, use
from tests.support.waiting import until

SPEC = b"""{"openapi": "3.1.0", "info": {"title": "Bank", "version": "1"},
"paths": {"/rates": {"get": {"operationId": "rates", "responses": {}}}}}"""


class Caller:
    """Calls operations by their ids, and checks each reply against the document."""

    def __init__(self, client):
        self.client, document = client, ok(client.get("/openapi.json"))
        self.components = document["components"]
        self.operations = {
            operation["operationId"]: (method, path, operation["responses"])
            for path, item in document["paths"].items()
            for method, operation in item.items()
        }
        self.untried = {
            name
            for name, (_, _, responses) in self.operations.items()
            if any(code < "300" and schema_of(each) for code, each in responses.items())
        }

    def __call__(self, name, id="", /, files=None, delivery_id="", **body):
        method, path, responses = self.operations[name]
        content = {"files": files, "data": body} if files else {"json": body or None}
        url = path.format(id=id, delivery_id=delivery_id)
        response = self.client.http.request(method, url, **content)
        assert response.is_success, (name, response.text)
        schema = schema_of(responses[str(response.status_code)]) | {"components": self.components}
        jsonschema_rs.validate(schema, reply := response.json(), validate_formats=True)
        if reply.get("data") != []:
            self.untried.discard(name)
        return reply


def schema_of(response):
    return response.get("content", {}).get("application/json", {}).get("schema")


def converse(call, tenant):
    tenant.tool("pay", "POST")
    asked = {"prompt": script(together(use("pay", n=1), use("pay", n=2))), "skills": ["helper"]}
    reply = call("sendMessage", "main", **asked)
    for name, pending in zip(
        ("approveCall", "rejectCall"), reply["pending_approvals"], strict=True
    ):
        call(name, reply["run_id"], tool_call_id=pending["tool_call_id"])
    tenant.admin.wait(reply["run_id"])
    call("setFeedback", reply["run_id"], rating=1, comment="Quick.")
    call("getRun", reply["run_id"])
    call("changeSession", "main", title="Payments", skills=["helper"])
    tenant.tool("ask", rules=[{"when": "true", "then": "confirm"}])
    reply = call("sendMessage", "other", prompt=script(use("ask")), skills=["helper"])
    [pending] = reply["pending_approvals"]
    call("confirmCall", reply["run_id"], tool_call_id=pending["tool_call_id"], accept=True)
    tenant.skill(client_tools=[{"name": "locate"}])
    reply = call("sendMessage", "located", prompt=script(use("locate")), skills=["helper"])
    [pending] = reply["pending_approvals"]
    call("sendToolResult", reply["run_id"], tool_call_id=pending["tool_call_id"], output="Oslo")
    call("cancelRun", call("queueRun", **asked)["id"])
    for name in "openSession", "getSession", "listMessages", "listUiMessages":
        call(name, "main")
    messages = [{"role": "user", "content": asked["prompt"]}]
    call("createChatCompletion", model="helper", messages=messages)
    call("getModel", "helper")
    call("createClientToken")
    call("sendMcpMessage", "helper", jsonrpc="2.0", id=1, method="tools/list")
    call("callTool", skill="helper", tool="pay", input={"n": 3})
    call("getFile", call("uploadFile", files={"file": ("a.txt", b"A note.")})["id"])
    call("setProfile", "ada", tier="gold")
    call("getProfile", "ada")


def configure(call, tenant, embeddings):
    url = tenant.tool_url("anything")
    rows = {
        "Skill": {"name": "other", "examples": [{"input": "Hi", "output": "Hello"}]},
        "Tool": {"name": "own", "http": {"method": "GET", "url": url}},
        "Connector": {"id": "bank", "type": "http", "config": {"baseUrl": url}},
        "Agent": {"agent_id": "bot", "kind": "connected"},
        "App": {"name": "web"},
        "ReviewerGroup": {"name": "finance", "members": []},
        "ApiKey": {"name": "capped", "budget_usd": 1.5},
        "Webhook": {"name": "hook", "url": url},
        "EmbeddingEndpoint": {"base_url": embeddings.url, "model": "words-8", "api_key": KEY},
        "IdentityProvider": {"name": "Okta", "issuer": url, "client_id": "a", "client_secret": "b"},
        "GroupMapping": {"group": "Finance", "reviewer_group": "finance"},
        "TranscriptionEndpoint": {"base_url": url, "model": "whisper-1"},
        "Provider": {
            "name": "own",
            "type": "anthropic",
            "base_url": tenant.stand_in.url,
            "api_key": "k",
        },
    }
    ids = {kind: call(f"save{kind}", **body)["id"] for kind, body in rows.items()}
    for kind, id in ids.items():
        call(f"get{kind}", id)
    for kind in "Connector", "Provider", "EmbeddingEndpoint":
        call(f"test{kind}", ids[kind])
    call("uploadSpec", "bank", files={"file": ("bank.json", SPEC)})
    call("refreshConnector", "bank")
    call("disconnectConnector", "bank")
    call("saveTool", name=call("listOperations", "bank")["data"][0]["name"], timeout_s=5)
    call("getBacktest", call("backtestTool", "pay", requires_approval=False)["id"])
    call("backtestConnector", "bank", background=True)
    call("rotateAgentToken", "bot")
    call("saveModelPolicy", allowed_models=None)
    call("saveSettings", budget_usd=10.5)
    call("applyConfig", skills=[{"name": "other", "max_steps": 9}])
    notify(call, ids["Webhook"])


def notify(call, webhook):
    call("rotateWebhookSecret", webhook)
    delivery = call("testWebhook", webhook)["id"]
    until(lambda: call("listDeliveries", webhook)["data"][0]["attempts"])
    call("resendDelivery", webhook, delivery_id=delivery)


def evaluate(call, tenant):
    run_id = tenant.chat.say(script({"text": "Hello."}), "judged")["run_id"]
    made = call("addEvalCase", run_id=run_id)
    failing = {"name": "failing", "prompt": "Hello", "checks": [{"called": "pay"}]}
    call("changeEvalCase", call("getEvalCase", made["id"])["id"], case=failing)
    call("getEvalSuite", call("saveEvalSuite", name="helper", repeats=1)["name"])
    call("estimateEval", "helper")
    id = call("startEval", "helper")["id"]
    until(lambda: call("getEvalResult", id)["status"] == "done")
    for name in "listEvalTrials", "getEvalReport", "acceptEval", "cancelEval":
        call(name, id)


def search(call):
    def upload(name, status):
        id = call("uploadDocument", files={"file": (name, b"A note.")}, collection="notes")["id"]
        until(lambda: call("getDocument", id)["status"] == status)
        return id

    upload("note.txt", "ready")
    call("searchDocuments", query="note", collections=["notes"])
    call("retryDocument", upload("broken.pdf", "failed"))


@pytest.mark.once
def test_every_json_reply_fits_the_document(tenant):
    call = Caller(tenant.admin)
    converse(call, tenant)
    evaluate(call, tenant)
    with EmbeddingsServer() as embeddings:
        configure(call, tenant, embeddings)
        search(call)
    for name, (method, path, _) in call.operations.items():
        if method == "get" and "{" not in path:
            call(name)
    assert call.untried == set()
