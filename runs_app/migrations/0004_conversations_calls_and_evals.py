import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import runs_app.evals.cases
import sessions_app.fields
import skills_app.models.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs_app", "0003_second_release_data"),
        ("sessions_app", "0004_conversations_calls_and_evals"),
    ]

    operations = [
        migrations.CreateModel(
            name="Attachment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Backtest",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "done",
                    models.PositiveIntegerField(default=0, help_text="Calls replayed so far."),
                ),
                (
                    "total",
                    models.PositiveIntegerField(
                        help_text="Null until they are counted.", null=True
                    ),
                ),
                ("result", sessions_app.fields.JsonField(null=True)),
                ("has_failed", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="CaseResult",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=128)),
                (
                    "digest",
                    models.CharField(help_text="Only equal cases are compared.", max_length=32),
                ),
                (
                    "content",
                    sessions_app.fields.JsonField(
                        help_text="The case as it was, until all its trials have ended.", null=True
                    ),
                ),
                ("trials", sessions_app.fields.JsonField(default=list)),
                ("passes", models.PositiveSmallIntegerField(default=0)),
                ("failures", models.PositiveSmallIntegerField(default=0)),
                ("errors", models.PositiveSmallIntegerField(default=0)),
                ("cost", models.BigIntegerField(default=0, help_text="Of the model under test.")),
                (
                    "ms",
                    models.BigIntegerField(default=0, help_text="How long that model took in all."),
                ),
            ],
            options={
                "ordering": ("id",),
            },
        ),
        migrations.CreateModel(
            name="EvalReservation",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("result_id", models.CharField(max_length=40)),
                (
                    "skill",
                    models.CharField(
                        help_text="What usage shows in place of a skill.", max_length=128
                    ),
                ),
                ("process", models.CharField(max_length=40)),
                ("amount", models.BigIntegerField()),
                (
                    "open_call",
                    sessions_app.fields.JsonField(
                        help_text="What to charge should its process die."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="EvalResult",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("suite_name", models.CharField(max_length=100, verbose_name="suite")),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("request_digest", models.CharField(max_length=32)),
                ("idempotency_key", models.CharField(blank=True, max_length=255)),
                (
                    "skills",
                    sessions_app.fields.JsonField(default=dict, help_text="The version of each."),
                ),
                ("model", models.CharField(max_length=200)),
                ("judge_model", models.CharField(blank=True, max_length=200)),
                ("repeats", models.PositiveSmallIntegerField()),
                (
                    "has_file",
                    models.BooleanField(default=False, help_text="It tried an unapplied file."),
                ),
                (
                    "is_experiment",
                    models.BooleanField(help_text="It tried something that is not in use."),
                ),
                (
                    "setup",
                    sessions_app.fields.JsonField(
                        help_text="What it is played against, until it has ended.", null=True
                    ),
                ),
                ("estimate", models.BigIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("done", "Done"),
                            ("cancelled", "Cancelled"),
                            ("failed", "Failed"),
                        ],
                        default="running",
                        max_length=10,
                    ),
                ),
                ("process", models.CharField(blank=True, max_length=40)),
                (
                    "crashes",
                    models.PositiveSmallIntegerField(
                        default=0, help_text="Since its last trial ended."
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("total", models.PositiveIntegerField(help_text="Trials: cases times repeats.")),
                ("done", models.PositiveIntegerField(default=0)),
                ("passes", models.PositiveIntegerField(default=0)),
                ("errors", models.PositiveIntegerField(default=0)),
                (
                    "cost",
                    models.BigIntegerField(
                        default=0, help_text="All that was charged, the judge included."
                    ),
                ),
                (
                    "is_ok",
                    models.BooleanField(
                        help_text="It ended with no regression and no error.", null=True
                    ),
                ),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "accepted_at",
                    models.DateTimeField(
                        help_text="When it became the suite's baseline.", null=True
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="EvalSuite",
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
                    "name",
                    models.CharField(
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[a-zA-Z0-9_][a-zA-Z0-9_.-]*\\Z",
                                "Use letters, digits, dots, hyphens and underscores.",
                            )
                        ],
                    ),
                ),
                ("description", models.TextField(blank=True, max_length=2000)),
                (
                    "skills",
                    sessions_app.fields.JsonField(
                        blank=True,
                        default=list,
                        help_text="With none, the default skills are used.",
                        validators=[skills_app.models.validators.validate_texts],
                    ),
                ),
                (
                    "model",
                    models.CharField(
                        blank=True, help_text="Empty: the skill's own tier.", max_length=200
                    ),
                ),
                (
                    "judge_model",
                    models.CharField(
                        blank=True,
                        help_text="It judges rubrics. Empty: the balanced tier.",
                        max_length=200,
                    ),
                ),
                (
                    "repeats",
                    models.PositiveSmallIntegerField(
                        default=1,
                        help_text="How often each case is played. More repeats tell a change from noise better.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(20),
                        ],
                    ),
                ),
                (
                    "cases",
                    sessions_app.fields.JsonField(
                        blank=True, default=list, validators=[runs_app.evals.cases.validate_written]
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Feedback",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="feedback",
                        serialize=False,
                        to="runs_app.run",
                    ),
                ),
                ("rating", models.SmallIntegerField(choices=[(1, "Positive"), (-1, "Negative")])),
                ("comment", models.TextField(blank=True)),
                (
                    "skills",
                    sessions_app.fields.JsonField(
                        help_text="The version of each skill that the run used."
                    ),
                ),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="File",
            fields=[
                (
                    "id",
                    models.CharField(
                        editable=False, max_length=40, primary_key=True, serialize=False
                    ),
                ),
                ("user_id", models.CharField(blank=True, max_length=256)),
                ("digest", models.CharField(help_text="Of its name and its bytes.", max_length=64)),
                (
                    "block",
                    sessions_app.fields.JsonField(
                        help_text="The part of a message that refers to it."
                    ),
                ),
                ("is_attached", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="FileContent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "form",
                    models.CharField(
                        choices=[
                            ("original", "Original"),
                            ("picture", "Picture"),
                            ("text", "Text"),
                        ],
                        max_length=10,
                    ),
                ),
                ("media_type", models.CharField(max_length=100)),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="RecordedCase",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=128)),
                ("content", sessions_app.fields.JsonField()),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="run",
            name="one_running_run_per_session",
        ),
        migrations.AddField(
            model_name="callanswer",
            name="result",
            field=sessions_app.fields.JsonField(
                help_text="A client tool's `output` and `is_error`.", null=True
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="client_name",
            field=models.CharField(
                blank=True, default="", help_text="What an MCP client calls itself.", max_length=200
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="has_waited",
            field=models.BooleanField(
                default=False, help_text="It is a call from outside, whose equals join its wait."
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="message_key",
            field=models.CharField(
                blank=True,
                default="",
                help_text="A digest of its client's id for it.",
                max_length=32,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="output",
            field=sessions_app.fields.JsonField(
                help_text="The answer's value, if it fits an output schema.", null=True
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="output_retries",
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="output_schema",
            field=sessions_app.fields.JsonField(
                help_text="The message's, or else its skill's.", null=True
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="parent",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="runs_app.run",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="replaced_by",
            field=models.CharField(
                blank=True,
                default="",
                help_text="The run that edited this one away.",
                max_length=40,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="replaces",
            field=models.CharField(
                blank=True,
                default="",
                help_text="The first of the runs that it replaced.",
                max_length=40,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="trace",
            field=sessions_app.fields.JsonField(
                help_text="A `TraceContext`, if tracing was on.", null=True
            ),
        ),
        migrations.AddField(
            model_name="toolcall",
            name="files",
            field=sessions_app.fields.JsonField(
                help_text="The parts for the images that the tool returned.", null=True
            ),
        ),
        migrations.AddField(
            model_name="usage",
            name="reported_cost",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="usage",
            name="reported_tokens",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="usage",
            name="unpriced_tokens",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="userusage",
            name="reported_cost",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="userusage",
            name="reported_tokens",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="userusage",
            name="unpriced_tokens",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="callanswer",
            name="need",
            field=models.CharField(
                choices=[("confirm", "Confirm"), ("review", "Review"), ("result", "Result")],
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("replaced_by__gt", "")),
                fields=["session"],
                name="replaced_runs",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("parent__isnull", False)),
                fields=["parent"],
                name="runs_of_parent",
            ),
        ),
        migrations.AddIndex(
            model_name="toolcall",
            index=models.Index(
                condition=models.Q(("was_refused", False)),
                fields=["session", "name"],
                name="calls_by_tool",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("status", "running"), models.Q(("kind", "call"), _negated=True)
                ),
                fields=("session",),
                name="one_running_run_per_session",
            ),
        ),
        migrations.AddField(
            model_name="attachment",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="attachments",
                to="runs_app.run",
            ),
        ),
        migrations.AddField(
            model_name="backtest",
            name="tenant",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="backtests",
                to="sessions_app.tenant",
            ),
        ),
        migrations.AddField(
            model_name="evalreservation",
            name="app",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.RESTRICT,
                related_name="+",
                to="sessions_app.app",
            ),
        ),
        migrations.AddField(
            model_name="evalreservation",
            name="tenant",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sessions_app.tenant",
            ),
        ),
        migrations.AddField(
            model_name="evalresult",
            name="app",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sessions_app.app",
            ),
        ),
        migrations.AddField(
            model_name="evalresult",
            name="baseline",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="runs_app.evalresult",
            ),
        ),
        migrations.AddField(
            model_name="evalresult",
            name="key",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sessions_app.apikey",
            ),
        ),
        migrations.AddField(
            model_name="evalresult",
            name="tenant",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="eval_results",
                to="sessions_app.tenant",
            ),
        ),
        migrations.AddField(
            model_name="caseresult",
            name="result",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="cases",
                to="runs_app.evalresult",
            ),
        ),
        migrations.AddField(
            model_name="evalsuite",
            name="tenant",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="%(class)ss",
                to="sessions_app.tenant",
            ),
        ),
        migrations.AddField(
            model_name="evalresult",
            name="suite",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="runs_app.evalsuite",
            ),
        ),
        migrations.AddField(
            model_name="feedback",
            name="tenant",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sessions_app.tenant",
            ),
        ),
        migrations.AddField(
            model_name="file",
            name="app",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sessions_app.app",
            ),
        ),
        migrations.AddField(
            model_name="file",
            name="session",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sessions_app.session",
            ),
        ),
        migrations.AddField(
            model_name="file",
            name="tenant",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="files",
                to="sessions_app.tenant",
            ),
        ),
        migrations.AddField(
            model_name="attachment",
            name="file",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="attachments",
                to="runs_app.file",
            ),
        ),
        migrations.AddField(
            model_name="filecontent",
            name="file",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="contents",
                to="runs_app.file",
            ),
        ),
        migrations.AddField(
            model_name="recordedcase",
            name="first_run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runs_app.run"
            ),
        ),
        migrations.AddField(
            model_name="recordedcase",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runs_app.run"
            ),
        ),
        migrations.AddField(
            model_name="recordedcase",
            name="suite",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="recorded",
                to="runs_app.evalsuite",
            ),
        ),
        migrations.AddField(
            model_name="recordedcase",
            name="tenant",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sessions_app.tenant",
            ),
        ),
        migrations.AddField(
            model_name="caseresult",
            name="recorded",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="runs_app.recordedcase",
            ),
        ),
        migrations.AddConstraint(
            model_name="evalsuite",
            constraint=models.UniqueConstraint(fields=("tenant", "name"), name="one_eval_suite"),
        ),
        migrations.AddIndex(
            model_name="evalresult",
            index=models.Index(fields=["tenant", "suite_name", "id"], name="results_of_suite"),
        ),
        migrations.AddIndex(
            model_name="evalresult",
            index=models.Index(
                condition=models.Q(("status", "running")), fields=["status"], name="running_evals"
            ),
        ),
        migrations.AddIndex(
            model_name="feedback",
            index=models.Index(fields=["tenant", "rating", "run"], name="feedback_by_rating"),
        ),
        migrations.AddIndex(
            model_name="file",
            index=models.Index(fields=["tenant", "user_id"], name="files_of_user"),
        ),
        migrations.AddIndex(
            model_name="file",
            index=models.Index(fields=["app", "digest"], name="files_by_digest"),
        ),
        migrations.AddIndex(
            model_name="file",
            index=models.Index(
                condition=models.Q(("is_attached", False)),
                fields=["created_at"],
                name="loose_files",
            ),
        ),
        migrations.AddConstraint(
            model_name="recordedcase",
            constraint=models.UniqueConstraint(fields=("suite", "run"), name="one_case_of_run"),
        ),
    ]
