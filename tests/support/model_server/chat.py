"""POST /openai/v1/chat/completions: a strict stand-in for an OpenAI-compatible server.

It plays the same scripts as /v1/messages, with `text`, `words`, `tools`, `thinking`, `fail`,
`error_after`, `stop_after`, `hold` and `hold_after`. These keys differ:
    tools           a call may also have "id" and "index", which are sent as they are
    stop_reason     overrides stop or tool_calls
    usage           replaces the usage; null: the server reports none
    deltas          sent as they are, in place of the thinking, text and calls

`dialects` describes the models that behave like other vendors' servers.
"""

import json
import re
import sys

from aiohttp import web

from . import chat_rules, media, replies, rules, state
from .dialects import dialect_of

API_KEY = "stand-in-openai-key"

routes = web.RouteTableDef()


def error(status, message):
    return web.json_response({"error": {"message": message, "type": "error"}}, status=status)


def frame(data):
    return f"data: {json.dumps(data)}\n\n".encode()


def chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"object": "chat.completion.chunk", "choices": [choice], "usage": None}


def as_said(message):
    """The message as far as it matters to finding a script's step."""
    if message["role"] == "tool":
        return {"role": "user", "content": []}
    return {"role": message["role"], "content": message["content"] or ""}


def refusal(request, why):
    if (given := request.headers.get("Authorization")) not in (None, f"Bearer {API_KEY}"):
        return error(401, f"Incorrect API key provided: {given}")
    if "deployment" in request.match_info:  # Azure's dated API
        if "api-version" not in request.query:
            return error(404, "Resource not found")
        if request.headers.get("api-key") != API_KEY:
            return error(401, "Access denied due to missing subscription key.")
    return error(400, why) if why else None


@routes.post("/openai/v1/chat/completions")
@routes.post("/openai/deployments/{deployment}/chat/completions")
async def completions(request):
    raw = await request.read()
    body = rules.parse(raw)
    why = chat_rules.problem(body, raw)
    state.requests.add(raw, request.headers, why)
    if (refused := refusal(request, why)) is not None:
        return refused
    key, step = replies.current_step({"messages": list(map(as_said, body["messages"]))}, raw)
    state.tries[key] += 1
    if (fail := step.get("fail")) and state.tries[key] <= fail.get("times", sys.maxsize):
        return error(fail["status"], fail.get("message", "scripted failure"))
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await play(response, chunks_of(step, body, raw), step, first_try=state.tries[key] == 1)
    return response


async def play(response, chunks, step, first_try):
    await response.write(b": processing\n\n" + frame(chunk({"role": "assistant", "content": ""})))
    for sent, each in enumerate(chunks):
        if "hold" in step and sent == step.get("hold_after", 0):
            await state.gates[step["hold"]].wait()
        if first_try and sent == step.get("error_after"):
            return await response.write(frame({"error": {"message": "Overloaded"}}))
        if first_try and sent == step.get("stop_after"):
            return None
        await response.write(frame(each))
    return await response.write(b"data: [DONE]\n\n")


def chunks_of(step, body, raw):
    dialect = dialect_of(body)
    deltas = step.get("deltas") or list(deltas_of(step, dialect))
    yield from map(chunk, deltas)
    yield chunk({}, step.get("stop_reason", "tool_calls" if step.get("tools") else "stop"))
    counted = {"prompt_tokens": len(media.as_counted(raw)) // 4, "completion_tokens": len(deltas)}
    if body.get("stream_options", {}).get("include_usage") and step.get("usage", counted):
        yield {"choices": [], **dialect.usage(step.get("usage", counted))}


def deltas_of(step, dialect):
    if "thinking" in step:
        yield from dialect.thinking(step["thinking"])
    words = step.get("words", 0 if "tools" in step else 20)
    text = step.get("text", "".join(f"w{n} " for n in range(words)))
    yield from ({"content": piece} for piece in re.findall(r"\S+\s*|\s+", text))
    for index, call in enumerate(step.get("tools", [])):
        yield from ({"tool_calls": [piece]} for piece in pieces_of(call, index, dialect))


def pieces_of(call, position, dialect):
    opening = {"index": position, **dialect.call(next(replies.serial), position, call["name"])}
    opening |= {key: call[key] for key in ("id", "index") if key in call}
    index = opening["index"]
    yield {**opening, "type": "function", "function": {"name": call["name"]}}
    arguments = call.get("raw", json.dumps(call.get("input", {})))
    for at in range(0, len(arguments), 7):
        yield {"index": index, "function": {"arguments": arguments[at : at + 7]}}
