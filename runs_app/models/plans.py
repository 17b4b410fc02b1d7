"""Plans as they are stored: once, under their digest, for all the runs that start with them."""

import functools

import msgspec
from django.db import models, transaction

from sessions_app.fields import JsonField
from sessions_app.models import Tenant
from skills_app.plans import Plan


class StoredPlan(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    content = JsonField()


@functools.lru_cache(64)
def load_plan(id: str) -> Plan:
    return msgspec.convert(StoredPlan.objects.get(pk=id).content, Plan)


def store_plans(plans: list[Plan]) -> None:
    """A plan remembers that it was stored, so each costs one write for each revision."""
    for plan in {id(each): each for each in plans if not each.is_stored}.values():
        row = StoredPlan(plan.id, plan.tenant_id, msgspec.to_builtins(plan))
        StoredPlan.objects.bulk_create([row], ignore_conflicts=True)
        transaction.on_commit(functools.partial(setattr, plan, "is_stored", True))
