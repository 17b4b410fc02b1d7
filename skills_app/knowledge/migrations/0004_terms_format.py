from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("knowledge", "0003_plain_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="documentversion",
            name="renewed_up_to",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="documentversion",
            name="terms_format",
            field=models.PositiveSmallIntegerField(default=0),
        ),
    ]
