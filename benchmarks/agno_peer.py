"""Agno AgentOS doing the benchmark's job: stored sessions, full history and one HTTP tool.

    python -m benchmarks.agno_peer PORT MODEL_URL DATABASE

It runs in Agno's own environment. DATABASE is a postgres:// URL or the path of a SQLite file.
"""

import functools
import sys

import aiohttp
import uvicorn
from agno.agent import Agent
from agno.db.postgres import AsyncPostgresDb
from agno.db.sqlite import AsyncSqliteDb
from agno.models.anthropic import Claude
from agno.os import AgentOS

port, model_url, database = sys.argv[1:]


@functools.cache
def bank() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(model_url)


async def call_bank(method: str, path: str) -> str:
    """Call the bank's API."""
    async with bank().request(method, path) as response:
        return await response.text()


def storage() -> AsyncPostgresDb | AsyncSqliteDb:
    if database.startswith("postgres://"):
        return AsyncPostgresDb(db_url=database.replace("postgres", "postgresql+psycopg_async", 1))
    return AsyncSqliteDb(db_file=database)


agent = Agent(
    id="bench",
    model=Claude(id="claude-sonnet-4-6", api_key="none", client_params={"base_url": model_url}),
    db=storage(),
    instructions="You are a bank's assistant.",
    tools=[call_bank],
    add_history_to_context=True,
    num_history_runs=1000,
    telemetry=False,
)
app = AgentOS(agents=[agent], telemetry=False).get_app()
uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning")
