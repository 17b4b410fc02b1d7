"""ANY /tools/NAME: an HTTP tool that records each call and behaves as its query says.

hold=GATE       waits at that gate
delay_ms=N      waits that long
drop=1          drops the connection without an answer
redirect=URL    answers 307, or `status`, with that location
status=N        the status of the answer
bytes=N         pads the JSON answer with that many bytes
echo=1          adds the request's headers to the JSON answer
header=A:B      adds this header to the answer, and may be given several times
raw=HEX         answers with these bytes instead, as `content_type` (default: JSON)
"""

import asyncio

from aiohttp import web

from . import state

routes = web.RouteTableDef()


@routes.route("*", "/tools/{name:.+}")
async def tool(request):
    name, query = request.match_info["name"], request.query
    headers = {key.lower(): value for key, value in request.headers.items()}
    call = {
        "name": name,
        "method": request.method,
        "raw_path": request.raw_path,
        "query": dict(query),
        "headers": headers,
        "body": (await request.read()).decode(errors="replace"),
    }
    state.counts["tool_calls"] += 1
    state.tool_calls.append(call)
    if "hold" in query:
        await state.gates[query["hold"]].wait()
    if "delay_ms" in query:
        await asyncio.sleep(int(query["delay_ms"]) / 1000)
    if "drop" in query:
        request.transport.abort()
    response = answer(name, query, headers)
    response.headers.extend(each.split(":", 1) for each in query.getall("header", []))
    return response


def answer(name, query, headers):
    if "redirect" in query:
        status = int(query.get("status", 307))
        return web.Response(status=status, headers={"Location": query["redirect"]})
    status = int(query.get("status", 200))
    if "raw" in query:
        kind = {"Content-Type": query.get("content_type", "application/json")}
        return web.Response(body=bytes.fromhex(query["raw"]), status=status, headers=kind)
    result = {"ok": True, "tool": name, "padding": "x" * int(query.get("bytes", 0))}
    if "echo" in query:
        result["headers"] = headers
    return web.json_response(result, status=status)
