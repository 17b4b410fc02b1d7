"""Lists show what their filter names, and a chat's pages join up."""

from tests.support.client import ok, refusal
from tests.support.scripts import script


def test_runs_are_filtered_by_the_name_of_a_session_that_the_key_may_see(tenant, outsider):
    ours = tenant.chat.say("Hello")["run_id"]
    other_apps = tenant.key(app="other").say("Hello")["run_id"]
    tenant.chat.say("Hello", "elsewhere")
    outsider.chat.say("Hello")

    def listed(caller, **query):
        return [run["id"] for run in caller.list("/v1/runs", session_id="main", limit=1, **query)]

    assert listed(tenant.chat) == [ours]
    assert listed(tenant.admin) == [other_apps, ours]
    assert listed(tenant.admin, status="failed") == []


def test_a_chat_is_read_a_page_at_a_time_with_each_answer_after_its_question(tenant):
    prompts = [script({"text": text}) for text in "ABC"]
    for prompt in prompts:
        tenant.chat.say(prompt)
    newest = ok(tenant.chat.get("/v1/ui/chat/main/messages", limit=2))
    earlier = ok(tenant.chat.get("/v1/ui/chat/main/messages", cursor=newest["next_cursor"]))
    texts = [message["parts"][-1]["text"] for message in earlier["data"] + newest["data"]]
    assert texts == [prompts[0], "A", prompts[1], "B", prompts[2], "C"]
    assert tenant.chat.list("/v1/ui/chat/unknown/messages") == []


def test_sessions_and_runs_are_filtered_by_their_user(tenant, outsider, mint):
    ours = [tenant.chat.say("Hello", name, user_id="ada")["run_id"] for name in ("main", "more")]
    tenant.chat.say("Hello", "bobs", user_id="bob")
    tenant.chat.say("Hello", "nobodys")
    outsider.chat.say("Hello", user_id="ada")

    def listed(caller, path, user_id="ada"):
        return [row["id"] for row in caller.list(path, user_id=user_id, limit=1)]

    assert listed(tenant.chat, "/v1/sessions") == ["more", "main"]
    assert listed(tenant.chat, "/v1/runs") == ours[::-1]
    for path in "/v1/sessions", "/v1/runs":
        assert listed(mint(), path, "bob") == []
        for query in "user_id=", "user_id=ada&user_id=bob":
            assert refusal(tenant.chat.get(f"{path}?{query}"))[0] == 400


def test_every_list_refuses_a_parameter_that_it_does_not_know(tenant):
    ok(tenant.admin.post("/v1/eval-cases", {"run_id": tenant.chat.say("Hello")["run_id"]}), 201)
    ids = {
        "evals": "helper",
        "eval-results": ok(tenant.admin.post("/v1/evals/helper/results"), 202)["id"],
        "webhooks": tenant.save("webhooks", name="hook", url=tenant.tool_url("hook"))["id"],
        "connectors": tenant.save(
            "connectors",
            id="api",
            name="api",
            type="http",
            config={"baseUrl": tenant.tool_url("api")},
        )["id"],
    }
    routes = ok(tenant.admin.get("/openapi.json"))["paths"]
    lists = ["/v1/usage"] + [
        path.format(id=ids.get(path.split("/")[2], "main"))
        for path, methods in routes.items()
        if methods.get("get", {}).get("operationId", "").startswith("list")
    ]
    assert len(lists) > 15
    for path in lists:
        ok(tenant.admin.get(path, limit=1))
        refused = tenant.admin.get(path, userId="ada")
        assert refusal(refused)[0] == 400
        assert "userId" in refused.json()["error"]["details"], path
