"""A row of any model that belongs to a tenant, and the address of every page."""

import secrets

import pytest
from django.contrib import admin as django_admin
from django.contrib.auth.models import User
from django.db import models
from django.urls import URLResolver, get_resolver, reverse
from django.utils import timezone

from relay_site.admin.base.rendering import url_of
from runs_app.models import EvalResult
from sessions_app.fields import SecretField
from sessions_app.models import IdentityProvider, InstallationIdentityProvider, Tenant
from tests.support.evals import case, run_suite

SECRET = "s3cret-value"

# What a person may do with their own account, whatever their role.
ACCOUNT = {
    *("login", "logout", "password_change", "email_change", "password_reset", "set_password"),
    *("switch", "join"),
}


def rows_of(model_admin, tenant):
    return model_admin.model._default_manager.filter(**{model_admin.tenant_path: tenant})


def sample(model, known, marker, **given):
    """`known` has a row of each model that others may refer to, and gains those made here."""
    if model not in known:
        fields = [each for each in model._meta.concrete_fields if is_needed(each)]
        row = model(**{each.name: value_for(each, known, marker) for each in fields} | given)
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


@pytest.fixture
def rows(tenant, admin, pause):
    """A row of each registered model, most of them with the tenant's marker in their name."""
    get_resolver().namespace_dict  # noqa: B018  (which loads the admin)
    mark = tenant.marker
    tenant.configure(name=mark)
    tenant.skill(mark)
    tenant.tool(mark, headers={"Authorization": SECRET})
    tenant.key(mark, app=mark)
    config = {"baseUrl": tenant.tool_url("api"), "auth": {"type": "bearer", "token": SECRET}}
    tenant.save("connectors", type="http", id=mark, name=mark, config=config)
    tenant.save(
        "providers", name=mark, type="anthropic", api_key=SECRET, base_url=tenant.stand_in.url
    )
    pause(mark, to=mark)
    tenant.save("evals", name=mark, cases=[case(mark, {"text": mark})])
    run_suite(tenant.admin, mark)
    known = {Tenant: tenant.row, User: admin.user}
    provider = {"name": mark, "issuer": f"https://{mark}.example.com", "client_secret": SECRET}
    known[IdentityProvider] = tenant.row.identity_providers.create(**provider)
    known[InstallationIdentityProvider] = InstallationIdentityProvider.objects.create(name="All")
    registry = django_admin.site._registry
    for model in registry.keys() - known.keys():
        if row := rows_of(registry[model], tenant.row).order_by("pk").last():
            known[model] = row
    sample(EvalResult, known, mark, status="done")  # The server would start a queued one.
    yield {model: sample(model, known, mark) for model in registry}
    known[InstallationIdentityProvider].delete()  # There can be only one.


def routes(patterns=None):
    for each in (
        get_resolver("relay_site.admin.urls").url_patterns if patterns is None else patterns
    ):
        yield from routes(each.url_patterns) if isinstance(each, URLResolver) else [each]


def addresses(rows):
    """The address of each route, and the model of the row in it, if it names one."""
    by_prefix = {f"{m._meta.app_label}_{m._meta.model_name}_": m for m in rows}
    found = {}
    for route in routes():
        arguments = set(route.pattern.regex.groupindex)
        if route.name in ACCOUNT or route.name in (None, "app_list", "view_on_site"):
            continue  # the last three are Django's own redirects
        if not arguments:
            found[reverse(f"admin:{route.name}")] = None
            continue
        assert arguments == {"object_id"}, f"Teach this test the route {route}"
        prefix = max(filter(route.name.startswith, by_prefix), key=len)
        model = by_prefix[prefix]
        found[url_of(rows[model], route.name.removeprefix(prefix))] = model
    return found
