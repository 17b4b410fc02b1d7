"""Erasing end users and tenants, and retention."""

import time
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from runs_app.store import retention
from tests.support.client import ok, refusal
from tests.support.scripts import script, use
from tests.support.storage import stored_text


def talk(tenant, secret, session, **fields):
    """Leaves the secret in a prompt, a call, an approval, a comment and an answer."""
    prompt = script(use("pay", to=secret), {"text": secret, "thinking": secret})
    run_id = tenant.chat.say(prompt, session, **fields)["run_id"]
    ok(tenant.admin.approve(run_id, comment=secret))
    return tenant.chat.wait(run_id, "done")


def test_erasing_an_end_user_removes_theirs_alone_and_keeps_the_totals(tenant, outsider):
    ann, bob = f"ann-{tenant.marker}", f"bob-{tenant.marker}"
    tenant.tool("pay", "POST")
    ok(tenant.admin.put(f"/v1/users/{ann}/profile", {"note": ann}))
    run = talk(tenant, ann, f"{ann}-1", user_id=ann)
    waiting = tenant.chat.say(script(use("pay", to=ann)), f"{ann}-2", user_id=ann)["run_id"]
    talk(tenant, bob, "other", user_id=bob)
    usage = tenant.admin.list("/v1/usage")

    assert refusal(tenant.chat.delete(f"/v1/users/{ann}")) == (403, "forbidden")
    ok(outsider.admin.delete(f"/v1/users/{ann}"), 204)
    assert ann in stored_text()
    ok(tenant.admin.delete(f"/v1/users/{ann}"), 204)

    assert ann not in stored_text()
    assert bob in str(tenant.chat.messages("other"))
    assert tenant.admin.list("/v1/usage") == usage
    assert tenant.admin.run(run["id"])["usage"] == run["usage"]
    assert refusal(tenant.admin.approve(waiting)) == (409, "already_decided")


def test_erasing_a_tenant_leaves_only_ids_decisions_and_usage(tenant, outsider, server):
    tenant.tool("pay", "POST")
    tenant.save("agents", agent_id="bot", kind="connected", description=tenant.marker)
    ok(tenant.admin.put("/v1/users/ann/profile", {"note": tenant.marker}))
    run = talk(tenant, tenant.marker, tenant.marker)
    outsider.chat.say("still here")

    assert server.site.manage("erase_tenant", tenant.slug, "--yes").returncode == 0

    assert tenant.marker not in stored_text()
    assert refusal(tenant.admin.get("/v1/usage")) == (401, "unauthorized")
    assert tenant.row.usage.get().usage == run["usage"]
    assert tenant.row.approvals.get().status == "approved"
    assert "still here" in str(outsider.chat.messages())


@pytest.mark.once
def test_a_tenant_is_not_erased_without_a_yes(tenant):
    with pytest.raises(CommandError, match="add --yes"):
        call_command("erase_tenant", tenant.slug)
    assert tenant.row.skills.exists()


def test_retention_erases_old_turns_and_the_session_goes_on(tenant, outsider, monkeypatch):
    old = f"old-{tenant.marker}"
    tenant.tool("pay", "POST")
    talk(tenant, old, old)
    talk(tenant, old, "lasting")
    outsider.chat.say("kept by default")
    time.sleep(1 - time.time() % 1)  # retention counts in whole seconds
    boundary = timezone.now()
    talk(tenant, "recent", "lasting")
    tenant.configure(retention_days=30)
    retention.sweep()
    assert old in stored_text()

    monkeypatch.setattr(timezone, "now", lambda: boundary + timedelta(days=30))
    retention.sweep()

    assert old not in stored_text()
    assert [session["id"] for session in tenant.chat.list("/v1/sessions")] == ["lasting"]
    assert "kept by default" in str(outsider.chat.messages())
    tenant.chat.say("hello", "lasting")
    assert "recent" in tenant.last_request()
