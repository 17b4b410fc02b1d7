"""What OAuth stores for a connector. It is not configuration: no process caches it."""

from django.db import models

from sessions_app.fields import SecretField
from sessions_app.models import Tenant
from skills_app.models.connectors import Connector


class OAuthGrant(models.Model):
    """A connector's tokens."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    connector = models.ForeignKey(
        Connector, models.CASCADE, related_name="oauth_grants", db_index=False
    )
    binding = SecretField()  # The connector's `oauth_binding`, for which the tokens were issued.
    client = SecretField(null=True)
    tokens = SecretField(null=True)
    problem = models.TextField(blank=True)  # Why the last renewal failed.
    version = models.PositiveIntegerField(default=0)  # Each attempt to renew raises it.
    claimed_until = models.DateTimeField(null=True)  # Until then, one process is renewing it.

    class Meta:
        constraints = (models.UniqueConstraint(fields=("connector",), name="one_oauth_grant"),)

    def __str__(self) -> str:
        return f"OAuth grant {self.pk}"


class OAuthAttempt(models.Model):
    """An admin has pressed Connect, and has not yet come back from the authorization server."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    connector = models.ForeignKey(Connector, models.CASCADE, related_name="oauth_attempts")
    digest = models.CharField(max_length=64)  # Of the `state` and the admin's browser session.
    request = SecretField()
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"OAuth attempt {self.pk}"
