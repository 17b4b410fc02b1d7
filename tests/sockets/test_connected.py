"""Events reach a connected agent once, and its answer reaches the app."""

import pytest

from tests.support.client import ok, refusal
from tests.support.sockets import Agent, App, run_id, tokens
from tests.support.sse import names, shown_text
from tests.support.waiting import in_background, until


@pytest.mark.both_servers
def test_an_event_goes_to_the_agent_and_its_tokens_and_reply_come_back(tenant, app, bot):
    payload = {"event": "comment.mention", "message": "Sum it up", "task_id": 7}
    accepted = app.offer("bot", "task-123", payload)
    about = {"event_id": accepted["event_id"], "agent_id": "bot"}
    session_key = "relay:bot:default:task-123"
    assert accepted["event_id"].startswith("evt_")
    assert accepted.items() >= (about | {"status": "accepted", "session_key": session_key}).items()
    assert bot.take() == {
        "type": "event",
        "event_id": about["event_id"],
        "app_id": "default",
        "thread_id": "task-123",
        "session_key": "relay:default:task-123",
        "payload": payload,
        "user_id": None,
        "tools": [],
    }
    bot.say(about["event_id"], "Here", "'s the")
    metadata = {"tokens_used": 1500, "model": "mine", "latency_ms": 2300}
    bot.reply(about["event_id"], "Here's the sum", done=True, metadata=metadata)
    *said, reply = app.finish()
    assert said == [{"type": "token", **about, "token": each} for each in ("Here", "'s the")]
    assert reply == {
        "type": "reply",
        **about,
        "thread_id": "task-123",
        "reply": "Here's the sum",
        "payload": payload,
        "finish_reason": "stop",
        "metadata": metadata | {"session_key": session_key},
    }
    run = tenant.chat.run(accepted["run_id"])
    assert (run["status"], run["agent"], run["text"]) == ("done", "bot", "Here's the sum")
    assert run["steps"][0]["type"] == "delivered"
    assert [each["role"] for each in tenant.chat.messages(session_key)] == ["user", "assistant"]


@pytest.mark.once
@pytest.mark.parametrize("metadata", [None, [], {"model": 5, "session_key": "forged"}])
def test_metadata_has_its_four_keys_whatever_the_agent_sends(app, bot, metadata):
    app.event()
    bot.reply(bot.take()["event_id"], metadata=metadata)
    found = app.ending()["metadata"]
    assert found.pop("latency_ms") >= 0
    assert found == {"tokens_used": 0, "model": None, "session_key": "relay:bot:default:t"}


def test_payload_and_thread_arrive_and_come_back_letter_for_letter(dial, tenant, app, bot):
    payload = r'{"z": 1.10, "a": [1e999, 123456789012345678901234567890], "t": "\u0000\ud83d é"}'
    thread = r'"a:b/\u0000\udc00' + "x" * 5000 + '"'
    app.wire.send(f'{{"payload": {payload}, "type":"event","agent_id":"bot","thread_id":{thread}}}')
    event_id = app.next()["event_id"]
    texts = [bot.next_text()]
    bot.reply(event_id)
    texts.append(app.next_text())
    app.send("resume", event_id=event_id)
    texts.append(app.next_text())
    assert [(payload in text, thread in text) for text in texts] == [(True, True)] * 3


def test_an_agent_that_is_away_is_offline_after_accepted(app, token):
    event_id = app.event()
    error = app.next()
    assert (error["code"], error["event_id"], error["agent_id"]) == (
        "AGENT_OFFLINE",
        event_id,
        "bot",
    )


def test_an_agents_error_ends_the_event_and_later_frames_change_nothing(app, bot):
    event_id = app.event()
    bot.take()
    bot.send("error", event_id=event_id, error="No such task", code="MISSING")
    bot.say(event_id, "late")
    bot.reply(event_id)
    error = app.next()
    assert (error["code"], error["agent_code"]) == ("AGENT_ERROR", "MISSING")
    assert error["error"] == "No such task"
    assert bot.unread() == app.unread() == []


@pytest.mark.once
def test_a_reply_that_is_not_done_is_a_token(app, bot):
    event_id = app.event()
    bot.take()
    bot.reply(event_id, "Half", done=False)
    bot.reply(event_id, "Half and half")
    frames = app.finish()
    assert (tokens(frames), frames[-1]["reply"]) == (["Half"], "Half and half")


def test_threads_run_side_by_side_and_each_takes_one_event_at_a_time(app, bot):
    first, second, other = [app.event("bot", thread) for thread in "aab"]
    assert {bot.take()["event_id"], bot.take()["event_id"]} == {first, other}
    bot.reply(other)
    assert app.ending()["event_id"] == other
    assert bot.unread() == []
    bot.reply(first)
    assert bot.take()["event_id"] == second


def test_a_rest_session_waits_for_the_sockets_thread_of_the_same_name(tenant, app, bot):
    first = app.event("bot", "shared")
    bot.take()
    waiting = tenant.chat.queue("Next", agent="bot", session_id="shared")
    tenant.chat.wait(waiting, "running")
    app.event("bot", "another")
    assert bot.take()["thread_id"] == "another"
    bot.reply(first)
    assert run_id(bot.take()["event_id"]) == waiting


@pytest.mark.once
def test_each_event_goes_to_one_of_an_agents_sockets(dial, tenant, token, app, bot):
    twin = dial(Agent, tenant.url, token)
    twin.unread()
    sent = {app.event("bot", thread) for thread in "abcd"}
    assert {each.take()["event_id"] for each in (bot, twin, bot, twin)} == sent
    assert bot.unread() == twin.unread() == []


def test_an_agent_reconnects_and_finishes_its_event(dial, tenant, token, app, bot):
    event_id = app.event()
    bot.say(bot.take()["event_id"], "One ")
    bot.close()
    again = dial(Agent, tenant.url, token)
    again.say(event_id, "two")
    again.reply(event_id, "One two")
    assert tokens(app.finish()) == ["One ", "two"]
    assert again.unread() == []


def test_an_event_outlives_its_app_and_is_resumed_in_mid_sentence(dial, tenant, app, bot):
    event_id = app.event()
    bot.say(bot.take()["event_id"], "One ")
    app.until("token")
    app.close()
    again = dial(App, tenant.url, tenant.chat.key)
    again.send("resume", event_id=event_id)
    assert again.next()["token"] == "One "
    again.send("resume", event_id=event_id)
    assert [each["type"] for each in again.until("token")] == ["token_reset", "token"]
    bot.say(event_id, "two")
    bot.reply(event_id, "One two")
    assert tokens(again.finish()) == ["two"]
    assert again.unread() == []


def test_cancelling_ends_running_and_waiting_events_and_tells_the_agent(dial, tenant, app, bot):
    running, waiting = app.event(), app.event()
    bot.take()
    app.send("cancel", event_id=waiting)
    assert app.next().items() >= {"code": "CANCELLED", "event_id": waiting}.items()
    other = dial(App, tenant.url, tenant.chat.key)
    other.send("cancel", event_id=running)
    for each in app, other:
        assert each.next().items() >= {"code": "CANCELLED", "event_id": running}.items()
    assert bot.next() == {"type": "cancel", "event_id": running}
    bot.reply(running)
    app.send("cancel", event_id=running)
    assert bot.unread() == app.unread() == []


@pytest.mark.once
def test_a_cancel_that_crosses_the_reply_makes_no_second_ending(app, bot):
    for round in range(150):
        event_id = app.event()
        bot.reply(bot.take()["event_id"])
        # Frames with no effect vary when the cancel arrives, and keep the server busy meanwhile.
        for _ in range(round % 50):
            app.send("pong")
        app.send("cancel", event_id=event_id)
        for _ in range(30):
            bot.send("pong")
        assert [each["event_id"] for each in app.finish() + app.unread()] == [event_id]


def test_a_repeated_client_id_joins_or_replays_and_never_reaches_the_agent_again(app, bot):
    event_id = app.event(client_id="c1")
    assert app.offer(client_id="c1").items() >= {"event_id": event_id, "client_id": "c1"}.items()
    bot.send("error", event_id=bot.take()["event_id"], error="It broke")
    assert app.next()["code"] == "AGENT_ERROR"
    assert app.event(client_id="c1") == event_id
    assert app.next()["code"] == "AGENT_ERROR"
    conflict = app.offer(payload={"other": 1}, client_id="c1")
    assert (conflict["code"], conflict["client_id"]) == ("INVALID_MESSAGE", "c1")
    assert bot.unread() == app.unread() == []


def test_a_client_id_that_met_an_offline_agent_may_be_sent_again(dial, tenant, token, app):
    missed = app.event(client_id="c1")
    assert app.next()["code"] == "AGENT_OFFLINE"
    bot = dial(Agent, tenant.url, token)
    assert app.event(client_id="c1") == bot.take()["event_id"] != missed


def test_rest_and_sse_messages_reach_a_connected_agent(tenant, bot):
    stream = tenant.chat.stream("Hello", "chat-1", agent="bot")
    event = bot.take()
    assert (event["thread_id"], event["payload"]) == ("chat-1", {"message": "Hello"})
    bot.say(event["event_id"], "Hi ", "there")
    bot.reply(event["event_id"], "Hi there")
    events = stream.finish()
    assert (shown_text(events), names(events)[-3:]) == ("Hi there", ["usage", "text", "done"])
    reply = in_background(tenant.chat.say, "Again", "chat-1", agent="bot")
    bot.reply(bot.take()["event_id"], "Twice")
    assert reply.result()["content"] == [{"type": "text", "text": "Twice"}]
    tenant.chat.say("And now a model.", "chat-1")
    assert tenant.last_request().texts("assistant") == ["Hi there", "Twice"]


@pytest.mark.once
def test_rest_is_told_of_an_offline_or_unknown_agent(tenant, token):
    offline = tenant.chat.send("Hello", agent="bot")
    assert refusal(offline) == (502, "provider_failure")
    assert offline.json()["error"]["details"] == {"reason": "AGENT_OFFLINE"}
    assert refusal(tenant.chat.send("Hello", agent="nobody")) == (404, "agent_not_found")


def test_erasing_a_thread_leaves_nothing_that_app_or_agent_said(tenant, app, bot):
    event_id = app.event(payload={"pin": "secret"})
    bot.send("error", event_id=bot.take()["event_id"], error="A secret went wrong")
    app.ending()
    ok(tenant.chat.delete("/v1/sessions/relay:bot:default:t"), 204)
    assert "secret" not in str(tenant.chat.run(run_id(event_id)))
    app.send("resume", event_id=event_id)
    assert app.next()["code"] == "INVALID_MESSAGE"


def test_erasing_a_thread_cancels_its_events_and_tells_the_agent_of_the_one_it_has(
    tenant, app, bot
):
    running, waiting = app.event(), app.event()
    bot.take()
    ok(tenant.chat.delete("/v1/sessions/relay:bot:default:t"), 204)
    endings = {each["event_id"]: each["code"] for each in (app.next(), app.next())}
    assert endings == {running: "CANCELLED", waiting: "CANCELLED"}
    assert bot.unread() == [{"type": "cancel", "event_id": running}]


def test_discovery_lists_what_the_app_may_reach_and_whether_it_is_online(tenant, app, bot, athena):
    tenant.save("agents", agent_id="private", kind="connected", allowed_apps=["portal"])

    def online():
        app.send("discover")
        return {each["agent_id"]: each["online"] for each in app.next()["agents"]}

    assert online() == {"athena": True, "bot": True}
    bot.close()
    until(lambda: online() == {"athena": True, "bot": False})
