"""`/v1/skills`."""

from rest_framework import serializers

from relay_site.api.configuration.base import Configure, RowSerializer
from relay_site.api.fields import Items, NoUnknownFields, Object, Text, Texts
from skills_app.models import Skill, Tier


class ExampleSerializer(NoUnknownFields):
    input = Text()
    output = Text()


class ClientToolSerializer(NoUnknownFields):
    name = Text()
    description = Text(required=False, allow_blank=True)
    input_schema = Object(required=False)
    approval_ttl_s = serializers.IntegerField(
        required=False, help_text="How long a call waits for its result."
    )


class SkillSerializer(RowSerializer):
    systemPrompt = Text(source="system_prompt", required=False, allow_blank=True)
    toolNames = Texts(source="tool_names", required=False)
    connectorIds = Texts(source="connector_ids", required=False)
    preferredTier = serializers.ChoiceField(Tier.values, source="preferred_tier", required=False)
    examples = Items(child=ExampleSerializer(), required=False)
    guardrails = Texts(required=False)
    collections = Texts(required=False)
    allowed_apps = Texts(required=False, allow_null=True)
    client_tools = Items(child=ClientToolSerializer(), required=False)
    output_schema = Object(required=False, allow_null=True)

    class Meta:
        model = Skill
        fields = (
            *("id", "name", "description", "systemPrompt", "toolNames", "connectorIds"),
            *("preferredTier", "examples", "guardrails", "max_steps", "collections"),
            *("allowed_apps", "client_tools", "output_schema", "is_default", "version"),
        )


class Skills(Configure):
    noun = "skill"
    serializer_class = SkillSerializer
