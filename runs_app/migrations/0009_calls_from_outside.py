from django.db import migrations, models


def make_tool_tests_calls(apps, schema_editor):
    runs = apps.get_model("runs_app", "Run").objects.using(schema_editor.connection.alias)
    runs.filter(kind="tool_test").update(kind="call")


class Migration(migrations.Migration):
    dependencies = [
        ("runs_app", "0008_files"),
        ("sessions_app", "0005_edits"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="run",
            name="one_running_run_per_session",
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
        migrations.RunPython(make_tool_tests_calls, migrations.RunPython.noop),
    ]
