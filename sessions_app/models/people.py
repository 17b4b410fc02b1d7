"""Invitations to become a member, and the count of recent attempts to sign in."""

import secrets
from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from sessions_app.models.keys import digest_of
from sessions_app.models.tenants import Configuration, Member

INVITATION_DAYS = 7


def _in_a_week() -> datetime:
    return timezone.now() + timedelta(days=INVITATION_DAYS)


class Invitation(Configuration):
    """Accepting it deletes it, so its link works once."""

    name = models.CharField("for", max_length=200, help_text="A name or an address, as a reminder.")
    role = models.CharField(max_length=10, choices=Member.Role, default=Member.Role.REVIEWER)
    invited_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", editable=False
    )
    digest = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField(default=_in_a_week, editable=False)

    def __str__(self) -> str:
        return self.name

    def issue(self) -> str:
        token = secrets.token_urlsafe(32)
        self.digest = digest_of(token)
        return token


class Attempts(models.Model):
    digest = models.CharField(primary_key=True, max_length=64, help_text="Of who tried what.")
    count = models.PositiveIntegerField(default=0)
    expires_at = models.DateTimeField(db_index=True)
