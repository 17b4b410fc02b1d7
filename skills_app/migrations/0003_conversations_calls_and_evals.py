import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import sessions_app.fields
import skills_app.models.providers
import skills_app.models.secrets
import skills_app.tools.client
import skills_app.tools.output_schemas
from decimal import Decimal
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0004_conversations_calls_and_evals"),
        ("skills_app", "0002_second_release"),
    ]

    operations = [
        migrations.AddField(
            model_name="skill",
            name="client_tools",
            field=sessions_app.fields.JsonField(
                blank=True, default=list, validators=[skills_app.tools.client.validate_client_tools]
            ),
        ),
        migrations.AddField(
            model_name="skill",
            name="output_schema",
            field=sessions_app.fields.JsonField(
                blank=True,
                null=True,
                validators=[skills_app.tools.output_schemas.validate_output_schema],
            ),
        ),
        migrations.CreateModel(
            name="OAuthAttempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("request", sessions_app.fields.SecretField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "connector",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="oauth_attempts",
                        to="skills_app.connector",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="sessions_app.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="McpSession",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("owner", models.CharField(max_length=64)),
                ("handshake", sessions_app.fields.SecretField()),
                ("used_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "connector",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mcp_sessions",
                        to="skills_app.connector",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="sessions_app.session",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="sessions_app.tenant",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("session", "connector", "owner"), name="one_mcp_session_per_owner"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="OAuthGrant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("binding", sessions_app.fields.SecretField()),
                ("client", sessions_app.fields.SecretField(null=True)),
                ("tokens", sessions_app.fields.SecretField(null=True)),
                ("problem", models.TextField(blank=True)),
                ("version", models.PositiveIntegerField(default=0)),
                ("claimed_until", models.DateTimeField(null=True)),
                (
                    "connector",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="oauth_grants",
                        to="skills_app.connector",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="sessions_app.tenant",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("connector",), name="one_oauth_grant")
                ],
            },
        ),
        migrations.CreateModel(
            name="TranscriptionEndpoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "base_url",
                    models.CharField(
                        help_text="What comes before /audio/transcriptions, such as https://api.openai.com/v1.",
                        max_length=2000,
                        validators=[skills_app.models.providers.validate_base_url],
                        verbose_name="base URL",
                    ),
                ),
                ("model", models.CharField(help_text="Such as whisper-1.", max_length=200)),
                (
                    "api_key",
                    sessions_app.fields.SecretField(
                        blank=True,
                        default=str,
                        validators=[skills_app.models.providers.validate_key],
                        verbose_name="API key",
                    ),
                ),
                (
                    "usd_per_minute",
                    models.DecimalField(
                        decimal_places=6,
                        default=Decimal("0.006"),
                        help_text="US dollars for a minute of audio. It counts against budgets.",
                        max_digits=8,
                        validators=[
                            django.core.validators.MinValueValidator(Decimal("0")),
                            django.core.validators.MaxValueValidator(Decimal("10")),
                        ],
                        verbose_name="price",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="%(class)ss",
                        to="sessions_app.tenant",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "transcription",
                "constraints": [
                    models.UniqueConstraint(fields=("tenant",), name="one_transcription_endpoint")
                ],
            },
            bases=(skills_app.models.secrets.SendsSecrets, models.Model),
        ),
    ]
