"""Seeded random conversations: messages, decisions and cancellations in any order, unawaited."""

import collections
import random
from functools import partial

from tests.support.client import FINAL
from tests.support.scripts import script, together, use
from tests.support.sse import payloads
from tests.support.waiting import at_once, until

MOVES = 40
ENDINGS = [
    *[{"words": 4, "delay_ms": 2}] * 4,
    {"thinking": "Aha.", "words": 2},
    {"thinking": "Nothing to say.", "text": ""},
    {"stop_reason": "refusal"},
    {**use("write", note="cut off in the middle"), "stop_reason": "max_tokens"},
    {"fail": {"status": 400}},
]


class Conversation:
    def __init__(self, tenant, seed):
        self.tenant, self.random = tenant, random.Random(seed)
        self.runs, self.approved = [], {}
        slow = {"delay_ms": 5}
        tenant.tool("read", behave=slow)
        tenant.tool("write", "POST", behave=slow, requires_approval=False)
        tenant.tool("pay", "POST", behave=slow)
        tenant.skill("other", "Be different.", toolNames=tenant.tool_names, max_steps=1)

    def round(self):
        tools = self.random.choices(["read", "write", "pay", "pay"], k=self.random.randint(1, 3))
        step = together(*(use(tool, n=self.random.randrange(20)) for tool in tools))
        return step | self.random.choice([{}, {"thinking": "Hmm."}, {"words": 3, "delay_ms": 2}])

    def message(self):
        rounds = [self.round() for _ in range(self.random.randint(0, 2))]
        on_busy = self.random.choice(["queue", "queue", "queue", "interrupt"])
        skills = self.random.choice([["helper"], ["helper"], ["other"]])
        prompt = script(*rounds, self.random.choice(ENDINGS))
        fields = {"session_id": "main", "on_busy": on_busy, "skills": skills}
        self.runs.append(self.tenant.chat.queue(prompt, **fields))

    def decide(self):
        if pending := self.tenant.admin.list("/v1/approvals", status="pending"):
            approval = self.random.choice(pending)
            run_id, call_id = approval["run_id"], approval["tool_call_id"]
            choice = self.random.choice(["approve", "edit", "reject"])
            edit = {"input": {"n": -1}} if choice == "edit" else {}
            send = self.tenant.admin.reject if choice == "reject" else self.tenant.admin.approve
            response = send(run_id, tool_call_id=call_id, **edit)
            assert response.status_code in {200, 409}
            if response.is_success and choice != "reject":
                self.approved[call_id] = edit.get("input", approval["input"])

    def cancel(self):
        assert self.tenant.chat.cancel(self.random.choice(self.runs[-3:])).status_code == 200

    def catch_up(self):
        self.tenant.chat.wait(self.runs[-1], "awaiting_approval", *FINAL)

    def has_ended(self):
        self.decide()
        return all(run["status"] in FINAL for run in self.tenant.chat.list("/v1/runs"))

    def play(self):
        self.message()
        moves = [self.message, self.decide, self.catch_up, self.cancel]
        for move in self.random.choices(moves, weights=[4, 4, 3, 1], k=MOVES):
            move()
        until(self.has_ended, "every run to end")


def test_no_order_of_moves_repeats_a_call_skips_an_approval_or_breaks_the_session(new_tenant):
    at_once(*(partial(play_and_check, new_tenant(), seed) for seed in range(6)))


def play_and_check(tenant, seed):
    conversation = Conversation(tenant, seed)
    conversation.play()

    calls = [call["headers"]["idempotency-key"] for call in tenant.tool_calls()]
    assert max(collections.Counter(calls).values()) == 1
    paid = [call["headers"]["idempotency-key"] for call in tenant.tool_calls("pay")]
    assert tenant.tool_bodies("pay") == [conversation.approved.get(call_id) for call_id in paid]
    for run_id in conversation.runs:
        events = tenant.chat.follow(run_id).finish()
        assert [event for event in events if event.name in {"done", "error"}] == events[-1:]
        asked, answered = (
            sorted(payload["tool_call_id"] for payload in payloads(events, name))
            for name in ("tool_call", "tool_result")
        )
        assert asked == answered
    assert tenant.admin.list("/v1/approvals", status="pending") == []
    assert tenant.chat.say(script({}))["finish_reason"] == "stop"
