"""The audit of changes to a tenant's configuration."""

from django.contrib import admin

from sessions_app.models import Change
from sessions_app.pages.base import ReadOnlyAdmin
from sessions_app.pages.registry import Menu


@admin.register(Change)
class ChangeAdmin(ReadOnlyAdmin):
    menu = Menu("Activity", "history", 60)
    list_display = ("created_at", "actor", "action", "kind", "name")
    list_filter = ("action", "kind", "name")
