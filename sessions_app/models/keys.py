"""Apps, which call a tenant's API, and their keys."""

import hashlib
import secrets
from typing import Literal

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction

from sessions_app.fields import JsonField
from sessions_app.models.tenants import Configuration, budget_field, revise
from sessions_app.origins import validate_origins


class Scope(models.TextChoices):
    CHAT = "chat"
    CALL = "call"
    APPROVE = "approve"
    MANAGE = "manage"


# The scopes that start runs. A run stops when its key no longer has the one that started it.
RUN_SCOPES = (Scope.CHAT.value, Scope.CALL.value)


def lacking(scope: str) -> models.Q:
    """Selects the keys that are revoked or do not have this scope."""
    return models.Q(revoked_at__isnull=False) | ~models.Q(scopes__contains=f'"{scope}"')


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def new_token(prefix: str, owner: str) -> str:
    return f"{prefix}_{owner}_{secrets.token_hex(24)}"


def chat_only() -> list[str]:
    return [Scope.CHAT.value]


def validate_scopes(scopes: object) -> None:
    if not (isinstance(scopes, list) and scopes and all(each in Scope.values for each in scopes)):
        raise ValidationError(f"Choose one or more of: {', '.join(Scope.values)}.")


class App(Configuration):
    # The app of the runs started in the admin. It is not a slug, so no real app can have it.
    PLAYGROUND = "(playground)"

    name = models.SlugField(max_length=64, db_index=False)
    allowed_origins = JsonField(default=list, validators=[validate_origins])
    user_runs_per_minute = models.PositiveIntegerField(
        "runs a minute for each end user",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(1_000_000)],
        help_text="Empty: a client token's user gets a tenth of the tenant's rate, "
        "and the users of an API key have no limit of their own.",
    )
    user_budget_usd = budget_field(
        "daily budget for each end user (USD)",
        "Empty: in one day, a client token's user gets a tenth of the smallest monthly budget "
        "that applies, and the users of an API key have no budget of their own.",
    )
    has_minted_tokens = models.BooleanField(default=False, editable=False)
    has_session_skills = models.BooleanField(default=False, editable=False)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant", "name"), name="one_app_per_name"),)

    def __str__(self) -> str:
        return self.name

    @property
    def is_playground(self) -> bool:
        return self.name == self.PLAYGROUND

    def note(self, flag: Literal["has_minted_tokens", "has_session_skills"]) -> None:
        """It sets only this field, because the row in memory may be a cached, older one."""
        if not getattr(self, flag):
            with transaction.atomic():
                revise(self.tenant_id)
                App.objects.filter(pk=self.pk).update(**{flag: True})


class ApiKey(Configuration):
    """A key is revoked, never deleted: runs and spending still name it."""

    app = models.ForeignKey(App, models.RESTRICT, related_name="keys")
    name = models.CharField(max_length=100)
    scopes = JsonField(default=chat_only, validators=[validate_scopes])
    budget_usd = budget_field("monthly budget (USD)", "Empty: only the tenant's limits apply.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(max_length=4, editable=False, help_text="The key's last characters.")
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name

    def allows(self, scope: str) -> bool:
        return not self.revoked_at and scope in self.scopes

    def issue(self, token: str = "") -> str:
        """Give this key a token and return it. Only its digest is stored."""
        token = token or new_token("rlk", self.app.name)
        self.digest, self.hint = digest_of(token), token[-4:] if len(token) > 20 else ""
        return token
