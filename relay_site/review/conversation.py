"""The conversation that led to a call, as far as one reviewer may read it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import QuerySet, Subquery

from runs_app.files.service import files_of_runs
from runs_app.models import Approval, File, Run, ToolCall
from sessions_app.lib.jsontext import Json
from sessions_app.models import Message
from sessions_app.parts import files_in
from skills_app.context.dates import date_in

MESSAGES_SHOWN = 30
SPEAKERS = {"prompt": "User", "answer": "Agent", "interrupted": "Agent"}


class ShownMessage(NamedTuple):
    kind: str  # user, agent, aside (folded away), label or files
    title: str
    content: Any = None


_HIDDEN_CALL = ShownMessage("aside", "A call that only other reviewers see", "Its tool names them.")


@dataclass
class Conversation:
    approval: Approval
    user_id: int | None
    before: int | None = None  # only the messages before this position

    @cached_property
    def lines(self) -> list[ShownMessage]:
        lines = []
        for message in reversed(self._messages[:MESSAGES_SHOWN]):
            if context := message.context.removeprefix(date_in(message.context)).lstrip():
                lines.append(ShownMessage("aside", "Context for the agent", context))
            lines += filter(None, (self._line(message, block) for block in message.content))
            files = files_in(message.content)
            if shown := [each for each in files if each.file_id not in self._hidden_files]:
                title = "The user attached" if message.kind == "prompt" else "The tool returned"
                lines.append(ShownMessage("files", title, shown))
        if self.approval.run.kind == Run.CALL and self.before is None:
            lines += self._calls_from_outside()
        return lines

    @property
    def files(self) -> QuerySet[File]:
        """The files that the reviewer may open: those of the turns up to the call's own."""
        run = self.approval.run
        runs = Run.objects.filter(session=run.session_id, created_at__lte=self.approval.created_at)
        return files_of_runs(runs).exclude(pk__in=self._hidden_files)

    @cached_property
    def _hidden_files(self) -> list[str]:
        calls = ToolCall.objects.filter(run__session_id=self.approval.run.session_id)
        return calls.hidden_from(self.user_id).file_ids()

    @property
    def earlier(self) -> int | None:
        """The value of `before` for the page of earlier messages, if there are any."""
        has_more = len(self._messages) > MESSAGES_SHOWN
        return self._messages[MESSAGES_SHOWN - 1].position if has_more else None

    @cached_property
    def _messages(self) -> list[Message]:
        """The messages up to the call, newest first, and one extra to show if there are more."""
        approval = self.approval
        messages = Message.objects.filter(session_id=approval.run.session_id).order_by("-position")
        calling = messages.filter(created_at__lte=approval.created_at)
        if approval.run.kind != Run.CALL:
            calling = calling.filter(run_id=approval.run_id)
        messages = messages.filter(position__lte=Subquery(calling.values("position")[:1]))
        # The turns that had been replaced by then were no part of this conversation.
        replaced = approval.run.session.runs.filter(
            replaced_by__gt="", replaced_by__lte=approval.run_id
        )
        messages = messages.exclude(run_id__in=replaced.values("pk"))
        if self.before is not None:
            messages = messages.filter(position__lt=self.before)
        return list(messages[: MESSAGES_SHOWN + 1])

    @cached_property
    def _hidden(self) -> set[str]:
        """The model's ids for the session's calls that only other reviewers may see."""
        calls = ToolCall.objects.filter(run__session_id=self.approval.run.session_id)
        return set(calls.hidden_from(self.user_id).values_list("block_id", flat=True))

    @cached_property
    def _names(self) -> dict[tuple[str, str], str]:
        calls = ToolCall.objects.filter(run__session_id=self.approval.run.session_id)
        return {
            (run, id): name for run, id, name in calls.values_list("run_id", "block_id", "name")
        }

    def _calls_from_outside(self) -> list[ShownMessage]:
        """The session's latest such calls. They are all that Relay sees of that agent's work."""
        run, lines = self.approval.run, []
        if run.is_erased:
            return []
        runs = Run.objects.filter(session_id=run.session_id, kind=Run.CALL, pk__lt=run.pk)
        latest = runs.filter(is_erased=False).order_by("-pk").values_list("pk", flat=True)
        for call in ToolCall.objects.filter(run__in=list(latest[:MESSAGES_SHOWN])):
            if call.block_id in self._hidden:
                lines.append(_HIDDEN_CALL)
                continue
            lines.append(ShownMessage("aside", f"Asks to call {call.name}", call.input))
            if call.is_finished:
                lines.append(ShownMessage("aside", "The tool answered", call.output))
        return [*lines, ShownMessage("label", f"Asks to call {self.approval.name}")]

    def _line(self, message: Message, block: Json) -> ShownMessage | None:
        match block["type"]:
            case "tool_use":
                return self._call_line(message, block)
            case "tool_result" if block["tool_use_id"] not in self._hidden:
                return ShownMessage("aside", "The tool answered", block["content"])
            case "text" if message.kind in SPEAKERS and block["text"].strip():
                return ShownMessage(
                    SPEAKERS[message.kind].lower(), SPEAKERS[message.kind], block["text"]
                )
            case "text" if message.kind == "note":
                is_hidden = any(id in block["text"] for id in self._hidden)
                return (
                    None
                    if is_hidden
                    else ShownMessage("aside", "Relay told the agent", block["text"])
                )
        return None

    def _call_line(self, message: Message, block: Json) -> ShownMessage:
        approval = self.approval
        if message.run_id == approval.run_id and block["id"] == approval.call.block_id:
            return ShownMessage("label", f"Asks to call {approval.name}")
        if block["id"] in self._hidden:
            return _HIDDEN_CALL
        # A model with many tools calls them all through one, which says nothing to a reviewer.
        name = self._names.get((message.run_id, block["id"]), block["name"])
        return ShownMessage("aside", f"Asks to call {name}", block["input"])
