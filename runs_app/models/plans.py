"""Plans as they are stored: once, under their digest, for all the runs that start with them."""

import functools

import msgspec
from django.db import models

from sessions_app.fields import JsonField
from sessions_app.models import Tenant
from skills_app.plans import Plan


class StoredPlan(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    content = JsonField()

    def load(self) -> Plan:
        return msgspec.convert(self.content, Plan)


@functools.lru_cache(64)
def load_plan(id: str) -> Plan:
    return StoredPlan.objects.get(pk=id).load()
