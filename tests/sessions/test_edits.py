"""An edit or a regeneration replaces a turn and the later ones, but never repeats a write."""

from contextlib import closing
from functools import partial

import pytest

from runs_app.store import retention
from tests.sessions.test_compaction import SUMMARY, summarise_as
from tests.support.client import ok, refusal
from tests.support.scripts import script, use
from tests.support.sockets import Agent, App
from tests.support.storage import stored_text
from tests.support.waiting import at_once, until

REPLACED = (409, "already_replaced")


def say(tenant, words, *steps, **fields):
    return tenant.chat.say(f"{words} {script(*steps or [{}])}", **fields)


def confirm(tenant, reply, accept=True):
    [pending] = reply["pending_approvals"]
    body = {"tool_call_id": pending["tool_call_id"], "accept": accept}
    ok(tenant.chat.post(f"/v1/runs/{reply['run_id']}/confirm", body))
    return tenant.chat.wait(reply["run_id"], "done")


def test_the_turn_and_later_ones_leave_the_conversation_and_stay_in_the_audit_log(tenant):
    ids = [
        say(tenant, word, {"thinking": f"On {word}.", "text": f"Re {word}."})["run_id"]
        for word in ("apples", "pears", "plums")
    ]
    edit = say(tenant, "figs", replaces=ids[1])["run_id"]
    say(tenant, "dates")
    request = tenant.last_request()
    assert [each["thinking"] for each in request.blocks("thinking")] == ["On apples."]
    for seen in (
        request,
        str(tenant.chat.messages()),
        tenant.chat.get("/v1/ui/chat/main/messages").text,
    ):
        assert "Re apples." in seen and "figs" in seen
        assert "pears" not in seen and "plums" not in seen
    runs = [tenant.admin.run(id) for id in ids]
    assert [run["replaced_by"] for run in runs] == [None, edit, edit]
    assert (runs[1]["text"], tenant.admin.run(edit)["replaces"]) == ("Re pears.", ids[1])
    say(tenant, "limes", replaces=ids[0])
    assert len(tenant.last_request().turns) == 1
    assert ok(tenant.chat.get("/v1/sessions/main"))["title"].startswith("limes")


def test_only_a_run_of_the_same_session_can_be_replaced(tenant):
    other = tenant.chat.say("Hello", "other")["run_id"]
    for session in "main", "new":
        assert refusal(tenant.chat.send("Hi", session, replaces=other)) == (404, "run_not_found")
    assert [each["id"] for each in tenant.chat.list("/v1/sessions")] == ["other"]


def test_a_waiting_call_is_cancelled_and_needs_no_confirmation_afterwards(tenant):
    tenant.tool("pay", "POST")
    old = say(tenant, "Pay", use("pay", n=1))["run_id"]
    again = say(tenant, "Pay", use("pay", n=1), replaces=old)
    assert refusal(tenant.admin.approve(old)) == (409, "already_decided")
    assert tenant.chat.run(old)["status"] == "cancelled"
    assert again["pending_approvals"][0]["needs"] == ["review"]
    assert tenant.tool_calls() == []


def test_an_edit_that_is_cancelled_before_it_starts_still_tells_of_a_running_write(tenant, gate):
    tenant.tool("ship", "POST", requires_approval=False, behave={"hold": gate.name})
    old = tenant.chat.queue(f"pears {script(use('ship', parcel=77), {})}", session_id="main")
    until(tenant.tool_calls)
    ok(tenant.chat.cancel(tenant.chat.queue("figs", session_id="main", replaces=old)))
    assert "pears" not in str(tenant.chat.messages())
    gate.open()
    say(tenant, "dates")
    assert "pears" not in tenant.last_request()
    assert 'ship with the input {"parcel":77} ran' in tenant.last_request().texts("user")[0]


def test_a_rewind_that_a_replaced_run_set_off_is_not_undone_by_the_next_edit(tenant, gate):
    tenant.tool("ship", "POST", requires_approval=False, behave={"hold": gate.name})
    old = tenant.chat.queue(f"pears {script(use('ship'), {})}", session_id="main")
    until(tenant.tool_calls)
    ok(tenant.chat.cancel(tenant.chat.queue("figs", session_id="main", replaces=old)))
    gate.open()
    tenant.chat.wait(old, "cancelled")
    # A run that pauses just as it is replaced goes back to the queue, and is claimed first.
    tenant.row.runs.filter(pk=old).update(status="queued", finished_at=None)
    say(tenant, "dates")
    say(tenant, "plums", replaces=say(tenant, "limes")["run_id"])
    assert "dates" in tenant.last_request()


@pytest.mark.parametrize("varied", [{}, {"amount": 5.01}, {"memo": "again"}])
def test_a_write_of_a_replaced_turn_runs_again_only_if_the_user_confirms(tenant, varied):
    tenant.tool("refund", "POST", requires_approval=False)
    run_id = say(tenant, "Refund", use("refund", amount=5), {})["run_id"]
    run_id = say(tenant, "Never mind", replaces=run_id)["run_id"]
    again = say(tenant, "Refund", use("refund", **{"amount": 5} | varied), {}, replaces=run_id)
    assert 'refund with the input {"amount":5} ran' in tenant.last_request().texts("user")[0]
    [pending] = again["pending_approvals"]
    assert (pending["needs"], "already ran" in pending["reason"]) == (["confirm"], True)
    assert tenant.chat.run(again["run_id"])["pending_approvals"] == [pending]
    assert not tenant.admin.approve(again["run_id"]).is_success
    confirm(tenant, again, accept=False)
    later = say(tenant, "Well?", use("refund", amount=6), {})
    assert len(tenant.tool_calls()) == 1
    confirm(tenant, later)
    assert say(tenant, "Another", use("refund", amount=9), {})["finish_reason"] == "stop"
    assert say(tenant, "The first", use("refund", amount=5), {})["pending_approvals"]
    assert len(tenant.tool_calls()) == 3


def test_reads_failed_writes_and_other_tools_need_no_confirmation(tenant):
    tenant.tool("look")
    tenant.tool("fail", "POST", requires_approval=False, behave={"status": 400})
    for name in "refund", "note":
        tenant.tool(name, "POST", requires_approval=False)
    old = say(tenant, "Go", use("look"), use("fail"), use("refund"), {})["run_id"]
    again = say(tenant, "Go", use("look"), use("fail"), use("note"), {}, replaces=old)
    assert again["finish_reason"] == "stop"


def test_a_write_with_an_unknown_outcome_is_told_as_one(tenant):
    tenant.tool("refund", "POST", requires_approval=False, behave={"status": 504})
    old = say(tenant, "Refund", use("refund", n=1), {})["run_id"]
    [pending] = say(tenant, "Refund", use("refund", n=2), replaces=old)["pending_approvals"]
    assert "may already have run" in pending["reason"]
    assert "outcome is unknown" in tenant.last_request()


def test_an_edit_loosens_no_limit_and_forgets_no_tool_that_was_read(tenant):
    tenant.tool("inbox", limits=[{"max": 1, "per": "session", "window_s": 600}])
    tenant.tool("fetch", rules=[{"when": "'inbox' in session.tools", "then": "deny"}])
    old = say(tenant, "Read", use("inbox"), {})["run_id"]
    again = say(tenant, "Read", use("fetch"), use("inbox"), {}, replaces=old)
    assert [call["output"].get("denied") for call in again["tool_calls"]] == [True, True]


def test_an_earlier_turn_that_waits_goes_on_after_an_edit_of_a_later_one(tenant):
    tenant.tool("pay", "POST")
    first = say(tenant, "Pay twice", use("pay", n=1))["run_id"]
    old = say(tenant, "pears")["run_id"]
    tenant.stand_in.override(tenant.marker, use("pay", n=2), lacks="figs")
    ok(tenant.admin.approve(first))
    until(lambda: len(tenant.chat.wait(first, "awaiting_approval")["tool_calls"]) == 2)
    say(tenant, "figs", replaces=old)
    [second] = tenant.chat.run(first)["pending_approvals"]
    ok(tenant.admin.approve(first, tool_call_id=second["tool_call_id"]))
    tenant.chat.wait(first, "done")
    assert tenant.tool_bodies() == [{"n": 1}, {"n": 2}]
    assert "pears" not in tenant.last_request()


def test_a_summary_of_replaced_turns_goes_with_them(tenant):
    summarise_as(tenant, {"text": SUMMARY})
    ids = []
    while not ids or SUMMARY not in tenant.last_request():
        padding = "lorem " * 25_000 * bool(ids)
        ids.append(say(tenant, f"{tenant.marker}-turn {len(ids)}. {padding}")["run_id"])
    say(tenant, "figs", replaces=ids[1])
    request = tenant.last_request()
    assert "-turn 0." in request
    assert SUMMARY not in request and "lorem" not in request


def test_a_double_click_or_a_retry_gets_one_run_and_another_tabs_edit_is_refused(tenant):
    old, prompt = say(tenant, "pears")["run_id"], script({"first_ms": 50})
    replies = at_once(*[partial(tenant.chat.say, prompt, replaces=old)] * 4)
    [edit] = {reply["run_id"] for reply in replies}
    late = tenant.chat.send("From another tab", replaces=old)
    assert (refusal(late), late.json()["error"]["details"]) == (REPLACED, {"replaced_by": edit})
    assert refusal(tenant.chat.send(prompt, replaces=old, output_schema={})) == REPLACED
    keyed = {"replaces": edit, "headers": {"Idempotency-Key": "1"}}
    second = tenant.chat.say("figs", **keyed)["run_id"]
    say(tenant, "dates", replaces=second)
    assert tenant.chat.say("figs", **keyed)["run_id"] == second
    assert tenant.row.runs.count() == 4


def test_retention_takes_an_old_write_out_of_the_notes_of_later_edits(tenant):
    tenant.tool("pay", "POST", requires_approval=False)
    tenant.tool("mail", "POST", requires_approval=False)
    old = say(tenant, "pears", use("pay", to=f"old-{tenant.marker}"), {})["run_id"]
    kept = say(tenant, "figs", replaces=old)["run_id"]
    say(tenant, "dates", replaces=say(tenant, "plums", use("mail", to="Recent"), {})["run_id"])
    retention._trim_some(tenant.row.sessions.get(), kept)
    say(tenant, "limes")
    assert "Recent" in tenant.last_request()
    assert f"old-{tenant.marker}" not in stored_text()


def test_an_edit_that_failed_can_be_sent_again(tenant):
    old = say(tenant, "pears")["run_id"]
    prompt = script({"fail": {"status": 401, "times": 1}})
    assert tenant.chat.send(prompt, replaces=old).status_code == 502
    assert tenant.chat.say(prompt, replaces=old)["finish_reason"] == "stop"


def test_a_socket_event_replaces_an_earlier_one(tenant):
    tenant.save("agents", agent_id="bot", kind="hosted", skills=["helper"])
    with closing(App(tenant.url, tenant.chat.key)) as app:
        old = app.event(payload={"message": "pears"})
        app.ending()
        app.event(payload={"message": "figs"}, replaces=old)
        assert app.ending()["type"] == "reply"
        assert app.offer(payload={"message": "plums"}, replaces=old)["cause"] == "already_replaced"
    assert "pears" not in tenant.last_request()


def test_another_process_does_not_use_the_window_that_it_cached_before_the_edit(cluster):
    one, two = cluster.server().start(), cluster.server().start()
    tenant = cluster.tenant(one)
    old = say(tenant, "pears")["run_id"]
    tenant.chat.on(two).say("figs", replaces=old)
    say(tenant, "dates")
    assert "figs" in tenant.last_request() and "pears" not in tenant.last_request()


def test_a_connected_agent_is_told_which_event_is_replaced(tenant):
    token = tenant.save("agents", agent_id="bot", kind="connected")["token"]
    with closing(Agent(tenant.url, token)) as bot, closing(App(tenant.url, tenant.chat.key)) as app:
        old = app.event(payload={"message": "pears"})
        bot.reply(bot.take()["event_id"])
        app.ending()
        new = app.event(payload={"message": "figs"}, replaces=old)
        assert bot.take()["replaces"] == old
        bot.reply(new)
        app.ending()
    [session] = tenant.chat.list("/v1/sessions")
    assert [each["content"][0]["text"] for each in tenant.chat.messages(session["id"])] == [
        "figs",
        "Done.",
    ]
