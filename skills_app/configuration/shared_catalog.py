"""The catalog that the rules for configuration read. A batch of rows shares one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sessions_app.models import Tenant
from skills_app.catalog import Catalog

_shared: ContextVar[Catalog | None] = ContextVar("shared catalog", default=None)


def stored_catalog(tenant: Tenant) -> Catalog:
    """It is never cached between transactions, because it may hold rows that are not committed."""
    return _shared.get() or Catalog(tenant)


def is_in_batch() -> bool:
    return _shared.get() is not None


@contextmanager
def checking_together(tenant: Tenant) -> Iterator[Catalog]:
    """Load the catalog once for all checks in the block, which must change nothing."""
    token = _shared.set(catalog := Catalog(tenant))
    try:
        yield catalog
    finally:
        _shared.reset(token)
