"""Python tools, as an operator would write them, for the shared test servers."""

import asyncio
from datetime import date

import httpx

from skills_app.tools.python import Call, ToolError, tool


@tool(read_only=True)
def divide(dividend: float, divisor: float = 2) -> float:
    """Divides one number by another."""
    if divisor == 0:
        raise ToolError("Nothing can be divided by zero.")
    return dividend / divisor


@tool
async def book_room(call: Call, day: date) -> dict:
    """Books a room."""
    return {"weekday": day.strftime("%A"), "day": day, "for": call.tenant.slug}


@tool(read_only=True)
def crash() -> None:
    """Fails as a bug would."""
    raise RuntimeError("cannot connect with password hunter2")


@tool(read_only=True, timeout_s=0.2)
async def dawdle() -> None:
    """Never returns."""
    await asyncio.Event().wait()


@tool(read_only=True, tenants=["head-office"])
def read_payroll() -> None:
    """Is for one tenant only."""


@tool(read_only=True)
def narrow(query: dict) -> int:
    """Changes its argument."""
    query["filters"].append("added")
    return len(query["filters"])


@tool(read_only=True)
def fetch_blocking(url: str) -> int:
    """Holds its thread until the URL has answered."""
    return httpx.get(url, trust_env=False, verify=False, timeout=30).status_code


class BareError(ToolError):
    def __init__(self):
        pass


@tool(read_only=True)
async def misbehave(how: str) -> object:
    """Ends in one of the ways that no tool should."""
    loop: list = []
    loop.append(loop)
    odd = {"loop": loop, "number": 10**5000, "text": {"\ud800": "\0"}, "object": {1: object()}}
    odd["debt"] = 1 - 10**4300
    kind, _, name = how.partition(" ")
    if kind == "raise":
        raise {"exit": SystemExit, "cancel": asyncio.CancelledError, "bare": BareError}[name]
    if kind == "fail":
        raise ToolError("It failed.", detail=odd[name])
    return odd[name]


@tool(read_only=True)
def list_rows(count: int) -> list[dict]:
    """Lists so many rows."""
    return [{"id": number, "day": date(2027, 1, 4)} for number in range(count)]


@tool(
    requires_approval=False,
    bind={"owner": "user.id"},
    lookups={"half": {"tool": "divide", "input": {"dividend": "input.amount"}}},
    rules=[{"when": "facts.half > 50", "then": "deny"}],
    limits=[{"max": 1}],
    redact=["pin"],
)
def withdraw(owner: str, amount: float) -> dict:
    """Has a policy."""
    return {"owner": owner, "amount": amount, "pin": "1234"}


@tool(read_only=True)
def draw_chart() -> bytes:
    """Draws a chart."""
    from tests.support.files import image

    return image()
