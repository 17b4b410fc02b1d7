"""Cursor pagination. The cursor is the sort key of the last row of the previous page."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.response import Response

from relay_site.api.fields import Text
from sessions_app.database.sizes import fit_page, page_keys
from sessions_app.errors import RelayError, invalid

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class PageQuery(serializers.Serializer):
    cursor = Text(required=False, allow_blank=True, max_length=256)
    limit = serializers.IntegerField(default=50, min_value=1, max_value=200)


class Paging(BasePagination):
    """A view names its `sort_key`: one unique field, with a minus for newest first.

    A view of small rows may instead sort by a time, newest first, and name a unique `tie_break`.

    A page ends early if its rows are large. If a view shows other rows inside each of its own, its
    `related_bytes` is an expression for their size.
    """

    def paginate_queryset(self, queryset: Any, request: Any, view: Any = None) -> list[Any]:
        view.refuse_unread_parameters()
        query, field = view.query(PageQuery), view.sort_key.removeprefix("-")
        if tie_break := getattr(view, "tie_break", ""):
            return self._latest_first(queryset, field, tie_break, query)
        rows, limit = _after(queryset, view.sort_key, query.get("cursor")), query["limit"]
        # The rows are in memory, or are aggregates.
        if isinstance(rows, list) or rows.query.group_by:
            page, has_more = fit_page(((row, len(repr(row))) for row in rows[: limit + 1]), limit)
            keys = [getattr(row, field) for row in page]
        else:
            keys, has_more = page_keys(rows, field, limit, getattr(view, "related_bytes", 0))
            page = list(rows.filter(**{f"{field}__in": keys}))
        self._next: str | None = str(keys[-1]) if has_more else None
        return page

    def _latest_first(self, rows: Any, time: str, tie_break: str, query: Any) -> list[Any]:
        """One query reads the page, because a row's time may change between two."""
        if cursor := query.get("cursor"):
            micros, _, last = cursor.partition(".")
            try:
                moment = _EPOCH + int(micros) * _MICROSECOND
            except (ValueError, OverflowError):
                raise _not_a_cursor() from None
            rows = rows.filter(**{f"{time}__lte": moment})
            rows = rows.exclude(**{time: moment, f"{tie_break}__gte": last})
        page = list(rows.order_by(f"-{time}", f"-{tie_break}")[: query["limit"] + 1])
        self._next = None
        if len(page) > query["limit"]:
            page.pop()
            since_epoch = getattr(page[-1], time) - _EPOCH
            self._next = f"{since_epoch // _MICROSECOND}.{getattr(page[-1], tie_break)}"
        return page

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"data": data, "next_cursor": self._next})

    def get_paginated_response_schema(self, schema: Any) -> dict[str, Any]:
        properties = {"data": schema, "next_cursor": {"type": ["string", "null"]}}
        return {"type": "object", "properties": properties, "required": list(properties)}


def _after(rows: QuerySet | list[Any], sort_key: str, cursor: str | None) -> Any:
    field = sort_key.removeprefix("-")
    if isinstance(rows, list):
        later = (row for row in rows if getattr(row, field) > (cursor or ""))
        return sorted(later, key=lambda row: getattr(row, field))
    try:
        beyond = {f"{field}__{'gt' if sort_key == field else 'lt'}": cursor} if cursor else {}
        return rows.filter(**beyond).order_by(sort_key)
    except (ValueError, ValidationError):
        raise _not_a_cursor() from None


def _not_a_cursor() -> RelayError:
    return invalid("cursor", "This is not a cursor of this list.")
