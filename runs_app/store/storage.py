"""What one commit adds to its tenants' storage, and whether there is room for a new run."""

import functools
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import chain

from cachetools import LRUCache

from runs_app.journal import WriteBatch
from runs_app.models import Run
from runs_app.run_requests import PreparedRun
from sessions_app import storage
from sessions_app.auth.callers import Caller
from sessions_app.database import bulk
from sessions_app.database.sizes import BYTES_PER_ROW
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.models import Storage, Tenant

# In an hour, one end user's client tokens may store this share of the quota, and at least 1 MiB.
END_USER_SHARE = 0.01
HOUR = 3600

_USED = f"SELECT tenant_id, counted + added FROM sessions_app_storage WHERE tenant_id {bulk.ANY}"

_lock = threading.Lock()
# For each end user, when its current hour began and what it has stored since, in this process.
_hours: LRUCache[Hashable, tuple[float, int]] = LRUCache(100_000)
_end_users_by_run: LRUCache[str, Hashable] = LRUCache(100_000)


class StorageUse:
    def __init__(self, prepared_runs: list[PreparedRun]) -> None:
        tenant_ids = list({prepared.caller.tenant.pk for prepared in prepared_runs})
        self._rows = bulk.select_later(_USED, tenant_ids) if prepared_runs else ()
        self._added: Counter[int] = Counter()

    @functools.cached_property
    def _before(self) -> dict[int, int]:
        return dict(self._rows)

    def check(self, prepared: PreparedRun) -> None:
        tenant = prepared.catalog.tenant
        used = self._before.get(tenant.pk, 0) + self._added[tenant.pk]
        storage.check(tenant, used, _size_of_request(prepared))
        if end_user := end_user_of(prepared.caller):
            check_end_user(tenant, end_user)

    def add_run(self, prepared: PreparedRun, run: Run) -> None:
        if end_user := end_user_of(prepared.caller):
            with _lock:
                _end_users_by_run[run.id] = end_user
        self._add(run.tenant_id, run.id, _size_of_request(prepared))

    def add_batches(self, batches: Iterable[WriteBatch]) -> None:
        """A running run's writes are never refused, so an admitted run can always finish."""
        for batch in batches:
            rows = chain(batch.events, batch.messages, batch.calls.values(), batch.approvals)
            self._add(batch.tenant_id, batch.run["id"], sum(map(_size_of_row, rows)))

    def save(self) -> None:
        rows = [
            {"tenant_id": tenant_id, "added": size, "counted": 0, "is_stale": True}
            for tenant_id, size in self._added.items()
            if size
        ]
        bulk.insert(Storage, rows, or_add=("added",))

    def _add(self, tenant_id: int, run_id: str, size: int) -> None:
        self._added[tenant_id] += size
        with _lock:
            end_user = _end_users_by_run.get(run_id)
        if end_user:
            _add_for(end_user, size)


def end_user_of(caller: Caller) -> Hashable:
    token_claims = caller.token_claims
    return token_claims and (caller.tenant.pk, token_claims.user_id or token_claims.session)


def check_end_user(tenant: Tenant, end_user: Hashable, *, adding: int = 0) -> None:
    """Refuse an end user who is past their hourly share. Otherwise count these bytes against it."""
    allowed = max(tenant.storage_mb * END_USER_SHARE, 1)
    began, stored = _add_for(end_user, 0)
    if stored > allowed * storage.MIB:
        raise RelayError(
            "quota_exceeded",
            f"One end user may store {allowed:,.0f} MiB an hour.",
            retry_after=began + HOUR - time.monotonic(),
        )
    _add_for(end_user, adding)


def _add_for(end_user: Hashable, size: int) -> tuple[float, int]:
    now = time.monotonic()
    with _lock:
        began, stored = _hours.get(end_user, (now, 0))
        _hours[end_user] = (began, stored + size) if now - began < HOUR else (now, size)
        return _hours[end_user]


def _size_of_request(prepared: PreparedRun) -> int:
    request, plan = prepared.request, prepared.plan
    size = (
        len(jsontext.encode([request.prompt, request.payload, request.history])) + 4 * BYTES_PER_ROW
    )
    size += len(jsontext.encode(prepared.output_schema)) if prepared.output_schema else 0
    return size + (plan.stored_size if plan and not plan.is_stored else 0)


def _size_of_row(row: bulk.Row) -> int:
    """This counts characters, which is cheap. The next recount of the tenant counts bytes."""
    return BYTES_PER_ROW + sum([len(value) for value in row.values() if isinstance(value, str)])
