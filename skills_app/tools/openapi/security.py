"""What a spec says about signing in."""

import re
from collections.abc import Iterator

from sessions_app.lib.jsontext import Json
from skills_app.tools.openapi.documents import as_list, as_mapping, resolve, stripped
from skills_app.tools.openapi.fields import Field

_TOKEN_NAME = re.compile(r"(access_|auth_|oauth_)?token", re.IGNORECASE)
_TOKEN_TEXT = re.compile(r"\W*(authentication|authorization|auth|oauth\S*) token", re.IGNORECASE)


def ways_to_sign_in(document: Json) -> list[str]:
    """Each of the spec's security schemes, as the setting of a connector that sends it."""
    components = as_mapping(document.get("components"))
    schemes = as_mapping(components.get("securitySchemes") or document.get("securityDefinitions"))
    return list(dict.fromkeys(filter(None, (_way(as_mapping(s)) for s in schemes.values()))))[:5]


def _way(scheme: Json) -> str:
    kind, name = stripped(scheme.get("type")), stripped(scheme.get("name"))[:60]
    if kind == "apiKey":
        places = {"header": "the header", "query": "the secret query parameter"}
        return f"{places.get(stripped(scheme.get('in')), 'a secret Cookie header with')} {name}"
    if "basic" in (kind, stripped(scheme.get("scheme")).lower()):
        return "a user and a password (basic)"
    return {"http": "a bearer token", "oauth2": "OAuth", "openIdConnect": "OAuth"}.get(kind, "")


def credentials_in(document: Json, node: Json, fields: dict[str, Field]) -> Iterator[list[str]]:
    """The paths of the parameters that only repeat the operation's token, as Slack's do."""
    if not as_list(node.get("security", document.get("security"))):
        return
    for key, field in fields.items():
        if field.encoding["in"] == "body":
            inner = as_mapping(as_mapping(resolve(document, field.node)).get("properties"))
            for name, each in inner.items():
                if _is_token(name, stripped(as_mapping(each).get("description"))):
                    yield [key, name]
        elif field.encoding["in"] != "path" and _is_token(key, field.description):
            yield [key]


def _is_token(name: str, description: str) -> bool:
    return bool(_TOKEN_NAME.fullmatch(name) and _TOKEN_TEXT.match(description))
