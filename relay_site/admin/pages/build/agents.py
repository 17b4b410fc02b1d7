"""The pages for agents: who may reach them, their tokens, and whether they are online."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from relay_site.admin.base.access import access_of
from relay_site.admin.base.forms import NamesField, Themed, offer
from relay_site.admin.base.model_admin import TenantAdmin
from relay_site.admin.base.registry import Menu, row_page
from relay_site.admin.base.rendering import badge, form_page, show_once
from relay_site.admin.pages.build.forms import APPS_FIELDS, RestrictedForm
from runs_app import service
from skills_app.catalog import present_catalog
from skills_app.configuration import service as configuration
from skills_app.models import Agent


class AgentForm(RestrictedForm):
    skills = NamesField(
        help_text="A hosted agent's first skill picks its model. "
        "A connected agent can call the tools of its skills."
    )

    class Meta:
        widgets = {"description": forms.Textarea(attrs={"rows": 2})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        names = self.tenant.skills.order_by("name").values_list("name", flat=True)
        if "skills" in self.fields:  # The agent's own come first, so that a save keeps their order.
            offer(self, "skills", dict.fromkeys([*self.instance.skills, *names]))


@admin.register(Agent)
class AgentAdmin(TenantAdmin):
    menu = Menu("Build", "smart_toy", 50)
    intro = "Apps send events to agents. Relay runs a hosted agent; you run a connected one."
    form = AgentForm
    list_display = ("agent_id", "name", "kind", "status", "apps")
    list_filter = ("kind",)
    search_fields = ("agent_id", "name", "allowed_apps")
    ordering = ("agent_id",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Agent]:
        return service.agents_with_presence(super().get_queryset(request))

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        """The id cannot change, because the agent's threads and its token contain it."""
        return ("agent_id", "kind", "status", "token") if obj else ()

    def get_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        own = () if obj is None or obj.is_hosted else ("status", "token")
        return ("agent_id", "name", "description", "kind", "skills", *own, *APPS_FIELDS)

    def status(self, agent: Any) -> str:
        if agent.skills and not all(
            map(present_catalog(agent.tenant_id).skill_named, agent.skills)
        ):
            return badge("Skill missing", "bad")
        return badge("Online", "good") if agent.is_online else badge("Offline", "warn")

    def apps(self, agent: Agent) -> str:
        return "All" if agent.allowed_apps is None else ", ".join(agent.allowed_apps) or "None"

    def token(self, agent: Agent) -> str:
        until = agent.old_token_expires_at
        old = f" The one before works until {until:%H:%M} UTC on {until:%-d %B}." if until else ""
        return f"Ends in {agent.hint}.{old}"

    def show_secret(self, request: HttpRequest, row: Agent, secret: str) -> HttpResponse:
        return _show_token(request, row, secret)


class RotationForm(Themed, forms.Form):
    revoke_old = forms.BooleanField(
        label="Revoke the old token now",
        required=False,
        help_text="If it has leaked. This closes its sockets.",
    )


@row_page(Agent, "rotate", "New token", writes=True, when=lambda agent: not agent.is_hosted)
def rotate_token(request: HttpRequest, agent: Agent) -> HttpResponse:
    form = RotationForm(request.POST if request.method == "POST" else None)
    if not form.is_valid():
        text = "The old token keeps working for an hour, so that the agent can move over."
        return form_page(
            request, "Replace the token?", agent, button="Replace", text=text, form=form
        )
    keep_old = not form.cleaned_data["revoke_old"]
    token = configuration.rotate(agent, actor=access_of(request).actor, keep_old=keep_old)
    return _show_token(request, agent, token)


def _show_token(request: HttpRequest, agent: Agent, token: str) -> HttpResponse:
    text = "The agent sends it as a Bearer token when it connects to /v1/ws/agent."
    return show_once(request, agent, "Agent token", token, text)
