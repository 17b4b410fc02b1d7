"""The structured output that the real APIs refuse. A model named `*plain*` has none at all."""

import json

STRUCTURE = {"type", "properties", "required", "additionalProperties", "items", "enum", "const"}
STRUCTURE |= {"anyOf", "$ref", "$defs", "description", "title", "format", "pattern"}
ANTHROPIC = STRUCTURE | {"default", "allOf", "definitions", "minItems"}
OPENAI = STRUCTURE | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
OPENAI |= {"minItems", "maxItems"}


def subschemas(node):
    yield node
    named = [*node.get("properties", {}).values(), *node.get("$defs", {}).values()]
    for each in [*named, *node.get("anyOf", []), *([node["items"]] if "items" in node else [])]:
        yield from subschemas(each)


def shape_problem(schema, keywords):
    for node in subschemas(schema):
        if unknown := set(node) - keywords:
            return f"schema: {min(unknown)} is not supported"
        if not {"type", "anyOf", "$ref"} & set(node):
            return "schema: each schema must have a type"
        if "anyOf" in node and {"type", "properties"} & set(node):
            return "schema: anyOf cannot stand beside type or properties"
        if "object" in node.get("type", ()) and node.get("additionalProperties") is not False:
            return "schema: additionalProperties must be false"
    return None


def is_recursive(node, root, path=("#",)):
    own = {key: value for key, value in node.items() if key != "$defs"}
    return any(
        reference in path
        or is_recursive(root["$defs"][reference.rpartition("/")[2]], root, (*path, reference))
        for each in subschemas(own)
        if (reference := each.get("$ref"))
    )


def anthropic_problem(body):
    if not (format := body.get("output_config", {}).get("format")):
        return None
    if "plain" in body["model"] or set(format) != {"type", "schema"}:
        return "output_config.format: this model does not support this format"
    schema = format["schema"]
    if is_recursive(schema, schema):
        return "schema: recursive schemas are not supported"
    nodes = list(subschemas(schema))
    if any(node.get("minItems", 0) > 1 for node in nodes):
        return "schema: minItems must be 0 or 1"
    if sum(len(each.get("properties", ())) - len(each.get("required", ())) for each in nodes) > 24:
        return "schema: too many optional parameters"
    return shape_problem(schema, ANTHROPIC)


def openai_problem(format, messages):
    if not format:
        return None
    if format["type"] == "json_object":
        return None if "json" in json.dumps(messages).lower() else "messages must mention JSON"
    schema = format["schema"]
    if not format.get("name") or schema.get("type") != "object":
        return "response_format: it needs a name, and a schema of type object"
    if not format.get("strict"):
        return None
    if any(set(n.get("properties", ())) != set(n.get("required", ())) for n in subschemas(schema)):
        return "schema: every property must be required"
    return shape_problem(schema, OPENAI)


def chat_problem(body):
    if not (format := body.get("response_format")):
        return None
    if "plain" in body["model"]:
        return "This response_format type is unavailable now"
    if body.get("tools"):  # as Groq says
        return "json mode cannot be combined with tool/function calling"
    return openai_problem(format | format.get("json_schema", {}), body["messages"])
