"""Feedback shows on its run, filters runs, and adds up to a rate for each skill version."""

from relay_site.admin.base.rendering import url_of
from runs_app.models import Feedback, Run
from tests.support.client import ok, refusal
from tests.support.pages import Visitor


def rate(client, run_id, rating, **fields):
    return client.put(f"/v1/runs/{run_id}/feedback", {"rating": rating, **fields})


def test_feedback_is_replaced_filtered_and_taken_back(tenant):
    good, bad, unrated = (tenant.chat.say("Hello")["run_id"] for _ in range(3))
    ok(rate(tenant.chat, good, -1, comment="A slip."))
    ok(rate(tenant.chat, good, 1))
    ok(rate(tenant.chat, bad, -1, comment="Wrong."))
    assert tenant.chat.run(good)["feedback"]["comment"] == ""
    assert tenant.chat.run(unrated)["feedback"] is None
    [found] = tenant.admin.list("/v1/runs", rating=-1)
    assert (found["id"], found["feedback"]["comment"]) == (bad, "Wrong.")
    ok(tenant.chat.delete(f"/v1/runs/{bad}/feedback"), 204)
    assert tenant.admin.list("/v1/runs", rating=-1) == []
    for rating in 0, 5, True, None, "up", [1]:
        assert refusal(rate(tenant.chat, good, rating)) == (400, "invalid_body"), rating


def test_each_version_of_a_skill_has_its_own_rate(tenant):
    for prompt, ratings in ("Be brief.", (1, -1, -1, -1)), ("Be kind.", (1,)):
        tenant.skill("rated", prompt)
        for rating in ratings:
            ok(rate(tenant.chat, tenant.chat.say("Hi", skills=["rated"])["run_id"], rating))
    rows = tenant.admin.list("/v1/feedback", skill="rated")
    found = [(each["version"], each["negative"], each["positive_rate"]) for each in rows]
    assert found == [(2, 0, 1), (1, 3, 0.25)]
    assert refusal(tenant.chat.get("/v1/feedback")) == (403, "forbidden")


def test_erasure_removes_the_comment_and_no_other_can_follow(tenant):
    run_id = tenant.chat.say("Hello", user_id="ada")["run_id"]
    ok(rate(tenant.chat, run_id, -1, comment="I am Ada."))
    ok(tenant.admin.delete("/v1/users/ada"), 204)
    assert refusal(rate(tenant.admin, run_id, 1, comment="Late.")) == (404, "run_not_found")
    assert Feedback.objects.values_list("rating", "comment").get(run=run_id) == (-1, "")


def test_the_admin_shows_feedback_and_replaced_turns(tenant, outsider):
    old = tenant.chat.say("About pears")["run_id"]
    new = tenant.chat.say("About figs", replaces=old)["run_id"]
    ok(rate(tenant.chat, old, -1, comment="<b>Wrong.</b>"))
    ok(rate(tenant.chat, new, 1))
    ok(rate(outsider.chat, outsider.chat.say("About plums")["run_id"], -1))
    admin = Visitor.member(tenant)
    [row] = admin.get(url_of(Run), rating=-1).texts("#result_list tbody tr")
    assert "About pears" in row and "replaced" in row
    page = admin.get(url_of(Run(pk=old)))
    assert "Negative <b>Wrong.</b>" in page.texts(".r-facts dd")
    assert url_of(Run(pk=new)) in page.html
    assert admin.get(url_of(tenant.row.sessions.get())).texts(".r-chat .r-badge") == ["replaced"]
    assert "50% positive, of 2 ratings" in admin.get(url_of(tenant.row.skills.get(), "versions"))
