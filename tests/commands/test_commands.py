"""`create_tenant`, `serve`'s options and settings, and the set-ups that it refuses."""

import pytest
from cryptography.fernet import Fernet
from django.contrib.auth import authenticate
from django.core.management import CommandError, call_command
from django.db import connection

from sessions_app.database import bulk
from sessions_app.models import Installation
from tests.support.client import Client, refusal
from tests.support.processes import free_port
from tests.support.scripts import script


@pytest.mark.once
def test_create_tenant_prints_two_working_keys_and_the_admins_password(server):
    created = server.site.create_tenant("acme", "--admin", "acme-admin")
    assert created["tenant"] == "acme"
    keys = Client(server.url, created["admin_key"]).list("/v1/api-keys")
    assert sorted((key["app"], sorted(key["scopes"])) for key in keys) == [
        ("default", ["approve", "call", "chat", "manage"]),
        ("default", ["chat"]),
    ]
    assert refusal(Client(server.url, created["api_key"]).get("/v1/api-keys"))[0] == 403
    admin = authenticate(username="acme-admin", password=created["password"])
    assert list(admin.memberships.values_list("tenant__slug", "role")) == [("acme", "admin")]
    assert not admin.is_superuser


@pytest.mark.once
def test_create_tenant_refuses_a_slug_that_is_taken(tenant, capsys):
    with pytest.raises(CommandError, match="already exists"):
        call_command("create_tenant", tenant.slug)
    assert "rlk_" not in capsys.readouterr().out


@pytest.mark.once
def test_no_migration_is_missing(server):
    call_command("makemigrations", "--check", "--dry-run")


@pytest.mark.once
@pytest.mark.parametrize("command", [["serve", "--workers=2", "--port=0"], ["process_runs"]])
@pytest.mark.parametrize(("on_postgres", "redis"), [(True, ""), (False, "redis://127.0.0.1:1")])
def test_several_processes_need_both_postgres_and_redis(
    command, on_postgres, redis, settings, monkeypatch
):
    monkeypatch.setattr(bulk, "ON_POSTGRES", on_postgres)
    settings.REDIS_URL = redis
    with pytest.raises(CommandError, match="set DATABASE_URL and REDIS_URL"):
        call_command(*command)


def test_a_second_server_without_redis_is_refused_with_the_fix(server):
    result = server.site.manage("serve", "--port", free_port(), REDIS_URL=None)
    assert result.returncode != 0
    assert "REDIS_URL" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.once
@pytest.mark.parametrize("command", [["serve", "--port=0"], ["rotate_secret"]])
def test_a_database_of_another_secret_key_is_refused_with_the_fix(site, command):
    Installation.objects.create(pk=1)
    proof = Fernet(Fernet.generate_key()).encrypt(b'"relay"').decode()
    connection.cursor().execute("UPDATE sessions_app_installation SET proof = %s", [proof])
    with pytest.raises(CommandError, match=r"Set RELAY_SECRET_KEY.*RELAY_OLD_SECRET_KEY"):
        call_command(*command)


@pytest.mark.once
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
