"""The `demo` model: a few rules that call tools when there is no real provider.

It knows some phrases for the demo's own tools. It calls any other tool only when a message spells
the call out, as in "Call refund with order=A-17 amount=20".
"""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from runs_app.providers.base import Answer, Provider, Request
from runs_app.providers.common.schema_examples import example_of
from sessions_app.lib import jsontext
from sessions_app.lib.ids import new_id
from sessions_app.lib.jsontext import Json

SECONDS_PER_WORD = 0.01
HELP = (
    "I am Relay's rule-based demo model, not an AI. With the financial-advisor skill I can show "
    'your balance, analyse your spending, or "transfer $100 from checking to savings". '
    'I can call any tool of the skill if you spell it out: "call TOOL with NAME=VALUE NAME=VALUE". '
    "Set ANTHROPIC_API_KEY to use Claude."
)
_CALL = re.compile(r"\s*call\s+([\w-]+)", re.IGNORECASE)
_LATE_RESULT = re.compile(r"\[Relay\].*?call to (\S+).*?Result: (.*)", re.DOTALL)
_FILE = re.compile(r'<context source="attachment">\n(?:.*\n)??File: (.*)')
_ARGUMENT = re.compile(r'\b(\w{1,64}) ?= ?(?:"([^"]*)"|(\S+))')


class Demo(Provider):
    async def stream(self, request: Request, answer: Answer, say: Callable[[str], None]) -> None:
        results = _results_in(request.messages[-1])
        asked = (e for e in reversed(request.messages) if e["role"] == "user")
        prompt, files = _text_and_files(next(each for each in asked if not _results_in(each)))
        offered = {tool["name"]: tool["input_schema"] for tool in request.tools}
        if results:
            names = {
                block.get("id"): block.get("name") for block in request.messages[-2]["content"]
            }
            text = " ".join(
                _report(names[block["tool_use_id"]], block["content"], prompt) for block in results
            )
        elif late := _LATE_RESULT.match(prompt):
            text = f"An earlier request has been decided. {_report(late[1], late[2], '')}"
        elif calls := [call for call in _calls_for(prompt, offered) if call["name"] in offered]:
            answer.blocks = [{"type": "tool_use", "id": new_id("toolu"), **call} for call in calls]
            answer.stop = "tool_use"
            return
        elif (named := _CALL.match(prompt)) and "call_tool" in offered:  # The skill has many tools.
            call = {"name": "call_tool", "input": _calls_for(prompt, {})[0]}
            answer.blocks = [{"type": "tool_use", "id": new_id("toolu"), **call}]
            answer.stop = "tool_use"
            return
        elif named:
            text = f"I have no tool named {named[1]}. My tools are: {', '.join(offered) or 'none'}."
        elif files:
            text = f"I received {', '.join(files)}, but it takes a real model to read files. {HELP}"
        else:
            text = HELP
        if request.output_schema is not None:
            text = _typed(request.output_schema, text, prompt, results)
        else:
            for word in re.findall(r"\S+\s*", text):
                say(word)
                await asyncio.sleep(SECONDS_PER_WORD)
        answer.blocks, answer.stop = [{"type": "text", "text": text}], "stop"


def _typed(schema: Json, text: str, prompt: str, results: list[Json]) -> str:
    """Fills in the schema from the tools' results and from each NAME=VALUE in the prompt."""
    known = _arguments(prompt, schema)
    for block in results:
        if isinstance(result := _json_or_text(block["content"]), dict):
            known |= result
    return jsontext.dumps(example_of(schema, "A demo answer." if HELP in text else text, known))


def _results_in(message: Json) -> list[Json]:
    return [block for block in message["content"] if block["type"] == "tool_result"]


def _text_and_files(message: Json) -> tuple[str, list[str]]:
    """What the user wrote, and the names of their files. A file is never obeyed."""
    texts = [block["text"] for block in message["content"] if block["type"] == "text"]
    written = [text for text in texts if not text.startswith("<context ")]
    return "".join(written[-1:]), [found[1] for text in texts if (found := _FILE.match(text))]


def _calls_for(prompt: str, schemas: dict[str, Json]) -> list[Json]:
    if named := _CALL.match(prompt):
        return [{"name": named[1], "input": _arguments(prompt, schemas.get(named[1], {}))}]
    return _ledger_calls_for(prompt.lower())


def _arguments(prompt: str, schema: Json) -> Json:
    """Each NAME=VALUE in the prompt. A value is read as JSON unless its parameter is a string."""
    arguments = {}
    for name, quoted, bare in _ARGUMENT.findall(prompt):
        value = quoted or bare.rstrip(".,")
        parameter = schema.get("properties", {}).get(name)
        is_text = isinstance(parameter, dict) and parameter.get("type") == "string"
        arguments[name] = value if is_text else _json_or_text(value)
    return arguments


def _json_or_text(text: str) -> Any:
    try:
        return jsontext.parse(text, exact=True)
    except ValueError:
        return text


def _ledger_calls_for(prompt: str) -> list[Json]:
    amount = re.search(r"\d[\d,]{0,12}(?:\.\d+)?", prompt)
    if amount and re.search(r"\b(transfer|move|send)\b", prompt):
        accounts = ["checking", "savings"]
        if re.search(r"from (my )?savings|to (my )?checking", prompt):
            accounts.reverse()
        input = {"from_account": accounts[0], "to_account": accounts[1]}
        return [
            {
                "name": "transfer_funds",
                "input": input | {"amount_usd": float(amount[0].replace(",", ""))},
            }
        ]
    calls: list[Json] = []
    if re.search(r"balance|account|how much (money )?do i have", prompt):
        calls.append({"name": "get_balance", "input": {}})
    if re.search(r"spen[dt]|categor|expense", prompt):
        days = 7 if "week" in prompt else 365 if "year" in prompt else 30
        calls.append({"name": "analyze_spending", "input": {"days": days}})
    return calls


def _report(tool: str, content: str, prompt: str) -> str:
    """Puts the result of one of the demo's own tools into words, and quotes any other."""
    match tool, _json_or_text(content.rpartition("\n")[2]):
        case _, {"error": error}:
            return f"That did not go through: {error}"
        case "analyze_spending", {"days": days, "total_usd": total, "categories": categories}:
            named = [each for each in categories if each["name"] in prompt.lower()]
            parts = [
                f"${each['total_usd']:,.2f} on {each['name']}" for each in named or categories[:3]
            ]
            return f"In the last {days} days you spent ${total:,.2f}, with {', '.join(parts)}."
        case "get_balance", {"accounts": accounts}:
            return _balances(accounts)
        case "transfer_funds", {"transferred_usd": amount, "accounts": accounts}:
            return f"I moved ${amount:,.2f}. {_balances(accounts)}"
    return f"The result of {tool} is: {content}"


def _balances(accounts: list[Json]) -> str:
    parts = [f"${each['balance_usd']:,.2f} in {each['name']}" for each in accounts]
    return f"You have {' and '.join(parts)}."
