"""Apps and their API keys."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import Count, F, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from relay_site.admin.base.access import access_of
from relay_site.admin.base.formatting import dollars
from relay_site.admin.base.forms import LinesField, NamesField, TenantForm
from relay_site.admin.base.model_admin import TenantAdmin
from relay_site.admin.base.registry import Menu, row_page
from relay_site.admin.base.rendering import form_page, show_once, url_of
from sessions_app.models import ApiKey, App, Scope
from sessions_app.tenants import revoke_key

SCOPES = {
    Scope.CHAT.value: "chat: send messages, and read the app's own runs",
    Scope.CALL.value: "call: call the tools of skills from an agent of your own, such as over MCP",
    Scope.APPROVE.value: "approve: decide on calls that wait",
    Scope.MANAGE.value: "manage: change skills, tools and keys, and read every run",
}


class AppForm(TenantForm):
    allowed_origins = LinesField(
        required=False,
        help_text="The web pages that may call Relay as this app, one on each line, such as "
        "https://app.example.com. Empty: no browser may.",
    )


@admin.register(App)
class AppAdmin(TenantAdmin):
    menu = Menu("Settings", "apps", 20)
    intro = "An app is a program that calls Relay. Each has its own sessions and end-user limits."
    form = AppForm
    list_display = ("name", "working_keys", "created_at")
    ordering = ("name",)
    fields = ("name", "allowed_origins", "user_runs_per_minute", "user_budget_usd")
    fixed_fields = ("name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[App]:
        apps = super().get_queryset(request).exclude(name=App.PLAYGROUND)
        return apps.annotate(key_count=Count("keys", filter=Q(keys__revoked_at=None)))

    def working_keys(self, app: Any) -> int:
        return app.key_count


class KeyForm(TenantForm):
    scopes = NamesField(choices=SCOPES, initial=[Scope.CHAT], required=True)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if apps := self.fields.get("app"):
            apps.queryset = apps.queryset.exclude(name=App.PLAYGROUND)  # type: ignore[attr-defined]
            self.initial.setdefault("app", apps.queryset.order_by("pk").first())  # type: ignore[attr-defined]


@admin.register(ApiKey)
class KeyAdmin(TenantAdmin):
    menu = Menu("Settings", "key", 30)
    intro = "An app sends its key as a bearer token. Relay keeps only a hash of it."
    form = KeyForm
    list_display = ("name", "app", "ends_in", "may", "budget", "state", "created_at")
    list_select_related = ("app",)
    list_filter = ("app",)
    search_fields = ("name", "=hint", "scopes")
    ordering = (F("revoked_at").desc(nulls_first=True), "-pk")
    fields = ("name", "app", "scopes", "budget_usd")
    fixed_fields = ("app",)

    def ends_in(self, key: ApiKey) -> str:
        return f"…{key.hint}"

    @admin.display(description="scopes")
    def may(self, key: ApiKey) -> str:
        return ", ".join(key.scopes)

    def budget(self, key: ApiKey) -> str | None:
        return None if key.budget_usd is None else dollars(key.budget_usd)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request) and not (obj and obj.revoked_at)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def show_secret(self, request: HttpRequest, row: ApiKey, secret: str) -> HttpResponse:
        text = "Send it in the header Authorization, after the word Bearer."
        return show_once(request, row, f"The key {row}", secret, text)


@row_page(ApiKey, "revoke", "Revoke", writes=True, when=lambda key: not key.revoked_at)
def revoke(request: HttpRequest, key: ApiKey) -> HttpResponse:
    if request.method != "POST":
        text = "It stops working at once, and its open streams are closed. This cannot be undone."
        return form_page(request, f"Revoke {key}?", key, button="Revoke", text=text, danger=True)
    revoke_key(key, actor=access_of(request).actor)
    messages.success(request, f"The key {key} is revoked.")
    return redirect(url_of(ApiKey))
