"""Model providers, and the policy that picks among their models: a tenant's or the operator's."""

import re
from typing import Annotated, Any

import msgspec
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models, transaction
from yarl import URL

from sessions_app.fields import JsonField, SecretField
from sessions_app.models import Configuration, Tenant
from skills_app.models.secrets import SendsFixedValues
from skills_app.models.skills import texts_field
from skills_app.network.validators import validate_no_environment, validate_url

MAX_MODELS = 200
MAX_OUTPUT_TOKENS = 32_000

_KEY_NAME = re.compile("key|token|secret|password|auth|sig|code", re.IGNORECASE)
_UsdPerMillion = Annotated[float, msgspec.Meta(ge=0, le=1000)] | None


class ModelEntry(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A model that a provider serves. What is left out comes from the published list."""

    # A run stores this name with the provider's name before it, in 200 characters.
    name: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z", max_length=150)]
    input_price: _UsdPerMillion = None
    output_price: _UsdPerMillion = None
    cache_read_price: _UsdPerMillion = None
    cache_write_price: _UsdPerMillion = None
    context_window: Annotated[int, msgspec.Meta(ge=1024, le=10**7)] | None = None
    max_output_tokens: Annotated[int, msgspec.Meta(ge=1, le=MAX_OUTPUT_TOKENS)] | None = None
    reads_images: bool | None = None
    reads_pdfs: bool | None = None

    def __post_init__(self) -> None:
        prices = (self.input_price, self.output_price)
        if None in prices and {*prices, self.cache_read_price, self.cache_write_price} != {None}:
            raise ValueError("Give both input_price and output_price, or no price at all")


# What to say when one of a model's fields is refused, in place of the parser's own message.
_ADVICE = {
    "name": "Enter the model's name, which has up to 150 ASCII characters and no spaces",
    "price": "Enter a number from 0 to 1,000, such as 2.50",
    "context_window": "Enter a whole number from 1,024 to 10,000,000",
    "max_output_tokens": f"Enter a whole number from 1 to {MAX_OUTPUT_TOKENS:,}",
}


def parse_entries(value: Any, *, strict: bool = True) -> list[ModelEntry]:
    """If `strict` is false, numbers may be given as text."""
    try:
        return msgspec.convert(value, list[ModelEntry], strict=strict)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$[")
        index, _, field = path.rstrip("`").partition("]")
        place = f"Model {int(index) + 1}{field.replace('.', ', ')}: " if index.isdecimal() else ""
        field = "name" if "missing required" in problem else field.removeprefix(".")
        advice = _ADVICE.get("price" if field.endswith("_price") else field, problem)
        raise ValidationError(f"{place}{advice}.") from None


def validate_entries(value: Any) -> None:
    entries = parse_entries(value)
    if len(entries) > MAX_MODELS:
        raise ValidationError(f"A provider lists at most {MAX_MODELS} models.")
    if len({entry.name for entry in entries}) < len(entries):
        raise ValidationError("A model is listed twice.")


def validate_base_url(text: str) -> None:
    validate_url(text)
    if URL(text).fragment:
        raise ValidationError("A base URL has no fragment. Remove the # and what follows it.")
    if name := next(filter(_KEY_NAME.search, URL(text).query), None):
        raise ValidationError(f"A base URL is not secret, so make {name} a secret query parameter.")


def validate_key(key: object) -> None:
    if not (isinstance(key, str) and key.isascii() and key.isprintable() and " " not in key):
        raise ValidationError("A key is ASCII text with no spaces or line breaks.")
    validate_no_environment(key)


def lock_all_tenants() -> None:
    """The locks are always taken in one order, so that two callers cannot deadlock."""
    list(Tenant.objects.select_for_update(no_key=True).order_by("pk").values_list("pk"))


class Shared(Configuration):
    """A row that belongs to the operator if it has no tenant. Then every tenant can use it."""

    tenant = models.ForeignKey(  # type: ignore[assignment]
        Tenant,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="%(class)ss",
        help_text="Empty: the operator's, for all tenants.",
    )

    class Meta:
        abstract = True

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        self._revise_all()
        super().save(*args, **kwargs)

    @transaction.atomic
    def delete(self, *args: Any, **kwargs: Any) -> Any:
        self._revise_all()
        return super().delete(*args, **kwargs)

    def _revise_all(self) -> None:
        if self.tenant_id is None:
            lock_all_tenants()
            Tenant.objects.update(revision=models.F("revision") + 1)

    @classmethod
    def seen_by(cls, tenant: Tenant | None) -> list[Any]:
        """The tenant's rows, then the operator's, each oldest first."""
        owned = models.Q(tenant=tenant) | models.Q(tenant=None)
        rows = cls._default_manager.filter(owned).select_related("tenant")
        return sorted(rows, key=lambda row: (row.tenant_id is None, row.pk))


class ModelProvider(SendsFixedValues, Shared):
    url_field, secret_fields = "base_url", ("api_key", "headers", "secret_query")
    host_fields = ("type",)  # With no base URL, the type decides where requests go.

    name = models.CharField(
        max_length=40,
        validators=[RegexValidator(r"\A[\w-]+\Z", "Use letters, digits, hyphens and underscores.")],
    )
    type = models.CharField(max_length=20)
    base_url = models.CharField(
        "base URL",
        max_length=2000,
        blank=True,
        validators=[validate_base_url],
        help_text="Such as https://openrouter.ai/api/v1. Empty: the API of the type's own maker.",
    )
    api_key = SecretField("API key", default=str, blank=True, validators=[validate_key])
    entries = JsonField("models", default=list, blank=True, validators=[validate_entries])

    class Meta:
        verbose_name = "provider"
        constraints = (
            models.UniqueConstraint(fields=("tenant", "name"), name="one_provider_per_name"),
            models.UniqueConstraint(
                fields=("name",),
                condition=models.Q(tenant=None),
                name="one_operators_provider_per_name",
                violation_error_message="The operator already has a provider of this name.",
            ),
        )

    def __str__(self) -> str:
        return self.name


class OperatorProvider(ModelProvider):
    """The providers with no tenant, which have pages of their own in the admin."""

    class Meta:
        proxy = True
        verbose_name = "shared provider"


def _tier_field(tier: str) -> models.CharField:
    return models.CharField(f"{tier} tier", max_length=200, blank=True)


class ModelPolicy(Shared):
    """Which models a tenant uses.

    For a tenant with no provider of its own, the operator's policy fills in the empty fields.
    """

    fast = _tier_field("fast")
    balanced = _tier_field("balanced")
    premium = _tier_field("premium")
    allowed_models = texts_field(null=True, help_text="What modelKey may name.")
    fallback = models.CharField(
        max_length=200, blank=True, help_text="Takes over a turn whose model is down."
    )

    class Meta:
        verbose_name_plural = "model policies"
        constraints = (
            models.UniqueConstraint(
                models.functions.Coalesce("tenant", 0, output_field=models.BigIntegerField()),
                name="one_model_policy",
                violation_error_message="There is already a model policy here. Change that one.",
            ),
        )

    def __str__(self) -> str:
        return str(self.tenant or "The operator")

    @classmethod
    def of(cls, tenant: Tenant | None) -> "ModelPolicy":
        """The tenant's stored policy, or else a blank one that is not saved yet."""
        return cls.objects.filter(tenant=tenant).first() or cls(tenant=tenant)
