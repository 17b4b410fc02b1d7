"""Lists show what their filter names, and a chat's pages join up."""

from tests.support.client import ok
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
