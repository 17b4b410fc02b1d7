"""What Relay adds to the MCP SDK's client: resuming a session, tasks, and faulty tool lists."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
import mcp_types as types
import pydantic
from mcp.shared.inbound import find_invalid_x_mcp_header
from mcp_types.methods import validate_server_result

from sessions_app.lib.jsontext import Json
from skills_app.tools.mcp_sessions import Handshake

CANCEL_SECONDS = 2

_BLOCK: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(types.ContentBlock)


class Middleware:
    """Wraps each message of one conversation, and sees its result before the SDK validates it."""

    def __init__(self, handshake: Handshake) -> None:
        self._handshake = handshake
        self._needing_tasks: set[str] = set()
        self.problems: dict[str, str] = {}  # Why each listed tool that was left out is unusable.

    async def __call__(self, message: Any, send: Callable[[Any], Awaitable[Json]]) -> Json:
        match message.method:
            case "initialize":  # The session is open already, so the server is not asked again.
                return {
                    "protocolVersion": self._handshake.version,
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "", "version": ""},
                }
            case "notifications/initialized":
                return {}
            case "tools/list":
                return self._with_usable_tools(await send(message))
            case "tools/call" if message.params["name"] in self._needing_tasks:
                params = {**message.params, "task": {}}
                started = await send(dataclasses.replace(message, params=params))
                return _with_known_blocks(await _result_of_task(message.context, started))
            case "tools/call":
                return _with_known_blocks(await send(message))
        return await send(message)

    def _with_usable_tools(self, page: Json) -> Json:
        """The SDK would refuse the whole page for one tool that breaks the protocol's rules."""
        if not isinstance(page.get("tools"), list):
            return page
        usable, is_valid = [], not self._fault_in(page)
        for tool in page["tools"]:
            if not (isinstance(tool, dict) and isinstance(name := tool.get("name"), str)):
                self.problems["(no name)"] = "The server lists a tool that has no name."
            elif problem := (
                ("" if is_valid else self._fault_in(page | {"tools": [tool]}))
                or self._unmet_need(tool)
            ):
                self.problems[name] = problem
            else:
                usable.append(tool)
                if _needs_task(tool):
                    self._needing_tasks.add(name)
        return page | {"tools": usable}

    def _fault_in(self, page: Json) -> str:
        try:
            validate_server_result("tools/list", self._handshake.version, page)
            types.ListToolsResult.model_validate(page, by_name=False)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"][2:]))
            return f"Its definition is not valid MCP. {place}: {first['msg']}."
        return ""

    def _unmet_need(self, tool: Json) -> str:
        if _needs_task(tool) and not self._handshake.has_tasks:
            return "It runs only as a task, and its server does not offer the tasks of MCP 2025-11."
        if self._handshake.is_modern and (why := find_invalid_x_mcp_header(tool["inputSchema"])):
            return f"Its x-mcp-header is not valid: {why}."
        return ""


def _needs_task(tool: Json) -> bool:
    execution = tool.get("execution")
    return isinstance(execution, dict) and execution.get("taskSupport") == "required"


async def _result_of_task(session: Any, started: Json) -> Json:
    """The server answers `tasks/result` once the task has ended."""
    if "task" not in started:
        return started
    id, as_json = started["task"]["taskId"], pydantic.TypeAdapter(Json)
    try:
        params = types.GetTaskPayloadRequestParams(task_id=id)
        return await session.send_request(types.GetTaskPayloadRequest(params=params), as_json)
    except asyncio.CancelledError:
        cancel = types.CancelTaskRequest(params=types.CancelTaskRequestParams(task_id=id))
        with anyio.move_on_after(CANCEL_SECONDS, shield=True), suppress(Exception):
            await session.send_request(cancel, as_json)
        raise


def _with_known_blocks(result: Json) -> Json:
    """The tool has run by now, so one odd block must not cost the rest of its result."""
    if result.get("resultType", "complete") != "complete":
        return result
    return result | {"content": [_known(each) for each in result.get("content") or []]}


def _known(block: Any) -> Any:
    try:
        _BLOCK.validate_python(block, by_name=False)
    except pydantic.ValidationError:
        return {"type": "text", "text": "[a block that is not valid MCP, not shown]"}
    return block
