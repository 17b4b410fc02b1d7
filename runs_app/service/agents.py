"""Listing agents, connecting them, and making the tool calls that they ask for."""

from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from runs_app.connected import calls as agent_calls
from runs_app.connected.calls import AgentCall
from runs_app.connected.links import Wire
from runs_app.connected.switchboard import AgentConnection
from runs_app.events.calls import CallState
from runs_app.models import Presence
from runs_app.service.running import start
from sessions_app.auth.callers import Caller
from sessions_app.database import retry_db, retry_while_unavailable
from sessions_app.lib.jsontext import Json
from skills_app.catalog import catalog_of
from skills_app.models import Agent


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


def connect_agent(agent: Agent, wire: Wire) -> AgentConnection:
    return AgentConnection(agent, wire)


async def start_agent_call(
    agent: Agent, run_id: str, call_id: str, tool: str, input: Json
) -> AgentCall:
    """Make a tool call for one of the agent's open events, or join the one with this `call_id`."""
    address = (agent.tenant_id, agent.agent_id)
    prepared = await retry_db(agent_calls.prepare, address, run_id, call_id, tool, input)
    run = await retry_while_unavailable(start, prepared)
    seq = prepared.parent.seq if prepared.parent and not run.is_final else None
    return AgentCall(call_id, run.id, run_id, seq)


async def unanswered_calls(agent: Agent) -> list[AgentCall]:
    return await retry_db(agent_calls.unanswered, (agent.tenant_id, agent.agent_id))


async def outcome_of(call: AgentCall) -> CallState | None:
    return await agent_calls.outcome_of(call)


def agents_with_presence(agents: QuerySet[Agent]) -> QuerySet[Any]:
    """Annotate each agent with `is_online`: whether it can take an event now."""
    has_socket = Exists(Presence.objects.live().filter(agent=OuterRef("pk")))
    return agents.annotate(is_online=Q(kind=Agent.Kind.HOSTED) | Q(has_socket))


def online_agents(tenant_id: int) -> set[str]:
    online = agents_with_presence(Agent.objects.filter(tenant_id=tenant_id)).filter(is_online=True)
    return set(online.values_list("agent_id", flat=True))
