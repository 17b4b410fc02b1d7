"""Usage, spending and rate limits. Money is counted in billionths of a US dollar."""

from decimal import Decimal

from django.db import models

from runs_app.events.types import UsageTotals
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


class DailyCounts(Counts):
    # The part of the counts that connected agents reported, and the part of that with no price.
    REPORTED = ("reported_tokens", "reported_cost", "unpriced_tokens")

    reported_tokens = models.BigIntegerField(default=0)
    reported_cost = models.BigIntegerField(default=0)
    unpriced_tokens = models.BigIntegerField(default=0)

    class Meta:
        abstract = True


class Usage(DailyCounts):
    """A day's totals. They outlast the runs that they count."""

    pk = models.CompositePrimaryKey("tenant_id", "day", "model", "skill", "app_id")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="usage", db_index=False)
    day = models.DateField()
    model = models.CharField(max_length=200)
    skill = models.CharField(max_length=128)
    app = models.ForeignKey(App, models.RESTRICT, related_name="+", db_index=False)


class UserUsage(DailyCounts):
    """The part of a day's totals that was for one end user. Erasing the user removes it."""

    pk = models.CompositePrimaryKey("tenant_id", "user_digest", "day", "model", "skill", "app_id")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="user_usage", db_index=False)
    user_digest = models.CharField(max_length=32)
    day = models.DateField()
    model = models.CharField(max_length=200)
    skill = models.CharField(max_length=128)
    app = models.ForeignKey(App, models.RESTRICT, related_name="+", db_index=False)


class Spend(models.Model):
    """The spending against one budget: in a month or, for an end user, in a day."""

    pk = models.CompositePrimaryKey("tenant_id", "account")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    account = models.CharField(max_length=64)
    spent = models.BigIntegerField(default=0)
    reserved = models.BigIntegerField(default=0)


class Bucket(models.Model):
    """A token bucket for new runs."""

    used = models.FloatField(help_text="The seconds that it needs to fill up again.")
    counted_at = models.FloatField(help_text="As Unix time, by the database's clock.")

    class Meta:
        abstract = True

    def refill(self, now: float) -> None:
        """Add the time that has passed. If the clock was set back, count on from its new time."""
        self.used = max(self.used - max(now - self.counted_at, 0), 0)
        self.counted_at = now

    def seconds_until_free(self, per_minute: int) -> float:
        """0 if there is room for a run now."""
        excess = self.used + 60 / per_minute - 60
        return excess if excess > 1e-3 else 0

    def take(self, per_minute: int) -> None:
        self.used += 60 / per_minute


class RateBucket(Bucket):
    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True, related_name="+")


class UserRateBucket(Bucket):
    pk = models.CompositePrimaryKey("app_id", "user_digest")
    app = models.ForeignKey(App, models.CASCADE, related_name="+", db_index=False)
    user_digest = models.CharField(max_length=32)
