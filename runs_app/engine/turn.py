"""The agent loop: from a prompt, through rounds of tool calls, to an answer or a pause."""

import hashlib
from contextlib import suppress
from dataclasses import replace

from runs_app.budgets import payer_of
from runs_app.engine import compaction, files, windows
from runs_app.engine.conversation import conversation_of
from runs_app.engine.execution import Cancelled, Execution
from runs_app.engine.model_calls import ModelCall, ask_with_retries
from runs_app.engine.replay import for_model
from runs_app.engine.tool_calls import ToolCalls
from runs_app.engine.transcript import Kind, Transcript, open_transcript
from runs_app.engine.typed_output import TypedOutput
from runs_app.envelopes import context_of
from runs_app.events.types import ContextResolved
from runs_app.models import ToolCall
from runs_app.providers.base import (
    Answer,
    Model,
    PromptTooLong,
    ProviderError,
    Request,
    likely_tokens,
)
from runs_app.registry.selection import model_named
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.parts import text_block
from skills_app.context.base import Question
from skills_app.context.dates import date_context
from skills_app.context.resolver import resolve

# Raise it whenever stored plans or messages are shown to models differently. Earlier thinking is
# bound to the old form, and is then dropped.
PROMPT_FORMAT = 3


async def drive(execution: Execution) -> None:
    """Take the run to its end or to a pause. It may be new, or resume after a pause or a crash."""
    transcript, calls = await open_transcript(execution)
    await Turn(execution, transcript, calls).work()
    await execution.commit()
    # Cache the window only if it equals what is stored. A paused run keeps nothing in memory.
    if execution.run.is_final and not transcript.unstored_limits:
        windows.keep(execution.run.session_id, execution.transcript_version, transcript.window)


class Turn:
    def __init__(self, execution: Execution, transcript: Transcript, calls: list[ToolCall]) -> None:
        self._execution, self._run, self._plan = execution, execution.run, execution.plan
        self._transcript = transcript
        self._calls = ToolCalls(execution, calls, lambda: transcript.unreported_calls)
        self._server = ""
        self._typed = None if self._run.output_schema is None else TypedOutput(execution)
        # A caller's request ends at a pause, so nobody is waiting for a run that resumes.
        self._is_awaited = not (self._run.is_background or self._run.tool_rounds)
        self._undercount = 0  # By how many tokens the last prompt was longer than estimated.
        self._has_prompt = bool(self._run.tool_rounds) or transcript.has_prompt_of(self._run.id)

    async def work(self) -> None:
        try:
            await self._loop()
        except Cancelled:
            self._end_cancelled()
        except ProviderError as error:
            code = "prompt_too_long" if isinstance(error, PromptTooLong) else "provider_failure"
            self._end_failed(RelayError(code, str(error)))
        except RelayError as error:
            self._end_failed(error)

    async def _loop(self) -> None:
        self._execution.stop_if_cancelled()
        if not self._has_prompt:
            await self._begin()
        while True:
            if self._calls.open:
                await self._calls.advance()
            if self._calls.open:
                return self._execution.journal.pause()
            if self._was_ignored():
                raise Cancelled
            self._transcript.report(self._calls.all)
            if not await self._take(await self._ask_model()):
                return None
            await self._execution.commit()

    def _was_ignored(self) -> bool:
        """Whether its only news is that client tools expired, after the conversation moved on."""
        if self._transcript.window[-1].run_id == self._run.id:
            return False
        ended = [call.loaded_approval for call in self._calls.all if call.run_id == self._run.id]
        return bool(ended) and all(
            wait and wait.is_for_client and wait.status == "expired" for wait in ended
        )

    async def _begin(self) -> None:
        execution, run = self._execution, self._run
        execution.journal.emit({"type": "thinking", "step": "resolving_context"})
        question = Question(
            execution.catalog,
            self._plan,
            run.user_id,
            run.parts,
            context_of(run),
            payer_of(run),
            lambda: conversation_of(self._transcript.window, run.history or ()),
        )
        window = model_named(execution.catalog, run.answered_by).window
        async with execution.interruptible():
            context = await resolve(question, window // 4)
        resolved = ContextResolved(
            type="context_resolved", sources=context.sources, tokenEstimate=context.tokens
        )
        if context.documents:
            resolved["documents"] = context.documents
        execution.journal.emit(resolved)
        if context.passages:
            execution.journal.emit({"type": "passages_quoted", "passages": context.passages})
        date = date_context(execution.catalog.tenant.time_zone, context.profile)
        self._add_prompt(context.text, date)
        execution.journal.emit({"type": "thinking", "step": "calling_model"})

    def _add_prompt(self, context: str = "", date: str = "") -> None:
        if not self._has_prompt:
            self._has_prompt = True
            self._transcript.report(self._calls.all)
            if self._typed:
                context = f"{context}\n{self._typed.instruction}".lstrip()
            self._transcript.add_prompt(context, date)

    async def _ask_model(self) -> Answer:
        return await ask_with_retries(self._execution, self._ask, is_awaited=self._is_awaited)

    async def _ask(self, model: Model) -> Answer:
        execution, transcript, self._server = self._execution, self._transcript, model.server
        if transcript.window[-1].run_id != self._run.id:
            # A later run already added this run's tool results to the transcript.
            form = self._typed.instruction if self._typed else ""
            transcript.add_note("Finish the request that had to wait.", context=form)
        if not self._run.tool_rounds and compaction.is_due(transcript, model):
            with suppress(ProviderError):  # The window still fits, and the next turn tries again.
                await compaction.compact(execution, transcript, model)
        if files.has_files(transcript.window):
            files.check_readable(transcript.window, self._run.id, model)
            files.fit(transcript, self._run.id)
        compaction.fit(
            transcript, compaction.capacity_of(model, self._undercount) - self._plan.size
        )
        while True:
            if not self._run.fallback:
                transcript.end_round_if_stale(self._signer)
            call = self._call(model)
            try:
                answer = await call.ask()
            except PromptTooLong:
                if not await self._make_room(model):
                    raise
            except ProviderError as error:
                if files.may_be_cause_of(error, transcript.window):
                    return await self._ask_without_files(model, error)
                raise
            else:
                counted = answer.tokens_in + answer.cache_read_tokens + answer.cache_write_tokens
                self._undercount = max(counted - likely_tokens(call.size), 0)
                return answer

    async def _ask_without_files(self, model: Model, refusal: ProviderError) -> Answer:
        """If the provider answers once earlier files are left out, they stay left out."""
        transcript = self._transcript
        if not (suspects := files.droppable(transcript.window, self._run.id)):
            message = f"{refusal} It may not take one of the attached files."
            raise ProviderError(message, detail=refusal.detail)
        answer = await self._call(model, files.without_files(transcript.window, suspects)).ask()
        files.leave_out(transcript, suspects)
        return answer

    async def _make_room(self, model: Model) -> bool:
        """Returns whether the prompt is now shorter."""
        return (
            compaction.halve(self._transcript)
            or await compaction.compact(self._execution, self._transcript, model, must=True)
            or files.leave_out(
                self._transcript, files.droppable(self._transcript.window, self._run.id)
            )
            or compaction.halve(self._transcript, min_share=0)
        )

    def _call(self, model: Model, window: windows.Window | None = None) -> ModelCall:
        window = window or self._transcript.window
        model = model.limited_to(self._run.tokens_left)
        plan, messages = self._plan, for_model(window, self._signer)
        system = plan.system_prompt
        request = Request(model.api_name, system, plan.offered, messages, model.max_tokens)
        size = plan.size + self._transcript.size
        if self._typed:
            schema, correction = self._run.output_schema, self._typed.correction
            request = replace(
                request,
                messages=[*request.messages, *correction],
                output_schema=schema,
                is_correction=bool(correction),
            )
            size += len(jsontext.encode([schema, correction]))
        return ModelCall(
            self._execution,
            model,
            request,
            size,
            shows_text=not self._typed,
            has_files=files.has_files(window),
        )

    @property
    def _signer(self) -> str:
        """Thinking is sent back only while this is unchanged. A fallback at its server gets it."""
        return hashlib.sha256(
            f"{PROMPT_FORMAT}{self._plan.id}{self._run.model}{self._server}".encode()
        ).hexdigest()

    async def _take(self, answer: Answer) -> bool:
        """Record the answer. Returns whether the turn goes on, to tool calls or to another try."""
        run, transcript, typed, signer = self._run, self._transcript, self._typed, self._signer
        run.text, run.crashes = "" if typed else answer.text, 0
        if typed and typed.correction:
            # The answer's thinking is bound to messages that the transcript does not keep.
            signer = "corrected"
        uses = [block for block in answer.blocks if block["type"] == "tool_use"]
        if run.tokens_left:
            run.tokens_left = max(run.tokens_left - answer.counts["tokens_out"], 0)
        may_go_on = self._has_rounds_left() and run.tokens_left != 0
        if answer.stop == "tool_use" and uses and may_go_on:
            run.tool_rounds += 1
            if typed:
                typed.correction.clear()
            transcript.unreported_calls += [self._calls.request(block).id for block in uses]
            for block in uses:  # Input that is no object is refused, and no API would replay it.
                block["input"] = block["input"] if isinstance(block["input"], dict) else {}
            transcript.add(Kind.ANSWER, answer.blocks, signer=signer)
            return True
        if typed and not await typed.accept(answer):
            return True
        if answer.stop == "content_filter":  # The prompt would be refused again in later turns.
            transcript.add(Kind.WITHDRAWN, [])
        else:
            said = [block for block in answer.blocks if block["type"] != "tool_use"]
            transcript.add(Kind.ANSWER, said, signer=signer)
        out_of_rounds = "length" if uses else "stop"
        self._execution.journal.finish(
            out_of_rounds if answer.stop == "tool_use" else answer.stop or "stop"
        )
        return False

    def _has_rounds_left(self) -> bool:
        """Up to `max_steps` rounds that only searched for tools are not counted."""
        run, most, searches = self._run, self._plan.max_steps, 0
        if run.tool_rounds >= most and (pair := self._plan.pair):
            rounds = (
                {block["name"] for block in message.content if block["type"] == "tool_use"}
                for message in self._transcript.window
                if message.run_id == run.id
            )
            searches = sum(names == {pair.search.spec.name} for names in rounds)
        return run.tool_rounds - min(searches, most) < most

    def _end_cancelled(self) -> None:
        self._add_prompt()
        if seen := self._execution.text:
            self._run.text = seen
            self._transcript.add(Kind.INTERRUPTED, [text_block(seen)])
        self._execution.journal.finish("cancelled", self._calls.open)
        self._transcript.report(self._calls.all)

    def _end_failed(self, error: RelayError) -> None:
        # Withdraw the prompt: the caller will send it again, and a model could then act twice.
        self._add_prompt()
        self._transcript.add(Kind.WITHDRAWN, [])
        self._execution.journal.fail(error, self._calls.open)
