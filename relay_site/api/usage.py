"""Tokens and cost by day, model, skill and app."""

from datetime import date
from typing import Any

from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from relay_site.api.fields import Text
from relay_site.api.openapi import replies
from runs_app.end_users import digest_of_user
from runs_app.models import Usage, UserUsage
from runs_app.models.usage import PER_USD
from sessions_app.errors import invalid
from sessions_app.lib.jsontext import Json

MAX_DAYS = 366


def _today() -> date:
    return timezone.now().date()


class UsageQuery(serializers.Serializer):
    since = serializers.DateField(required=False, help_text="By default, 30 days before `until`.")
    until = serializers.DateField(default=_today)
    user_id = Text(required=False, help_text="Only what was used for this end user.")

    def validate(self, query: Json) -> Json:
        query.setdefault("since", date.fromordinal(max(query["until"].toordinal() - 30, 1)))
        if (query["until"] - query["since"]).days > MAX_DAYS:
            raise invalid("since", f"Ask for at most {MAX_DAYS} days at a time.")
        return query


class UsageReport(View):
    @extend_schema(
        operation_id="getUsage",
        summary="Tokens and cost",
        parameters=[UsageQuery],
        responses=replies.UsageReport,
    )
    def get(self, request: Request) -> Response:
        query = self.query(UsageQuery)
        self.refuse_unread_parameters()
        tenant = self.caller.tenant
        rows: Any = tenant.usage
        if user_id := query.get("user_id"):
            rows = tenant.user_usage.filter(user_digest=digest_of_user(tenant.pk, user_id))
        rows = rows.filter(day__range=(query["since"], query["until"]))
        ordered = rows.select_related("app").order_by("day", "model", "skill", "app_id")
        return Response({"data": list(map(_shown, ordered)), "next_cursor": None})


def _shown(row: Usage | UserUsage) -> Json:
    return {
        "day": row.day,
        "model": row.model,
        "skill": row.skill,
        "app": row.app.name,
        **row.usage,
        **(_reported(row) if row.reported_tokens else {}),
    }


def _reported(row: Usage | UserUsage) -> Json:
    return {
        "reported": True,
        "reported_tokens": row.reported_tokens,
        "reported_cost_usd": row.reported_cost / PER_USD,
        "unpriced_tokens": row.unpriced_tokens,
    }
