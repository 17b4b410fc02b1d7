"""Playing a case's conversation on the agent loop, and answering the calls that wait."""

import secrets
from typing import Any

from runs_app.engine import files
from runs_app.engine.transcript import Kind, Transcript
from runs_app.engine.turn import Turn
from runs_app.engine.windows import Window
from runs_app.envelopes import Envelope
from runs_app.evals.cases import Attachment, Case, Message, Recording
from runs_app.evals.memory import MemoryStore
from runs_app.evals.stage import Stage, on_eval_thread
from runs_app.files.fitting import fitted
from runs_app.files.uploads import inspect_unstored
from runs_app.journal import Journal
from runs_app.models import Approval, CallAnswer, File, Run, ToolCall
from runs_app.registry.selection import model_named
from sessions_app.errors import not_found
from sessions_app.lib import jsontext
from sessions_app.lib.ids import new_id
from sessions_app.lib.jsontext import Json
from sessions_app.parts import Part, TextPart, blocks_of, text_block
from skills_app.context.markers import NOTE
from skills_app.context.profile import UserProfile
from skills_app.context.resolver import answering_from
from skills_app.tools import client


class Conversation:
    def __init__(self, stage: Stage, case: Case) -> None:
        self._stage, self._case, self._plan = stage, case, stage.setup.plan
        self.store = MemoryStore(stage, case)
        self.runs: list[Run] = []
        self._window: Window = []
        self._player = self.store.player

    async def play(self) -> None:
        """Raises RelayError if it cannot begin. A later failure is in the last run's `error`."""
        case = self._case
        await self._add_history()
        await self._turn(await self._parts(case.prompt, case.attachments), case.context)
        for text in case.follow_ups:
            if self.runs[-1].status not in ("failed", "cancelled"):
                await self._turn([TextPart(text)], {})

    async def _turn(self, parts: list[Part], context: dict[str, str]) -> None:
        self.runs.append(run := self._new_run(parts, context.get("payload", "")))
        profile = self._case.profile and {UserProfile.name: jsontext.dumps(self._case.profile)}
        while True:
            async with self.store.executing(run) as execution:
                transcript = Transcript(execution.journal, self._window)
                with answering_from(context | profile):
                    await Turn(execution, transcript, self._player.calls).work()
                self._window = transcript.window
            waiting = [e for e in self._player.calls if e.run_id == run.id and not e.is_finished]
            if not any(list(map(self._answer, waiting))):
                return

    def _new_run(self, parts: list[Part], payload: str) -> Run:
        case, setup, names = self._case, self._stage.setup, self._case.user_tokens
        if names is None:
            names = [spec.policy.user_token for spec in setup.specs if spec.policy.user_token]
        run = self.store.new_run(
            self._stage.result.model,
            user_id=case.user_id,
            claims=case.claims,
            user_tokens={name: secrets.token_hex() for name in names},
            prompt_parts=blocks_of(parts),
            output_schema=setup.output_schema if case.output_schema is None else case.output_schema,
        )
        if payload:
            fields = jsontext.parse(payload) | {"message": "."}  # Only the others are context.
            run.payload = Envelope("", jsontext.dumps(fields)).for_storage()
        return run

    def _answer(self, call: ToolCall) -> bool:
        """Answer as the recording says. Returns False if it says nothing, so the call waits on."""
        approval = call.approval
        if approval.is_for_client:
            answers = self._clients_answer(call)
        else:
            spec = self._plan.spec_of(call.name)
            recording = spec and self._player.find(spec, call.input)
            answers = _peoples_answers(approval, recording) if recording else []
        approval._prefetched_objects_cache = {"answers": answers}  # type: ignore[attr-defined]
        if answers:
            approval.status = "approved" if answers[0].accepts else "rejected"
        return bool(answers)

    def _clients_answer(self, call: ToolCall) -> list[CallAnswer]:
        spec = self._plan.client_spec_of(call.name)
        if not (recording := spec and self._player.take(spec, call.input, call.id)):
            return []
        result = client.result_of(recording.output, is_error=recording.is_error)
        return [CallAnswer(need="result", accepts=True, result=result)]

    async def _parts(self, text: str, attachments: list[Attachment]) -> list[Part]:
        parts = [await self._part(each) for each in attachments]
        model = model_named(self._stage.catalog, self._stage.result.model)
        return fitted([*parts, TextPart(text)] if text.strip() else parts, model)

    async def _part(self, attachment: Attachment) -> Part:
        tenant = self._stage.catalog.tenant
        if id := attachment.file_id:
            if not (file := await on_eval_thread(File.objects.filter(tenant=tenant, pk=id).first)):
                raise not_found("file", id)
            return file.part
        data = attachment.data or attachment.text.encode()
        part, contents = await inspect_unstored(tenant, attachment.name, data)
        for each in contents:
            pieces = self.store.files.setdefault((part.file_id, each.form), [])
            pieces.append(files.piece_of(each.form, each.media_type, each.data))
        return part

    async def _add_history(self) -> None:
        transcript = Transcript(Journal(self.store.new_run("")), self._window)
        if self._case.history and self._case.history[0].role != "user":
            transcript.add(Kind.NOTE, [text_block(f"{NOTE}The conversation begins.")])
        for message in self._case.history:
            if message.role == "user":
                parts = await self._parts(message.text, message.attachments)
                transcript.add(Kind.PROMPT, blocks_of(parts))
            else:
                self._add_answer(transcript, message)

    def _add_answer(self, transcript: Transcript, message: Message) -> None:
        if calls := {new_id("toolu"): each for each in message.calls}:
            transcript.add(Kind.ANSWER, [self._use(id, each) for id, each in calls.items()])
            transcript.add(Kind.RESULTS, [_result(id, each) for id, each in calls.items()])
        if message.text.strip():
            transcript.add(Kind.ANSWER, [text_block(message.text)])

    def _use(self, id: str, call: Recording) -> Json:
        """The call as the model would have written it for this plan."""
        known = (name for name, each in self._plan.offers.items() if each.spec.name == call.tool)
        name, input = next(known, _safe_name(call.tool)), call.input or {}
        if (pair := self._plan.pair) and name not in pair.tools:
            name, input = pair.caller.spec.name, {"name": name, "input": input}
        return {"type": "tool_use", "id": id, "name": name, "input": input}


def _safe_name(tool: str) -> str:
    """A name that every model API takes, for a tool that the plan no longer has."""
    return "".join(each if each.isascii() and each.isalnum() else "_" for each in tool)[:64]


def _result(id: str, call: Recording) -> Json:
    output: Any = call.output
    text = output if isinstance(output, str) and output.strip() else jsontext.dumps(output)
    block = {"type": "tool_result", "tool_use_id": id, "content": text}
    return block | {"is_error": True} if call.is_error else block


def _peoples_answers(approval: Approval, recording: Recording) -> list[CallAnswer]:
    if recording.is_rejected:
        return [CallAnswer(need=approval.needs[-1], accepts=False)]
    return [
        CallAnswer(need=each["need"], accepts=True, party=str(n), groups=[each.get("group", "")])
        for each in approval.requirements
        for n in range(each["count"])
    ]
