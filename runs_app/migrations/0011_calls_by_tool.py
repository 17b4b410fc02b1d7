from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs_app", "0010_backtests"),
        ("sessions_app", "0005_edits"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="toolcall",
            index=models.Index(
                condition=models.Q(("was_refused", False)),
                fields=["session", "name"],
                name="calls_by_tool",
            ),
        ),
    ]
