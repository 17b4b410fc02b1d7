"""`create_tenant`, `serve`'s options and settings, and the set-ups that it refuses."""

import pytest
from django.contrib.auth import authenticate
from django.core.management import call_command

from tests.support.client import Client, refusal
from tests.support.processes import free_port
from tests.support.scripts import script


def test_create_tenant_prints_two_working_keys_and_the_admins_password(server):
    created = server.site.create_tenant("acme", "--admin", "acme-admin")
    assert created["tenant"] == "acme"
    keys = Client(server.url, created["admin_key"]).list("/v1/api-keys")
    assert sorted((key["app"], sorted(key["scopes"])) for key in keys) == [
        ("default", ["approve", "chat", "manage"]),
        ("default", ["chat"]),
    ]
    assert refusal(Client(server.url, created["api_key"]).get("/v1/api-keys"))[0] == 403
    admin = authenticate(username="acme-admin", password=created["password"])
    assert list(admin.memberships.values_list("tenant__slug", "role")) == [("acme", "admin")]
    assert not admin.is_superuser


def test_create_tenant_refuses_a_slug_that_is_taken(server, tenant):
    result = server.site.manage("create_tenant", tenant.slug)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    assert "rlk_" not in result.stdout


def test_no_migration_is_missing(server):
    call_command("makemigrations", "--check", "--dry-run")


@pytest.mark.parametrize(
    ("arguments", "settings", "fix"),
    [
        (["serve", "--workers", 2], {"REDIS_URL": None}, "REDIS_URL"),
        (["serve"], {"REDIS_URL": None}, "REDIS_URL"),
        (["process_runs"], {"REDIS_URL": None}, "REDIS_URL"),
        (["serve"], {"RELAY_SECRET_KEY": "another-" * 8}, "RELAY_SECRET_KEY"),
    ],
    ids=[
        "workers without Redis",
        "a second server",
        "a worker without Redis",
        "another secret key",
    ],
)
def test_a_set_up_that_cannot_be_right_is_refused_with_the_fix(server, arguments, settings, fix):
    port = ["--port", free_port()] if "serve" in arguments else []
    result = server.site.manage(*arguments, *port, **settings)
    assert result.returncode != 0
    assert fix in result.stderr
    assert "Traceback" not in result.stderr


def test_the_settings_give_the_demo_its_key_its_provider_and_its_limits(site, stand_in):
    key = "a-key-of-the-developers-choosing"
    settings = {"DEV_API_KEY": key, "RELAY_RATE_LIMIT_PER_MINUTE": 1}
    # The SDK would send this token by itself, were it not given its credentials.
    server = site.server("--demo", **settings, ANTHROPIC_AUTH_TOKEN="stray-token").start()
    demo, prompt = Client(server.url, key), script({"text": "From Claude."})
    reply = demo.say(prompt)
    assert (reply["model"], reply["content"][0]["text"]) == ("claude-sonnet-5-6", "From Claude.")
    assert "stray" not in str(stand_in.requests(prompt[:10])[0]["headers"])
    assert refusal(demo.send("Again")) == (429, "rate_limited")


def test_several_workers_serve_one_port(cluster):
    server = cluster.server("--workers", 2).start()
    tenant = cluster.tenant(server)
    for _ in range(6):
        tenant.chat.say("Hello")
    assert len(tenant.chat.messages()) == 12
    assert server.stop() == 0
