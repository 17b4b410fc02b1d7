"""What was used, and what may still be. Money is counted in billionths of a US dollar."""

from decimal import Decimal

from django.db import models

from runs_app.events import UsageTotals
from sessions_app.models import App, Tenant

PER_USD = 10**9


def nanos(usd: Decimal) -> int:
    return int(usd * PER_USD)


class Counts(models.Model):
    COUNTS = ("tokens_in", "tokens_out", "cache_read_tokens", "cache_write_tokens", "cost")

    tokens_in = models.BigIntegerField(default=0)
    tokens_out = models.BigIntegerField(default=0)
    cache_read_tokens = models.BigIntegerField(default=0)
    cache_write_tokens = models.BigIntegerField(default=0)
    cost = models.BigIntegerField(default=0)

    class Meta:
        abstract = True

    @property
    def usage(self) -> UsageTotals:
        return totals({name: getattr(self, name) for name in self.COUNTS})


def totals(counts: dict[str, int]) -> UsageTotals:
    return {
        "tokens_in": counts["tokens_in"],
        "tokens_out": counts["tokens_out"],
        "cache_read_tokens": counts["cache_read_tokens"],
        "cache_write_tokens": counts["cache_write_tokens"],
        "cost_usd": counts["cost"] / PER_USD,
    }


class Usage(Counts):
    """A day's totals. They outlast the runs that they count."""

    pk = models.CompositePrimaryKey("tenant_id", "day", "model", "skill", "app_id")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="usage", db_index=False)
    day = models.DateField()
    model = models.CharField(max_length=200)
    skill = models.CharField(max_length=128)
    app = models.ForeignKey(App, models.RESTRICT, related_name="+", db_index=False)


class Spend(models.Model):
    """A month's spending against one budget."""

    pk = models.CompositePrimaryKey("tenant_id", "account")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    account = models.CharField(max_length=40)
    spent = models.BigIntegerField(default=0)
    reserved = models.BigIntegerField(default=0)


class Allowance(models.Model):
    """An app's token bucket for new runs, as the Unix time at which it will be full again."""

    app = models.OneToOneField(App, models.CASCADE, primary_key=True, related_name="+")
    full_at = models.FloatField()
