"""Tokens and cost by day, model, skill and app."""

from datetime import date

from django.utils import timezone
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from sessions_app.errors import invalid

MAX_DAYS = 366


def _today() -> date:
    return timezone.now().date()


class UsageQuery(serializers.Serializer):
    since = serializers.DateField(required=False, help_text="By default, 30 days before `until`.")
    until = serializers.DateField(default=_today)


class UsageReport(View):
    def get(self, request: Request) -> Response:
        asked = self.query(UsageQuery)
        until = asked["until"]
        since = asked.get("since") or date.fromordinal(max(until.toordinal() - 30, 1))
        if (until - since).days > MAX_DAYS:
            raise invalid("since", f"Ask for at most {MAX_DAYS} days at a time.")
        rows = self.caller.tenant.usage.filter(day__range=(since, until)).select_related("app")
        data = [
            {
                "day": row.day,
                "model": row.model,
                "skill": row.skill,
                "app": row.app.name,
                **row.usage,
            }
            for row in rows.order_by("day", "model", "skill", "app_id")
        ]
        return Response({"data": data, "next_cursor": None})
