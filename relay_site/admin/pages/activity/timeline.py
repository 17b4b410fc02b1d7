"""A run's events as the spans of a timeline, each with its start and its length."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from relay_site.admin.base.formatting import dollars, duration, tokens
from relay_site.admin.base.rendering import tone_of
from relay_site.admin.base.states import state_of
from relay_site.admin.pages.activity.calls import ShownCall
from relay_site.admin.pages.activity.sources import Passage, context_passages, found_by
from runs_app import service
from runs_app.models import Event, Need, Run

_UNSHOWN = (
    *("text_delta", "text_reset", "text", "thinking", "usage", "paused", "passages_quoted"),
    *("lookup_started", "lookup_ended"),
)


@dataclass(frozen=True)
class Span:
    icon: str
    title: str
    start: datetime
    end: datetime
    tone: str = ""
    detail: str = ""
    blocks: tuple[tuple[str, str], ...] = ()  # The labels and texts shown when it is expanded.
    link: str = ""
    report: service.Report | None = None
    left: float = 0  # in percent of the run's length
    width: float = 0

    @property
    def took(self) -> str:
        return duration(self.end - self.start) if self.end > self.start else ""


def timeline(run: Run, calls: list[ShownCall], context: str) -> list[Span]:
    events = run.events.exclude(type__in=_UNSHOWN).order_by("seq")
    spans = list(filter(None, map(_Reader(run, calls, context).span, events)))
    end = max((span.end for span in spans), default=run.created_at)
    length = end - run.created_at or timedelta(seconds=1)
    return [
        replace(
            span,
            left=round(100 * max((span.start - run.created_at) / length, 0), 1),
            width=round(100 * ((span.end - span.start) / length), 1),
        )
        for span in spans
    ]


class _Reader:
    def __init__(self, run: Run, calls: list[ShownCall], context: str) -> None:
        self._run, self._context = run, context
        self._calls = {shown.call.pk: shown for shown in calls}
        self._since: dict[str, datetime] = {}  # when each call reached its present state
        self._announced: set[str] = set()

    def span(self, event: Event) -> Span | None:
        data, at = event.data, event.at
        if shown := self._calls.get(data.get("tool_call_id")):
            if event.type == "tool_awaiting_approval":
                if shown.call.pk in self._announced:
                    return None  # One span covers the whole wait, and its report has the answers.
                self._announced.add(shown.call.pk)
            start, self._since[shown.call.pk] = self._since.get(shown.call.pk, at), at
            return _call_span(event, shown, start)
        match event.type:
            case "context_resolved":
                sources = ", ".join(data["sources"]) or "no sources"
                detail = f"{sources} · about {data['tokenEstimate']:,} tokens"
                if data.get("documents"):
                    detail += _places(context_passages(self._run))
                start, blocks = self._run.started_at or at, _blocks(Context=self._context)
                return Span("library_books", "Context", min(start, at), at, "", detail, blocks)
            case "model_call":
                return _model_span(event)
            case "compacted":
                return Span("compress", "Summary", at, at, "", f"of {data['messages']} messages")
            case "output_rejected":
                blocks = _blocks(Answer=data["text"], Why=data["problem"])
                return Span("rule", "Answer rejected", at, at, "warn", "it did not fit", blocks)
            case "recovered":
                return Span("restart_alt", "Taken over", at, at, "warn", "its process had stopped")
            case "done":
                tone = tone_of(state_of(self._run))
                return Span("flag", "Finished", at, at, tone, data["finish_reason"])
            case "error":
                return Span("error", "Failed", at, at, "bad", f"{data['code']}: {data['message']}")
        return Span("circle", event.type.replace("_", " ").capitalize(), at, at)


def _model_span(event: Event) -> Span:
    data, usage = event.data, event.data["usage"]
    detail = f"{data['model']} · {tokens(usage)} · {dollars(usage['cost_usd'])} · {data['outcome']}"
    tone = "bad" if data["outcome"] in ("failed", "lost") else "info"
    if data.get("unpriced"):
        detail, tone = f"{detail} · no price is known for this model", "warn"
    start = event.at - timedelta(milliseconds=data["ms"])
    return Span("neurology", "Model call", start, event.at, tone, detail)


def _call_span(event: Event, shown: ShownCall, start: datetime) -> Span | None:
    call, approval = shown.call, shown.approval
    if event.type == "tool_awaiting_approval" and approval and approval.is_for_client:
        end, detail = approval.decided_at or event.at, state_of(approval)
        detail = "answered" if detail == "approved" else detail
        title, blocks = f"Waiting for the client's {call.name}", _blocks(Input=shown.input)
        return Span("devices", title, event.at, end, tone_of(state_of(approval)), detail, blocks)
    if event.type == "tool_awaiting_approval" and approval:
        by = f" by {approval.decided_by}" if approval.decided_by else ""
        if approval.needs[:1] == [Need.CONFIRM] and state_of(approval) == "pending":
            by = ", until the user confirms"
        said = {} if shown.is_hidden else {"Why": approval.reason, "Comment": approval.comment}
        blocks = _blocks(Asked=shown.input, Approved=shown.edited_input, **said)
        end, tone = approval.decided_at or event.at, tone_of(state_of(approval))
        title, detail = f"Approval of {call.name}", state_of(approval) + by
        link, report = shown.approval_url, shown.report
        return Span("gavel", title, event.at, end, tone, detail, blocks, link, report)
    if event.type == "tool_result" or (event.type == "tool_call" and _is_under_way(shown)):
        blocks = _blocks(Input=shown.edited_input or shown.input, Output=shown.output)
        state = state_of(call)
        detail = "shown only to the tool's reviewers" if shown.is_hidden else state
        detail += _places(found_by(call))
        tone, report = tone_of(state), None if approval else shown.report
        return Span("build", call.name, start, event.at, tone, detail, blocks, report=report)
    return None


def _places(passages: list[Passage]) -> str:
    return "".join(f" · {label}" for label in dict.fromkeys(each.label for each in passages))


def _is_under_way(shown: ShownCall) -> bool:
    return not shown.call.is_finished and shown.call.state != "waiting"


def _blocks(**texts: str) -> tuple[tuple[str, str], ...]:
    return tuple((label, text) for label, text in texts.items() if text)
