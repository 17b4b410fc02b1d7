"""What is kept of a call's output, after the tool's `output` rules and its `redact` setting."""

import re
from decimal import Decimal
from typing import Any
from urllib.parse import quote, quote_plus

import msgspec

from runs_app.policy.evaluation import Evaluation, apply_output_rules
from runs_app.policy.tool_policy import ToolPolicy
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools import checks
from skills_app.tools.base import ToolError
from skills_app.tools.http import as_text
from skills_app.tools.parameters import value_at
from skills_app.tools.results import HEADERS, presentable, text_of, value_of

TIMEOUT = "timeout"
NOTICE = "_notice"
WITHHELD = {
    "withheld": True,
    "note": "The call ran. Its result is not shown, because Relay could not redact it.",
}
HIDDEN_ERROR = "The tool failed. Its policy does not allow its message to be shown."


class Denied(ToolError):
    """An `output` rule applies, so the result is neither shown nor stored."""

    def __init__(self, message: str) -> None:
        super().__init__(message, denied=True)


async def kept_result(output: Any, policy: ToolPolicy, evaluation: Evaluation) -> Any:
    """Raises Denied. Rules and redaction see the whole result, before a long one is cut."""
    if evaluation.output_rules and await apply_output_rules(
        evaluation, _as_json(output), policy.tenant_id
    ):
        raise Denied(evaluation.denial)
    if (paths := policy.redact) and not isinstance(output, int | float | Decimal | None):
        text = await checks.redacted_text(_text(output), paths, policy.tenant_id)
        output = WITHHELD if text is None else value_of(text)
    return presentable(output, policy.secrets)


def with_headers(kept: Any, headers: Json, policy: ToolPolicy, evaluation: Evaluation) -> Any:
    """The kept result with its reply's headers. Rules and lookups see only the body.

    The headers come first, so that they are still there if the result is shortened later.
    """
    if policy.redact:  # The address of a new record may repeat one of its redacted fields.
        paths = {path.lower() for path in policy.redact}
        headers = {
            name: value
            for name, value in headers.items()
            if "location" not in name and paths.isdisjoint((HEADERS, f"{HEADERS}.{name}"))
        }
    if not headers:
        return kept
    text = jsontext.clean_text(text_of(headers))
    for value in _private_values(policy, evaluation):
        forms = "|".join(map(re.escape, {quote(value, safe=""), quote(value), quote_plus(value)}))
        text = re.sub(rf"(?<=[/=])(?:{forms})(?=[/?&#>\"])", "[hidden]", text)
    return _beside(kept, HEADERS, presentable(value_of(text), policy.secrets))


def with_notices(kept: Any, notices: list[str]) -> Any:
    return _beside(kept, NOTICE, " ".join(notices)) if notices else kept


def _beside(kept: Any, key: str, value: Any) -> Json:
    return {key: value} | (kept if isinstance(kept, dict) and key not in kept else {"body": kept})


def _private_values(policy: ToolPolicy, evaluation: Evaluation) -> set[str]:
    """The bound values that the model may not read, and that a link would repeat."""
    paths = [path for spec in policy.specs for path in spec.bound_paths.values()]
    hidden = [path for path in paths if value_at(evaluation.shown_input, path) is None]
    values = (value_at(evaluation.input, path) for path in hidden)
    items = (item for each in values for item in (each if isinstance(each, list) else [each]))
    return set(map(as_text, items))


def kept_error(error: ToolError, policy: ToolPolicy, evaluation: Evaluation) -> Json:
    """An error can quote a record in any form, so a tool that guards its results gives no text."""
    output = error.output
    is_guarded = policy.redact or evaluation.output_rules
    if is_guarded and not isinstance(error, Denied) and output != {"error": TIMEOUT}:
        status = output.get("status")
        is_http = type(status) is int and output["error"] == f"HTTP {status}"
        wait = output.get(HEADERS, {}).get("retry-after") if is_http else None
        output = (
            {"error": output["error"], "status": status} if is_http else {"error": HIDDEN_ERROR}
        ) | ({HEADERS: {"retry-after": wait}} if wait else {})
    return presentable(output, policy.secrets)


def _text(output: Any) -> str:
    return jsontext.clean_text(output if isinstance(output, str) else text_of(output))


def _as_json(output: Any) -> Any:
    """A long JSON result arrives as text. It is passed on as JSON, without being parsed here."""
    text = _text(output)
    try:
        return msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return text
