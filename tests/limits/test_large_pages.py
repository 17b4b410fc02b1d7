"""Lists and replays come in pages of limited size, which together hold everything."""

import pytest
from django.db import connection

from relay_site.admin.base.rendering import url_of
from runs_app.events import follow
from runs_app.models import Approval, Event, Run, ToolCall
from sessions_app.models import Message
from skills_app.models import Skill
from tests.support.client import ok
from tests.support.pages import Visitor
from tests.support.scripts import script, use

LARGE = "x" * 400_000
COUNT = 5


def pages_of(client, path):
    pages = [client.get(path)]
    while cursor := ok(pages[-1])["next_cursor"]:
        pages.append(client.get(path, cursor=cursor))
    return pages


def assert_paged(client, path):
    pages = pages_of(client, path)
    assert max(len(page.content) for page in pages) < 2**20
    assert sum(page.text.count(LARGE) for page in pages) == COUNT


@pytest.fixture
def runs(tenant):
    """Finished runs of one session, each with an approved call."""
    tenant.tool("pay", "POST")
    for number in range(COUNT):
        call = use("pay", n=number)
        run_id = tenant.chat.say(script(call, {"text": "Paid."}))["run_id"]
        ok(tenant.admin.approve(run_id))
        tenant.chat.wait(run_id, "done")
    return Run.objects.filter(tenant=tenant.row)


def test_lists_of_activity_end_their_pages_early(tenant, runs):
    prompts = Message.objects.filter(session__tenant=tenant.row, kind="prompt")
    prompts.update(content=[{"type": "text", "text": LARGE}])
    assert_paged(tenant.chat, "/v1/sessions/main/messages")
    shown = Visitor.member(tenant).get(url_of(tenant.row.sessions.get()))
    assert shown.soup.select("a[href*=before]")
    ToolCall.objects.filter(run__in=runs).update(output=LARGE)
    assert_paged(tenant.chat, "/v1/runs")
    Approval.objects.filter(run__in=runs).update(input={"memo": LARGE})
    assert_paged(tenant.admin, "/v1/approvals")
    for event in Event.objects.filter(run__in=runs, type="tool_result"):
        event.data["output"] = LARGE
        event.save()
    assert_paged(tenant.chat, "/v1/ui/chat/main/messages")


def test_a_column_that_a_list_leaves_out_does_not_shorten_its_pages(tenant, runs):
    runs.update(prompt=LARGE)
    assert len(pages_of(tenant.chat, "/v1/runs")) == 1


def test_lists_of_configuration_end_their_pages_early(tenant):
    for number in range(COUNT):
        Skill.objects.create(tenant=tenant.row, name=f"s{number}", system_prompt=LARGE)
        schema = {"type": "object", "description": LARGE}
        tenant.tool(f"t{number}")
        tenant.row.tools.filter(name=f"t{number}").update(input_schema=schema)
    tenant.row.save()
    assert_paged(tenant.admin, "/v1/skills")
    assert_paged(tenant.admin, "/v1/tools")


def test_a_log_is_replayed_in_pages_even_if_one_event_is_larger_than_a_page(tenant):
    run_id = tenant.chat.say("Hello")["run_id"]
    events = list(Event.objects.filter(run=run_id).order_by("seq"))
    for event in events[:2]:
        event.data["padding"] = LARGE * 3
        event.save()
    if connection.vendor == "sqlite":  # This process has prepared its statements for SQLite.
        assert [seq for seq, _ in follow._page_after(run_id, 0)[1]] == [events[0].seq]
    replayed = [each.data for each in tenant.chat.follow(run_id).finish()]
    assert sum("padding" in event for event in replayed) == 2
    assert replayed[-1]["type"] == "done"
