"""Serializers that only describe replies, which views and encoders build as plain dictionaries.

The fuzz tests check that the real replies match them.
"""

from typing import Any

from rest_framework.serializers import (
    ChoiceField,
    DateField,
    DateTimeField,
    DictField,
    FloatField,
    IntegerField,
    JSONField,
    ListField,
    Serializer,
)

from relay_site.api.fields import Flag, Object, Text, Texts
from relay_site.api.run_serializers import (
    PendingApprovalSerializer,
    ToolCallSerializer,
    UsageSerializer,
)


class Problem(Serializer):
    type = Text()
    code = Text()
    message = Text()
    request_id = Text()
    details = Object(required=False)


class Failure(Serializer):
    error = Problem()


class TextBlock(Serializer):
    type = ChoiceField(["text"])
    text = Text()


class ResolvedContext(Serializer):
    sources = Texts()
    documents = ListField(child=Object(), required=False)


class MessageReply(Serializer):
    id = Text()
    session_id = Text(allow_null=True)
    run_id = Text()
    role = ChoiceField(["assistant"])
    model = Text()
    content = TextBlock(many=True)
    output = JSONField(allow_null=True, help_text="The answer that fits the output schema.")
    usage = UsageSerializer()
    finish_reason = Text(help_text="stop, tool_calls, length, content_filter or cancelled.")
    tool_calls = ToolCallSerializer(many=True)
    pending_approvals = PendingApprovalSerializer(many=True)
    context: Any = ResolvedContext()


class ChatFunction(Serializer):
    name = Text()
    arguments = Text()


class ChatToolCall(Serializer):
    id = Text()
    type = ChoiceField(["function"])
    function = ChatFunction()


class ChatAnswer(Serializer):
    role = ChoiceField(["assistant"])
    content = Text(allow_null=True)
    refusal = Text(required=False, help_text="Why there is no typed output yet.")
    tool_calls = ChatToolCall(many=True, required=False)


class ChatChoice(Serializer):
    index = IntegerField()
    message = ChatAnswer()
    finish_reason = ChoiceField(["stop", "length", "content_filter", "tool_calls"])


class ChatUsage(Serializer):
    prompt_tokens = IntegerField()
    completion_tokens = IntegerField()
    total_tokens = IntegerField()
    prompt_tokens_details = DictField(child=IntegerField())


class ChatOutcome(Serializer):
    run_id = Text()
    session_id = Text(allow_null=True)
    status = ChoiceField(["done", "awaiting_approval", "cancelled", "failed"])
    pending_approvals = PendingApprovalSerializer(many=True)
    cost_usd = FloatField()


class ChatCompletion(Serializer):
    id = Text()
    object = ChoiceField(["chat.completion"])
    created = IntegerField()
    model = Text()
    choices = ChatChoice(many=True)
    usage = ChatUsage()
    relay = ChatOutcome()


class ChatModel(Serializer):
    id = Text()
    object = ChoiceField(["model"])
    created = IntegerField()
    owned_by = Text()
    description = Text()


class ChatModels(Serializer):
    object = ChoiceField(["list"])
    data: Any = ChatModel(many=True)
    next_cursor = Text(allow_null=True)


class DailyUsage(UsageSerializer):
    day = DateField()
    model = Text()
    skill = Text()
    app = Text()
    reported_tokens = IntegerField(required=False, help_text="What connected agents reported.")
    reported_cost_usd = FloatField(required=False)
    unpriced_tokens = IntegerField(required=False, help_text="Reported, with no known price.")


class UsageReport(Serializer):
    data: Any = DailyUsage(many=True)
    next_cursor = Text(allow_null=True)


class Check(Serializer):
    ok = Flag()
    message = Text()
    model = Text(required=False)
    checked_at = DateTimeField(required=False)


class ModelCheck(Serializer):
    ok = Flag()
    model = Text()
    message = Text()
    provider_message = Text()


class ProviderCheck(ModelCheck):
    results = ModelCheck(many=True)


class Passage(Serializer):
    document_id = IntegerField()
    document = Text()
    collection = Text()
    place = Text()
    text = Text()
    score = FloatField()


class SearchResults(Serializer):
    data: Any = Passage(many=True)
    warning = Text(allow_null=True)
