"""The operator's own tools: typed Python functions under the `tool` decorator."""

import asyncio
import copy
import functools
import importlib
import inspect
import typing
from collections.abc import Callable, Collection, Iterable
from contextlib import AsyncExitStack
from typing import Any, TypeVar

import msgspec
import pydantic
from django.core.exceptions import ValidationError
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from sessions_app.database import Threads
from sessions_app.lib.jsontext import Json
from sessions_app.lib.shares import Shares
from sessions_app.models import Tenant
from skills_app.tools.base import Call, LiveTool, Policy, ToolError, ToolSpec
from skills_app.tools.images import is_image
from skills_app.tools.policy_check.policies import Known, problems_of
from skills_app.tools.policy_settings import SHAPES, SettingValidator
from skills_app.tools.results import value_of
from skills_app.tools.rules import validate_rule

__all__ = ["Call", "ToolError", "tool"]

F = TypeVar("F", bound=Callable[..., Any])
Audience = Collection[str] | Callable[[Tenant], bool] | None

THREADS = 32
DEMO_TOOL_MODULE = "skills_app.demo.tools"

_registered: list["PythonTool"] = []
_threads = Threads("tools", THREADS)
_free_threads = asyncio.Semaphore(THREADS)
_tenants_threads = Shares(THREADS // 2)  # One tenant's hung calls leave threads for the others.


def tool(
    function: F | None = None, *, read_only: bool = False, tenants: Audience = None, **policy: Any
) -> Any:
    """Make a function a tool. Its docstring and type hints are what the model reads.

    A parameter of type `Call` is filled by Relay. `tenants` holds slugs, or is a test on a tenant.
    The other options are the fields of `Policy`, such as `requires_approval`, `bind` and `rules`.
    """

    def register(function: F) -> F:
        _registered.append(new := PythonTool(function, read_only, tenants, _policy_of(policy)))
        _check_policies_involving(new.spec)
        return function

    return register(function) if function else register


def _policy_of(options: Json) -> Policy:
    for name in options.keys() & SHAPES.keys():
        SettingValidator(name)(options[name])
    policy = msgspec.convert(options, Policy)
    if policy.approval_rule:
        validate_rule(policy.approval_rule)
    return policy


def _check_policies_involving(new: ToolSpec) -> None:
    """Check the new tool's policy, and that of each tool that looks it up.

    A name that no Python tool has may be a tenant's tool or group, which is not known at start.
    """
    specs = [each.spec for each in _registered]
    known = Known({spec.name: spec for spec in specs}, is_complete=False)
    for spec in specs:
        is_involved = spec is new or any(e.tool == new.name for e in spec.policy.lookups.values())
        if is_involved and (problems := problems_of(spec.policy, [spec], known)):
            raise ValidationError([f"The policy of {spec.name}: {each}" for each in problems])


def python_tools(tenant: Tenant) -> list["PythonTool"]:
    if tenant.is_demo:  # Checking these tools' policies loads CEL, which takes 13 MB.
        importlib.import_module(DEMO_TOOL_MODULE)
    return [each for each in _registered if each.is_for(tenant)]


class PythonTool(LiveTool):
    def __init__(
        self, function: Callable[..., Any], read_only: bool, tenants: Audience, policy: Policy
    ) -> None:
        self._function, self._tenants = function, [tenants] if isinstance(tenants, str) else tenants
        hints = typing.get_type_hints(function, include_extras=True)
        self._call_parameters = [name for name, hint in hints.items() if hint is Call]
        fields: dict[str, Any] = {
            name: (hints[name], ... if each.default is each.empty else each.default)
            for name, each in inspect.signature(function).parameters.items()
            if name not in self._call_parameters
        }
        name, config = function.__name__, pydantic.ConfigDict(extra="forbid")
        self._arguments = pydantic.create_model(name, __config__=config, **fields)
        schema, description = self._arguments.model_json_schema(), inspect.getdoc(function) or ""
        self.spec = ToolSpec(name, description, schema, "none" if read_only else "some", policy)
        self.target = f"{function.__module__}.{name}"

    def is_for(self, tenant: Tenant) -> bool:
        if callable(self._tenants):
            return self._tenants(tenant)
        return self._tenants is None or tenant.slug in self._tenants

    async def run(self, input: Json, call: Call) -> Any:
        try:
            # A copy, because the transcript and the audit log hold the same objects.
            arguments = dict(self._arguments.model_validate(copy.deepcopy(input)))
        except pydantic.ValidationError as error:
            problems = [f"{each['loc'][0]}: {each['msg']}" for each in error.errors()]
            raise ToolError("; ".join(problems)) from None
        arguments |= dict.fromkeys(self._call_parameters, call)
        if inspect.iscoroutinefunction(self._function):
            output = await self._function(**arguments)
        else:
            output = await _in_free_thread(call, lambda: self._function(**arguments))
        if isinstance(output, bytes) and is_image(output):
            call.images.append(output)
            return "[image]"
        return _as_json(output)


def _as_json(output: Any) -> Any:
    """Converts through JSON text, so that no objects are built for an output too long to keep."""
    try:
        return output if type(output) is str else value_of(to_json(output).decode())
    except PydanticSerializationError:  # it may only hold a lone surrogate, which is replaced later
        return to_jsonable_python(output)


async def _in_free_thread(call: Call, work: Callable[[], Any]) -> Any:
    """Wait for a thread here, not in the pool's queue, so that the call can be checked again."""
    semaphores = (_tenants_threads.of(call.tenant.pk), _free_threads)
    async with AsyncExitStack() as stack:
        must_wait = any(each.locked() for each in semaphores)
        for semaphore in semaphores:
            await stack.enter_async_context(semaphore)
        if must_wait:
            await call.recheck()
        # A thread cannot be stopped, so it stays taken even after its call has timed out.
        stack.pop_all()
    result = _threads(work)
    result.add_done_callback(functools.partial(_release_thread, semaphores))
    return await asyncio.shield(result)


def _release_thread(semaphores: Iterable[asyncio.Semaphore], result: asyncio.Future[Any]) -> None:
    for semaphore in semaphores:
        semaphore.release()
    if not result.cancelled():
        result.exception()  # Otherwise asyncio logs the failure of a call that nobody awaits.
