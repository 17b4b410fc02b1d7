"""Client tools: a skill declares them, and the app that chats carries out their calls."""

from typing import Annotated, Any

import msgspec
from django.core.exceptions import ValidationError

from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.base import DEFAULT_APPROVAL_TTL_S, Call, LiveTool, Policy, ToolSpec
from skills_app.tools.results import presentable
from skills_app.tools.schemas import validate_schema

MAX_TOOLS = 64
MAX_TTL_S = 30 * 24 * 3600
MAX_RESULT_BYTES = 2**18


class _Definition(msgspec.Struct, forbid_unknown_fields=True):
    # Every model API takes such a name as it is, so the client and the model use the same one.
    name: Annotated[str, msgspec.Meta(pattern=r"\A[a-zA-Z0-9_-]{1,64}\Z")]
    description: str = ""
    input_schema: Json = msgspec.field(default_factory=lambda: {"type": "object"})
    approval_ttl_s: Annotated[int, msgspec.Meta(ge=1, le=MAX_TTL_S)] = DEFAULT_APPROVAL_TTL_S


class ClientTool(LiveTool):
    """It is in no catalog, so nothing but a model's call in a run of its skill can reach it."""

    target = ""

    def __init__(self, spec: ToolSpec) -> None:
        self.spec = spec

    async def run(self, input: Json, call: Call) -> Any:
        raise AssertionError("A client tool's call always waits for its result, and never runs.")


def spec_of(definition: Json) -> ToolSpec:
    tool = msgspec.convert(definition, _Definition)
    policy = Policy(approval_ttl_s=tool.approval_ttl_s)
    return ToolSpec(tool.name, tool.description, tool.input_schema, "none", policy)


def validate_client_tools(definitions: object) -> None:
    try:
        tools = msgspec.convert(definitions, list[_Definition])
    except msgspec.ValidationError as error:
        raise ValidationError(str(error)) from None
    if len(tools) > MAX_TOOLS:
        raise ValidationError(f"A skill has at most {MAX_TOOLS} client tools.")
    if len({tool.name for tool in tools}) < len(tools):
        raise ValidationError("Give each client tool a name of its own.")
    for tool in tools:
        try:
            validate_schema(tool.input_schema)
        except ValidationError as error:
            raise ValidationError(f"{tool.name}: {error.messages[0]}") from None


def result_of(output: Any, *, is_error: bool = False) -> Json:
    """What is stored of a client's result. A long one is shortened, as any tool's is."""
    if (size := len(jsontext.encode(output))) > MAX_RESULT_BYTES:
        message = f"The tool's result has {size:,} bytes. The limit is {MAX_RESULT_BYTES:,}."
        raise RelayError("body_too_large", message)
    if is_error and not (isinstance(output, dict) and output.keys() == {"error"}):
        output = {"error": output}  # So it cannot pass for a denial, or for an unknown outcome.
    return {"output": presentable(output, ()), "is_error": is_error}
