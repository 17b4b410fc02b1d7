"""The pages of skills: their form, and their earlier versions."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import Truncator

from relay_site.admin.base.access import access_of
from relay_site.admin.base.conflicts import CONFLICT
from relay_site.admin.base.diffs import diff
from relay_site.admin.base.forms import (
    JsonTextField,
    LinesField,
    NamesField,
    locked_for_post,
    offer,
)
from relay_site.admin.base.model_admin import TenantAdmin
from relay_site.admin.base.registry import Menu, row_page
from relay_site.admin.base.rendering import badge, render_page, url_of
from relay_site.admin.base.rows import Column, RowsField
from relay_site.admin.pages.build import client_tools
from relay_site.admin.pages.build.forms import APPS_FIELDS, RestrictedForm
from relay_site.admin.pages.build.policies.warnings import unguarded_tools
from runs_app import service
from runs_app.models import Run
from skills_app.catalog import catalog_of
from skills_app.configuration import service as configuration
from skills_app.knowledge.service import collection_names
from skills_app.models import Skill, SkillVersion

VERSIONS_LISTED = 20


class SkillForm(RestrictedForm):
    tool_names = NamesField(label="Tools")
    connector_ids = NamesField(label="Connectors", help_text="The skill gets all their tools.")
    collections = NamesField(help_text="Documents that are searched for each message.")
    guardrails = LinesField(required=False, help_text="Rules sent with every message, one a line.")
    examples = RowsField(Column("input", "The user says"), Column("output", "The skill answers"))
    client_parameters = RowsField(
        *client_tools.PARAMETER_COLUMNS,
        label="Their parameters",
        help_text="Each row names the client tool that it belongs to.",
    )
    client_tools = RowsField(
        *client_tools.TOOL_COLUMNS,
        help_text="Your page or app carries out these calls, and sends Relay the result. "
        "Write a JSON Schema only if the table of parameters is not enough.",
    )
    output_schema = JsonTextField(
        required=False, help_text="With a JSON Schema here, each answer is JSON that fits it."
    )

    class Meta:
        labels = {
            "system_prompt": "Instructions",
            "preferred_tier": "Model",
            "is_default": "Default",
        }
        widgets = {
            "description": forms.Textarea(attrs={"rows": 2}),
            "system_prompt": forms.Textarea(attrs={"rows": 9}),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        catalog = catalog_of(self.tenant.pk, self.tenant.revision)
        self._offer("tool_names", catalog.tools)
        self._offer("connector_ids", catalog.connectors)
        self._offer("collections", collection_names(self.tenant))
        rows = client_tools.rows_of(self.instance.client_tools)
        self.initial["client_tools"], self.initial["client_parameters"] = rows
        self.fields["client_tools"].show_hidden_initial = False

    def clean(self) -> None:
        super().clean()
        values = self.cleaned_data
        if (rows := values.pop("client_tools", None)) is not None and "client_parameters" in values:
            try:
                values["client_tools"] = client_tools.tools_of(
                    rows, values["client_parameters"], self.instance.client_tools
                )
            except ValidationError as error:
                self.add_error("client_tools", error)

    def _offer(self, field: str, names: Any) -> None:
        """List the skill's current names first, in their order, so that a save keeps it."""
        offer(
            self, field, offered := dict.fromkeys((*getattr(self.instance, field), *sorted(names)))
        )
        if not offered:
            self.fields[field].help_text = "There are none yet."

    def clean_examples(self) -> list[dict[str, str]]:
        if not all(all(row.values()) for row in self.cleaned_data["examples"]):
            raise ValidationError("Each example needs both what is said and the answer.")
        return self.cleaned_data["examples"]


@admin.register(Skill)
class SkillAdmin(TenantAdmin):
    menu = Menu("Build", "psychology", 10)
    intro = "A skill is a set of instructions, with the tools and knowledge to follow them."
    form = SkillForm
    list_display = ("name", "about", "preferred_tier", "tools", "current", "is_default")
    search_fields = ("name", "description")
    ordering = ("name",)
    fixed_fields = ("name",)
    fieldsets = (
        (None, {"fields": ("name", "description", "system_prompt", "preferred_tier")}),
        (
            "What it can use",
            {"fields": ("tool_names", "connector_ids", "collections", "max_steps")},
        ),
        ("Tools in your app", {"fields": ("client_tools", "client_parameters")}),
        ("How it behaves", {"fields": ("guardrails", "examples", "output_schema")}),
        ("Who can use it", {"fields": ("is_default", *APPS_FIELDS)}),
    )
    change_form_template = "admin/build/skill.html"

    def render_change_form(self, request: HttpRequest, context: Any, **options: Any) -> Any:
        if skill := options.get("obj"):
            context["unguarded"] = unguarded_tools(skill)
            plan = catalog_of(skill.tenant_id, skill.tenant.revision).plan([skill])
            context["searched_tools"] = len(plan.offers) if plan.pair else 0
        return super().render_change_form(request, context, **options)

    @admin.display(description="description")
    def about(self, skill: Skill) -> str:
        return Truncator(skill.description).chars(70)

    def tools(self, skill: Skill) -> str:
        return Truncator(", ".join((*skill.tool_names, *skill.connector_ids))).chars(50)

    @admin.display(description="version")
    def current(self, skill: Skill) -> str:
        return badge(f"v{skill.version}")


@row_page(Skill, "versions", "Versions")
def versions(request: HttpRequest, skill: Skill) -> HttpResponse:
    shown = _version(skill, request.GET.get("number", skill.version))
    if request.method == "POST":
        with locked_for_post(request, skill.tenant):
            return _restore(request, skill, shown)
    against_current = "against-current" in request.GET
    before = skill.versions.filter(
        number=skill.version if against_current else shown.number - 1
    ).first()
    old = before.content if before else {}
    listed = skill.versions.filter(number__lte=shown.number + VERSIONS_LISTED // 2)
    return render_page(
        request,
        "admin/build/versions.html",
        "Versions",
        skill,
        shown=shown,
        ratings=service.ratings_of(skill.tenant_id, skill.name),
        runs_url=url_of(Run),
        before=before,
        author=_author(skill, shown),
        diff=diff(
            {name: (old.get(name), new) for name, new in shown.content.items() if before or new}
        ),
        versions=listed.defer("content").order_by("-number")[:VERSIONS_LISTED],
    )


def _version(skill: Skill, number: Any) -> SkillVersion:
    try:
        return skill.versions.get(number=number)
    except (SkillVersion.DoesNotExist, ValueError):
        raise Http404 from None


def _author(skill: Skill, version: SkillVersion) -> str:
    """A version's audit row is the first to follow it, because both are in one transaction."""
    later = skill.tenant.changes.filter(
        kind="skill", name=skill.name, created_at__gte=version.created_at
    )
    change = later.order_by("pk").first()
    is_its_own = change and change.fields.get("version", [0, 0])[1] == version.number
    return change.actor if change and is_its_own else ""


def _restore(request: HttpRequest, skill: Skill, version: SkillVersion) -> HttpResponse:
    skill.refresh_from_db()
    if request.POST.get("current", str(skill.version)) != str(skill.version):
        messages.error(request, f"{CONFLICT} Here is what restoring would change now.")
        return redirect(f"{request.path}?number={version.number}&against-current")
    # A version from before a setting existed was without it.
    content = {name: getattr(Skill(), name) for name in Skill.VERSIONED} | version.content
    try:
        configuration.update(skill, content, actor=access_of(request).actor)
    except ValidationError as error:
        messages.error(
            request, f"Version {version.number} cannot be restored. {' '.join(error.messages)}"
        )
        return redirect(request.get_full_path())
    messages.success(request, f"Version {version.number} is restored as version {skill.version}.")
    return redirect(url_of(skill, "versions"))
