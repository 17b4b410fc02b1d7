"""The endpoint that turns a tenant's audio attachments into text."""

from decimal import Decimal

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from sessions_app.fields import SecretField
from sessions_app.models import Configuration
from skills_app.models.providers import validate_base_url, validate_key
from skills_app.models.secrets import SendsSecrets


class TranscriptionEndpoint(SendsSecrets, Configuration):
    url_field, secret_fields = "base_url", ("api_key",)

    base_url = models.CharField(
        "base URL",
        max_length=2000,
        validators=[validate_base_url],
        help_text="What comes before /audio/transcriptions, such as https://api.openai.com/v1.",
    )
    model = models.CharField(max_length=200, help_text="Such as whisper-1.")
    api_key = SecretField("API key", default=str, blank=True, validators=[validate_key])
    usd_per_minute = models.DecimalField(
        "price",
        max_digits=8,
        decimal_places=6,
        default=Decimal("0.006"),
        validators=[MinValueValidator(Decimal(0)), MaxValueValidator(Decimal(10))],
        help_text="US dollars for a minute of audio. It counts against budgets.",
    )

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("tenant",), name="one_transcription_endpoint"),
        )
        verbose_name_plural = "transcription"

    def __str__(self) -> str:
        return self.model
