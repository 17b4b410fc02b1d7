import django.utils.timezone
import sessions_app.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0003_second_release_data"),
    ]

    operations = [
        migrations.AddField(
            model_name="app",
            name="has_session_skills",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="message",
            name="is_rewound",
            field=models.BooleanField(default=False, help_text="An edit hid it from the model."),
        ),
        migrations.AddField(
            model_name="session",
            name="is_named_by_client",
            field=models.BooleanField(default=False, help_text="A client token began it."),
        ),
        migrations.AddField(
            model_name="session",
            name="is_renamed",
            field=models.BooleanField(default=False, help_text="No message gave it its title."),
        ),
        migrations.AddField(
            model_name="session",
            name="needs_rewind",
            field=models.BooleanField(default=False, help_text="An edit awaits its next run."),
        ),
        migrations.AddField(
            model_name="session",
            name="skills",
            field=sessions_app.fields.JsonField(
                help_text="Those that answer a message that names none.", null=True
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="title",
            field=models.CharField(blank=True, default="", max_length=200),
        ),
        migrations.AddField(
            model_name="session",
            name="updated_at",
            field=models.DateTimeField(
                default=django.utils.timezone.now, help_text="Its latest message's time."
            ),
        ),
        migrations.AlterField(
            model_name="message",
            name="kind",
            field=models.CharField(
                choices=[
                    ("prompt", "Prompt"),
                    ("answer", "Answer"),
                    ("interrupted", "Interrupted"),
                    ("results", "Results"),
                    ("note", "Note"),
                    ("withdrawn", "Withdrawn"),
                    ("summary", "Summary"),
                    ("rewind", "Rewind"),
                ],
                max_length=12,
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["app", "updated_at", "id"], name="recent_sessions"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                fields=["app", "user_id", "updated_at", "id"], name="recent_sessions_of_user"
            ),
        ),
    ]
