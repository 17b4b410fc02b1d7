"""Skills, and the numbered version that is stored each time a skill is saved."""

from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction

from sessions_app import storage
from sessions_app.fields import JsonField
from sessions_app.lib import jsontext
from sessions_app.models import App, Configuration
from skills_app.models.validators import validate_examples, validate_name, validate_texts
from skills_app.tools.client import validate_client_tools
from skills_app.tools.output_schemas import validate_output_schema

DEFAULT_MAX_STEPS = 8


class Tier(models.TextChoices):
    FAST = "fast"
    BALANCED = "balanced"
    PREMIUM = "premium"


def texts_field(**options: Any) -> JsonField:
    return JsonField(blank=True, validators=[validate_texts], **options)


class Restricted(Configuration):
    """A row whose use can be restricted to some of the tenant's apps."""

    allowed_apps = texts_field(null=True, help_text="App names. Null: every app.")

    class Meta:
        abstract = True

    def allows(self, app: App) -> bool:
        return self.allowed_apps is None or app.name in self.allowed_apps or app.is_playground


class Skill(Restricted):
    VERSIONED = (
        "description",
        "system_prompt",
        "tool_names",
        "connector_ids",
        "preferred_tier",
        "examples",
        "guardrails",
        "max_steps",
        "collections",
        "allowed_apps",
        "client_tools",
        "output_schema",
    )

    name = models.CharField(max_length=128, validators=[validate_name])
    description = models.TextField(blank=True)
    system_prompt = models.TextField(blank=True)
    tool_names = texts_field(default=list)
    connector_ids = texts_field(default=list)
    preferred_tier = models.CharField(max_length=10, choices=Tier, default=Tier.BALANCED)
    examples = JsonField(default=list, blank=True, validators=[validate_examples])
    guardrails = texts_field(default=list)
    max_steps = models.PositiveSmallIntegerField(
        default=DEFAULT_MAX_STEPS,
        validators=[MinValueValidator(1), MaxValueValidator(100)],
        help_text="Rounds of tool calls in one turn.",
    )
    collections = texts_field(default=list)
    client_tools = JsonField(default=list, blank=True, validators=[validate_client_tools])
    output_schema = JsonField(null=True, blank=True, validators=[validate_output_schema])
    is_default = models.BooleanField(default=False, help_text="Used when a message names no skill.")
    version = models.PositiveIntegerField(default=0, editable=False)
    # Set on an unsaved copy of an earlier version that has only the tools that the skill still has.
    is_narrowed = False

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("tenant", "name"), name="one_skill_per_name"),
        )

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        with transaction.atomic():
            stored = Skill.objects.select_for_update().filter(pk=self.pk)
            self.version = (stored.values_list("version", flat=True).first() or 0) + 1
            super().save(*args, **kwargs)
            content = {name: getattr(self, name) for name in self.VERSIONED}
            size = len(jsontext.encode(content))
            storage.use(self.tenant, size, may_refuse=size > storage.SMALL_EDIT)
            self.versions.create(number=self.version, content=content)


class SkillVersion(models.Model):
    skill = models.ForeignKey(Skill, models.CASCADE, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    content = JsonField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("skill", "number"), name="one_version"),)

    def __str__(self) -> str:
        return f"{self.skill} v{self.number}"
