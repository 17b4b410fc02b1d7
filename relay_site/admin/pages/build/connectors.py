"""The pages of connectors: their form, their connection test, and their tools."""

import json
from collections.abc import Awaitable, Callable, Container, Sequence
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from relay_site.admin.base.access import access_of
from relay_site.admin.base.conflicts import CONFLICT, SEEN_FIELD
from relay_site.admin.base.dependencies import Finding, dependents_of_tools
from relay_site.admin.base.forms import locked_for_post
from relay_site.admin.base.model_admin import TenantAdmin
from relay_site.admin.base.registry import Menu, row_page
from relay_site.admin.base.rendering import render_page, url_of
from relay_site.admin.pages.build.connector_forms import (
    OAUTH_FIELDS,
    DiscoveredToolForm,
    SpecForm,
    fieldsets_of,
    form_of,
)
from relay_site.admin.pages.build.connector_oauth import oauth_card
from relay_site.admin.pages.build.tools import approval_badge
from relay_site.http.handoff import Consumer, Handoff
from sessions_app.lib.suspension import result_of
from skills_app.catalog import live_tools
from skills_app.configuration import discovery
from skills_app.configuration import service as configuration
from skills_app.models import Connector, DiscoveredTool
from skills_app.tools.connectors.base import ConnectorType, connector_types, type_of


class _CheckThenShow(Consumer):
    """Runs a test or a refresh, and then redirects to the page that shows its outcome."""

    def __init__(self, connector: Connector, work: Callable[[], Awaitable[object]]) -> None:
        self._work, self._next = work, url_of(connector, "tools")
        connector.tenant  # noqa: B018 (load it now, because the event loop cannot query)

    async def handle(self, body: bytes) -> None:
        await self._work()
        await self.respond(redirect(self._next))


@admin.register(Connector)
class ConnectorAdmin(TenantAdmin):
    menu = Menu("Build", "cable", 30)
    intro = "Connect an API, an MCP server or a database, and then add it to a skill."
    list_display = ("slug", "name", "kind", "connection")
    search_fields = ("slug", "name")
    ordering = ("slug",)
    conditional_fields = {
        "auth_token": "['bearer', 'header', 'basic'].includes(auth_type)",
        **dict.fromkeys(OAUTH_FIELDS, "['oauth', 'client_credentials'].includes(auth_type)"),
        "auth_authorizationUrl": "auth_type == 'oauth'",
        "auth_headerName": "auth_type == 'header'",
    }

    @admin.display(description="type", ordering="type")
    def kind(self, row: Connector) -> str:
        return type_of(row).title

    def connection(self, row: Connector) -> str:
        return self.state(row)

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        if request.GET.get("type") in connector_types():
            return super().add_view(request, *args, **kwargs)
        kinds = [(each.type, each.title, each.summary) for each in connector_types().values()]
        return render_page(
            request, "admin/build/connector_types.html", "Add a connector", kinds=kinds
        )

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return fieldsets_of(_kind(request, obj))

    def get_form(self, request: HttpRequest, obj: Any = None, **options: Any) -> Any:
        return super().get_form(request, obj, **options | {"form": form_of(_kind(request, obj))})

    def response_add(self, request: HttpRequest, obj: Connector, *_: Any) -> HttpResponse:
        actor = access_of(request).actor
        return Handoff(_CheckThenShow(obj, lambda: discovery.refresh_or_test(obj, actor=actor)))

    response_change = response_add


def _kind(request: HttpRequest, row: Connector | None) -> type[ConnectorType]:
    return type_of(row) if row else connector_types()[request.GET["type"]]


@row_page(Connector, "tools", "Connection and tools")
def tools(request: HttpRequest, connector: Connector) -> HttpResponse:
    if request.method != "POST":
        return _tools_page(request, connector)
    return (
        _pick(request, connector)
        if request.POST.get("action") == "pick"
        else _act(request, connector)
    )


def _tools_page(
    request: HttpRequest,
    connector: Connector,
    ticked: set[str] | None = None,
    error: str = "",
    dependents: Sequence[Finding] = (),
) -> HttpResponse:
    """`ticked` holds the ids of the ticked operations, if they differ from those in use."""
    specs = {tool.spec.name: tool.spec for tool in live_tools(connector)}
    badges = {name: approval_badge(spec) for name, spec in specs.items()}
    in_use = _ids_of(connector, specs)
    ticked = in_use if ticked is None else ticked
    rows = [
        (row, badges.pop(row.name, ""), str(row.pk) in ticked) for row in connector.operations()
    ]
    return render_page(
        request,
        "admin/build/connector_tools.html",
        str(connector),
        connector,
        rows=rows,
        oauth=oauth_card(request, connector),
        in_use=",".join(sorted(in_use)),
        refusal=error,
        dependents=dependents,
        upload=SpecForm(use_required_attribute=False),
        others=[(specs[name], approval) for name, approval in badges.items()],
        can_pick="operations" in type_of(connector).model_fields,
        can_refresh=type_of(connector).refreshes_itself or connector.config.get("openApiUrl"),
    )


def _act(request: HttpRequest, connector: Connector) -> HttpResponse:
    actor, file = access_of(request).actor, request.FILES.get("spec")
    match request.POST.get("action"):
        case "test":
            return Handoff(_CheckThenShow(connector, lambda: discovery.test(connector)))
        case "refresh":
            return Handoff(
                _CheckThenShow(connector, lambda: discovery.refresh(connector, actor=actor))
            )
        case "upload" if file and connector.type == "http":
            connector.tenant  # noqa: B018 (load it now, because the event loop cannot query)
            data = file.read()
            passed, message = result_of(
                ("import spec", connector.pk),
                lambda: discovery.import_spec(connector, file.name or "", data, actor=actor),
            )
            messages.add_message(request, messages.SUCCESS if passed else messages.ERROR, message)
        case "upload":
            messages.error(request, "Choose a file first.")
    return redirect(url_of(connector, "tools"))


@transaction.atomic
def _pick(request: HttpRequest, connector: Connector) -> HttpResponse:
    connector.tenant.lock()
    connector.refresh_from_db()
    ticked = _posted_ids(request, "picked")
    in_use = _ids_of(connector, before := _tool_names(connector))
    if (
        SEEN_FIELD in request.POST
        and (seen := _posted_ids(request, SEEN_FIELD)) != in_use != ticked
    ):
        merged = (in_use | (ticked - seen)) - (seen - ticked)
        advice = "The ticks now show their changes and yours. Check them, and save again."
        return _tools_page(request, connector, merged, f"{CONFLICT} {advice}")
    known = connector.discovered.order_by("pk").values_list("pk", "key")
    connector.config["operations"] = picks = [key for id, key in known if str(id) in ticked]
    dependents = dependents_of_tools(connector.tenant, before - _tool_names(connector))
    if dependents and "despite_dependents" not in request.POST:
        connector.refresh_from_db()
        return _tools_page(request, connector, ticked, dependents=dependents)
    try:
        configuration.save(connector, actor=access_of(request).actor)
    except ValidationError as error:
        connector.refresh_from_db()
        return _tools_page(request, connector, ticked, " ".join(error.messages))
    messages.success(request, f"Operations in use: {len(picks)}.")
    return redirect(url_of(connector, "tools"))


def _tool_names(connector: Connector) -> set[str]:
    return {tool.spec.name for tool in live_tools(connector)}


def _posted_ids(request: HttpRequest, field: str) -> set[str]:
    return set(",".join(request.POST.getlist(field)).split(",")) - {""}


def _ids_of(connector: Connector, names: Container[str]) -> set[str]:
    return {str(id) for id, name in connector.discovered.values_list("pk", "name") if name in names}


@row_page(Connector, "tool")
def tool(request: HttpRequest, connector: Connector) -> HttpResponse:
    with locked_for_post(request, connector.tenant):
        data = request.POST if request.method == "POST" else None
        form = DiscoveredToolForm(data, named_tool(request, connector))
        if not form.is_valid():
            return _tool_page(request, connector, form)
        configuration.save(form.instance, actor=access_of(request).actor)
    messages.success(request, f"The settings of {form.instance} were saved.")
    return redirect(url_of(connector, "tools"))


def named_tool(request: HttpRequest, connector: Connector) -> DiscoveredTool:
    name = request.GET.get("name", "").replace("\0", " ")
    if row := connector.discovered.filter(name=name).first():
        return row
    raise Http404


def _tool_page(request: HttpRequest, connector: Connector, form: Any) -> HttpResponse:
    row = form.instance
    for field in form.fields.values():
        field.disabled = not access_of(request).may_write
    live = next((each.spec for each in live_tools(connector) if each.spec.name == row.name), None)
    schema = live.input_schema if live else row.definition.get("input_schema")
    return render_page(
        request,
        "admin/build/connector_tool.html",
        row.name,
        connector,
        tool=row,
        form=form,
        description=(live or row).description,
        schema=schema and json.dumps(schema, indent=2, ensure_ascii=False),
    )
