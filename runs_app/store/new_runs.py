"""The row of a run that has just been admitted."""

from runs_app.journal import new_fencing_token
from runs_app.models import Run
from runs_app.providers.base import MAX_COUNT
from runs_app.run_requests import PreparedRun
from runs_app.store.session_states import SessionState
from sessions_app.lib.bus import PROCESS
from sessions_app.lib.ids import new_id
from sessions_app.parts import text_of


def new_run(prepared: PreparedRun, state: SessionState, *, starts: bool) -> Run:
    """With `starts`, it belongs to this process. Otherwise it is queued."""
    request, caller, session = prepared.request, prepared.caller, state.session
    now, parent = session.updated_at, prepared.parent
    return Run(
        id=new_id("run", after=state.last_run_id),
        tenant_id=caller.tenant.pk,
        app_id=caller.app.pk,
        key_id=caller.key_id,
        session=session,
        user_id=session.user_id,
        has_client_token=parent.has_client_token if parent else bool(caller.token_claims),
        parent_id=parent.id if parent else None,
        kind=prepared.kind,
        plan_id=prepared.plan.id if prepared.plan else None,
        skill=next(iter(prepared.plan.skills), "") if prepared.plan else "",
        agent=request.agent,
        model=prepared.model.name if prepared.model else "",
        prompt=text_of(request.parts),
        prompt_parts=None if isinstance(request.prompt, str) else request.prompt,
        payload=request.payload,
        history=request.history,
        output_schema=prepared.output_schema,
        claims=request.claims or None,
        user_tokens=request.user_tokens or None,
        tokens_left=request.max_tokens and min(request.max_tokens, MAX_COUNT),
        message_key=request.message_key,
        idempotency_key=request.idempotency_key,
        request_digest=request.digest() if request.idempotency_key else "",
        fingerprint=prepared.evidence.fingerprint or None,
        client=prepared.evidence.client,
        client_name=prepared.client_name,
        client_retries=prepared.evidence.retries,
        trace=prepared.trace,
        created_at=now,
        status="running" if starts else "queued",
        started_at=now if starts else None,
        process=PROCESS if starts else "",
        fencing_token=new_fencing_token(),
    )
