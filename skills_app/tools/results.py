"""Making a tool's output fit to store and to show a model: no secrets, and not too long."""

from typing import Any

from sessions_app import jsontext

MAX_CHARACTERS = 40_000
MIN_SECRET_LENGTH = 6


def presentable(output: Any, secrets: tuple[str, ...]) -> Any:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= MIN_SECRET_LENGTH:
            output = _without(secret, output)
    text = output if isinstance(output, str) else jsontext.dumps(output)
    if len(text) <= MAX_CHARACTERS:
        return output
    return {
        "truncated": True,
        "note": f"The result was too long. Only its first {MAX_CHARACTERS:,} characters are shown.",
        "text": text[:MAX_CHARACTERS],
    }


def _without(secret: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_without(secret, item) for item in value]
    if isinstance(value, dict):
        return {_without(secret, key): _without(secret, item) for key, item in value.items()}
    return str(value).replace(secret, "[secret]") if secret in str(value) else value
