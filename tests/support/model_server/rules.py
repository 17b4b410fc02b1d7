"""The reasons for which the real API answers 400."""

import functools
import json
import re

import jsonschema_rs

from . import formats, media
from .prompts import as_blocks, digest, prefixes, turns

TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
PROPERTY_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
SURROGATE = re.compile("[\ud800-\udfff]")
CONTEXT_WINDOW = 200_000
# A model with such a name has that window, and counts a token for so many bytes.
NAMED_LIMITS = re.compile(r"window-(\d+)-at-([\d.]+)")
BLOCK_TYPES = {"text", "image", "document", "thinking", "redacted_thinking"}
BLOCK_TYPES |= {"tool_use", "tool_result"}


def parse(raw):
    """The request's body. Raises ValueError for what Python would let through but JSON does not."""

    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    body = json.loads(raw, parse_constant=refuse)
    if b"\\ud" in raw and SURROGATE.search(json.dumps(body, ensure_ascii=False)):
        raise ValueError("a surrogate without its pair")
    return body


def problem(body, raw, version):
    """Why the real API would refuse this request, if it would."""
    if not body.get("model") or not isinstance(body.get("max_tokens"), int):
        return "model and max_tokens are required"
    if body["max_tokens"] < 1:
        return "max_tokens: must be at least 1"
    if why := media.problem(body, media.ANTHROPIC):
        return why
    named = NAMED_LIMITS.fullmatch(body["model"])
    window, density = (int(named[1]), float(named[2])) if named else (CONTEXT_WINDOW, 4)
    if (tokens := int(len(media.as_counted(raw)) / density)) > window:
        return f"prompt is too long: {tokens} tokens > {window} maximum"
    if raw.count(b'"cache_control"') > 4:
        return "at most 4 blocks may have cache_control"
    if version >= "2026-10-21" and {"temperature", "top_p", "top_k"} & set(body):
        return "sampling parameters are not supported"
    if any(not block["text"].strip() for block in as_blocks(body.get("system") or [])):
        return "system: text blocks must contain non-whitespace text"
    if b'"signature"' in raw and not signatures_hold(body):
        return "invalid signature: the thinking block is bound to a different conversation"
    if why := formats.anthropic_problem(body):
        return why
    return tools_problem(body.get("tools") or []) or history_problem(turns(body))


def signatures_hold(body):
    return all(
        block.get("signature") == digest(prefix, block["thinking"])
        for block, prefix, _ in prefixes(body)
        if block.get("type") == "thinking"
    )


def tools_problem(tools):
    if len({tool["name"] for tool in tools}) < len(tools):
        return "tools: names must be unique"
    for tool in tools:
        schema = tool.get("input_schema", {})
        if not TOOL_NAME.fullmatch(tool["name"]):
            return f"tools: bad name {tool['name']!r}"
        if schema.get("type") != "object" or {"oneOf", "anyOf", "allOf"} & set(schema):
            return f"tools.{tool['name']}.input_schema: the top level must be a plain object"
        if not all(PROPERTY_KEY.fullmatch(key) for key in schema.get("properties", {})):
            return f"tools.{tool['name']}.input_schema: bad property key"
        if not is_draft_2020_12(json.dumps(schema)):
            return f"tools.{tool['name']}.input_schema: it must match JSON Schema draft 2020-12"
    return None


@functools.lru_cache(1024)
def is_draft_2020_12(text):
    schema = json.loads(text)
    return "2020-12" in schema.get("$schema", "2020-12") and jsonschema_rs.meta.is_valid(schema)


def history_problem(history):
    if not history or history[-1][0] != "user":
        return "messages: must end with a user message"
    unanswered = []
    for index, (_, blocks) in enumerate(history):
        if why := message_problem(blocks, unanswered):
            return f"messages.{index}: {why}"
        unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
    if len(history) > 1:
        before = history[-2][1]
        thought = any(block.get("id", "").startswith("toolu_thought") for block in before)
        if thought and before[0]["type"] != "thinking":
            return "messages: the thinking block before a tool call must be passed back"
    return None


def message_problem(blocks, unanswered):
    results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
    if not blocks:
        return "content must not be empty"
    if blocks[-1]["type"] in ("thinking", "redacted_thinking"):
        return "The final block in an assistant message cannot be `thinking`."
    if unknown := {block["type"] for block in blocks} - BLOCK_TYPES:
        return f"unknown types of block: {sorted(unknown)}"
    if sorted(results) != sorted(unanswered):
        return "each tool_use needs one tool_result in the next message"
    if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
        return "tool_result blocks must come first"
    for block in blocks:
        if block["type"] == "text" and not block["text"].strip():
            return "text blocks must contain non-whitespace text"
        if block["type"] == "tool_use" and not isinstance(block["input"], dict):
            return "tool_use input must be an object"
        if block["type"] == "tool_result" and block.get("is_error") and not block.get("content"):
            return "content cannot be empty if is_error is true"
    return None
