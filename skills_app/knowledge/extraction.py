"""The first half of ingestion: a child process reads the file, and its passages are stored."""

import itertools
import signal
import subprocess
import tempfile
from typing import IO

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import Sum

from skills_app.knowledge import children, chores, editions
from skills_app.knowledge.models import Batch, Edition, Part, Status
from skills_app.knowledge.reading import Outcome

CPU_SECONDS = 60
WALL_SECONDS = 300
BATCHES_PER_WRITE = 8


def read_next(tenant_id: int) -> bool:
    waiting = Edition.objects.filter(tenant=tenant_id, status__in=(Status.QUEUED, Status.READING))
    edition = waiting.exclude(document=None).select_related("document").order_by("pk").first()
    if edition and edition.document and editions.advance(edition, status=Status.READING):
        with tempfile.TemporaryFile() as output:
            outcome = _run_reader(edition.document.name, edition.file_id, output)
            if error := outcome.error or _over_quota(edition, outcome.total):
                editions.advance(edition, status=Status.FAILED, error=error)
            else:
                _store(edition, outcome, output)
    return edition is not None


def _run_reader(name: str, file_id: int, output: IO[bytes]) -> Outcome:
    with tempfile.TemporaryFile() as source:
        _copy(file_id, source)
        module = "skills_app.knowledge.reading"
        with children.start(module, name, CPU_SECONDS, stdin=source, stdout=output) as child:
            try:
                child.wait(WALL_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
    if child.returncode in (-signal.SIGKILL, -signal.SIGXCPU):
        return Outcome(error="Reading the file takes too much time or memory. Split it up.")
    if child.returncode:
        return Outcome(error="The file is damaged or too complex: it made the reader crash.")
    output.seek(0)
    return msgspec.json.decode(output.readline(), type=Outcome)


def _copy(file_id: int, target: IO[bytes]) -> None:
    parts = Part.objects.filter(file=file_id).order_by("pk")
    for pk in list(parts.values_list("pk", flat=True)):
        target.writelines(parts.filter(pk=pk).values_list("content", flat=True))
    target.seek(0)


def _over_quota(edition: Edition, total: int) -> str:
    others = Edition.objects.filter(tenant=edition.tenant_id, document__isnull=False)
    held = others.exclude(document=edition.document_id).aggregate(sum=Sum("total", default=0))
    if held["sum"] + total <= (most := settings.RELAY_MAX_PASSAGES):
        return ""
    return f"Its {total:,} passages would take the tenant over its limit of {most:,}."


def _store(edition: Edition, outcome: Outcome, lines: IO[bytes]) -> None:
    batches = (Batch(edition=edition, number=n, passages=line) for n, line in enumerate(lines))
    while some := list(itertools.islice(batches, BATCHES_PER_WRITE)):
        with editions.brief_write():
            if not editions.is_current(edition):
                return
            Batch.objects.bulk_create(some, ignore_conflicts=True)
    with transaction.atomic():
        counts = {"total": outcome.total, "warning": outcome.warning}
        if editions.advance(edition, status=Status.INDEXING, **counts):
            chores.wake(chores.index, edition.tenant_id)
