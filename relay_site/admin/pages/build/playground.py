"""Trying a skill or a tool. Each try is an ordinary run that belongs to the playground app."""

import secrets
import time
from typing import Any

from django import forms
from django.db.models import Sum
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.text import slugify
from django.views.decorators.http import require_POST

from relay_site.admin.base.access import TENANT_FIELD, access_of, tenant_of
from relay_site.admin.base.formatting import cost, tokens
from relay_site.admin.base.forms import JsonTextField, Themed
from relay_site.admin.base.registry import row_page, site_page
from relay_site.admin.base.rendering import render_page, tone_of, url_of
from relay_site.admin.base.states import badge_of, state_of
from relay_site.admin.pages.activity.calls import ShownCall, shown_calls
from relay_site.admin.pages.activity.runs import tried_by
from relay_site.admin.pages.activity.sources import sources_of
from relay_site.admin.pages.build import parameters
from relay_site.api.client_tokens import token_response
from relay_site.http.handoff import Consumer, Handoff
from runs_app import service
from runs_app.models import Run
from sessions_app.auth.callers import Caller, playground_caller
from sessions_app.auth.client_tokens import Admin, TokenClaims, seal
from sessions_app.errors import RelayError, invalid
from sessions_app.lib import jsontext
from sessions_app.models import App, Scope, Tenant
from sessions_app.models.sessions import MAX_NAME_LENGTH
from sessions_app.parts import TextPart
from skills_app.catalog import present_catalog
from skills_app.models import Skill, Tool
from skills_app.tools import checks, schemas
from skills_app.tools.http import HttpTool

TOKEN_SECONDS = 300


class TryForm(Themed, forms.Form):
    user_id = forms.CharField(
        label="As user",
        required=False,
        max_length=MAX_NAME_LENGTH,
        help_text="One of your end users, for profiles and rules.",
    )
    claims = JsonTextField(
        required=False,
        widget=forms.Textarea(attrs={"rows": 4, "class": "r-mono", "spellcheck": "false"}),
        help_text='What your backend would vouch for, such as {"plan": "gold"}.',
    )

    def __init__(self, tenant: Tenant, data: Any = None) -> None:
        """It has a field for each token that a tool names, because any tool may be a lookup."""
        tools = present_catalog(tenant.pk).tools.values()
        self._tokens = sorted({tool.spec.policy.user_token for tool in tools} - {""})
        fields = {f"token-{name}": _token_field(name) for name in self._tokens}
        self.base_fields = self.base_fields | fields  # type: ignore[misc]
        super().__init__(data)

    def run_request(self, prompt: str, **fields: Any) -> service.RunRequest:
        """Raises RelayError if the claims or the tokens are not valid."""
        values = self.cleaned_data
        return service.RunRequest(
            [TextPart(prompt)],
            user_id=values["user_id"],
            claims={} if values["claims"] is None else values["claims"],
            user_tokens={
                name: token for name in self._tokens if (token := values[f"token-{name}"])
            },
            **fields,
        )

    def fill_in_as(self, run: Run) -> None:
        self.initial.update(user_id=run.user_id, claims=run.claims)


def _token_field(name: str) -> forms.Field:
    return forms.CharField(
        label=f"The user's {name} token",
        required=False,
        # Without this value, a browser would fill in the admin's own password.
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


class ChatForm(TryForm):
    chat = forms.SlugField(max_length=32)


@row_page(Skill, "playground", "Playground", writes=True)
def playground(request: HttpRequest, skill: Skill) -> HttpResponse:
    """The address names the chat, so that a reload shows it again."""
    chat = slugify(request.GET.get("chat", ""))[:32] or secrets.token_hex(4)
    name = _session_name(request, skill, chat)
    session = skill.tenant.sessions.filter(app__name=App.PLAYGROUND, name=name).first()
    form = TryForm(skill.tenant)
    if last := session and session.runs.order_by("pk").last():
        form.fill_in_as(last)
    return render_page(
        request,
        "admin/build/playground.html",
        "Playground",
        skill,
        form=form,
        chat=chat,
        token_url=url_of(skill, "token"),
        summary_url=_summary_url(request),
    )


@row_page(Skill, "token", writes=True)
@require_POST
def chat_token(request: HttpRequest, skill: Skill) -> HttpResponse:
    form = ChatForm(skill.tenant, request.POST)
    for field, problems in form.errors.items():
        raise invalid(field, str(problems[0]))
    session = _session_name(request, skill, form.cleaned_data["chat"])
    return _token_for(request, form.run_request("", session=session, skills=[skill.name]))


@row_page(Run, "token", writes=True)
@require_POST
def test_token(request: HttpRequest, run: Run) -> HttpResponse:
    """Other people's runs may have calls that only named reviewers may see."""
    if not _is_own(request, run):
        raise Http404
    return _token_for(request, service.RunRequest([], run.session.name, user_id=run.user_id))


def _token_for(request: HttpRequest, asked: service.RunRequest) -> HttpResponse:
    """A client token for one session, which stops working when its admin loses the role."""
    user = access_of(request).user
    token_claims = TokenClaims(
        key_digest="",
        admin=Admin(tenant_of(request).pk, user.pk, user.sign_in),
        expires_at=round(time.time()) + TOKEN_SECONDS,
        scopes=frozenset({Scope.CHAT.value}),
        session=asked.session or "",
        user_id=asked.user_id,
        skills=tuple(asked.skills),
        agent="",
        model="",
        claims=asked.claims,
        user_tokens=asked.user_tokens,
    )
    return token_response(seal(token_claims), token_claims)


def _session_name(request: HttpRequest, skill: Skill, chat: str) -> str:
    return f"{access_of(request).actor}/{skill}/{chat}"


class TestForm(TryForm):
    """A field for each parameter, or one JSON field if the schema is too complex for that."""

    def __init__(self, tool: Tool, data: Any) -> None:
        self._spec = HttpTool(tool).spec
        schema = self._spec.unbound.input_schema
        self._rows = parameters.rows_of(schema)
        # An open schema with no parameters accepts any input, so it needs the JSON field.
        if not self._rows and not parameters.is_closed(schema):
            self._rows = None
        fields = {f"input-{row['name']}": parameters.value_field(row) for row in self._rows or ()}
        if self._rows is None:
            fields = {"input": JsonTextField(initial={})}
        self.base_fields = fields | self.base_fields  # type: ignore[misc]
        super().__init__(tool.tenant, data)

    def clean(self) -> None:
        values = self.cleaned_data
        if self._rows is not None:
            given = {row["name"]: values.get(f"input-{row['name']}") for row in self._rows}
            values["input"] = {
                name: each for name, each in given.items() if each not in (None, "", [])
            }
        if not self.errors and (problem := self._problem_with(values["input"])):
            self.add_error("input" if self._rows is None else None, problem)

    def _problem_with(self, input: Any) -> str | None:
        """A costly check is left to the run, so that no view waits for a child process."""
        if not isinstance(input, dict):
            return "The input must be a JSON object."
        texts = self._spec.unbound.schema_text, jsontext.dumps(self._spec.without_bound(input))
        return schemas.problem(*texts) if checks.is_cheap(*texts) else None


class _StartTest(Consumer):
    def __init__(self, prepared: service.PreparedRun, page: str) -> None:
        self._prepared, self._page = prepared, page

    async def handle(self, body: bytes) -> None:
        run = await service.start(self._prepared)
        await self.respond(redirect(f"{self._page}?run={run.pk}"))


@row_page(Tool, "test", "Test", writes=True)
def test(request: HttpRequest, tool: Tool) -> HttpResponse:
    form = TestForm(tool, request.POST or None)
    if form.is_valid():
        caller, values = _caller(request), form.cleaned_data
        try:
            run_request = form.run_request(
                f"Test the tool {tool}.",
                session=f"{caller.actor}/{tool}/{secrets.token_hex(4)}",
                payload={"tool": tool.name, "input": values["input"]},
            )
        except RelayError as error:
            form.add_error(None, error.message)
        else:
            return Handoff(_StartTest(service.prepare_tool_test(caller, run_request), request.path))
    run = tool.tenant.runs.filter(pk=request.GET.get("run", ""), kind=Run.CALL).first()
    context = {"form": form, "summary_url": _summary_url(request)}
    if run and run.payload and _is_own(request, run):
        context |= {"run": run.pk, "token_url": url_of(run, "token")}
        given = {f"input-{name}": value for name, value in run.payload["input"].items()}
        form.initial = given | {"input": run.payload["input"]}
        form.fill_in_as(run)
    return render_page(request, "admin/build/tool_test.html", "Test", tool, **context)


@site_page("run_summary", writes=True)
def summary(request: HttpRequest) -> HttpResponse:
    """What the playground shows beside a run's events, worded as on every other page."""
    run = tenant_of(request).runs.filter(pk=request.GET.get("run", "")).first()
    if not (run and _is_own(request, run)):
        raise Http404
    calls = shown_calls(request, [run.pk])
    sources = sources_of(run, [each.call for each in calls if not each.is_hidden])
    sums = run.session.runs.aggregate(*(Sum(name) for name in Run.COUNTS))
    chat = {name: sums[f"{name}__sum"] for name in Run.COUNTS}
    state = state_of(run)
    words = [run.error["message"] if run.error else state.capitalize()]
    if run.model:
        words += [tokens(run.usage), cost(run.cost)]
    return JsonResponse(
        {
            "ending": " · ".join(words) if run.finished_at else "",
            "page": url_of(run),
            "tone": "" if state == "done" else tone_of(state),
            "calls": {
                each.call.pk: {"badge": badge_of(each.call), "review": _review_url(each)}
                for each in calls
            },
            "sources": render_to_string("admin/activity/sources.html", {"sources": sources}),
            "chat": {"model": run.answered_by, "tokens": tokens(chat), "cost": cost(chat["cost"])},
        }
    )


def _summary_url(request: HttpRequest) -> str:
    """It names the tenant, because another tab may switch to another."""
    return f"{reverse('admin:run_summary')}?{TENANT_FIELD}={tenant_of(request).pk}"


def _caller(request: HttpRequest) -> Caller:
    return playground_caller(tenant_of(request), access_of(request).user)


def _is_own(request: HttpRequest, run: Run) -> bool:
    return tried_by(run) == access_of(request).actor


def _review_url(shown: ShownCall) -> str:
    return shown.approval_url if shown.approval and shown.approval.status == "pending" else ""
