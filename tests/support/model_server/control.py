"""The routes through which a test reads the stand-in's records and steers it.

A `marker` is any text that only one test's traffic holds, so that tests can share one server.
"""

import json

from aiohttp import web

from . import state

routes = web.RouteTableDef()


@routes.get("/_counts")
async def counts(_):
    return web.json_response(state.counts)


@routes.get("/_requests")
async def requests(request):
    marker = request.query.get("marker", "").encode()
    found = [kept for kept in state.requests.kept if marker in kept[0]]
    return web.json_response(
        [
            {"body": json.loads(raw), "headers": {k.lower(): v for k, v in headers.items()}}
            for raw, headers, _ in found[-int(request.query.get("last", 0)) :]
        ]
    )


@routes.get("/_rejections")
async def rejections(request):
    marker = request.query.get("marker", "").encode()
    return web.json_response([why for raw, _, why in state.requests.kept if why and marker in raw])


@routes.get("/_tool_calls")
async def tool_calls(request):
    marker = request.query.get("marker", "")
    return web.json_response([call for call in state.tool_calls if marker in call["name"]])


@routes.get("/_gates/{name}")
async def gate(request):
    found = state.gates[request.match_info["name"]]
    return web.json_response({"arrived": found.arrived, "abandoned": found.abandoned})


@routes.post("/_gates/{name}")
async def open_gate(request):
    state.gates[request.match_info["name"]].opened.set()
    return web.json_response({})


@routes.post("/_overrides")
async def override(request):
    """Plays `step` for requests that hold `contains` but not `lacks`; a null step undoes that."""
    rule = await request.json()
    contains = rule["contains"].encode()
    if rule["step"] is None:
        state.overrides.pop(contains, None)
    else:
        state.overrides[contains] = (rule["lacks"].encode(), rule["step"])
    return web.json_response({})


@routes.post("/_reset")
async def reset(_):
    for record in (state.counts, state.tries, state.requests, state.tool_calls, state.cached):
        record.clear()
    return web.json_response({})
