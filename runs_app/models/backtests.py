"""The progress and the result of a backtest."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from sessions_app.fields import JsonField
from sessions_app.models import Tenant

MAX_CALLS = 100_000
# A backtest that has not ended this long after it was asked for is given up.
TIME_LIMIT = timedelta(minutes=10)


class Backtest(models.Model):
    """It names calls by id and holds none of their content, so erasure has nothing to remove."""

    id = models.CharField(primary_key=True, max_length=40)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="backtests")
    created_at = models.DateTimeField(auto_now_add=True)
    done = models.PositiveIntegerField(default=0, help_text="Calls replayed so far.")
    total = models.PositiveIntegerField(null=True, help_text="Null until they are counted.")
    result = JsonField(null=True)
    has_failed = models.BooleanField(default=False)

    @property
    def status(self) -> str:
        if self.result is not None:
            return "done"
        is_overdue = timezone.now() > self.created_at + TIME_LIMIT
        return "failed" if self.has_failed or is_overdue else "running"
