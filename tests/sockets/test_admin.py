"""Agents can be set up in the admin."""

from tests.support.pages import Visitor
from tests.support.sockets import Agent, App

AGENTS = "/admin/skills_app/agent/"


def test_an_admin_adds_an_agent_sees_it_online_restricts_it_and_rotates_its_token(dial, tenant):
    admin = Visitor.member(tenant)
    token = admin.submit(f"{AGENTS}add/", agent_id="bot", kind="connected").secret
    page = f"{AGENTS}{tenant.row.agents.get().pk}"
    assert "Offline" in admin.get(AGENTS)
    bot = dial(Agent, tenant.url, token)
    details = admin.get(f"{page}/change/")
    assert "Online" in details and token not in details.html
    assert admin.submit(f"{page}/change/", every_app=[]).errors == {}
    assert dial(App, tenant.url, tenant.chat.key).offer()["code"] == "NOT_ALLOWED"
    fresh = admin.submit(f"{page}/rotate/", revoke_old="on").secret
    assert bot.close_code() == 4401
    assert dial(Agent, tenant.url, fresh).unread() == []


def test_a_hosted_agent_needs_skills_of_its_own_tenant_and_keeps_their_order(tenant, outsider):
    admin = Visitor.member(tenant)
    outsider.skill("theirs")
    for skills in [], ["theirs"]:
        refused = admin.submit(f"{AGENTS}add/", agent_id="athena", kind="hosted", skills=skills)
        assert list(refused.errors) == ["skills"]
    tenant.skill("zeta")
    tenant.save("agents", agent_id="athena", kind="hosted", skills=["zeta", "helper"])
    admin.submit(f"{AGENTS}{tenant.row.agents.get().pk}/change/", name="Athena")
    assert tenant.row.agents.values_list("name", "skills").get() == ("Athena", ["zeta", "helper"])


def test_an_auditor_or_an_outsider_cannot_rotate_a_token(tenant, outsider, token):
    before = tenant.row.agents.get()
    path = f"{AGENTS}{before.pk}/rotate/"
    assert Visitor.member(tenant, "auditor").post(path).status == 403
    assert Visitor.member(outsider).post(path).status == 404
    assert tenant.row.agents.get().digest == before.digest
