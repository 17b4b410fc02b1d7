"""Turns the result of an MCP tool call into the output that the model is shown."""

import base64
import json
import re
from contextlib import suppress
from typing import Any

from mcp_types import (
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from sessions_app.lib import jsontext
from skills_app.tools.base import OutcomeUnknown
from skills_app.tools.mcp_replies import LONG_CONTENT
from skills_app.tools.results import value_of

# The key under which a result's text stands among the fields of its structured content.
TEXT_KEY = "_text"

_TEXT_TYPE = re.compile(r"text/|application/(.*\+)?(json|xml|yaml)\b", re.IGNORECASE)


def output_of(result: CallToolResult, *, is_redacted: bool) -> Any:
    """Raises OutcomeUnknown for an error, which a server may report even after it has written.

    A tool's `redact` removes fields of the structured content. Text beside that could say the same
    in other words, so it is then left out.
    """
    long = (result.meta or {}).get(LONG_CONTENT)
    structured = long if isinstance(long, str) else result.structured_content
    blocks = result.content
    if structured is not None:
        structured = _with_all_digits(structured, blocks)
        blocks = _without_repeats(blocks, structured)
    text = "\n".join(_block_text(each, is_alone=len(blocks) == 1) for each in blocks)
    if result.is_error:
        details = {} if structured is None else {"details": structured}
        raise OutcomeUnknown(text or _message_in(structured), **details)
    if structured is None:
        return text
    if is_redacted or not text.strip():
        return structured
    if structured is long and long.startswith('{"'):
        return f'{{"{TEXT_KEY}":{jsontext.dumps(text)},{long[1:]}'
    if isinstance(structured, dict) and TEXT_KEY not in structured:
        return {TEXT_KEY: text, **structured}
    return {TEXT_KEY: text, "result": structured}


def images_of(result: CallToolResult) -> list[bytes]:
    """Bad base64 gives no bytes, which the model is then told is no image."""
    images = []
    for encoded in filter(None, map(_image_in, result.content)):
        try:
            images.append(base64.b64decode(encoded))
        except ValueError:
            images.append(b"")
    return images


def _image_in(block: ContentBlock) -> str:
    match block:
        case ImageContent():
            return block.data
        case EmbeddedResource(resource=BlobResourceContents() as resource):
            return resource.blob if (resource.mime_type or "").startswith("image/") else ""
    return ""


def _with_all_digits(structured: Any, blocks: list[ContentBlock]) -> Any:
    """The SDK rounds the long decimals of structured content. A text that repeats it has them."""
    if not isinstance(structured, dict):
        return structured
    form = _canonical(structured)
    values = (value_of(each.text) for each in blocks if isinstance(each, TextContent))
    return next((each for each in values if _canonical(each) == form), structured)


def _without_repeats(blocks: list[ContentBlock], structured: Any) -> list[ContentBlock]:
    """Servers repeat structured content as text, for older clients.

    The Python SDK wraps a value that is no object in `result`, and repeats a list item by item.
    """
    values = [structured]
    if isinstance(structured, dict) and structured.keys() == {"result"}:
        inner = structured["result"]
        values += [inner, *inner] if isinstance(inner, list) else [inner]
    forms = {_canonical(each) for each in values}

    def repeats(text: str) -> bool:
        if isinstance(structured, str) and text.startswith(("{", "[")):
            return len(text) >= len(structured)  # Long content is not parsed to compare it.
        return not forms.isdisjoint((_canonical(text), _canonical(value_of(text))))

    return [each for each in blocks if not (isinstance(each, TextContent) and repeats(each.text))]


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=float)


def _message_in(structured: Any) -> str:
    """The message of an error that came with no text."""
    if isinstance(structured, dict):
        return _message_in(structured.get("message") or structured.get("error"))
    return structured if structured and isinstance(structured, str) else "The tool failed."


def _block_text(block: ContentBlock, *, is_alone: bool) -> str:
    match block:
        case TextContent():
            return block.text
        case _ if _image_in(block):
            return "[image]"
        case ResourceLink():
            facts = (block.title or block.name, block.uri, block.mime_type, block.description)
            return f"[resource link: {', '.join(filter(None, facts))}]"
        case EmbeddedResource(resource=resource):
            name = ", ".join(filter(None, (resource.uri, resource.mime_type)))
            if (text := _resource_text(block)) is None:
                return f"[resource, not shown: {name}]"
            # A resource that is the whole result stays bare, so that a policy can read its JSON.
            return text if is_alone else f"[resource: {name}]\n{text}"
    return f"[{block.type}, not shown: {block.mime_type}]"


def _resource_text(block: EmbeddedResource) -> str | None:
    if isinstance(resource := block.resource, TextResourceContents):
        return resource.text
    if _TEXT_TYPE.match(resource.mime_type or ""):
        with suppress(ValueError):
            return base64.b64decode(resource.blob).decode("utf-8-sig")
    return None
