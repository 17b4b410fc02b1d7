"""The one way to start, follow, decide or cancel a run. Doors parse, call this, and encode."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

import msgspec
from cachetools import LRUCache
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from runs_app import call_requests
from runs_app.connected.links import Wire
from runs_app.connected.switchboard import AgentConnection
from runs_app.end_users import UserRateLimited
from runs_app.engine import round_trip
from runs_app.engine.execution import draining
from runs_app.engine.worker import worker
from runs_app.envelopes import Envelope
from runs_app.events.calls import CallState
from runs_app.events.follow import Follower, Reader
from runs_app.models import Approval, Backtest, Feedback, Need, Presence, Run, ToolCall
from runs_app.models.calls import CLIENT_RESULT
from runs_app.policy import decisions, reports, reviewers
from runs_app.policy.backtest import jobs
from runs_app.policy.decisions import Decision
from runs_app.policy.evaluation import Evaluation
from runs_app.policy.reports import Report
from runs_app.policy.samples import Sample, evaluate_sample
from runs_app.policy.tool_policy import ToolPolicy
from runs_app.providers.base import Model
from runs_app.repeats import DISCONNECT_SECONDS, EqualRequestWaiting
from runs_app.run_requests import PreparedRun, RunRequest, prepare_run
from runs_app.store import edits, endings, erasure, feedback, repeats, sessions, user_limits
from runs_app.store.admission import Arrival
from runs_app.store.call_repeats import Departure
from runs_app.store.erasure import Erasure
from runs_app.store.locks import lock_tenants
from runs_app.store.writer import writer
from runs_app.tracing import context as tracing
from sessions_app.auth.callers import Caller
from sessions_app.auth.client_tokens import TokenClaims, seal
from sessions_app.database import retry_while_unavailable
from sessions_app.errors import RelayError, invalid, not_found
from sessions_app.lib.ids import new_id
from sessions_app.lib.jsontext import Json
from sessions_app.models import Session, Tenant
from sessions_app.models.keys import digest_of
from sessions_app.parts import Part, TextPart
from sessions_app.tenants import OPERATOR, revoke_key
from skills_app.catalog import catalog_of, present_catalog
from skills_app.context.base import Question
from skills_app.context.resolver import resolve
from skills_app.models import Agent
from skills_app.plans import Plan, plan_of
from skills_app.tools.base import ToolSpec

# The tenants and end users that are past a rate limit, with until when and why. With this, a flood
# of requests is refused without a transaction.
_refused: LRUCache[tuple[object, ...], tuple[float, str]] = LRUCache(10_000)


# Starting and following


def prepare(caller: Caller, request: RunRequest) -> PreparedRun:
    """Check a request, and choose its skills and model. This writes nothing."""
    has_chosen = bool(request.skills)
    if caller.token_claims:
        request = _confined(request, caller.token_claims)
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    try:
        chosen = request if has_chosen else _with_default_skills(caller, request)
        # The request stays as it was sent, so that a retry matches it after the default changes.
        return replace(prepare_run(caller, chosen, catalog), request=request)
    except RelayError as refusal:
        if request.idempotency_key:  # It may repeat a request that was valid when first sent.
            return PreparedRun(caller, request, catalog, "", refusal=refusal)
        raise


def _with_default_skills(caller: Caller, request: RunRequest) -> RunRequest:
    """Of the session's default skills, a client token gets only those that it was minted for."""
    skills = [] if request.agent else sessions.default_skills(caller, request.session)
    if caller.token_claims:
        skills = [name for name in skills if name in caller.token_claims.skills]
    return replace(request, skills=skills) if skills else request


def plan_for_calls(caller: Caller, skill: str) -> Plan:
    """The tools that the caller may call in this skill."""
    if caller.token_claims:
        _confined(RunRequest([], skills=[skill]), caller.token_claims)
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    return catalog.plan(catalog.skills_for(caller, [skill]))


def prepare_call(caller: Caller, asker: RunRequest, tool: str, input: Json) -> PreparedRun:
    """Check one tool call from outside. `asker` names one skill, and says who the call is for."""
    request = call_requests.asking_for(_in_own_session(caller, asker), tool, input)
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    try:
        plan = catalog.plan(catalog.skills_for(caller, request.skills))
        return call_requests.prepare_call(caller, request, catalog, plan)
    except RelayError as refusal:
        if request.idempotency_key:  # It may repeat a request that was valid when first sent.
            return PreparedRun(caller, request, catalog, Run.CALL, refusal=refusal)
        raise


def find_call(caller: Caller, asker: RunRequest, run_id: str) -> tuple[Run, CallState] | None:
    """A call that this caller made, for the same user and in the same session and skill."""
    own = _in_own_session(caller, asker)
    runs = runs_of(caller).filter(Run.NEEDS_CALL_SCOPE, key=caller.key_id, is_erased=False)
    runs = runs.filter(session__name=own.session, skill=own.skills[0].partition("@")[0])
    runs = runs.filter(user_id=own.user_id) if own.user_id else runs
    if not (run := runs.filter(pk=run_id).defer(*Run.REQUEST).first()):
        return None
    state = CallState(run.pk)
    state.read([(str(each.seq), each.data) for each in run.events.order_by("seq")])
    return find_call(caller, asker, state.same_as) if state.same_as else (run, state)


def _in_own_session(caller: Caller, asker: RunRequest) -> RunRequest:
    if caller.token_claims:
        return _confined(asker, caller.token_claims)
    session = asker.session or call_requests.default_session(caller, asker.user_id)
    return replace(asker, session=session)


def prepare_tool_test(caller: Caller, request: RunRequest) -> PreparedRun:
    """A call of a tool that may be in no skill. The payload has the `tool` and its `input`."""
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    if not (tool := catalog.tools.get(request.payload["tool"])):
        raise not_found("tool", request.payload["tool"])
    plan = plan_of(caller.tenant.pk, [], [tool.spec])
    return PreparedRun(caller, request, catalog, Run.CALL, plan)


async def start(
    prepared: PreparedRun, *carriers: tracing.Carrier, in_background: bool = False
) -> Run:
    """Store the run, and begin it in this process unless it must wait its turn in the queue.

    The run continues the trace of the first of the `carriers` that names one.
    """
    if draining.is_set() and not in_background:
        raise RelayError("unavailable", "This process is stopping. Try again.", retry_after=1)
    tenant = (prepared.catalog.tenant.pk, prepared.catalog.tenant.revision)
    request, caller = prepared.request, prepared.caller
    user = (*tenant, caller.app.pk, not caller.token_claims, request.user_id or (request.session,))
    until, why = max(_refused.get(each, (0, "")) for each in (tenant, user))
    if (wait := until - time.monotonic()) > 0 and not request.idempotency_key:
        raise RelayError("rate_limited", why, retry_after=wait)
    if trace := prepared.trace or tracing.begin(caller, *carriers):
        prepared = replace(prepared, trace=trace)
    try:
        arrival = Arrival(prepared, not draining.is_set(), in_background)
        run, transcript_version = await writer.write(arrival)
    except EqualRequestWaiting:
        await asyncio.sleep(DISCONNECT_SECONDS)
        evidence = replace(prepared.evidence, has_waited=True)
        return await start(replace(prepared, evidence=evidence), in_background=in_background)
    except RelayError as error:
        if error.code == "rate_limited" and error.retry_after:
            who = user if isinstance(error, UserRateLimited) else tenant
            _refused[who] = (time.monotonic() + error.retry_after, error.message)
        raise
    if transcript_version:
        worker.launch(run, prepared, transcript_version)
    return run


def follow(run_id: str, cursor: str = "", *, live_text: bool = True) -> Follower:
    """Enter the result at once, then iterate over it for the run's events after the cursor."""
    execution = worker.executions.get(run_id)
    has_no_events = execution is not None and execution.run.seq == 0
    return Follower(run_id, Reader(cursor), behind=not has_no_events, live_text=live_text)


async def warm(prepared: PreparedRun) -> None:
    """Load what the request's first turn would wait for: the provider's client and the context."""
    if prepared.plan and prepared.model:
        await prepared.model.provider.warm()
        await resolve(Question(prepared.catalog, prepared.plan, prepared.request.user_id, []))


# Cancelling


@transaction.atomic
def cancel(tenant_id: int, run_id: str, *, unless_paused: bool = False) -> None:
    lock_tenants(tenant_id)
    run = Run.objects.filter(tenant_id=tenant_id, pk=run_id).first()
    if run is None or run.is_final or (unless_paused and run.approvals.exists()):
        return
    if run.status == "running":
        endings.request_cancel(run)
    else:
        endings.end(run)


def note_answer(run_id: str, *, is_sent: bool) -> None:
    """Once a run's answer has gone out, an equal request is a new message and not a retry."""
    runs = Run.objects.filter(pk=run_id).exclude(fingerprint=None)
    runs.update(answered_at=timezone.now() if is_sent else None)


async def note_departure(
    tenant_id: int, run_id: str, client: str, got: Literal["outcome", "run", "nothing"]
) -> None:
    """Record what the client of a call from outside got, when it stops waiting."""
    await retry_while_unavailable(writer.write, Departure(tenant_id, run_id, client, got))


def note_client_gone(run_id: str, client: str) -> None:
    """The client got no answer, so every process may now take an equal request for its retry."""
    Run.objects.filter(pk=run_id, client=client).update(client="")


@transaction.atomic
def cancel_abandoned(tenant_id: int, run_id: str, *, unless_acted: bool) -> None:
    """Cancel a run whose client has left, unless it asked for approval or a retry has joined it.

    With `unless_acted`, a run that has begun to write goes on, so that a retry gets its answer.
    """
    lock_tenants(tenant_id)
    runs = Run.objects.filter(pk=run_id, client="")
    if (runs.exclude(repeats.MAY_HAVE_WRITTEN) if unless_acted else runs).exists():
        cancel(tenant_id, run_id, unless_paused=True)


# Deciding


def decide(tenant: Tenant, run_id: str, decision: Decision) -> Approval:
    """Decide as a signed-in reviewer. `decide_as` is for API keys and client tokens."""
    return decisions.decide(tenant, run_id, decision)


def decide_as(caller: Caller, run_id: str, decision: Decision) -> None:
    """Only a caller that may send messages to the run's session can answer for its end user."""
    if caller.token_claims or decision.need != Need.REVIEW:
        own = runs_of(caller).filter(pk=run_id, app=caller.app)
        if not own.exists():
            raise not_found("run", run_id)
    if caller.token_claims and decision.input is not None:
        # It would let an end user call the tool with anything at all.
        raise RelayError("forbidden", "A client token may approve a call, but not change it.")
    decide(caller.tenant, run_id, decision)


def decide_in(
    caller: Caller, session: Session, answers: list[tuple[Decision, int]]
) -> tuple[Run, str]:
    """Answer requests in a session. Returns their run, and the cursor from before they were made.

    A call can be announced more than once. Each decision comes with the number, from 0, of the
    `tool_awaiting_approval` event that it answers, and holds only for that need and that input.
    """
    call_ids = {decision.tool_call_id for decision, _ in answers}
    run = session.runs.get(pk=_run_that_asked(session, call_ids))
    requests = defaultdict(list)
    for event in run.events.filter(type="tool_awaiting_approval").order_by("seq"):
        requests[event.data["tool_call_id"]].append(event)
    # A reader that begins at the cursor must be able to number each waiting call's requests.
    waiting = run.calls.filter(state="waiting").values_list("pk", flat=True)
    # After a client's results, it must also learn of every other call that still waits.
    has_results = any(decision.result for decision, _ in answers)
    replayed = call_ids | {id for id in waiting if len(requests[id]) > (0 if has_results else 1)}
    to_store = []
    for decision, number in answers:
        if number >= len(requests[decision.tool_call_id]):
            raise not_found("approval", decision.tool_call_id)
        request = requests[decision.tool_call_id][number].data
        need, digest = request.get("needs", [Need.REVIEW])[0], Approval.digest_of(request["input"])
        caller.require("approve" if need == Need.REVIEW else "chat")
        to_store.append(replace(decision, need=Need(need), input_digest=digest))
    decisions.decide_all(session.tenant, run.pk, to_store)
    return session.runs.get(pk=run.pk), str(min(requests[id][0].seq for id in replayed) - 1)


def client_calls_of(caller: Caller, call_ids: Collection[str]) -> list[Approval]:
    """Of the calls with these ids, those of client tools that the caller may answer."""
    waits = Approval.objects.filter(pk__in=call_ids, requirements=CLIENT_RESULT)
    own = runs_of(caller).filter(pk=OuterRef("run"), app=caller.app, is_erased=False)
    waits = waits.filter(Exists(own)).select_related("run__session")
    return list(waits.defer(*(f"run__{name}" for name in Run.REQUEST)))


def _run_that_asked(session: Session, call_ids: set[str | None]) -> str:
    approvals = Approval.objects.filter(run__session=session, run__is_erased=False, pk__in=call_ids)
    run_ids = dict(approvals.values_list("pk", "run_id"))
    if missing := call_ids - run_ids.keys():
        raise not_found("approval", missing.pop())
    if len(set(run_ids.values())) > 1:
        raise invalid("messages", "One message answers calls of several runs.")
    return run_ids.popitem()[1]


def why_cannot_run(approval: Approval) -> str:
    """Why the waiting call would be refused even if it were approved, or "" if it would not."""
    if not (tool := present_catalog(approval.tenant_id).tools.get(approval.name)):
        return "This call can no longer run, because its tool is gone."
    if approval.call.target != ToolPolicy(tool.spec, tool, approval.tenant_id).target:
        return "This call can no longer run, because its tool's address has changed."
    return ""


def report_on(call: ToolCall, *, is_live: bool = False, as_of: datetime | None = None) -> Report:
    return reports.report_on(call, is_live=is_live, as_of=as_of)


def counts_vote_of(approval: Approval, user_id: int | None) -> bool:
    return reports.counts_vote_of(approval, user_id)


def stranded_calls(tenant: Tenant) -> list[reviewers.Stranded]:
    """The waiting calls, by tool, whose named reviewers can no longer decide."""
    return reviewers.stranded(tenant)


def reassign_calls(tenant: Tenant, tool: str, user_ids: Collection[int], *, actor: str) -> int:
    return reviewers.reassign(tenant, tool, user_ids, actor=actor)


def try_policy(spec: ToolSpec, sample: Sample) -> Evaluation:
    """What the tool's policy decides for a made-up call. Call it in a view."""
    return evaluate_sample(spec, sample)


async def backtest(tenant_id: int, specs: list[ToolSpec], last: int, *, wait: bool) -> Backtest:
    """Try these tools' policies on their last stored calls. `wait` waits for the result."""
    return await jobs.start(tenant_id, specs, last, wait=wait)


# Sessions, and what a caller may see


def open_session(
    caller: Caller,
    name: str,
    user_id: str,
    *,
    title: str | None = None,
    skills: list[str] | None = None,
    must_exist: bool = False,
) -> tuple[Session, bool]:
    """Returns the app's session of this name, changed as asked, and whether it is new."""
    if skills:
        caller.app.note("has_session_skills")
    with transaction.atomic():
        lock_tenants(caller.tenant.pk)
        if must_exist:
            if not (stored := sessions_of(caller).filter(name=name).first()):
                raise not_found("session", name)
            user_id = stored.user_id
        session, is_new = sessions.get_or_create(caller, name, user_id)
        if title is not None or skills is not None:
            sessions.change(session, title, skills)
    return session, is_new


def sessions_of(caller: Caller) -> QuerySet[Session]:
    # With `name__isnull=False`, SQLite would scan the index of names and not use that of users.
    own = Session.objects.filter(app=caller.app).exclude(name=None)
    if not (token := caller.token_claims):
        return own
    own = own.filter(user_id=token.user_id)
    return own if token.all_sessions else own.filter(name=token.session)


def runs_of(caller: Caller, *, as_owner: bool = False) -> QuerySet[Run]:
    """The runs that the caller may read or, as their owner, also follow and cancel."""
    runs = Run.objects.filter(tenant=caller.tenant)
    if caller.token_claims:  # Filter by id, or SQLite scans all of the tenant's runs.
        runs = runs.filter(pk__in=Run.objects.filter(session__in=sessions_of(caller)))
    if "manage" in caller.scopes:
        return runs
    visible = Q(pk__in=[])
    if "chat" in caller.scopes:
        visible |= Q(app=caller.app)
    if "call" in caller.scopes:
        visible |= Q(Run.NEEDS_CALL_SCOPE, app=caller.app)
    if "approve" in caller.scopes and not as_owner:
        # A run shows all its calls, so it is hidden if any of them is for named reviewers.
        approvals = Approval.objects.filter(run=OuterRef("pk"))
        visible |= Q(
            Exists(approvals.filter(is_for_reviewers=True)),
            ~Exists(approvals.exclude(reviewers="")),
        )
    return runs.filter(visible)


def check_not_replaced(caller: Caller, run_id: str) -> None:
    if run := runs_of(caller).filter(pk=run_id).exclude(replaced_by="").first():
        raise edits.already_replaced(run)


def run_under_way(session: Session) -> Run | None:
    """The newest of the session's runs that have not ended."""
    turns = session.runs.filter(replaced_by="").exclude(kind=Run.CALL)
    return turns.exclude(status__in=Run.FINAL).order_by("id").last()


# Feedback


def rate(caller: Caller, run: Run, rating: int, comment: str) -> Feedback:
    return feedback.save(caller.tenant, run, rating, comment)


def ratings_of(tenant_id: int, skill: str = "") -> list[feedback.Ratings]:
    return feedback.ratings_of(tenant_id, skill)


# Client tokens


def mint(
    caller: Caller,
    request: RunRequest,
    scopes: list[str],
    seconds: int,
    *,
    all_sessions: bool = False,
) -> tuple[str, TokenClaims]:
    """Make a client token for what the caller could ask itself, and open its session."""
    for scope in scopes:
        caller.require(scope)
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    if all_sessions and not request.user_id:
        raise invalid(
            "user_id", "A token with all_sessions needs the user whose sessions they are."
        )
    chosen = request if request.skills else _with_default_skills(caller, request)
    if "chat" in scopes or request.agent:
        plan = prepare_run(caller, chosen, catalog).plan
    else:  # Its bearer needs no model.
        plan = catalog.plan(catalog.skills_for(caller, chosen.skills))
    token_claims = TokenClaims(
        key_digest=caller.key_digest,
        expires_at=round(time.time()) + seconds,
        scopes=frozenset(scopes),
        session=request.session or new_id("ses"),
        user_id=request.user_id,
        skills=tuple(dict.fromkeys(request.skills or plan.skills))
        if plan and not request.agent
        else (),
        agent=request.agent,
        model=request.model,
        claims=request.claims,
        user_tokens=request.user_tokens,
        all_sessions=all_sessions,
    )
    seal(token_claims)  # This refuses a token that is too long before its session is opened.
    caller.app.note("has_minted_tokens")
    if request.session or not all_sessions:  # Each token would add an empty chat to the list.
        session, _ = open_session(caller, token_claims.session, request.user_id)
        token_claims = msgspec.structs.replace(token_claims, user_id=session.user_id)
    return seal(token_claims), token_claims


def _confined(request: RunRequest, token_claims: TokenClaims) -> RunRequest:
    """The token fills in what is left out, and anything else that is asked for is refused."""
    fixed = {name: getattr(token_claims, name) for name in ("session", "user_id", "agent", "model")}
    if token_claims.all_sessions and request.session:  # Admission checks whose session it is.
        fixed["session"] = request.session
    for name, value in fixed.items():
        if getattr(request, name) not in (None, "", value):
            raise RelayError("forbidden", f"This client token is not for that {name}.")
    if others := set(request.skills).difference(token_claims.skills):
        raise RelayError("forbidden", f"This client token is not for the skill {min(others)}.")
    # These are refused even if they are equal, or the answer would confirm a guess.
    if request.claims or request.user_tokens:
        raise RelayError("forbidden", "A client token's claims and user_tokens cannot be changed.")
    fixed |= {"claims": token_claims.claims, "user_tokens": token_claims.user_tokens}
    # Keys are the app's, so a browser could otherwise take one that another session is to use.
    key = request.idempotency_key and digest_of(
        repr((fixed["session"], token_claims.user_id, request.idempotency_key))
    )
    return replace(
        request, **fixed, skills=request.skills or list(token_claims.skills), idempotency_key=key
    )


# Agents


def discover(caller: Caller) -> list[Json]:
    agents = catalog_of(caller.tenant.pk, caller.tenant.revision).agents
    online = online_agents(caller.tenant.pk)
    return [
        {
            "agent_id": agent_id,
            "name": agent.name or agent_id,
            "description": agent.description,
            "online": agent_id in online,
        }
        for agent_id, agent in agents.items()
        if agent.allows(caller.app)
    ]


def prepare_event(
    caller: Caller,
    agent_id: str,
    envelope: Envelope,
    client_id: str | None,
    files: list[Part],
    **options: Any,
) -> PreparedRun:
    """`options` holds any of `user_id`, `claims`, `user_tokens`, `output_schema` and `replaces`."""
    text = [] if files and envelope.is_blank else [TextPart(envelope.prompt_and_context()[0])]
    request = RunRequest(
        parts=[*files, *text],
        session=envelope.session_name(agent_id, caller.app.name),
        agent=agent_id,
        payload=envelope.for_storage(),
        idempotency_key=client_id and f"client_id:{client_id}",
        **options,
    )
    return prepare(caller, request)


def events_of(caller: Caller) -> QuerySet[Run]:
    """The app's runs that went to an agent, and whose content has not been erased."""
    runs = Run.objects.filter(tenant=caller.tenant, app=caller.app, is_erased=False)
    return runs.exclude(agent="").select_related("session")


def connect_agent(agent: Agent, wire: Wire) -> AgentConnection:
    return AgentConnection(agent, wire)


def agents_with_presence(agents: QuerySet[Agent]) -> QuerySet[Any]:
    """Annotate each agent with `is_online`: whether it can take an event now."""
    has_socket = Exists(Presence.objects.live().filter(agent=OuterRef("pk")))
    return agents.annotate(is_online=Q(kind=Agent.Kind.HOSTED) | Q(has_socket))


def online_agents(tenant_id: int) -> set[str]:
    online = agents_with_presence(Agent.objects.filter(tenant_id=tenant_id)).filter(is_online=True)
    return set(online.values_list("agent_id", flat=True))


# Erasing


def erase_session(session: Session) -> Erasure:
    return erasure.begin(session.tenant_id, Session.objects.filter(pk=session.pk))


def erase_user(tenant: Tenant, user_id: str) -> Erasure:
    tenant.profiles.filter(user_id=user_id).delete()
    begun = erasure.begin(tenant.pk, tenant.sessions.filter(user_id=user_id).exclude(user_id=""))
    # The user's runs have been stopped by now, so nothing more is counted for them.
    user_limits.erase_counts(tenant.pk, user_id)
    erasure.erase_files_of(tenant, user_id)
    return begun


def erase_tenant(tenant: Tenant, *, actor: str = OPERATOR) -> None:
    """Revoke the tenant's keys and erase its content. If this is cut off, call it again."""
    for key in tenant.apikeys.filter(revoked_at=None):
        revoke_key(key, actor=OPERATOR)
    erasure.erase_everything(tenant)
    tenant.changes.create(actor=actor, action="deleted", kind="tenant", name=str(tenant))


# Testing models


async def check_models(models: list[Model], seconds: float = round_trip.TEST_SECONDS) -> Json:
    """Test each model. The result at the top is the first failure, or else the first result."""
    results = await asyncio.gather(*(round_trip.check(model, seconds) for model in models))
    return {**min(results, key=lambda result: result["ok"]), "results": results}
