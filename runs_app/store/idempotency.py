"""Finding the run that was started with a request's Idempotency-Key."""

from django.utils import timezone

from runs_app.models import Run
from runs_app.run_requests import PreparedRun
from runs_app.store.repeats import IDEMPOTENCY_WINDOW, erased_key
from sessions_app.errors import RelayError


class KeyedRuns:
    """The runs that have the keys of a batch of requests. A batch without keys costs no query."""

    def __init__(self, prepared_runs: list[PreparedRun]) -> None:
        self._runs: dict[tuple[int, str | None], Run] = {}
        if keys := [key for each in prepared_runs if (key := each.request.idempotency_key)]:
            runs = Run.objects.filter(
                app_id__in={each.caller.app.pk for each in prepared_runs},
                idempotency_key__in=[*keys, *map(erased_key, keys)],
            )
            for run in runs.select_related("session"):
                self.add(run)

    def add(self, run: Run) -> None:
        if run.idempotency_key:
            self._runs[run.app_id, run.idempotency_key] = run

    def repeated_by(self, prepared: PreparedRun) -> Run | None:
        """Raises RelayError if the key was used for another request, or its run was erased."""
        if not (key := prepared.request.idempotency_key):
            return None
        app_id = prepared.caller.app.pk
        if not (run := self._runs.get((app_id, key)) or self._runs.get((app_id, erased_key(key)))):
            return None
        # An agent's `call_id` holds for as long as its event, which may wait for days.
        now = timezone.now()
        # A call may wait for a person for days, and its agent repeats it to get the outcome.
        since = (run.finished_at or now) if run.kind == Run.CALL else run.created_at
        if prepared.parent or now - since < IDEMPOTENCY_WINDOW:
            if run.is_erased:
                message = (
                    f"The run {run.id} of this Idempotency-Key was erased. It is not run again."
                )
                raise RelayError("idempotency_conflict", message)
            if not prepared.request.matches(run.request_digest):
                name = "call_id" if prepared.parent else "Idempotency-Key"
                message = f"This {name} was used with a different request."
                raise RelayError("idempotency_conflict", message)
            if run.status != "failed" or run.may_have_acted:
                return run
        # The key has expired, or its run failed before it did anything, so it can be used again.
        Run.objects.filter(pk=run.pk).update(idempotency_key=None)
        del self._runs[app_id, run.idempotency_key]
        return None
