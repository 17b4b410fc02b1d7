"""A company's servers in one process: MCP on the official SDK, and files such as specs.

PUT /files/NAME         stores the body, and GET returns it
PUT /servers/NAME       sets the tools of the MCP server at /servers/NAME/mcp; GET lists its calls
PUT /holds/NAME         makes that server hold its tool lists; GET counts them, DELETE sends them
/older/NAME/mcp         the same server, with only the handshake and sessions of 2025
/moved/NAME/mcp         redirects to that server
/plain/NAME/mcp         a server with the same tools that does without the SDK: see plain_mcp.py
/secure/mcp, /api       behind the SDK's authorization server: see oauth_server.py
/bank/mcp               an MCP server as its authors would write one, behind a bearer token

A call's input can ask for a fault after it has been recorded: `status` (with a redirect to the same
URL), a JSON-RPC error `code`, or `is_error`.
"""

import asyncio
import contextlib
import json
import sys
from collections import defaultdict

import mcp_types as types
import uvicorn
from mcp.server import Server
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from tests.connectors import oauth_server, plain_mcp

TOKEN = "bank-token-123"

files, tools, calls, fetches = {}, defaultdict(list), defaultdict(list), defaultdict(list)
holds = {}  # for each server, the futures that its held tool lists wait for
bank = MCPServer("bank")


@bank.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def balance(account: str) -> dict[str, int]:
    """An account's balance."""
    if account == "closed":
        raise ToolError("That account is closed.")
    return {account: 42}


def name_of(context):
    return context.request.headers["x-server"]


async def list_tools(context, params):
    """Two to a page."""
    if name_of(context) in holds:
        holds[name_of(context)].append(release := asyncio.Future())
        await release
    listed, at = tools[name_of(context)], int((params and params.cursor) or 0)
    page = [types.Tool(**{"input_schema": {"type": "object"}} | each) for each in listed[at:][:2]]
    return types.ListToolsResult(tools=page, next_cursor=str(at + 2) if listed[at + 2 :] else None)


async def call_tool(context, params):
    input, headers = params.arguments or {}, dict(context.request.headers)
    seen = {"name": params.name, "input": input, "headers": headers, "meta": params.meta}
    calls[name_of(context)].append(seen)
    await asyncio.sleep(input.get("sleep", 0))
    if "rows" in input:
        rows = {"rows": [{"id": n, "by": headers.get("x-key")} for n in range(input["rows"])]}
        blocks = [types.TextContent(text="A row.")] * input.get("blocks", 1)
        return types.CallToolResult(
            content=blocks, structured_content=rows if input["rows"] else None
        )
    text = "done" + "x" * input.get("bytes", 0)
    content = [types.TextContent(text=text)]
    return types.CallToolResult(content=content, is_error=input.get("is_error", False))


bank_app = bank.streamable_http_app()
changing_app = Server(
    "changing", on_list_tools=list_tools, on_call_tool=call_tool
).streamable_http_app()


def faulty(name, body):
    """The fault that a call asks for, or else the MCP application, given the body again."""
    message = json.loads(body or "{}")
    input = message.get("params", {}).get("arguments") or {}
    if input.keys() & {"status", "code"}:
        calls[name].append({"input": input})
        error = {"code": input.get("code"), "message": "It failed."}
        reply = {"jsonrpc": "2.0", "id": message["id"], "error": error} if "code" in input else {}
        return JSONResponse(reply, input.get("status", 200), {"Location": f"/servers/{name}/mcp"})

    async def application(scope, receive, send):
        unread = [{"type": "http.request", "body": body}]

        async def replay():
            return unread.pop() if unread else await receive()

        await changing_app(scope, replay, send)

    return application


async def answer(request):
    """A response, or the MCP application that should give one."""
    match request.method, request.url.path.split("/")[1:]:
        case "PUT", ["files", name]:
            files[name] = await request.body()
        case "GET", ["files", name] if name in files:
            fetches[name].append(dict(request.headers))
            return Response(files[name])
        case "GET", ["fetches", name]:
            return JSONResponse(fetches[name])
        case "PUT", ["servers", name]:
            tools[name] = await request.json()
        case "GET", ["servers", name]:
            return JSONResponse(calls[name])
        case "PUT", ["holds", name]:
            holds[name] = []
        case "GET", ["holds", name]:
            return JSONResponse(len(holds[name]))
        case "DELETE", ["holds", name]:
            for release in holds.pop(name):
                release.set_result(None)
        case _, ["older", _, "mcp"] if request.headers.get("mcp-protocol-version", "") > "2026":
            return Response(status_code=400)
        case _, ["servers" | "older", name, "mcp"] if name in tools:
            request.scope["headers"].append((b"x-server", name.encode()))
            return faulty(name, await request.body())
        case _, ["plain", name, "mcp"]:
            return await plain_mcp.answer(request, tools[name], calls[name])
        case _, ["moved", name, "mcp"]:
            return RedirectResponse(f"/servers/{name}/mcp")
        case _, ["bank", "mcp"]:
            is_known = request.headers.get("authorization") == f"Bearer {TOKEN}"
            return bank_app if is_known else Response(status_code=401)
        case _:
            return Response(status_code=404)
    return Response()


async def application(scope, receive, send):
    respond = await answer(Request(scope, receive))
    await respond(scope | {"path": "/mcp", "raw_path": b"/mcp"}, receive, send)


async def serve(port):
    secured = oauth_server.Secured(f"http://127.0.0.1:{port}")

    async def either(scope, receive, send):
        is_secured = scope["path"].startswith(oauth_server.PATHS)
        await (secured if is_secured else application)(scope, receive, send)

    async with contextlib.AsyncExitStack() as stack:
        for app in (bank_app, changing_app, secured.app):
            await stack.enter_async_context(app.router.lifespan_context(app))
        config = uvicorn.Config(either, port=port, lifespan="off", log_level="warning")
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
