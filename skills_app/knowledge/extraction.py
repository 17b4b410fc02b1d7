"""The first half of ingestion: the sandbox reads the file, and its passages are stored."""

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import Sum

from sessions_app.background import on_loop
from skills_app.knowledge import chores, editions
from skills_app.knowledge.models import Batch, Edition, Part, Status
from skills_app.knowledge.reading import Outcome
from skills_app.tools.base import ToolError
from skills_app.tools.sandbox import pool

JOB = "skills_app.knowledge.reading.job:read_file"
# Not the tenant: all tenants' files would wait while its slots were taken by slow queries.
OWNER = "documents"
SECONDS = 180
BATCHES_PER_WRITE = 16


def read_next(tenant_id: int) -> bool:
    waiting = Edition.objects.filter(tenant=tenant_id, status__in=(Status.QUEUED, Status.READING))
    edition = waiting.exclude(document=None).select_related("document").order_by("pk").first()
    if edition and edition.document and editions.advance(edition, status=Status.READING):
        outcome = _read(edition.document.name, edition.file_id)
        if error := outcome.error or _over_quota(edition, outcome.total):
            editions.advance(edition, status=Status.FAILED, error=error)
        else:
            _store(edition, outcome)
    return edition is not None


def _read(name: str, file_id: int) -> Outcome:
    parts = Part.objects.filter(file=file_id).order_by("pk").values_list("content", flat=True)
    try:
        answer = on_loop(_in_sandbox(name, b"".join(parts)), timeout=SECONDS * 2)
    except TimeoutError:  # the process is stopping, which is no fault of the file
        raise chores.Later(1) from None
    return msgspec.convert(answer, Outcome)


async def _in_sandbox(name: str, data: bytes) -> object:
    try:
        # A child that has parsed a stranger's file is not trusted with another job.
        return await pool.run(OWNER, JOB, name, data, seconds=SECONDS, reuse=False)
    except TimeoutError:
        return {"error": f"Reading the file takes over {SECONDS} seconds. Split it up."}
    except ToolError as error:
        return {"error": f"The file is damaged or too complex to be read. {error}"}


def _over_quota(edition: Edition, total: int) -> str:
    others = Edition.objects.filter(tenant=edition.tenant_id, document__isnull=False)
    held = others.exclude(document=edition.document_id).aggregate(sum=Sum("total", default=0))
    if held["sum"] + total <= (most := settings.RELAY_MAX_PASSAGES):
        return ""
    return f"Its {total:,} passages would take the tenant over its limit of {most:,}."


def _store(edition: Edition, outcome: Outcome) -> None:
    batches = [Batch(edition=edition, number=n, passages=b) for n, b in enumerate(outcome.batches)]
    for at in range(0, len(batches), BATCHES_PER_WRITE):
        with editions.brief_write():
            if not editions.is_current(edition):
                return
            Batch.objects.bulk_create(batches[at : at + BATCHES_PER_WRITE], ignore_conflicts=True)
    with transaction.atomic():
        counts = {"total": outcome.total, "warning": outcome.warning}
        if editions.advance(edition, status=Status.INDEXING, **counts):
            chores.wake(chores.index, edition.tenant_id)
