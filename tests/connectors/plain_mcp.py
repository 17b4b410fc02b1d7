"""An MCP server of 2025-11-25 with sessions and tasks, which sends what the SDK would not.

It lists its tools exactly as given. A call answers with its input's `result`, or else with the
number of calls in its session. With `forget`, the server forgets the session and answers 404 after
it has recorded the call. Calls, cancelled tasks and closed sessions are recorded.
"""

import asyncio
import secrets

from starlette.responses import JSONResponse, Response

VERSION = "2025-11-25"
NOW = "2025-11-25T00:00:00Z"

sessions, tasks = {}, {}


async def answer(request, tools, record):
    id = request.headers.get("mcp-session-id")
    message = await request.json() if request.method == "POST" else {}
    method, params = message.get("method"), message.get("params", {})

    def reply(headers=None, **body):
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], **body}, headers=headers)

    if method == "initialize" and not id:
        sessions[id := secrets.token_hex(8)] = {"calls": 0, "ids": set(), "is_ready": False}
        offers = {"tools": {}, "tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}}
        info = {"name": "plain", "version": "1"}
        result = {"protocolVersion": VERSION, "capabilities": offers, "serverInfo": info}
        return reply({"Mcp-Session-Id": id}, result=result)
    if not id or request.headers.get("mcp-protocol-version") != VERSION:
        return Response(status_code=400)
    if not (session := sessions.get(id)):
        return Response(status_code=int(request.query_params.get("unknown", 404)))
    if request.method == "DELETE":
        record.append({"closed": id, "calls": sessions.pop(id)["calls"]})
        return Response()
    if "id" not in message:
        session["is_ready"] |= method == "notifications/initialized"
        return Response(status_code=202)
    if not session["is_ready"] or message["id"] in session["ids"]:
        return reply(error={"code": -32600, "message": "Not initialized, or a repeated id."})
    session["ids"].add(message["id"])
    match method:
        case "tools/list":
            return reply(result={"tools": [{"inputSchema": {"type": "object"}} | t for t in tools]})
        case "tools/call":
            tool = next(each for each in tools if each.get("name") == params["name"])
            if ("execution" in tool) != ("task" in params):
                return reply(error={"code": -32601, "message": "A task is required or forbidden."})
            record.append({"input": (input := params["arguments"]), "session": id})
            if input.get("forget"):
                del sessions[id]
                return Response(status_code=404)
            session["calls"] += 1
            counted = {"content": [{"type": "text", "text": f"call {session['calls']}"}]}
            if "task" not in params:
                return reply(result=input.get("result", counted))
            tasks[task_id := secrets.token_hex(8)] = input, counted
            return reply(result={"task": task(task_id, "working")})
        case "tasks/result":
            input, counted = tasks[params["taskId"]]
            await asyncio.sleep(input.get("sleep", 0))
            return reply(error=input["error"]) if "error" in input else reply(result=counted)
        case "tasks/cancel":
            record.append({"cancelled": params["taskId"]})
            return reply(result=task(params["taskId"], "cancelled"))
    return reply(error={"code": -32601, "message": "No such method."})


def task(id, status):
    return {"taskId": id, "status": status, "createdAt": NOW, "lastUpdatedAt": NOW, "ttl": None}
