"""Who may call a view: its bearer key, and the scopes that the view names."""

from typing import Any

from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from sessions_app import logs
from sessions_app.callers import Caller, authenticate
from sessions_app.errors import RelayError


class BearerKey(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Caller]:
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise RelayError("unauthorized", "Send an API key as `Authorization: Bearer <key>`.")
        caller = authenticate(token.strip())
        logs.note(tenant=caller.tenant.slug)
        return None, caller


class HasScope(BasePermission):
    def has_permission(self, request: Any, view: Any) -> bool:
        request.auth.require(*view.scopes)
        return True
