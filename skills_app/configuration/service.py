"""Checking, saving and deleting a row of configuration. The API and the admin both call this.

Each change locks the tenant, checks the row, and writes the audit row, all in one transaction.
"""

from typing import Any

from django.db import transaction
from django.utils.crypto import salted_hmac

from sessions_app import changes
from sessions_app.errors import RelayError, invalid
from sessions_app.models import App, IdentityProvider, Tenant
from skills_app.configuration.policies import tools_naming
from skills_app.configuration.rules import check_rules
from skills_app.configuration.secrets import with_stored_secrets
from skills_app.models import DiscoveredTool, ReviewerGroup, Tool
from skills_app.models.providers import lock_all_tenants

# A `Configuration` row, or a `Tenant`.
Row = Any


def version_of(row: Row) -> str:
    """A text that changes whenever one of the row's settings does, and reveals none of them.

    A caller that read the row earlier passes it to `require_version`, after calling `lock`.
    """
    values = [getattr(row, field.attname) for field in row._meta.concrete_fields if field.editable]
    return salted_hmac("configuration version", repr(values), algorithm="sha256").hexdigest()[:32]


def lock(tenant: Tenant | None) -> None:
    """Make other changes wait until this transaction ends. None stands for the operator's rows."""
    if tenant:
        tenant.lock()
    else:
        lock_all_tenants()


def check(row: Row, *, has_invalid_fields: bool = False, is_in_batch: bool = False) -> None:
    """Raise a ValidationError, keyed by field, unless the row may be saved.

    If the caller has already found invalid fields, only the rules that tolerate them run. For a row
    in a batch, the rules that read the catalog are left to `check_saved`.
    """
    stored = None if row._state.adding else type(row)._default_manager.get(pk=row.pk)
    if not has_invalid_fields:
        # A value that an earlier release accepted must not block a change to another field.
        unchanged = {
            field.name
            for field in row._meta.concrete_fields
            if stored and getattr(row, field.attname) == getattr(stored, field.attname)
        }
        row.clean_fields(exclude=unchanged)
        row.clean()
    which = False if is_in_batch else None
    check_rules(row, stored, only_early=has_invalid_fields, reading_catalog=which)


def is_saved_in_bulk(row: Row) -> bool:
    return isinstance(row, Tool | DiscoveredTool)


def save_batch(rows: list[tuple[Row, Row | None]], *, actor: str) -> None:
    """Store checked rows of one model, each given with its stored version, after calling `lock`.

    The transaction must go on to call `check_saved` for each. So rows may name each other.
    """
    if rows and is_saved_in_bulk(rows[0][0]):
        changes.save_all(rows, actor=actor)
        return
    for row, _ in rows:
        row.new_secret = _issue_and_store(row, actor)


def check_saved(row: Row, stored: Row | None, *, has_removals: bool) -> None:
    """Finish checking a row of a batch, once all are saved. `stored` is the row as it was.

    After removals nothing that it names is taken on trust, though it may have named that before.
    """
    check_rules(row, None if has_removals else stored, only_early=False, reading_catalog=True)
    if has_removals and not is_saved_in_bulk(row):
        check_rules(row, row, only_early=False, reading_catalog=False)


@transaction.atomic
def save(row: Row, *, actor: str) -> str:
    """Check and store a row that is new, or that the caller read after calling `lock`.

    Returns the secret that was issued for a new row, such as a key's token, or else "".
    """
    _lock_owner(row)
    check(row)
    return _issue_and_store(row, actor)


def _issue_and_store(row: Row, actor: str) -> str:
    secret = row.issue() if row._state.adding and hasattr(row, "issue") else ""
    changes.save(row, actor=actor)
    return secret


@transaction.atomic
def update(row: Row, values: dict[str, Any], *, actor: str) -> str:
    """Set these fields, keep the others as they are stored now, and `save` the row."""
    _lock_and_reload(row)
    for name, value in with_stored_secrets(row, values).items():
        setattr(row, name, value)
    secret = save(row, actor=actor)
    row.refresh_from_db()  # The database normalises some values, and `version_of` reads them.
    return secret


@transaction.atomic
def rotate(row: Row, *, actor: str, **options: Any) -> str:
    """Replace an agent's token or a webhook's signing secret, and return the new one."""
    _lock_and_reload(row)
    if not (secret := row.issue(**options)):
        raise invalid("kind", f"A {row.kind} {row._meta.verbose_name} has no secret to replace.")
    changes.save(row, actor=actor)
    return secret


def why_not_deletable(row: Row) -> str:
    if isinstance(row, IdentityProvider):
        return row.why_it_must_stay()
    if isinstance(row, ReviewerGroup) and (tools := tools_naming(row)):
        return f"This group cannot be deleted while a policy names it: {', '.join(tools)}."
    if isinstance(row, App) and row.keys.exists():
        return "An app that has had a key cannot be deleted, because runs and usage refer to it."
    return ""


@transaction.atomic
def delete(row: Row, *, actor: str) -> None:
    _lock_and_reload(row)
    if reason := why_not_deletable(row):
        raise invalid("id", reason)
    changes.delete(row, actor=actor)


def require_version(row: Row | None, version: str | None) -> None:
    """Refuse if the caller named a version, and the stored row is gone or has another one."""
    if version is not None and (row is None or version_of(row) != version):
        message = "This was changed or deleted after you read it. Read it again, and then retry."
        raise RelayError("version_conflict", message)


def _lock_and_reload(row: Row) -> None:
    _lock_owner(row)
    if not row._state.adding:
        try:
            row.refresh_from_db()
        except row.DoesNotExist:
            raise RelayError("not_found", f"{row} has just been deleted.") from None


def _lock_owner(row: Row) -> None:
    if not isinstance(row, Tenant):
        lock(row.tenant)
    elif row.pk:
        lock(row)
