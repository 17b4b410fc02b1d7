"""Searching past decisions, newest first, with a bounded amount of work for each page."""

import functools
import operator
from datetime import datetime
from typing import Any, NamedTuple

from django import forms
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from runs_app.models import Approval
from sessions_app import jsontext

PAGE = 50
SEARCHED_AT_ONCE = 10_000
MAX_WORDS = 6
_SEARCHED = ("call__pk", "run__pk", "name", "decided_by", "comment", "run__user_id")


class SearchForm(forms.Form):
    q = forms.CharField(required=False, max_length=200)
    status = forms.ChoiceField(
        required=False, choices=[("", "Any outcome"), *Approval.Status.choices[1:]]
    )
    before = forms.DateTimeField(required=False)
    # Calls that ended together share their time, so the id says where the last page stopped.
    call = forms.CharField(required=False, max_length=40)

    def clean_q(self) -> list[str]:
        if len(words := self.cleaned_data["q"].split()) > MAX_WORDS:
            raise forms.ValidationError(f"Search for at most {MAX_WORDS} words.")
        return words


class Place(NamedTuple):
    decided_at: datetime
    call_id: str


class Found(NamedTuple):
    approvals: list[Approval]
    next: Place | None  # where to go on, if there are older decisions


def search(approvals: QuerySet[Approval], asked: dict[str, Any]) -> Found:
    past = approvals.filter(decided_at__isnull=False).order_by("-decided_at", "-pk")
    if asked["before"]:
        past = past.filter(decided_at__lte=asked["before"])
        past = past.exclude(decided_at=asked["before"], pk__gte=asked["call"])
    horizon = _horizon(past) if asked["q"] or asked["status"] else None
    if horizon:
        past = past.filter(decided_at__gte=horizon.decided_at)
        past = past.exclude(decided_at=horizon.decided_at, pk__lt=horizon.call_id)
    found = list(_matching(past, asked["q"], asked["status"])[: PAGE + 1])
    if len(found) <= PAGE:
        return Found(found, horizon)
    return Found(found[:PAGE], Place(found[PAGE - 1].decided_at, found[PAGE - 1].pk))


def _horizon(past: QuerySet[Approval]) -> Place | None:
    """The oldest decision that one search reads, unless it reads them all."""
    edge = past.values_list("decided_at", "pk")[SEARCHED_AT_ONCE - 1 : SEARCHED_AT_ONCE + 1]
    return Place(*rows[0]) if len(rows := list(edge)) == 2 else None


def _matching(past: QuerySet[Approval], words: list[str], status: str) -> QuerySet[Any]:
    rows = past.alias(asked=Cast("input", TextField()), ran=Cast("approved_input", TextField()))
    for word in words:
        as_json = jsontext.dumps(word)[1:-1]
        places = [Q(**{f"{field}__icontains": word}) for field in _SEARCHED]
        places += [Q(asked__icontains=as_json), Q(ran__icontains=as_json)]
        rows = rows.filter(functools.reduce(operator.or_, places))
    return rows.filter(status=status) if status else rows
