"""Checking a call against a tenant's schema and rules, without letting either stall the process.

A check that is certain to be cheap runs here. Any other runs in a child process, with a time limit.
"""

import asyncio
from contextvars import ContextVar
from typing import Any

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from sessions_app.lib.shares import Shares
from sessions_app.lib.suspension import result_of
from skills_app.tools import output_schemas, redaction, rules, schemas
from skills_app.tools.base import ToolError, ToolSpec
from skills_app.tools.sandbox import pool

SECONDS = 5
VIEW_SECONDS = 30  # How long a view waits for a check, including the wait for a child process
SMALL_PRODUCT = 10**8  # The largest schema length times input length that counts as cheap.
SMALL_OUTPUT_PRODUCT = 10**6  # The same for an output schema, which an end user may have written.
SMALL_INPUT = 50_000  # The most characters of input that count as cheap.
SMALL_FACTS = 8000  # The most characters of variables for which an expression counts as cheap.
TOO_COSTLY = "input: checking it against the tool's schema took too long"

# A check can keep a processor busy for all of its time, so a tenant has one running at most.
_turns = Shares(1)
# A process that serves nobody else sets this, so that a plain loop costs it no trip to a child.
is_alone = ContextVar("is alone", default=False)


async def problem_with(input: Json, spec: ToolSpec, tenant_id: int) -> str | None:
    """What is wrong with the input, for a model or a reviewer to read. Bound values are ignored."""
    input = spec.without_bound(input)
    if problem := spec.misspelling_in(input):
        return problem
    schema, text = spec.unbound.schema_text, jsontext.dumps(input)
    if is_cheap(schema, text):
        return schemas.problem(schema, text)
    return await _in_child(tenant_id, "schemas:problem", schema, text, otherwise=TOO_COSTLY)


async def fits(input: Json, spec: ToolSpec, tenant_id: int) -> bool:
    """Whether the input, with its bound values, is valid by the tool's whole schema."""
    schema, text = spec.schema_text, jsontext.dumps(input)
    if is_cheap(schema, text):
        return schemas.fits(schema, text)
    return await _in_child(tenant_id, "schemas:fits", schema, text, otherwise=False)


async def problem_with_output(output: Any, schema: Json, tenant_id: int) -> str | None:
    """Why a run's answer does not fit its output schema, for the model to read."""
    texts = (jsontext.dumps(schema), jsontext.dumps(output))
    is_small = len(texts[0]) * len(texts[1]) < SMALL_OUTPUT_PRODUCT
    if is_small and is_cheap(*texts) and not output_schemas.may_be_costly(texts[0]):
        return output_schemas.problem(*texts)
    too_costly = "Checking it against the schema took too long."
    return await _in_child(tenant_id, "output_schemas:problem", *texts, otherwise=too_costly)


def problem_for_view(input: Json, spec: ToolSpec, tenant_id: int) -> str | None:
    """`problem_with` for a view, which gives up its thread and runs again after the check."""

    async def check() -> str | None:
        try:
            return await asyncio.wait_for(problem_with(input, spec, tenant_id), VIEW_SECONDS)
        except TimeoutError:
            return TOO_COSTLY

    return result_of((spec.unbound.schema_text, jsontext.dumps(input)), check)


def is_cheap(schema_text: str, input_text: str) -> bool:
    is_small = len(input_text) < min(SMALL_INPUT, SMALL_PRODUCT // len(schema_text))
    return is_small and not schemas.may_be_costly(schema_text)


async def values_of(expressions: list[str], variables: Json, tenant_id: int) -> list[Any]:
    """Each CEL expression's value, or None where it could not be evaluated."""
    if not expressions:
        return []
    used = frozenset().union(*map(rules.variables_of, expressions))
    text = jsontext.dumps({name: variables[name] for name in used & variables.keys()})
    if is_alone.get():
        runs_here = len(text) < SMALL_INPUT and not any(map(rules.may_explode, expressions))
    else:
        runs_here = len(text) < SMALL_FACTS and not any(map(rules.has_loop, expressions))
    if runs_here:
        return rules.evaluate(expressions, text)
    unknown = [None] * len(expressions)
    return await _in_child(tenant_id, "rules:evaluate", expressions, text, otherwise=unknown)


async def redacted_text(text: str, paths: list[str], tenant_id: int) -> str | None:
    """The JSON text without these paths, or None if they could not be removed."""
    if len(text) < SMALL_INPUT:
        return redaction.redacted_text(text, paths)
    return await _in_child(tenant_id, "redaction:redacted_text", text, paths, otherwise=None)


async def _in_child(tenant_id: int, job: str, *arguments: Any, otherwise: Any) -> Any:
    try:
        async with _turns.of(tenant_id):
            return await pool.run(tenant_id, f"{__package__}.{job}", *arguments, seconds=SECONDS)
    except (TimeoutError, ToolError):
        return otherwise
