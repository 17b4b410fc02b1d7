"""Admitting requests as runs: idempotency, sessions, limits, and whether a run starts at once."""

from typing import NamedTuple

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from runs_app.budgets import Accounts, Advance, quota_exceeded
from runs_app.end_users import runs_per_minute
from runs_app.events import topics
from runs_app.journal import TranscriptVersion
from runs_app.models import Attachment, RateBucket, Run
from runs_app.models.runs import store_plans
from runs_app.run_requests import PreparedRun
from runs_app.store import agent_calls, edits, files
from runs_app.store.call_repeats import RepeatedCalls
from runs_app.store.endings import request_cancel
from runs_app.store.idempotency import KeyedRuns
from runs_app.store.new_runs import new_run
from runs_app.store.repeats import join_repeated_run
from runs_app.store.session_states import SessionState, SessionStates
from runs_app.store.sessions import title_of
from runs_app.store.storage import StorageUse
from runs_app.store.user_limits import UserRates
from sessions_app.database import bulk
from sessions_app.errors import RelayError
from sessions_app.lib.bus import PROCESS, bus
from sessions_app.models import Session
from skills_app.plans import Plan

# The database's clock is the only one that all processes share.
_NOW = (
    "date_part('epoch', clock_timestamp())"
    if bulk.ON_POSTGRES
    else "(julianday('now') - 2440587.5) * 86400"
)
_JOINED = (
    "string_agg(DISTINCT fingerprint, ',')"
    if bulk.ON_POSTGRES
    else "group_concat(DISTINCT fingerprint)"
)
# The last column has the fingerprints of runs that a request might join, so that the other requests
# need no further query.
_TENANTS = f"""
    SELECT tenant.id, coalesce(bucket.used, 0), coalesce(bucket.counted_at, 0), {_NOW}, (
        SELECT count(*) FROM runs_app_run
        WHERE status IN ('queued', 'running') AND tenant_id = tenant.id
    ), (
        SELECT {_JOINED} FROM runs_app_run
        WHERE fingerprint IS NOT NULL AND fingerprint {bulk.ANY}
            AND (has_writes OR client NOT LIKE %s OR fingerprint {bulk.ANY})
    )
    FROM sessions_app_tenant tenant
    LEFT JOIN runs_app_ratebucket bucket ON bucket.tenant_id = tenant.id
    WHERE tenant.id {bulk.ANY}
"""


class Arrival(NamedTuple):
    prepared: PreparedRun
    may_start_here: bool
    is_background: bool  # No caller waits for its answer.


class Admitted(NamedTuple):
    run: Run
    # The version of its session's transcript. It is set only if this process starts the run now.
    transcript_version: TranscriptVersion | None = None


def admit(
    arrivals: list[Arrival], accounts: Accounts, storage: StorageUse
) -> list[Admitted | Exception]:
    if not arrivals:
        return []
    admission = _Admission([each.prepared for each in arrivals], accounts, storage)
    results: list[Admitted | Exception] = []
    for arrival in arrivals:
        try:
            results.append(admission.admit(*arrival))
        except RelayError as refusal:
            results.append(refusal)
    admission.save()
    return results


class _Admission:
    """Reads what a batch of requests needs, decides on each in turn, then writes them all."""

    def __init__(
        self, prepared_runs: list[PreparedRun], accounts: Accounts, storage: StorageUse
    ) -> None:
        self._accounts, self._storage = accounts, storage
        self._states = SessionStates(prepared_runs)
        self._user_rates = UserRates(prepared_runs)
        evidence = [
            prepared.evidence
            for prepared in prepared_runs
            if prepared.evidence.fingerprint and prepared.kind != Run.CALL
        ]
        tenants = bulk.select(
            _TENANTS,
            [each.fingerprint for each in evidence],
            f"{PROCESS}%",
            [each.fingerprint for each in evidence if not each.is_parallel],
            list({prepared.caller.tenant.pk for prepared in prepared_runs}),
        )
        self._shared_fingerprints: set[str] = set()
        self._buckets: dict[int, RateBucket] = {}
        self._active: dict[int, int] = {}
        for tenant_id, used, counted_at, now, active, shared in tenants:
            self._shared_fingerprints.update(shared.split(",") if shared else ())
            self._buckets[tenant_id] = RateBucket(
                tenant_id=tenant_id, used=used, counted_at=counted_at
            )
            self._buckets[tenant_id].refill(now)
            self._active[tenant_id] = active
        self._keyed = KeyedRuns(prepared_runs)
        self._repeated_calls = RepeatedCalls(prepared_runs)
        self._runs: list[Run] = []
        self._saved = 0  # How many of the runs are stored already.
        self._plans: list[Plan] = []
        self._attachments: list[Attachment] = []
        self._sessions: dict[str, Session] = {}
        self._interrupted: list[str] = []
        self._refreshed_tokens: dict[str, dict[str, str]] = {}

    def admit(self, prepared: PreparedRun, may_start_here: bool, is_background: bool) -> Admitted:
        if earlier := self._keyed.repeated_by(prepared):
            return self._join(earlier, prepared)
        if prepared.refusal:
            if prepared.kind == Run.CALL and (repeated := self._repeated_run(prepared)):
                return self._join(repeated, prepared)
            raise prepared.refusal
        if parent := prepared.parent:
            self._save_runs()  # Its other calls may have arrived in this very commit.
            agent_calls.check_room(parent.id)
        tenant, state = prepared.catalog.tenant, self._states.of(prepared)
        edit = self._edit_in(prepared, state)
        # A connected agent's own writes cannot be confirmed, so a regeneration may not repeat them.
        may_repeat = not edit or (prepared.kind == "connected" and prepared.evidence.regenerates)
        if may_repeat and (repeated := self._repeated_run(prepared)):
            return self._join(repeated, prepared)
        if edit and edit.is_repeat:
            Run.objects.filter(pk=edit.run.pk).update(client=prepared.evidence.client)
            edit.run.session = state.session
            return self._join(edit.run, prepared)
        if state.is_busy and prepared.request.on_busy == "reject" and not edit:
            raise RelayError("session_busy", "The session is still answering an earlier message.")
        if file_ids := prepared.request.file_ids:
            files.check_owner(file_ids, state.session, prepared.request.user_id)
        if not parent:  # An agent's calls are part of an event that these limits have admitted.
            self._check_limits(prepared)
        self._storage.check(prepared)
        if not parent:
            self._count_against_rates(prepared, state)
        takes_turns = prepared.kind != Run.CALL
        is_behind = takes_turns and state.is_busy
        is_next = not is_behind and (bool(parent) or self._active[tenant.pk] < tenant.runs_at_once)
        # The queue rewinds the transcript of an edited session, when it claims its next run.
        must_rewind = takes_turns and (edit or state.session.needs_rewind)
        starts = may_start_here and is_next and not must_rewind
        run = self._add_run(prepared, state, starts)
        self._storage.add_run(prepared, run)
        self._attachments += [Attachment(file_id=id, run_id=run.id) for id in file_ids]
        run.is_background = is_background
        if starts and prepared.advance:
            self._reserve(run, prepared.advance)
        if edit:
            run.replaces, run.history = edit.run.id, run.history or edit.run.history
            self._save_runs()
            edits.apply(run)
        if state.is_busy and prepared.request.on_busy == "interrupt":
            self._interrupted.append(state.session.id)
        state.is_busy, state.last_run_id = state.is_busy or takes_turns, run.id
        self._active[tenant.pk] += 1
        return Admitted(run, transcript_version=state.transcript_version if starts else None)

    def save(self) -> None:
        # Buckets are saved after a refusal too, so that they refill even if the clock went back.
        buckets = [bulk.row(bucket) for bucket in self._buckets.values()]
        bulk.insert(RateBucket, buckets, or_set=("used", "counted_at"))
        self._user_rates.save()
        self._save_runs()
        files.attach(self._attachments)
        for run_id, tokens in self._refreshed_tokens.items():
            # A run that has ended has no tokens, and must not get any back.
            with_calls = Run.objects.filter(Q(pk=run_id) | Q(parent=run_id))
            with_calls.filter(user_tokens__isnull=False).update(user_tokens=tokens)
        if self._interrupted:
            under_way = Q(status="running") | Q(status="queued", awaited_account__gt="")
            under_way &= ~Q(kind=Run.CALL)
            for run in Run.objects.filter(under_way, session_id__in=self._interrupted):
                request_cancel(run)
        if any(run.status == "queued" for run in self._runs):
            bus.publish_on_commit(topics.QUEUE)

    def _reserve(self, run: Run, advance: Advance) -> None:
        """With little budget left, the first model call makes its own, exact reservation."""
        if self._accounts.has_plenty(run.tenant_id, advance.reservation):
            run.reserved = self._accounts.reserve(run.tenant_id, advance.reservation)
            run.open_call = advance.call

    def _save_runs(self) -> None:
        bulk.insert(
            Session,
            [bulk.row(each) for each in self._sessions.values()],
            or_set=("user_id", "title", "updated_at"),
        )
        store_plans(self._plans)
        bulk.insert(Run, [bulk.row(run) for run in self._runs[self._saved :]])
        self._sessions, self._plans, self._saved = {}, [], len(self._runs)

    def _join(self, run: Run, prepared: PreparedRun) -> Admitted:
        """A repeat's tokens replace the run's, so that a run that waits can get fresh ones."""
        if tokens := prepared.request.user_tokens:
            self._refreshed_tokens[run.id] = tokens
        return Admitted(run)

    def _repeated_run(self, prepared: PreparedRun) -> Run | None:
        evidence = prepared.evidence
        if not evidence.fingerprint or (
            prepared.request.idempotency_key and not evidence.regenerates
        ):
            return None
        if prepared.kind == Run.CALL:
            return self._repeated_calls.join(prepared)
        for twin in self._runs:
            if twin.fingerprint == evidence.fingerprint and (
                evidence.message_id or evidence.retries_after(twin.client_retries)
            ):
                twin.client = evidence.client
                return twin
        names_run = evidence.regenerates and evidence.message_id.startswith("run_")
        is_possible = names_run or evidence.fingerprint in self._shared_fingerprints
        return join_repeated_run(prepared) if is_possible else None

    def _edit_in(self, prepared: PreparedRun, state: SessionState) -> edits.Edit | None:
        request = prepared.request
        if not (request.replaces or (request.replaces_message and state.last_run_id)):
            return None
        self._save_runs()  # The run that it names may have arrived in this very commit.
        return edits.find(prepared, state.session.id)

    def _check_limits(self, prepared: PreparedRun) -> None:
        tenant = prepared.catalog.tenant
        if prepared.reservation and (
            account := self._accounts.exhausted(tenant.pk, prepared.reservation)
        ):
            raise quota_exceeded(account)
        if self._active[tenant.pk] >= tenant.runs_at_once + settings.RELAY_MAX_QUEUED_RUNS:
            raise RelayError("rate_limited", "The tenant's queue of runs is full.", retry_after=1)

    def _count_against_rates(self, prepared: PreparedRun, state: SessionState) -> None:
        """A request that either limit refuses is counted against neither."""
        tenant = prepared.catalog.tenant
        bucket = self._buckets[tenant.pk]
        users = self._user_rates.check(prepared, state.session, now=bucket.counted_at)
        if wait := bucket.seconds_until_free(tenant.runs_per_minute):
            message = f"This tenant may start {tenant.runs_per_minute} runs a minute."
            raise RelayError("rate_limited", message, retry_after=wait)
        bucket.take(tenant.runs_per_minute)
        if users and (limit := runs_per_minute(prepared.caller)):
            users.take(limit)

    def _add_run(self, prepared: PreparedRun, state: SessionState, starts: bool) -> Run:
        request, caller, session = prepared.request, prepared.caller, state.session
        session.tenant_id, session.user_id = caller.tenant.pk, session.user_id or request.user_id
        if prepared.kind != Run.CALL:
            session.title = session.title or title_of(request.parts, request.history)
        session.updated_at = timezone.now()
        self._sessions[session.id] = session
        self._states.add(state)
        self._keyed.add(run := new_run(prepared, state, starts=starts))
        self._runs.append(run)
        self._plans += [prepared.plan] if prepared.plan else []
        return run
