"""Which connected agents are online."""

from django.db import models
from django.db.models.functions import Now

from runs_app.models.runs import Lease
from skills_app.models import Agent


class Presences(models.QuerySet["Presence"]):
    def live(self) -> "Presences":
        """A process that dies leaves its rows behind, so they count only while its lease does."""
        return self.filter(process__in=Lease.objects.filter(expires_at__gt=Now()).values("pk"))


class Presence(models.Model):
    """One open socket of an agent."""

    id = models.CharField(primary_key=True, max_length=40)
    agent = models.ForeignKey(Agent, models.DO_NOTHING, db_constraint=False, related_name="+")
    process = models.CharField(max_length=40)

    objects = Presences.as_manager()
