"""Storing files, attaching them to runs, and deleting those that no run needs."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from runs_app.models import Attachment, File, FileContent, Run
from runs_app.store.batches import one_batch_each
from runs_app.store.locks import lock_tenants
from sessions_app import storage
from sessions_app.errors import RelayError
from sessions_app.models import Session, Tenant

UNATTACHED_LIFETIME = timedelta(hours=24)
FILES_AT_ONCE = 10


def check_room(tenant: Tenant, size: int) -> None:
    storage.check(tenant, storage.used_by(tenant), size)


def equal_to(file: File) -> File | None:
    same = ("app_id", "digest", "user_id", "session_id")
    return File.objects.filter(**{name: getattr(file, name) for name in same}).first()


@transaction.atomic
def save(file: File, contents: list[FileContent], run: Run | None) -> None:
    """`run` is given for a file that one of its tools returned."""
    lock_tenants(file.tenant_id)
    if Session.objects.filter(pk=run.session_id if run else file.session_id, name=None).exists():
        raise RelayError("session_not_found", "The file's session has been erased.")
    storage.use(file.tenant, sum(len(each.data) for each in contents))
    file.is_attached = run is not None
    file.save(force_insert=True)
    FileContent.objects.bulk_create(contents)
    if run:
        Attachment.objects.create(file=file, run_id=run.id)


def check_owner(ids: list[str], session: Session, user_id: str) -> None:
    """An end user's file may go only into that user's sessions. The caller holds the lock.

    These are files that the sender may read, so the refusal tells it nothing new.
    """
    user_ids = ("", session.user_id or user_id)
    files = File.objects.filter(pk__in=ids, app=session.app_id, user_id__in=user_ids)
    owners = dict(files.values_list("pk", "session_id"))
    for id in ids:
        if id not in owners or owners[id] not in (None, session.id):
            raise RelayError(
                "file_not_found",
                f"This session has no access to the file {id}. A file that was uploaded for an "
                "end user can be attached only in a session with the same user_id.",
            )


def attach(attachments: list[Attachment]) -> None:
    if attachments:
        Attachment.objects.bulk_create(attachments)
        File.objects.filter(pk__in={each.file_id for each in attachments}).update(is_attached=True)


def detach(runs: QuerySet[Run]) -> None:
    """Delete the files of these runs, but for those that another run has too."""
    attachments = Attachment.objects.filter(run__in=runs)
    others = Attachment.objects.filter(file=OuterRef("pk")).exclude(run__in=runs)
    File.objects.filter(~Exists(others), pk__in=attachments.values("file")).delete()
    attachments.delete()


def delete_some(files: QuerySet[File]) -> bool:
    """Returns whether there may be more."""
    ids = list(files.values_list("pk", flat=True)[:FILES_AT_ONCE])
    File.objects.filter(pk__in=ids).delete()
    return len(ids) == FILES_AT_ONCE


def forget_unattached() -> bool:
    made_before = timezone.now() - UNATTACHED_LIFETIME
    files = File.objects.filter(is_attached=False, created_at__lt=made_before)
    return one_batch_each("Deleting unattached files", files, delete_some)
