"""The databases, data directories and backups of earlier releases open whole."""

import contextlib
import json
import secrets
import sqlite3
import subprocess
import tarfile
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from sessions_app.titles import title_from
from skills_app.knowledge.identifiers import indexed_terms
from skills_app.knowledge.models import TERMS_FORMAT, Chunk, DocumentVersion
from tests.support.client import ok
from tests.support.embeddings_server import EmbeddingsServer
from tests.support.library import Library
from tests.support.pages import Visitor
from tests.support.relay import Site
from tests.support.scripts import script, use
from tests.support.services import postgres_programs
from tests.support.sockets import Agent
from tests.support.stand_in import StandIn
from tests.support.tenant import Tenant
from tests.support.waiting import until

from .record import ARCHIVES, EMBEDDINGS_PORT, GUARDRAIL, IDEMPOTENCY, STAND_IN_PORT, TOOL_TOKEN

pytestmark = pytest.mark.once

# The test moves these, so that no approval, idempotency key or unknown outcome has lapsed.
MOVED_TIMES = ("created_at", "expires_at", "finished_at")


@pytest.mark.parametrize(
    ("stored_on", "opened_on", "from_backup"),
    [
        ("sqlite", "sqlite", False),
        ("postgres", "postgres", False),
        ("sqlite", "postgres", True),
        ("postgres", "sqlite", True),
    ],
)
def test_the_first_release_opens_whole(request, tmp_path, stored_on, opened_on, from_backup):
    with tarfile.open(ARCHIVES / f"0.1.0-{stored_on}.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    facts, url = json.loads((tmp_path / "facts.json").read_text()), None
    if opened_on == "postgres":
        url = request.getfixturevalue("postgres").create_database(f"old_{secrets.token_hex(4)}")

    with StandIn(STAND_IN_PORT) as stand_in, EmbeddingsServer(EMBEDDINGS_PORT) as endpoint:
        site = Site(tmp_path / "data", stand_in.settings | {"DATABASE_URL": url})
        (restore if from_backup else open_in_place)(site, tmp_path, url)
        stand_in.http.post(f"/_gates/{facts['gate']}")
        endpoint.known = {"quinces": 0}
        with site.server(RELAY_LEASE_SECONDS=2) as server:
            tenant = Tenant("acme", server.url, facts["api_key"], facts["admin_key"], stand_in)
            tenant.marker = facts["marker"]

            check_what_was_shown(tenant, facts)
            check_unfinished_work(tenant, facts)
            check_passages_are_indexed_anew(tenant, endpoint, connect(site, url))
            check_nothing_is_done_twice(tenant, facts)
            check_conversations_and_credentials(tenant, facts)
            assert stand_in.rejections() == []
            assert '"level":"ERROR"' not in server.output


def connect(site, url):
    return psycopg.connect(url) if url else sqlite3.connect(site.data_dir / "relay.sqlite3")


def open_in_place(site, folder, url):
    if url:
        load = [postgres_programs() / "psql", "-qv", "ON_ERROR_STOP=1", "-f", "dump.sql", url]
        subprocess.run(load, cwd=folder, check=True, capture_output=True)
    move_times(connect(site, url))


def restore(site, folder, url):
    for file in site.data_dir.glob("relay.sqlite3*"):
        file.unlink()
    move_times(sqlite3.connect(folder / "relay.backup"))
    result = site.manage("restore", folder / "relay.backup", "--moving")
    assert result.returncode == 0, result.stderr


def move_times(connection):
    now = datetime.now(UTC).replace(tzinfo=None)
    with contextlib.closing(connection):
        connection.execute(f"UPDATE runs_app_run SET created_at = '{now}'")
        connection.execute(f"UPDATE runs_app_run SET finished_at = '{now}' WHERE status = 'done'")
        connection.execute(f"UPDATE runs_app_approval SET expires_at = '{now + timedelta(1)}'")
        connection.execute(f"UPDATE runs_app_lease SET expires_at = '{now - timedelta(1)}'")
        connection.commit()


def as_far_as(new, old):
    """The new answer without the fields that were added since, and with the old one's times."""
    if isinstance(new, dict) and isinstance(old, dict):
        kept = {key: as_far_as(new[key], old[key]) for key in old if key in new}
        return kept | {key: old[key] for key in MOVED_TIMES if key in kept}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(as_far_as, new, old))
    return new


def check_what_was_shown(tenant, facts):
    for path, old in facts["answers"].items():
        new = ok(tenant.admin.get(f"/v1/{path}"))
        if path.partition("?")[0] == "sessions":  # That release listed the newest first.
            new["data"].sort(key=lambda session: session["created_at"], reverse=True)
        assert as_far_as(new, old) == old, path
    for session in tenant.chat.list("/v1/sessions"):
        if runs := tenant.chat.list("/v1/runs", session_id=session["id"]):
            prompts = (tenant.chat.run(run["id"])["prompt"] for run in reversed(runs))
            assert session["title"] == title_from(next(filter(None, prompts), ""))
            assert session["updated_at"] == runs[0]["created_at"]
    assert ok(tenant.admin.get("/v1/users/ann/profile")) == {"plan": "gold"}


def check_unfinished_work(tenant, facts):
    assert tenant.chat.wait(facts["running"], "done")["text"] == "First."
    assert tenant.chat.wait(facts["queued"], "done")["text"] == "Second."

    ok(tenant.admin.approve(waiting := facts["runs"]["waiting"]))
    tenant.chat.wait(waiting, "done")
    assert all(GUARDRAIL in request.system for request in tenant.model_requests())
    assert tenant.tool_bodies() == [{"amount": 8}]
    assert tenant.tool_calls()[0]["headers"]["authorization"] == TOOL_TOKEN

    library = Library(tenant)
    assert library.settled(facts["document"])["status"] == "ready"
    assert library.found("quinces")[0] == "fruit.txt"
    assert "nuts.txt" in library.found("walnuts")


def check_passages_are_indexed_anew(tenant, endpoint, connection):
    versions, chunks = DocumentVersion._meta.db_table, Chunk._meta.db_table
    outdated = f"SELECT id FROM {versions} WHERE terms_format < {TERMS_FORMAT}"
    with contextlib.closing(connection):
        until(lambda: not connection.execute(outdated).fetchall(), "the new terms")
        terms = dict(connection.execute(f"SELECT text, terms FROM {chunks}").fetchall())
    stored = "Quinces ripen in October."
    assert terms[stored] == indexed_terms("fruit", "", stored)
    assert Library(tenant).found("ripening", mode="text") == ["fruit.txt"]
    assert stored not in str(endpoint.asked)


def check_nothing_is_done_twice(tenant, facts):
    repeat = tenant.chat.say(facts["repeated_prompt"], "finished", headers=IDEMPOTENCY)
    assert repeat["run_id"] == facts["runs"]["edited"]
    for session in "another", "unknown":
        again = tenant.chat.say(script(use("flaky", amount=7)), session, user_id="ann")
        assert [each["name"] for each in again["pending_approvals"]] == ["flaky"]
    assert len(tenant.tool_calls()) == 1


def check_conversations_and_credentials(tenant, facts):
    tenant.chat.say("What did I say?", "finished")
    assert "Remember plums, caf\u00e9 \U0001f351" in tenant.last_request()
    assert "Four is enough." in tenant.last_request()
    assert tenant.chat.say("Hello", "own-provider", modelKey="llama")["model"] == "llama"

    agent = Agent(tenant.url, facts["agent_token"])
    agent.send("ping")
    assert agent.until("pong")
    agent.wire.close()

    visitor = Visitor(tenant.url)
    visitor.submit("/admin/login/", username=facts["admin"], password=facts["password"])
    assert "Four is enough." in visitor.get(
        f"/admin/runs_app/run/{facts['runs']['edited']}/change/"
    )
