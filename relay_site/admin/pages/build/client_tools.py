"""A skill's client tools as two tables: one of the tools, and one of all their parameters."""

from django.core.exceptions import ValidationError

from relay_site.admin.base.rows import Column
from relay_site.admin.pages.build import parameters
from relay_site.admin.pages.build.parameters import Row
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json

TOOL_COLUMNS = (
    Column("name", "Name", width="20%"),
    Column("description", "Description"),
    Column("seconds", "Expires after (s)", width="16%"),
    Column("schema", "JSON Schema (optional)", width="24%"),
)
PARAMETER_COLUMNS = (
    Column("tool", "Tool", width="16%"),
    *(column._replace(width="auto") for column in parameters.COLUMNS),
)


def rows_of(tools: list[Json]) -> tuple[list[Row], list[Row]]:
    """The rows of both tables. A schema that the second cannot express is written in the first."""
    tool_rows, parameter_rows = [], []
    for tool in tools:
        schema = tool.get("input_schema", {"type": "object"})
        rows = parameters.rows_of(schema)
        parameter_rows += [{"tool": tool["name"], **row} for row in rows or ()]
        tool_rows.append(
            {
                "name": tool["name"],
                "description": tool.get("description", "").strip(),
                "seconds": str(tool.get("approval_ttl_s", "")),
                "schema": jsontext.dumps(schema) if rows is None else "",
            }
        )
    return tool_rows, parameter_rows


def tools_of(tool_rows: list[Row], parameter_rows: list[Row], stored: list[Json]) -> list[Json]:
    """A tool whose rows are unchanged stays exactly as it is stored."""
    if unknown := {row["tool"] for row in parameter_rows} - {row["name"] for row in tool_rows}:
        raise ValidationError(f"A parameter is for {min(unknown)!r}, which is no client tool here.")
    tools = []
    for row in tool_rows:
        own = [each for each in parameter_rows if each["tool"] == row["name"]]
        same = [tool for tool in stored if rows_of([tool]) == ([row], own)]
        tools.append(same[0] if same else _tool(row, own))
    return tools


def _tool(row: Row, parameter_rows: list[Row]) -> Json:
    name = row["name"]
    if row["schema"] and parameter_rows:
        raise ValidationError(f"{name}: use the table of parameters or a JSON Schema, not both.")
    try:
        schema = jsontext.parse(row["schema"]) if row["schema"] else None
    except ValueError as error:
        raise ValidationError(f"{name}: its schema is not JSON: {error}") from None
    tool: Json = {"name": name, "description": row["description"]}
    tool["input_schema"] = parameters.schema_of(parameter_rows) if schema is None else schema
    try:
        return tool | {"approval_ttl_s": int(row["seconds"])} if row["seconds"] else tool
    except ValueError:
        raise ValidationError(f"{name}: give its expiry as a whole number of seconds.") from None
