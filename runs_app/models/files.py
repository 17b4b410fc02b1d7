"""Files in conversations, their bytes, and the runs that they are attached to."""

import msgspec
from django.db import models
from django.utils import timezone

from runs_app.models.runs import Run
from sessions_app.fields import JsonField
from sessions_app.models import App, Session, Tenant
from sessions_app.parts import DocumentPart, ImagePart


class File(models.Model):
    """A file never changes. It is deleted with the last run that it is attached to."""

    id = models.CharField(primary_key=True, max_length=40, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="files", db_index=False)
    app = models.ForeignKey(App, models.CASCADE, related_name="+", db_index=False)
    user_id = models.CharField(max_length=256, blank=True)
    # An end user who has no id is known only by their session.
    session = models.ForeignKey(Session, models.CASCADE, null=True, related_name="+")
    digest = models.CharField(max_length=64, help_text="Of its name and its bytes.")
    block = JsonField(help_text="The part of a message that refers to it.")
    is_attached = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = (
            models.Index(fields=("tenant", "user_id"), name="files_of_user"),
            models.Index(fields=("app", "digest"), name="files_by_digest"),
            models.Index(
                fields=("created_at",), condition=models.Q(is_attached=False), name="loose_files"
            ),
        )

    @property
    def part(self) -> ImagePart | DocumentPart:
        return msgspec.convert(self.block, ImagePart | DocumentPart)


class FileContent(models.Model):
    """A file's own bytes, or one of the forms in which a model is shown it."""

    class Form(models.TextChoices):
        ORIGINAL = "original"
        PICTURE = "picture"  # A long image has several, in the order of their ids.
        TEXT = "text"

    file = models.ForeignKey(File, models.CASCADE, related_name="contents")
    form = models.CharField(max_length=10, choices=Form)
    media_type = models.CharField(max_length=100)
    data = models.BinaryField()


class Attachment(models.Model):
    file = models.ForeignKey(File, models.CASCADE, related_name="attachments")
    run = models.ForeignKey(Run, models.CASCADE, related_name="attachments")
