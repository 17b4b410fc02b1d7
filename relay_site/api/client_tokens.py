"""`POST /v1/client-tokens`: a backend gets a token to give to a browser in place of its key."""

from datetime import UTC, datetime

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from relay_site.api.base import View
from relay_site.api.fields import Flag, Items, NoUnknownFields, Text, Texts
from relay_site.api.messages import Recipient, run_request_of
from relay_site.http.formats import json_response
from runs_app import service
from sessions_app.auth.client_tokens import TokenClaims
from sessions_app.models.sessions import MAX_NAME_LENGTH

DEFAULT_SECONDS = 900
MAX_SECONDS = 3600


class ClientTokenBody(NoUnknownFields, Recipient):
    session_id = Text(
        required=False, allow_null=True, max_length=MAX_NAME_LENGTH, help_text="Default: a new one."
    )
    scopes = Items(
        child=serializers.ChoiceField(["chat", "call", "approve"]),
        default=["chat"],
        min_length=1,
        help_text="With `call`, its bearer calls the skills' tools. "
        "With `approve`, the end user decides on the calls in their own session.",
    )
    all_sessions = Flag(
        default=False, help_text="It reaches every session of its `user_id`, and may start more."
    )
    ttl_s = serializers.IntegerField(default=DEFAULT_SECONDS, min_value=1, max_value=MAX_SECONDS)


class ClientTokenSerializer(serializers.Serializer):
    token = Text()
    expires_at = serializers.DateTimeField()
    session_id = Text()
    user_id = Text(allow_null=True)
    skills = Texts()
    agent = Text(allow_null=True)
    modelKey = Text(allow_null=True)
    scopes = Texts()
    all_sessions = Flag()


class ClientTokens(View):
    scopes = ("chat", "call")

    @extend_schema(
        operation_id="createClientToken",
        summary="Mint a short-lived token for one session or one user",
        request=ClientTokenBody,
        responses={201: ClientTokenSerializer},
    )
    def post(self, request: Request) -> HttpResponse:
        body = self.body(ClientTokenBody)
        run_request = run_request_of(request, body | {"parts": []}, body.get("session_id"))
        token, token_claims = service.mint(
            self.caller,
            run_request,
            body["scopes"],
            body["ttl_s"],
            all_sessions=body["all_sessions"],
        )
        return token_response(token, token_claims)


def token_response(token: str, token_claims: TokenClaims) -> HttpResponse:
    values = {
        "token": token,
        "expires_at": datetime.fromtimestamp(token_claims.expires_at, UTC),
        "session_id": token_claims.session,
        "user_id": token_claims.user_id or None,
        "skills": token_claims.skills,
        "agent": token_claims.agent or None,
        "modelKey": token_claims.model or None,
        "scopes": sorted(token_claims.scopes),
        "all_sessions": token_claims.all_sessions,
    }
    response = json_response(ClientTokenSerializer(values).data, 201)
    response["Cache-Control"] = "no-store"
    return response
