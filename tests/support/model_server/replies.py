"""Finds the step of a script that a request plays, and turns it into a message and its events."""

import itertools
import json
import re

from . import state
from .prompts import digest, input_usage, prefixes, turns

serial = itertools.count(1)


def script_in(text):
    _, found, rest = text.rpartition("script:")
    try:
        return json.JSONDecoder().raw_decode(rest)[0] if found else []
    except ValueError:
        return []


def current_step(body, raw):
    """A key that is the same for each retry of this call, and the step that it plays."""
    for contains, (lacks, step) in state.overrides.items():
        if contains in raw and not (lacks and lacks in raw):
            return contains, step
    played = 0
    for role, blocks in reversed(turns(body)):
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
        if role == "assistant":
            played += 1
        elif text and not text.startswith("[Relay] That answer was not accepted"):
            script = script_in(text)
            return f"{played}:{text}", script[played] if played < len(script) else {}
    return "", {}


def content_of(step, body):
    blocks = []

    def think(text):
        messages = [*body.get("messages", []), {"role": "assistant", "content": blocks}]
        *_, (_, prefix, _) = prefixes({**body, "messages": messages})
        blocks.append({"type": "thinking", "thinking": text, "signature": digest(prefix, text)})

    if thinking := step.get("thinking"):
        think(thinking)
    words = step.get("words", 0 if "tools" in step else 20)
    if text := step.get("text", "".join(f"w{n} " for n in range(words))):
        blocks.append({"type": "text", "text": text * step.get("repeat", 1)})
    if "last_thinking" in step:
        think(step["last_thinking"])
    kind = "toolu_thought" if thinking else "toolu_"
    for call in step.get("tools", []):
        blocks.append({"type": "tool_use", "id": f"{kind}{next(serial)}", "input": {}, **call})
    return blocks


def message_of(step, body, raw):
    content = content_of(step, body)
    usage = {**input_usage(body, raw), "output_tokens": len(json.dumps(content)) // 4}
    usage |= step.get("usage", {})
    usage["output_tokens"] = min(usage["output_tokens"], body["max_tokens"])
    return {
        "id": f"msg_{next(serial)}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_sequence": None,
        "stop_reason": step.get("stop_reason", "tool_use" if step.get("tools") else "end_turn"),
        "usage": usage,
    }


def block_stream(block):
    """A block's empty opening and the deltas that fill it."""
    if block["type"] == "text":
        pieces = re.findall(r"\S+\s*|\s+", block["text"])
        return {**block, "text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces]
    if block["type"] == "thinking":
        return {**block, "thinking": "", "signature": ""}, [
            {"type": "thinking_delta", "thinking": block["thinking"]},
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    encoded = block.get("raw", json.dumps(block["input"]) if block["input"] else "")
    pieces = ["", *(encoded[at : at + 16] for at in range(0, len(encoded), 16))]
    opening = {"type": "tool_use", "id": block["id"], "name": block["name"], "input": {}}
    return opening, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]


def events_of(message):
    usage = {**message["usage"], "output_tokens": 1}
    opening = {**message, "content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        start, deltas = block_stream(block)
        cut_off = message["stop_reason"] == "max_tokens" and block is message["content"][-1]
        if cut_off and block["type"] == "tool_use":
            deltas = deltas[:-1]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "usage": message["usage"], "delta": ending}
    yield {"type": "message_stop"}
