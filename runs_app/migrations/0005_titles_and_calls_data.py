from django.db import migrations
from django.db.models import F, OuterRef, Subquery
from django.db.models.functions import Coalesce, Left

from sessions_app.titles import title_from

AT_ONCE = 2000


def give_sessions_titles_and_times(apps, schema_editor):
    """A title comes from the first prompt that is still stored, and the time from the last run."""
    connection = schema_editor.connection
    sessions = apps.get_model("sessions_app", "Session").objects.using(connection.alias)
    runs = apps.get_model("runs_app", "Run").objects.filter(session=OuterRef("pk"))
    latest = Subquery(runs.order_by("-id").values("created_at")[:1])
    sessions.update(updated_at=Coalesce(latest, F("created_at")))
    first = runs.exclude(prompt="").order_by("id").values(opening=Left("prompt", 2000))[:1]
    named = sessions.exclude(name=None).order_by("pk").values_list("pk", Subquery(first))
    after = ""
    while rows := list(named.filter(pk__gt=after)[:AT_ONCE]):
        titles = [(title_from(opening), id) for id, opening in rows if opening]
        with connection.cursor() as cursor:
            cursor.executemany("UPDATE sessions_app_session SET title = %s WHERE id = %s", titles)
        after = rows[-1][0]


def make_tool_tests_calls(apps, schema_editor):
    runs = apps.get_model("runs_app", "Run").objects.using(schema_editor.connection.alias)
    runs.filter(kind="tool_test").update(kind="call")


class Migration(migrations.Migration):
    dependencies = [
        ("runs_app", "0004_conversations_calls_and_evals"),
        ("sessions_app", "0004_conversations_calls_and_evals"),
    ]

    operations = [
        migrations.RunPython(give_sessions_titles_and_times),
        migrations.RunPython(make_tool_tests_calls),
    ]
