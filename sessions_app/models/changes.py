"""The audit of changes to a tenant's configuration."""

from django.db import models

from sessions_app.fields import JsonField
from sessions_app.models.tenants import Tenant


class Change(models.Model):
    class Action(models.TextChoices):
        CREATED = "created"
        UPDATED = "updated"
        DELETED = "deleted"

    # Null for the operator's own configuration, such as its providers.
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, related_name="changes")
    actor = models.CharField(max_length=300)
    action = models.CharField(max_length=10, choices=Action)
    kind = models.CharField(max_length=64)
    name = models.CharField(max_length=300)
    fields = JsonField(default=dict, help_text="The old and new value of each field that changed.")
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.kind} {self.name}"
