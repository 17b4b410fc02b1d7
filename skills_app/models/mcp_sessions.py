"""The sessions that Relay holds on MCP servers."""

from django.db import models
from django.utils import timezone

from sessions_app.fields import SecretField
from sessions_app.models import Session, Tenant
from skills_app.models.connectors import Connector


class McpSession(models.Model):
    """Lets any process continue what one of Relay's sessions began on a connector's server."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    connector = models.ForeignKey(Connector, models.CASCADE, related_name="mcp_sessions")
    session = models.ForeignKey(Session, models.CASCADE, related_name="+", db_index=False)
    # A keyed digest of the server's address, the end user and the credentials that opened it.
    owner = models.CharField(max_length=64)
    handshake = SecretField()
    used_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("session", "connector", "owner"), name="one_mcp_session_per_owner"
            ),
        )

    def __str__(self) -> str:
        return f"MCP session {self.pk}"
