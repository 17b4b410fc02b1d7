"""The reasons for which OpenAI's Chat Completions API, or a server like it, answers 400."""

import json

from . import formats, media
from .dialects import Dialect, dialect_of
from .rules import TOOL_NAME, is_draft_2020_12

FIELDS = {"model", "messages", "tools", "stream", "stream_options", "max_tokens", "response_format"}
MESSAGE_FIELDS = {
    "system": {"role", "content"},
    "user": {"role", "content"},
    "assistant": {"role", "content", "tool_calls"},
    "tool": {"role", "content", "tool_call_id"},
}
CALL_FIELDS = {"id", "type", "function"}
MAX_ID_LENGTH = 40
MAX_TOOLS = 128
CONTEXT_WINDOW = 128_000


def problem(body, raw):
    if unknown := set(body) - FIELDS:
        return f"Unrecognized request arguments: {sorted(unknown)}"
    if not body.get("model") or not body.get("stream") or body.get("max_tokens", 1) < 1:
        return "model and stream are required, and max_tokens must be at least 1"
    if len(media.as_counted(raw)) // 4 > CONTEXT_WINDOW:
        return f"This model's maximum context length is {CONTEXT_WINDOW} tokens."
    if body.get("tools") == []:
        return "tools: [] is too short"
    dialect = dialect_of(body)
    found = [tools_problem(body.get("tools", [])), formats.chat_problem(body)]
    found.append(media.problem(body, media.CHAT))
    found += [message_problem(message, dialect) for message in body["messages"]]
    return next(filter(None, found), None) or order_problem(body["messages"]) or dialect.problem()


def tools_problem(tools):
    if len(tools) > MAX_TOOLS:
        return (
            f"Invalid 'tools': array too long. Expected an array with maximum length {MAX_TOOLS}."
        )
    return next(filter(None, map(tool_problem, tools)), None)


def tool_problem(tool):
    function = tool.get("function", {})
    if tool.get("type") != "function" or not TOOL_NAME.fullmatch(function.get("name", "")):
        return "tools: each must be a function with a valid name"
    parameters = function.get("parameters", {})
    if parameters.get("type") != "object" or "properties" not in parameters:
        return "tools: parameters must be an object schema with properties"
    if not is_draft_2020_12(json.dumps(parameters)):
        return "tools: parameters must be a valid schema"
    return None


def message_problem(message, dialect):
    own = dialect.message_fields if message["role"] == "assistant" else set()
    if set(message) - MESSAGE_FIELDS.get(message["role"], set()) - own:
        return f"messages: unknown role or field in {sorted(message)}"
    if message.get("tool_calls") == []:
        return "messages: tool_calls is empty"
    if any(set(call) - CALL_FIELDS - dialect.call_fields for call in message.get("tool_calls", [])):
        return "tool_calls: unknown field"
    is_openai = type(dialect) is Dialect  # It also takes a tool's result as a list of text parts.
    roles_with_parts = ("user", "tool") if is_openai else ("user",)
    kinds = (str, list) if dialect.takes_cache_marks or message["role"] in roles_with_parts else str
    if not (isinstance(message["content"], kinds) or message.get("tool_calls")):
        return "messages: content must be text"
    return next(filter(None, map(call_problem, message.get("tool_calls", []))), None)


def call_problem(call):
    if call.get("type") != "function" or not 0 < len(call["id"]) <= MAX_ID_LENGTH:
        return f"tool_calls: each is a function, with an id of 1 to {MAX_ID_LENGTH} characters"
    if not TOOL_NAME.fullmatch(call["function"]["name"]):
        return "tool_calls: bad name"
    arguments = call["function"]["arguments"]
    if not (isinstance(arguments, str) and isinstance(json.loads(arguments), dict)):
        return "tool_calls: arguments must be a JSON object, as text"
    return None


def order_problem(messages):
    unanswered, seen, last = [], set(), None
    for message in messages:
        role = message["role"]
        if role == "tool":
            if message["tool_call_id"] not in unanswered:
                return "messages: a tool message must answer a call in the message before"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            return "messages: each tool call must be followed by its tool message"
        elif role == last or (role == "system" and last):
            return "messages: the system comes first, and then roles alternate"
        for call in message.get("tool_calls", []):
            if call["id"] in seen:
                return "messages: duplicate tool call id"
            seen.add(call["id"])
            unanswered.append(call["id"])
        last = role
    return None if last in ("user", "tool") and not unanswered else "messages: nothing to answer"
