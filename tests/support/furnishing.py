"""A tenant that has one of everything, for tests that walk every route or page."""

from .client import ok
from .scripts import script, use


def furnish(tenant, secret, credential="a-credential"):
    """Each row holds `secret` as its content, and each that can hold a credential has one."""
    tenant.tool("pay", "POST", description=secret, headers={"X-Key": credential})
    tenant.skill("their-skill", description=secret)
    config = {"baseUrl": tenant.tool_url("bank"), "auth": {"type": "bearer", "token": credential}}
    tenant.save("connectors", type="http", id="their_bank", name=secret, config=config)
    tenant.save("agents", agent_id="their-agent", name=secret, kind="connected")
    tenant.key(secret, app="their-app")
    ok(tenant.admin.put("/v1/users/their-user/profile", {"note": secret}))
    tenant.chat.say(script({"text": secret}), "their-session", user_id="their-user")
    tenant.chat.say(script(use("pay", to=secret)), "their-session")
