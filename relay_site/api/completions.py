"""OpenAI's chat API, in which skills and agents are the models."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import groupby, takewhile
from operator import itemgetter
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from relay_site.api.completion_output import ToolChoice, forced_function, output_schema_of
from relay_site.api.content import JsonWithFiles, given_in, is_blank, stored
from relay_site.api.fields import Flag, Items, Object, Text
from relay_site.api.messages import EndUser, evidence_of, run_request_of
from relay_site.api.openapi import replies
from relay_site.api.openapi.annotations import EVENT_STREAM, IDEMPOTENCY_KEY
from relay_site.http.handoff import Handoff
from relay_site.streams.encoders.completions import Completion, CompletionChunks
from relay_site.streams.runs import Format, MessageConsumer, TurnConsumer
from runs_app import service
from sessions_app.auth.callers import Caller
from sessions_app.errors import invalid, not_found
from sessions_app.lib.jsontext import Json
from sessions_app.models.sessions import MAX_NAME_LENGTH
from sessions_app.parts import TextPart, content_of, joined, parts_of, text_of
from skills_app.catalog import catalog_of
from skills_app.context.markers import CLIENT_INSTRUCTIONS
from skills_app.models import Agent, Skill
from skills_app.tools.results import value_of

AGENT_PREFIX = "agent:"
MAX_MESSAGES = 2000
INSTRUCTING, CONVERSING = ("system", "developer"), ("user", "assistant")


class _Content(serializers.JSONField):
    def to_internal_value(self, content: Any) -> Any:
        try:
            return given_in(content)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class CompletionMessage(serializers.Serializer):
    role = serializers.ChoiceField([*INSTRUCTING, *CONVERSING, "tool", "function"])
    content = _Content(
        required=False,
        allow_null=True,
        help_text="A text, or a list of text, image_url, file and input_audio parts.",
    )
    tool_call_id = Text(required=False, allow_null=True, allow_blank=True)


class StreamOptions(serializers.Serializer):
    include_usage = Flag(required=False, allow_null=True)


class ChatCompletionBody(EndUser):
    """Sampling settings are ignored. `tools` defines no tool: the skill has its own."""

    model = Text(help_text=f"A skill's name, or `{AGENT_PREFIX}` and an agent's id.")
    messages = Items(child=CompletionMessage(), min_length=1, max_length=MAX_MESSAGES)
    stream = Flag(required=False, allow_null=True)
    stream_options = StreamOptions(required=False, allow_null=True)
    user = Text(
        source="user_id",
        required=False,
        allow_null=True,
        allow_blank=True,
        max_length=MAX_NAME_LENGTH,
    )
    # A client relies on these fields, so values that Relay cannot honour are refused.
    n = serializers.IntegerField(required=False, allow_null=True, min_value=1, max_value=1)
    tool_choice = ToolChoice(
        required=False,
        allow_null=True,
        help_text="`auto`, `none`, or one of `tools`, whose parameters are then the output schema.",
    )
    tools = Items(child=Object(), required=False, allow_null=True)
    function_call = serializers.ChoiceField(["auto", "none"], required=False, allow_null=True)
    max_tokens = serializers.IntegerField(required=False, allow_null=True, min_value=1)
    max_completion_tokens = serializers.IntegerField(required=False, allow_null=True, min_value=1)
    response_format = Object(required=False, allow_null=True)

    def validate_messages(self, messages: list[Json]) -> list[Json]:
        """Keep the messages that say something.

        If the messages end with tools' results, only those are kept. Their run has the rest.
        """
        others = [each for each in messages if each["role"] not in INSTRUCTING]
        if results := list(takewhile(lambda each: each["role"] == "tool", reversed(others))):
            return _without_files(results)
        if not (others and others[-1]["role"] == "user" and _has_content(others[-1])):
            raise serializers.ValidationError("The last message must be the user's, and not blank.")
        said = [each for each in messages if each["role"] in (*INSTRUCTING, *CONVERSING)]
        said = list(filter(_has_content, said))
        _without_files([each for each in said if each["role"] != "user"])
        return said


def _without_files(messages: list[Json]) -> list[Json]:
    parts = (part for each in messages for part in each.get("content") or ())
    if not all(isinstance(part, TextPart) for part in parts):
        raise serializers.ValidationError("Only a user's message may hold files.")
    return messages


def _has_content(message: Json) -> bool:
    return not is_blank(message.get("content") or [])


def _transcript_of(caller: Caller, body: Json) -> list[Json]:
    """Put instructions before the conversation, and join consecutive messages of one role."""
    messages = body["messages"]
    contents = stored(caller, body.get("user_id") or "", [each["content"] for each in messages])
    said = [each | {"content": parts} for each, parts in zip(messages, contents, strict=True)]
    return _instructions_in(said) + _conversation_in(said)


def _instructions_in(messages: list[Json]) -> list[Json]:
    """Join the client's instructions and label them, so that nobody takes them for Relay's own."""
    given = [each for each in messages if each["role"] in INSTRUCTING]
    label = {"content": [TextPart(CLIENT_INSTRUCTIONS)]}
    return [_joined("system", [label, *given])] if given else []


def _conversation_in(messages: list[Json]) -> list[Json]:
    turns = (each for each in messages if each["role"] in CONVERSING)
    return [_joined(role, neighbours) for role, neighbours in groupby(turns, itemgetter("role"))]


def _joined(role: str, messages: Iterable[Json]) -> Json:
    parts = (part for each in messages for part in each["content"])
    return {"role": role, "content": content_of(joined(parts, "\n\n"))}


class ChatCompletions(View):
    scopes = ("chat",)
    parser_classes = (JsonWithFiles,)

    @extend_schema(
        operation_id="createChatCompletion",
        summary="Answer a conversation, as OpenAI's API does",
        parameters=[IDEMPOTENCY_KEY],
        request=ChatCompletionBody,
        responses={200: replies.ChatCompletion, **EVENT_STREAM},
    )
    def post(self, request: Request) -> Handoff:
        body = self.body(ChatCompletionBody)
        if body["messages"][-1]["role"] == "tool":
            return self._resume(body)
        recipient = _recipient(self.caller, body["model"])
        *history, last = _transcript_of(self.caller, body)
        fields = body | recipient | {"parts": parts_of(last["content"])}
        limits = filter(None, (body.get("max_tokens"), body.get("max_completion_tokens")))
        run_request = replace(
            run_request_of(request, fields, None, history or None),
            offers_tools="none" not in (body.get("tool_choice"), body.get("function_call")),
            max_tokens=min(limits, default=None),
            output_schema=output_schema_of(body),
        )
        prepared = service.prepare(self.caller, run_request).repeatable(evidence_of(request))
        if prepared.plan and (name := forced_function(body)) in prepared.plan.offers:
            raise invalid("tool_choice", f"A call of the skill's tool {name} cannot be forced.")
        return Handoff(MessageConsumer(prepared, _format_of(body)))

    def _resume(self, body: Json) -> Handoff:
        """Give client tools' results to the run that waits for them, and send what it does next."""
        texts = {
            each.get("tool_call_id") or "": text_of(each.get("content") or [])
            for each in body["messages"]
        }
        waits = service.client_calls_of(self.caller, texts.keys())
        if len(waits) < len(texts):
            problem = "Each tool message at the end must answer one of Relay's own tool_calls."
            raise invalid("messages", problem)
        session = waits[0].run.session
        session.check_user(body.get("user_id") or "")
        answers = [
            (service.Decision.with_result(self.caller, id, value_of(text)), 0)
            for id, text in texts.items()
        ]
        run, cursor = service.decide_in(self.caller, session, answers)
        return Handoff(TurnConsumer(self.caller, _format_of(body, resumes=True), run, cursor))


def _format_of(body: Json, *, resumes: bool = False) -> Format:
    options: Json = {"model": body["model"], "function": forced_function(body), "resumes": resumes}
    if not body.get("stream"):
        return partial(Completion, **options)
    with_usage = bool((body.get("stream_options") or {}).get("include_usage"))
    return partial(CompletionChunks, with_usage=with_usage, **options)


class Models(View):
    scopes = ("chat",)

    @extend_schema(
        operation_id="listModels",
        summary="List the app's skills and agents as models",
        tags=["chat"],
        responses=replies.ChatModels,
    )
    def get(self, request: Request) -> Response:
        self.refuse_unread_parameters()
        models = list(_models_of(self.caller).values())
        return Response({"object": "list", "data": models, "next_cursor": None})


class ModelDetail(View):
    scopes = ("chat",)

    @extend_schema(
        operation_id="getModel",
        summary="Read one of them",
        tags=["chat"],
        responses=replies.ChatModel,
    )
    def get(self, request: Request, id: str) -> Response:
        if model := _models_of(self.caller).get(self.id):
            return Response(model)
        catalog = catalog_of(self.caller.tenant.pk, self.caller.tenant.revision)
        if (version := catalog.skill_named(self.id)) and version.allows(self.caller.app):
            return Response(_model(self.id, version, self.caller.tenant.slug))
        raise not_found("model", self.id)


def _recipient(caller: Caller, model: str) -> Json:
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    if catalog.skill_named(model):
        return {"skills": [model]}
    if model.startswith(AGENT_PREFIX) and model.removeprefix(AGENT_PREFIX) in catalog.agents:
        return {"agent": model.removeprefix(AGENT_PREFIX)}
    raise not_found("model", model)


def _models_of(caller: Caller) -> dict[str, Json]:
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    agents = {AGENT_PREFIX + agent_id: agent for agent_id, agent in catalog.agents.items()}
    rows: dict[str, Skill | Agent] = {**catalog.skills, **agents}
    allowed = (name for name, row in rows.items() if row.allows(caller.app))
    return {name: _model(name, rows[name], caller.tenant.slug) for name in allowed}


def _model(name: str, row: Skill | Agent, owner: str) -> Json:
    return {
        "id": name,
        "object": "model",
        "created": int(row.created_at.timestamp()),
        "owned_by": owner,
        "description": row.description,
    }
