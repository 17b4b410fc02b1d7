"""Only a call's reviewers see it and decide it, and only by a POST from its page."""

from relay_site.review.urls import urlpatterns
from tests.support.pages import Visitor
from tests.support.reviewing import ask, reserve
from tests.support.scripts import script, use


def paths_of(call):
    """Every review page but the stream, so that a new one is walked by default."""
    routes = [str(each.pattern) for each in urlpatterns if each.name != "changes"]
    return [f"/review/{route.replace('<slug:id>', call.id)}" for route in routes]


def test_nobody_else_sees_or_decides_a_call(tenant, outsider, reviewer):
    reserve(tenant, "wire", reviewer.user)
    plain, reserved = ask(tenant, to="Secret"), ask(tenant, "wire", to="Secret")
    decided = ask(tenant, "wire", to="Secret")
    reviewer.post(f"{decided.path}reject/")
    mixed = Visitor.member(outsider, "reviewer")
    tenant.row.members.create(user=mixed.user, role="auditor")
    strangers = [Visitor(tenant.url), Visitor.member(tenant, "auditor"), mixed]
    for visitor, call in [(each, plain) for each in strangers]:
        for path in paths_of(call):
            assert "Secret" not in visitor.get(path).html + visitor.post(path).html, path
    assert [each.get(plain.path, follow=False).status for each in strangers] == [302, 403, 404]
    assert tenant.row.approvals.filter(status="pending").count() == 2
    tenant.admin.cancel(plain.run_id)
    for visitor in (Visitor.member(tenant, "admin"), Visitor.operator(tenant.url)):
        for path in paths_of(reserved):
            assert "wire" not in visitor.get(path).html + visitor.post(path).html, path
    assert tenant.row.approvals.get(pk=reserved.id).status == "pending"
    assert reviewer.get("/review/").texts(".row strong") == ["wire"]


def test_a_reserved_call_is_left_out_of_the_conversation_that_others_read(tenant, reviewer):
    reserve(tenant, "wire", reviewer.user)
    reserved = ask(tenant, "wire", to="Secret", session="main")
    tenant.chat.say("Any news?", "main")  # so that the result is told later, in a note
    reviewer.post(reserved.path)
    tenant.chat.wait(reserved.run_id, "done")
    later = ask(tenant, session="main")

    def asides(visitor):
        return visitor.get(later.path).texts(".lines .aside")

    assert [text.split()[0] for text in asides(reviewer)] == ["Asks", "The", "Relay"]
    assert asides(Visitor.member(tenant, "admin")) == [
        "A call that only other reviewers see Its tool names them."
    ]


def test_a_reserved_call_does_not_show_through_its_refused_repeat(tenant, reviewer):
    reserve(tenant, "wire", reviewer.user)
    ask(tenant, "wire", to="Secret", session="main")
    repeat = tenant.chat.say(script(use("wire", amount=500, to="Secret"), {"text": "No."}), "main")
    later, admin = ask(tenant, session="main"), Visitor.member(tenant, "admin")
    assert str(reviewer.get(later.path).texts(".lines .aside")).count("Secret") == 2
    assert "Secret" not in str(admin.get(later.path).texts(".lines .aside"))
    timeline = admin.get(f"/admin/runs_app/run/{repeat['run_id']}/change/")
    assert "shown only to the tool's reviewers" in timeline


def test_no_link_and_no_other_site_decides_anything(tenant, reviewer):
    call = ask(tenant)
    for path in paths_of(call):
        assert reviewer.get(path, comment="Yes").status == (404 if "/file/" in path else 200)
        assert reviewer.http.post(path).status_code == 403  # with no CSRF token
    assert tenant.row.approvals.get().status == "pending"


def test_a_link_leads_through_sign_in_back_to_its_call(tenant):
    call = ask(tenant)
    page = Visitor(tenant.url).get(call.path)
    assert (page.path, page.response.url.params["next"]) == ("/admin/login/", call.path)


def test_the_stream_of_changes_ends_with_the_membership(tenant, reviewer):
    assert Visitor.member(tenant, "auditor").get("/review/changes/").status == 403
    with reviewer.http.stream("GET", "/review/changes/") as response:
        lines = (line for line in response.iter_lines() if line.startswith("data:"))
        assert next(lines) == "data: changed"
        tenant.row.members.get(user=reviewer.user).delete()
        assert list(lines) == []
