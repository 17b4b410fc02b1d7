"""Calling the server that RELAY_URL names, with the key in RELAY_KEY."""

import json
import os
from typing import Any

import requests

CONNECT_SECONDS = 10
ANSWER_SECONDS = 600


class CommandError(Exception):
    """The command prints the message, and exits with status 1."""


class Refused(CommandError):
    """The server answered with an error."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error["message"])
        self.code: str = error["code"]
        self.details: dict[str, list[str]] = error.get("details") or {}


def call(method: str, path: str, body: Any = None, **query: Any) -> Any:
    """The JSON reply. A redirect is not followed, because the body may hold secrets."""
    url, key = (os.environ.get(name, "").strip() for name in ("RELAY_URL", "RELAY_KEY"))
    if not url.startswith(("http://", "https://")):
        raise CommandError("Set RELAY_URL to the server's address, such as http://127.0.0.1:3001.")
    if not (key and key.isascii() and key.isprintable()):
        raise CommandError("Set RELAY_KEY to an API key with the scope manage.")

    def sign(request: Any) -> Any:
        request.headers["Authorization"] = f"Bearer {key}"
        return request

    try:
        response = requests.request(
            method,
            url.rstrip("/").removesuffix("/v1") + path,
            params=query,
            data=None if body is None else json.dumps(body, separators=(",", ":")),
            headers={"Content-Type": "application/json"},
            auth=sign,
            allow_redirects=False,
            timeout=(CONNECT_SECONDS, ANSWER_SECONDS),
        )
    except requests.RequestException as error:
        problem = f"The server at RELAY_URL gave no answer: {type(error).__name__}."
        raise CommandError(problem) from None
    try:
        reply = response.json()
        if response.status_code < 300:
            return reply
        raise Refused(reply["error"])
    except (ValueError, LookupError, TypeError):
        status = response.status_code
        raise CommandError(f"RELAY_URL answered HTTP {status}, and not as Relay does.") from None
