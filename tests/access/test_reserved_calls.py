"""A key that only decides does not see a call that is for named reviewers."""

from tests.support.client import ok, refusal
from tests.support.pages import Visitor
from tests.support.scripts import script, together, use


def test_an_open_call_does_not_show_the_reserved_one_beside_it(tenant):
    tenant.tool("pay", "POST")
    tenant.tool("dismiss", "POST")
    tool = tenant.row.tools.get(name="dismiss")
    tool.reviewers = [Visitor.member(tenant, "reviewer").user.pk]
    tool.save()
    run_id = tenant.chat.say(script(together(use("pay"), use("dismiss"))))["run_id"]
    bot = tenant.key(app="bot", scopes=["approve"])
    assert refusal(bot.get(f"/v1/runs/{run_id}")) == (404, "run_not_found")
    [call] = bot.list("/v1/approvals")
    run = ok(bot.approve(run_id, tool_call_id=call["tool_call_id"]))
    assert (run["tool_calls"], run["pending_approvals"], run["steps"]) == ([], [], [])
    assert tenant.row.approvals.get(name="pay").status == "approved"


def test_a_key_that_only_decides_cannot_follow_a_run_into_its_later_calls(tenant):
    tenant.tool("pay", "POST")
    run_id = tenant.chat.say(script(use("pay")))["run_id"]
    bot = tenant.key(app="bot", scopes=["approve"])
    assert bot.run(run_id)["status"] == "awaiting_approval"
    assert refusal(bot.get(f"/v1/runs/{run_id}/events", stream=True)) == (404, "run_not_found")
