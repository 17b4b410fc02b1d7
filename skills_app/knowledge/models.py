"""Documents, their uploaded files, and the rows that reading and indexing create from them."""

import functools
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, transaction

from sessions_app.fields import SecretField
from sessions_app.models import Change, Configuration, Tenant
from skills_app.knowledge.reading import FORMATS, suffix_of
from skills_app.knowledge.scheduling import schedule
from skills_app.models.providers import validate_key
from skills_app.models.secrets import SendsSecrets
from skills_app.models.validators import validate_name
from skills_app.network.validators import validate_url


def validate_file_name(name: str) -> None:
    if suffix_of(name) not in FORMATS:
        raise ValidationError(f"The file's name must end in one of {', '.join(FORMATS)}.")


class Document(Configuration):
    """A named file in a collection.

    Indexing progress is stored on its versions, because saving a document raises the tenant's
    revision and so reloads its configuration.
    """

    collection = models.CharField(max_length=128, validators=[validate_name])
    name = models.CharField(max_length=255, validators=[validate_file_name])
    size = models.PositiveIntegerField(default=0, editable=False)
    sha256 = models.CharField(max_length=64, editable=False)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("tenant", "collection", "name"), name="one_document_per_name"
            ),
        )

    def __str__(self) -> str:
        """The name, cut to the length that the audit log can store."""
        return f"{self.collection}/{self.name}"[: Change._meta.get_field("name").max_length]

    @transaction.atomic
    def delete(self, *args: Any, **kwargs: Any) -> Any:
        self.tenant.lock()  # An upload also locks the tenant before the document.
        lock_document(self.pk)
        withdraw(self.versions.all(), self.tenant_id)
        return super().delete(*args, **kwargs)

    @functools.cached_property
    def latest(self) -> "DocumentVersion":
        return max(self.versions.all(), key=lambda version: version.pk, default=DocumentVersion())

    @property
    def is_searchable(self) -> bool:
        return any(version.status == Status.READY for version in self.versions.all())


class File(models.Model):
    """An upload's bytes, in parts, so that no one write holds SQLite's lock for long."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    # Set until a document version uses the file. An old time means that the upload was cut off.
    arriving_since = models.DateTimeField(null=True)


class Part(models.Model):
    file = models.ForeignKey(File, models.CASCADE, related_name="parts")
    content = models.BinaryField()


class SearchIndex(models.Model):
    """The passages of one collection whose vectors can be compared with each other."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    collection = models.CharField(max_length=128)
    space = models.CharField(max_length=32)  # See `Embedder.space`.
    dimensions = models.PositiveIntegerField()
    in_pgvector = models.BooleanField()
    # Goes up whenever a document version becomes searchable or stops being so. Each process uses it
    # to tell whether its cached copy is out of date.
    revision = models.PositiveBigIntegerField(default=0, db_column="version")

    class Meta:
        db_table = "knowledge_shelf"
        constraints = (
            models.UniqueConstraint(
                fields=("tenant", "collection", "space", "dimensions"), name="one_shelf"
            ),
        )


class Status(models.TextChoices):
    QUEUED = "queued"
    READING = "reading"
    INDEXING = "indexing"
    READY = "ready"
    FAILED = "failed"


# Raise this when a passage's terms are derived differently. `upkeep.py` then renews stored ones.
TERMS_FORMAT = 1


class DocumentVersion(models.Model):
    """One attempt to index a file.

    Searches keep using a document's ready version until the next one is ready.
    """

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    # Null once the version is withdrawn. The `sweep` task then deletes it.
    document = models.ForeignKey(Document, models.SET_NULL, null=True, related_name="versions")
    file = models.ForeignKey(File, models.CASCADE, related_name="versions")
    index = models.ForeignKey(
        SearchIndex, models.CASCADE, null=True, related_name="versions", db_column="shelf_id"
    )
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    total = models.PositiveIntegerField(default=0)  # The number of passages.
    done = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    warning = models.TextField(blank=True)
    failures = models.PositiveSmallIntegerField(default=0)  # Consecutive retryable failures.
    embedder = models.CharField(max_length=32, blank=True)  # The `Embedder.setup` that last failed.
    terms_format = models.PositiveSmallIntegerField(default=0)
    # While its terms are renewed, the id of the last chunk that has the new ones.
    renewed_up_to = models.BigIntegerField(default=0)

    class Meta:
        db_table = "knowledge_edition"
        indexes = (models.Index(fields=("tenant", "status"), name="editions_by_status"),)

    @property
    def progress(self) -> int:
        """The percentage of passages that are indexed."""
        return 100 * self.done // self.total if self.total else 0

    @property
    def is_settled(self) -> bool:
        return self.status in (Status.READY, Status.FAILED)


class Batch(models.Model):
    """Some passages that have been read and wait for their vectors."""

    version = models.ForeignKey(
        DocumentVersion,
        models.CASCADE,
        related_name="batches",
        db_index=False,
        db_column="edition_id",
    )
    number = models.PositiveIntegerField()
    passages = models.BinaryField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("version", "number"), name="one_batch"),)


class Chunk(models.Model):
    """An indexed passage. Only its terms ever change."""

    version = models.ForeignKey(
        DocumentVersion, models.CASCADE, related_name="chunks", db_column="edition_id"
    )
    vector = models.BinaryField()  # Of unit length, in half precision.
    terms = models.TextField()
    place = models.TextField()
    text = models.TextField()


class EmbeddingEndpoint(SendsSecrets, Configuration):
    """An OpenAI-compatible server that embeds a tenant's text in place of the operator's model."""

    url_field, secret_fields = "base_url", ("api_key",)

    base_url = models.CharField(
        "base URL",
        max_length=2000,
        validators=[validate_url],
        help_text="What comes before /embeddings, such as https://api.openai.com/v1.",
    )
    model = models.CharField(max_length=200, help_text="Such as text-embedding-3-small.")
    api_key = SecretField(default=str, blank=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant",), name="one_embedding_endpoint"),)
        verbose_name_plural = "embeddings"

    def __str__(self) -> str:
        return self.model

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        schedule("renew", self.tenant_id)

    @transaction.atomic
    def delete(self, *args: Any, **kwargs: Any) -> Any:
        deleted = super().delete(*args, **kwargs)
        schedule("renew", self.tenant_id)
        return deleted

    def clean(self) -> None:
        try:
            validate_key(self.api_key)
        except ValidationError as error:
            raise ValidationError({"api_key": error.messages}) from None


def with_old_terms() -> models.QuerySet[DocumentVersion]:
    """The searchable versions whose chunks were indexed by an earlier release."""
    ready = DocumentVersion.objects.filter(status=Status.READY, document__isnull=False)
    return ready.filter(terms_format__lt=TERMS_FORMAT)


def renew_old_terms() -> None:
    for tenant_id in set(with_old_terms().values_list("tenant", flat=True)):
        schedule("renew", tenant_id)


def lock_document(document_id: int | None) -> bool:
    """Lock the document's row until the transaction ends. Returns whether it exists."""
    return Document.objects.select_for_update(no_key=True).filter(pk=document_id or 0).exists()


def withdraw(versions: models.QuerySet[DocumentVersion], tenant_id: int) -> None:
    """Take these versions out of searches at once. A task deletes their rows a few at a time."""
    indexes = list(versions.filter(status=Status.READY).values_list("index", flat=True))
    if versions.update(document=None):
        SearchIndex.objects.filter(pk__in=indexes).update(revision=models.F("revision") + 1)
        schedule("sweep", tenant_id)
