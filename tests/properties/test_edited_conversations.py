"""Seeded random conversations in which edits race with messages, decisions and cancellations."""

from functools import partial

from runs_app.models import CallAnswer, Run, ToolCall
from tests.properties.test_conversations import ENDINGS, Conversation
from tests.support.client import FINAL, ok
from tests.support.scripts import script
from tests.support.waiting import at_once, until

MOVES = 30


class EditedConversation(Conversation):
    """`kept` is what the conversation should be: the label of each turn, by its run's id."""

    def __init__(self, tenant, seed):
        super().__init__(tenant, seed)
        self.kept, self.gone = {}, {}

    def message(self, **fields):
        rounds = [self.round() for _ in range(self.random.randint(0, 2))]
        label = f"<turn {len(self.runs)}>"
        prompt = f"{label} {script(*rounds, self.random.choice(ENDINGS))}"
        self.runs.append(self.tenant.chat.queue(prompt, session_id="main", **fields))
        self.kept[self.runs[-1]] = label

    def edit(self):
        first = self.random.choice(list(self.kept)[-3:])
        leaving = {id: self.kept.pop(id) for id in list(self.kept) if id >= first}
        self.message(replaces=first)
        self.gone |= leaving

    def confirm(self):
        for run in self.tenant.chat.list("/v1/runs", status="awaiting_approval"):
            for call in run["pending_approvals"]:
                if "confirm" in call["needs"]:
                    body = {"tool_call_id": call["tool_call_id"]}
                    body["accept"] = self.random.random() < 0.7
                    response = self.tenant.chat.post(f"/v1/runs/{run['id']}/confirm", body)
                    assert response.status_code in {200, 409}

    def has_ended(self):
        self.confirm()
        return super().has_ended()

    def play(self):
        self.message()
        moves = [self.message, self.edit, self.decide, self.confirm, self.catch_up, self.cancel]
        for move in self.random.choices(moves, weights=[4, 3, 3, 2, 4, 1], k=MOVES):
            move()
        until(self.has_ended, "every run to end")
        assert self.tenant.chat.say(script({}))["finish_reason"] == "stop"


def test_replaced_turns_stay_out_and_none_of_their_writes_is_repeated_unasked(new_tenant):
    conversations = [EditedConversation(new_tenant(), seed) for seed in range(4)]
    at_once(*(partial(each.play) for each in conversations))
    assert sum(map(check, conversations)) > 0


def check(conversation):
    """Returns how many writes had to be confirmed."""
    tenant, runs = conversation.tenant, Run.objects.filter(tenant=conversation.tenant.row)
    assert set(runs.exclude(replaced_by="").values_list("pk", flat=True)) == set(conversation.gone)
    assert not runs.exclude(status__in=FINAL).exists()
    request, shown = tenant.last_request(), str(ok(tenant.chat.get("/v1/ui/chat/main/messages")))
    assert not [label for label in conversation.gone.values() if label in request or label in shown]
    assert all(label in shown for label in conversation.kept.values())
    answered = runs.filter(pk__in=conversation.kept, finish_reason="stop")
    assert all(conversation.kept[run.pk] in request for run in answered)

    sent = [call["headers"]["idempotency-key"] for call in tenant.tool_calls()]
    assert len(sent) == len(set(sent))
    writes = ToolCall.objects.filter(pk__in=sent).exclude(name="read").select_related("run")
    replaced = [call for call in writes if call.run.replaced_by]
    assert all(f"{call.name} with the input" in request for call in replaced[-20:])
    repeats = {
        call.pk
        for call in writes
        for old in replaced
        if old.name == call.name and old.run.replaced_by <= call.run_id
        if call.run.replaces or call.input == old.input
    }
    confirmed = CallAnswer.objects.filter(approval__in=repeats, need="confirm", accepts=True)
    assert set(confirmed.values_list("approval", flat=True)) == repeats
    return len(repeats)
