"""Listing agents, and connecting them."""

from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from runs_app.connected.links import Wire
from runs_app.connected.switchboard import AgentConnection
from runs_app.models import Presence
from sessions_app.auth.callers import Caller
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


def agents_with_presence(agents: QuerySet[Agent]) -> QuerySet[Any]:
    """Annotate each agent with `is_online`: whether it can take an event now."""
    has_socket = Exists(Presence.objects.live().filter(agent=OuterRef("pk")))
    return agents.annotate(is_online=Q(kind=Agent.Kind.HOSTED) | Q(has_socket))


def online_agents(tenant_id: int) -> set[str]:
    online = agents_with_presence(Agent.objects.filter(tenant_id=tenant_id)).filter(is_online=True)
    return set(online.values_list("agent_id", flat=True))
