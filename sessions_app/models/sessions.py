"""Sessions, their transcripts, and what a tenant knows about its end users."""

from typing import Any

from django.db import models
from django.utils import timezone

from sessions_app.errors import RelayError
from sessions_app.fields import JsonField
from sessions_app.models.keys import App
from sessions_app.models.tenants import Tenant
from sessions_app.titles import MAX_TITLE_LENGTH

MAX_NAME_LENGTH = 256


class Session(models.Model):
    id = models.CharField(primary_key=True, max_length=40, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="sessions", db_index=False)
    app = models.ForeignKey(App, models.RESTRICT, related_name="sessions", db_index=False)
    # The app's own id for the session. Erasing the session frees it.
    name = models.TextField(null=True)  # noqa: DJ001
    user_id = models.CharField(max_length=MAX_NAME_LENGTH, blank=True)
    title = models.CharField(max_length=MAX_TITLE_LENGTH, blank=True, default="")
    is_renamed = models.BooleanField(default=False, help_text="No message gave it its title.")
    skills = JsonField(null=True, help_text="Those that answer a message that names none.")
    is_named_by_client = models.BooleanField(default=False, help_text="A client token began it.")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now, help_text="Its latest message's time.")
    trims = models.PositiveIntegerField(default=0, help_text="Times that retention cut it.")
    needs_rewind = models.BooleanField(default=False, help_text="An edit awaits its next run.")
    is_erasing = models.BooleanField(default=False, help_text="Its erasure is under way.")

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("app", "name"), name="one_session_per_name"),
        )
        indexes = (
            models.Index(fields=("tenant", "id"), name="sessions_of_tenant"),
            models.Index(fields=("app", "id"), name="sessions_of_app"),
            models.Index(
                fields=("tenant",), condition=models.Q(is_erasing=True), name="sessions_erasing"
            ),
            models.Index(fields=("tenant", "user_id", "id"), name="sessions_of_user"),
            models.Index(fields=("app", "updated_at", "id"), name="recent_sessions"),
            models.Index(
                fields=("app", "user_id", "updated_at", "id"), name="recent_sessions_of_user"
            ),
        )

    def __str__(self) -> str:
        return self.name or "(erased)"

    def check_user(self, user_id: str, *, exactly: bool = False) -> None:
        """A key may leave the user out. A client token must match exactly, even with no user.

        A browser can take an id that the backend means to use for someone else, and would then read
        all that is said there. So for a session that a browser began, a key must name the user too.
        """
        if user_id == self.user_id:
            return
        if exactly or (user_id and self.user_id):
            raise RelayError("forbidden", "This session belongs to another user.")
        if self.is_named_by_client:
            raise RelayError("forbidden", "A client token began this session. Send its user_id.")


def role_of(kind: str) -> str:
    return "assistant" if kind in ("answer", "interrupted") else "user"


def is_thinking(block: dict[str, Any]) -> bool:
    """Whether a block is a model's reasoning, or other state that only its server may see."""
    return "thinking" in block["type"]


class Message(models.Model):
    """One line of a transcript. None is added by two runs at once, and no content is changed."""

    class Kind(models.TextChoices):
        PROMPT = "prompt"
        ANSWER = "answer"
        INTERRUPTED = "interrupted"  # as much of an answer as the user saw
        RESULTS = "results"  # of the tool calls in the answer before
        NOTE = "note"  # from Relay to the model, such as the outcome of a call that had to wait
        WITHDRAWN = "withdrawn"  # the prompt before got no answer, and is not sent again
        SUMMARY = "summary"  # stands in for the messages before `window_start`
        REWIND = "rewind"  # follows the rewound messages, and holds any note on their writes

    pk = models.CompositePrimaryKey("session_id", "position")
    session = models.ForeignKey(
        Session, models.CASCADE, related_name="messages", db_index=False, db_constraint=False
    )
    position = models.PositiveIntegerField()
    kind = models.CharField(max_length=12, choices=Kind)
    run_id = models.CharField(max_length=40)
    content = JsonField(help_text="Content blocks, as the model sent them or is sent them.")
    context = models.TextField(blank=True, help_text="What the context sources added to a prompt.")
    size = models.PositiveIntegerField(help_text="Bytes of content and context.")
    # What the signatures of an answer's thinking blocks are bound to.
    signed_for = models.CharField(max_length=32, blank=True)
    # Each message carries the transcript's state forward, so the last one says where things stand:
    # the first message that the model still sees, and the calls whose results it has not seen.
    window_start = models.PositiveIntegerField()
    unreported_calls = JsonField(null=True)
    # Pairs of an earlier message's position and a number of characters. From this message on, the
    # model is shown only so much of each result in that one.
    result_limits = JsonField(null=True)
    is_rewound = models.BooleanField(default=False, help_text="An edit hid it from the model.")
    created_at = models.DateTimeField(default=timezone.now)

    @property
    def role(self) -> str:
        return role_of(self.kind)

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")


class Profile(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="profiles", db_index=False)
    user_id = models.CharField(max_length=MAX_NAME_LENGTH)
    data = JsonField()
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant", "user_id"), name="one_profile"),)

    def __str__(self) -> str:
        return self.user_id
