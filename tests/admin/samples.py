"""A row of any model that belongs to a tenant, made from what its fields ask for."""

import secrets

from django.db import models
from django.utils import timezone

from sessions_app.fields import SecretField

SECRET = "s3cret-value"


def rows_of(model_admin, tenant):
    return model_admin.model._default_manager.filter(**{model_admin.tenant_path: tenant})


def sample(model, known, marker):
    """`known` has a row of each model that others may refer to, and gains those made here."""
    if model not in known:
        fields = [each for each in model._meta.concrete_fields if is_needed(each)]
        row = model(**{each.name: value_for(each, known, marker) for each in fields})
        known[model] = model._default_manager.bulk_create([row])[0]
    return known[model]


def is_needed(field):
    has_own = field.has_default() or field.null or getattr(field, "auto_now_add", False)
    return not (has_own or isinstance(field, models.AutoField))


def value_for(field, known, marker):
    if field.is_relation:
        return sample(field.related_model, known, marker)
    if isinstance(field, SecretField):
        return f"https://example.com/{SECRET}"  # some secrets are addresses
    if "url" in field.name and not field.blank:
        return f"https://{marker}.example.com/"
    if field.choices:
        return field.choices[0][0]
    if isinstance(field, models.DateField):
        return timezone.now()
    if isinstance(field, models.BinaryField):
        return b""
    if isinstance(field, models.CharField | models.TextField):
        return "" if field.blank else f"{marker}{secrets.token_hex(2)}"[: field.max_length]
    return 1
