"""Prompts that tell the stand-in model what to answer. `model_server` lists a step's keys."""

import json
import secrets


def script(*steps):
    """A prompt with one step per model call. The tag keeps its retries apart from its twins'."""
    return f"[{secrets.token_hex(4)}] script:{json.dumps(steps)}"


def use(name, /, **tool_input):
    """A step that calls one tool."""
    return {"tools": [{"name": name, "input": tool_input}]}


def together(*steps):
    """A step that makes the tool calls of all these steps at once."""
    return {"tools": [call for step in steps for call in step["tools"]]}


def words(count):
    """The text of the step {"words": count}."""
    return "".join(f"w{n} " for n in range(count))
