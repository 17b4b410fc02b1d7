"""Prompts, answers and tool results as the GenAI conventions write them, for operators who ask.

All of it comes from stored events, from which secrets and redacted values were already removed.
"""

from typing import Any

from runs_app.models import Run
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json

MAX_CHARACTERS = 16_000  # of one text, input or result

FINISH_REASONS = {"tool_use": "tool_call", "failed": "error", "lost": "error"}


def of_run(run: Run) -> Json:
    answer = run.text if run.output is None else jsontext.dumps(run.output)
    return {
        "gen_ai.input.messages": jsontext.dumps([_prompt(run)]),
        "gen_ai.output.messages": _answer([_text(answer)], run.finish_reason or "error"),
    }


def of_call(input: Any, output: Any) -> Json:
    return {
        "gen_ai.tool.call.arguments": jsontext.dumps(_bounded(input)),
        "gen_ai.tool.call.result": jsontext.dumps(_bounded(output)),
    }


def of_model_calls(run: Run, system_prompt: str, events: list[Json]) -> list[Json]:
    """For each model call: its answer, and the messages that came since the answer before it."""
    calls: list[tuple[list[Json], list[Json], str]] = []
    unanswered, said = [_prompt(run)], ""
    for event in events:
        match event["type"]:
            case "text_delta":
                said += event["delta"]
            case "model_call":
                calls.append((unanswered, [_text(said)] if said else [], event["outcome"]))
                unanswered, said = [] if event["outcome"] == "tool_use" else [*unanswered], ""
            case "tool_call" if calls:
                part = {"type": "tool_call", "id": event["tool_call_id"], "name": event["name"]}
                calls[-1][1].append(part | {"arguments": _bounded(event["input"])})
            case "tool_result":
                part = {"type": "tool_call_response", "id": event["tool_call_id"]}
                parts = [part | {"response": _bounded(event["output"])}]
                unanswered.append({"role": "tool", "parts": parts})
    return [
        {
            "gen_ai.system_instructions": jsontext.dumps([_text(system_prompt)]),
            "gen_ai.input.messages": jsontext.dumps(messages),
            "gen_ai.output.messages": _answer(parts, FINISH_REASONS.get(outcome, outcome)),
        }
        for messages, parts, outcome in calls
    ]


def _prompt(run: Run) -> Json:
    return {"role": "user", "parts": [_text(run.prompt)]}


def _answer(parts: list[Json], finish_reason: str) -> str:
    return jsontext.dumps([{"role": "assistant", "parts": parts, "finish_reason": finish_reason}])


def _text(text: str) -> Json:
    return {"type": "text", "content": _bounded(text)}


def _bounded(value: Any) -> Any:
    """A value that is too long becomes the start of its text, so the attribute stays valid JSON."""
    text = value if isinstance(value, str) else jsontext.dumps(value)
    return value if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}…"
