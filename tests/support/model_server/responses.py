"""POST /openai/v1/responses: a strict stand-in for OpenAI's Responses API, which stores nothing.

It plays the same scripts as the Chat Completions stand-in. A `stop_reason` is the reason for an
incomplete response. Models named gpt-4* do not reason, and refuse to include encrypted reasoning.
"""

import json
import re
import sys

from aiohttp import web

from . import chat, chat_rules, formats, media, replies, rules, state
from .prompts import digest

FIELDS = {"model", "input", "instructions", "tools", "stream", "store", "include"}
FIELDS |= {"max_output_tokens", "text"}
# For each type of input item, the fields that it must have and those that it may have.
ITEM_FIELDS = {
    "message": ({"role", "content"}, {"phase"}),
    "reasoning": ({"id", "summary"}, {"encrypted_content"}),
    "function_call": ({"call_id", "name", "arguments"}, set()),
    "function_call_output": ({"call_id", "output"}, set()),
}

routes = web.RouteTableDef()


def encrypted(body, id):
    return f"opaque-{digest(body['model'], id)}"


def problem(body):
    if unknown := set(body) - FIELDS:
        return f"Unknown parameters: {sorted(unknown)}"
    if body.get("store") is not False or not body.get("stream"):
        return "This stand-in only streams, and stores nothing."
    if body.get("max_output_tokens", 16) < 16:
        return "Invalid 'max_output_tokens': expected a value of at least 16."
    if body.get("include") and body["model"].startswith("gpt-4"):
        return "Encrypted content is not supported with this model."
    tools = body.get("tools", [])
    if any(tool.get("strict") is not False for tool in tools):
        return "tools: in strict mode, which is the default, every property must be required"
    as_in_chat = [{"type": tool.get("type"), "function": tool} for tool in tools]
    items = body["input"]
    found = [item_problem(body, *pair) for pair in zip(items, [*items[1:], {}], strict=True)]
    found.append(formats.openai_problem(body.get("text", {}).get("format"), items))
    found.append(media.problem(body, media.RESPONSES))
    calls, outputs = (
        sorted(item.get("call_id") for item in items if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    if calls != outputs or len(set(calls)) < len(calls):
        found.append("Each function call needs an id of its own, and one output.")
    return chat_rules.tools_problem(as_in_chat) or next(filter(None, found), None)


def item_problem(body, item, following):
    kind = item.get("type", "message")
    required, optional = ITEM_FIELDS.get(kind, ({"a known type"}, set()))
    if not required <= set(item) <= {"type", *required, *optional}:
        return f"input: a field of a {kind} is missing or unknown: {sorted(item)}"
    if "phase" in item and item["role"] != "assistant":
        return "input: only an assistant's message has a phase"
    if kind == "function_call" and not 0 < len(item["call_id"]) <= 64:
        return "input: a call_id has 1 to 64 characters"
    if kind != "reasoning":
        return None
    if "encrypted_content" not in item:
        return f"Item with id '{item['id']}' not found. Items are not persisted."
    if item["encrypted_content"] != encrypted(body, item["id"]):
        return f"The encrypted content for item {item['id']} could not be verified."
    if following.get("type", following.get("role")) not in ("assistant", "function_call", kind):
        return f"Item '{item['id']}' was provided without its required following item."
    return None


def as_said(item):
    """The item as far as it matters to finding a script's step."""
    if item.get("type") == "function_call_output":
        return {"role": "user", "content": []}
    return {"role": item.get("role", "assistant"), "content": item.get("content", [])}


@routes.post("/openai/v1/responses")
async def responses(request):
    raw = await request.read()
    body = rules.parse(raw)
    why = problem(body)
    state.requests.add(raw, request.headers, why)
    if (refused := chat.refusal(request, why)) is not None:
        return refused
    key, step = replies.current_step({"messages": list(map(as_said, body["input"]))}, raw)
    state.tries[key] += 1
    if (fail := step.get("fail")) and state.tries[key] <= fail.get("times", sys.maxsize):
        if "code" in fail:
            return failure_in_stream(fail)
        return chat.error(fail["status"], fail.get("message", "scripted failure"))
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await play(response, events_of(step, body, raw), step, first_try=state.tries[key] == 1)
    return response


def failure_in_stream(fail):
    """OpenAI often answers 200, and then refuses the request in its second event."""
    error = {"code": fail["code"], "message": fail.get("message", "scripted failure")}
    events = {"type": "response.created"}, {"type": "error", "error": error}
    return web.Response(body=b"".join(map(chat.frame, events)), content_type="text/event-stream")


async def play(response, events, step, first_try):
    sent = 0
    for event in events:
        if event["type"].endswith(".delta"):
            if "hold" in step and sent == step.get("hold_after", 0):
                await state.gates[step["hold"]].wait()
            if first_try and sent == step.get("stop_after"):
                return
            if first_try and sent == step.get("error_after"):
                failed = {"error": {"code": "server_error", "message": "Overloaded"}}
                await response.write(chat.frame({"type": "response.failed", "response": failed}))
                return
            sent += 1
        await response.write(f"event: {event['type']}\n".encode() + chat.frame(event))


def items_of(step, body):
    """Each output item, with the type and the pieces of its deltas."""
    if "thinking" in step:
        id = f"rs_{next(replies.serial)}"
        summary = [{"type": "summary_text", "text": step["thinking"]}]
        item = {"type": "reasoning", "id": id, "summary": summary}
        if "reasoning.encrypted_content" in body.get("include", []):
            item["encrypted_content"] = encrypted(body, id)
        yield item, "reasoning_summary_text", [step["thinking"]]
    words = step.get("words", 0 if "tools" in step else 20)
    if text := step.get("text", "".join(f"w{n} " for n in range(words))):
        phase = "commentary" if "tools" in step else "final_answer"
        content = [{"type": "output_text", "text": text}]
        item = {"type": "message", "role": "assistant", "phase": phase, "content": content}
        yield item, "output_text", re.findall(r"\S+\s*|\s+", text)
    for call in step.get("tools", []):
        arguments = call.get("raw", json.dumps(call.get("input", {})))
        item = {"type": "function_call", "name": call["name"], "arguments": arguments}
        item |= {"id": f"fc_{next(replies.serial)}", "call_id": f"call_{next(replies.serial)}"}
        yield item, "function_call_arguments", re.findall(r"(?s).{1,7}", arguments)


def events_of(step, body, raw):
    yield {"type": "response.created", "response": {"status": "in_progress", "usage": None}}
    output, count = [], 0
    for index, (item, kind, pieces) in enumerate(items_of(step, body)):
        place = {"output_index": index}
        yield {"type": "response.output_item.added", **place, "item": {"type": item["type"]}}
        yield from ({"type": f"response.{kind}.delta", **place, "delta": each} for each in pieces)
        yield {"type": "response.output_item.done", **place, "item": item}
        output, count = [*output, item], count + len(pieces)
    usage = step.get(
        "usage", {"input_tokens": len(media.as_counted(raw)) // 4, "output_tokens": count}
    )
    ended = {"status": "incomplete" if "stop_reason" in step else "completed", "output": output}
    details = {"reason": step["stop_reason"]} if "stop_reason" in step else None
    response = {**ended, "usage": usage, "incomplete_details": details}
    yield {"type": f"response.{ended['status']}", "response": response}
