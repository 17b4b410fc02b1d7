"""The inverted index from words to chunks, which each database keeps in its own way."""

from django.db import migrations

CREATE = {
    "sqlite": [
        "CREATE VIRTUAL TABLE knowledge_words USING fts5(keys, detail=none, columnsize=0)",
        """CREATE TRIGGER knowledge_words_follow AFTER DELETE ON knowledge_chunk
           BEGIN DELETE FROM knowledge_words WHERE rowid = old.id; END""",
    ],
    "postgresql": [
        """CREATE TABLE knowledge_words (
               id bigint PRIMARY KEY REFERENCES knowledge_chunk ON DELETE CASCADE,
               keys bigint[] NOT NULL)""",
        # Every search would have to read through a list of pending entries.
        "CREATE INDEX knowledge_words_keys ON knowledge_words USING gin (keys) WITH (fastupdate = off)",
    ],
}
DROP = {
    "sqlite": ["DROP TRIGGER knowledge_words_follow", "DROP TABLE knowledge_words"],
    "postgresql": ["DROP TABLE IF EXISTS knowledge_words, knowledge_vectors"],
}


def running(statements):
    def run(apps, editor):
        for statement in statements[editor.connection.vendor]:
            editor.execute(statement)

    return run


class Migration(migrations.Migration):
    dependencies = [("knowledge", "0001_initial")]
    operations = [migrations.RunPython(running(CREATE), running(DROP))]
