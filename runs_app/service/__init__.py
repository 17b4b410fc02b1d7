"""The one way to start, follow, decide or cancel a run. Doors parse, call this, and encode."""

from runs_app.connected.calls import AgentCall
from runs_app.policy.decisions import Decision
from runs_app.policy.evaluation import Evaluation
from runs_app.policy.reports import Report
from runs_app.policy.samples import Sample
from runs_app.run_requests import PreparedRun, RunRequest
from runs_app.service.agents import (
    agents_with_presence,
    connect_agent,
    discover,
    online_agents,
    outcome_of,
    start_agent_call,
    unanswered_calls,
)
from runs_app.service.conversations import (
    check_not_replaced,
    open_session,
    rate,
    ratings_of,
    run_under_way,
)
from runs_app.service.deciding import (
    client_calls_of,
    counts_vote_of,
    decide,
    decide_as,
    decide_in,
    reassign_calls,
    report_on,
    stranded_calls,
    why_cannot_run,
)
from runs_app.service.erasing import erase_session, erase_tenant, erase_user
from runs_app.service.preparing import (
    find_call,
    plan_for_calls,
    prepare,
    prepare_call,
    prepare_event,
    prepare_tool_test,
)
from runs_app.service.running import (
    cancel,
    cancel_abandoned,
    follow,
    note_answer,
    note_client_gone,
    note_departure,
    start,
    warm,
)
from runs_app.service.tokens import mint
from runs_app.service.trying import backtest, check_models, try_policy
from runs_app.service.visibility import chats_of, events_of, runs_of, sessions_of

__all__ = [
    "AgentCall",
    "Decision",
    "Evaluation",
    "PreparedRun",
    "Report",
    "RunRequest",
    "Sample",
    "agents_with_presence",
    "backtest",
    "cancel",
    "cancel_abandoned",
    "chats_of",
    "check_models",
    "check_not_replaced",
    "client_calls_of",
    "connect_agent",
    "counts_vote_of",
    "decide",
    "decide_as",
    "decide_in",
    "discover",
    "erase_session",
    "erase_tenant",
    "erase_user",
    "events_of",
    "find_call",
    "follow",
    "mint",
    "note_answer",
    "note_client_gone",
    "note_departure",
    "online_agents",
    "open_session",
    "outcome_of",
    "plan_for_calls",
    "prepare",
    "prepare_call",
    "prepare_event",
    "prepare_tool_test",
    "rate",
    "ratings_of",
    "reassign_calls",
    "report_on",
    "run_under_way",
    "runs_of",
    "sessions_of",
    "start",
    "start_agent_call",
    "stranded_calls",
    "try_policy",
    "unanswered_calls",
    "warm",
    "why_cannot_run",
]
