"""Changes to a document version. Each locks the document, so they happen one at a time."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from django.db import connection, transaction
from django.db.models import F

from skills_app.knowledge.models import (
    TERMS_FORMAT,
    Document,
    DocumentVersion,
    SearchIndex,
    Status,
    lock_document,
    withdraw,
)
from skills_app.knowledge.scheduling import schedule


@contextlib.contextmanager
def brief_write() -> Iterator[None]:
    """A transaction in a long series.

    SQLite does not queue its writers, so this pauses afterwards to let others write.
    """
    with transaction.atomic():
        began = time.monotonic()
        yield
    if connection.vendor == "sqlite":
        time.sleep(min(2 * (time.monotonic() - began), 0.1))


@transaction.atomic
def begin(document: Document, file_id: int) -> None:
    """Queue the file as a new version, and withdraw any version that is not ready yet."""
    if lock_document(document.pk):
        withdraw(document.versions.exclude(status=Status.READY), document.tenant_id)
        DocumentVersion.objects.create(
            tenant_id=document.tenant_id,
            document=document,
            file_id=file_id,
            terms_format=TERMS_FORMAT,
        )
        schedule("read", document.tenant_id)


@transaction.atomic
def begin_again(version: DocumentVersion) -> None:
    """Queue this version's file again, unless the document has a newer version."""
    newer = DocumentVersion.objects.filter(document=version.document_id, pk__gt=version.pk)
    if is_current(version) and version.document and not newer.exists():
        begin(version.document, version.file_id)


def is_current(version: DocumentVersion) -> bool:
    """Whether the row still matches this object. In a transaction, the lock keeps it that way."""
    same = DocumentVersion.objects.filter(pk=version.pk, status=version.status, done=version.done)
    return lock_document(version.document_id) and same.exclude(document=None).exists()


@transaction.atomic
def advance(version: DocumentVersion, **changes: Any) -> bool:
    """Save the changes, unless the version was withdrawn or another process changed it first."""
    if not is_current(version):
        return False
    for name, value in changes.items():
        setattr(version, name, value)
    version.save(update_fields=list(changes))
    if version.status == Status.READY:
        others = DocumentVersion.objects.filter(document=version.document_id).exclude(pk=version.pk)
        SearchIndex.objects.filter(pk=version.index_id or 0).update(revision=F("revision") + 1)
        withdraw(others, version.tenant_id)
        if version.terms_format < TERMS_FORMAT:  # An earlier release began this version.
            schedule("renew", version.tenant_id)
    return True
