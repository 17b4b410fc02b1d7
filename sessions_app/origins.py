"""Web origins, spelt as a browser spells them in its `Origin` header."""

import re

from django.core.exceptions import ValidationError

MAX_ORIGINS = 100

# Any scheme, because desktop and mobile shells have their own, such as tauri://localhost.
_ORIGIN = re.compile(
    r"[a-z][a-z0-9+.-]{0,31}://([a-z0-9_.-]{1,253}|\[[0-9a-f:]{2,39}\])(:[1-9][0-9]{0,4})?"
)
_DEFAULT_PORT = re.compile(r"http://.*:80|https://.*:443")


def is_origin(text: object) -> bool:
    return isinstance(text, str) and bool(
        _ORIGIN.fullmatch(text) and not _DEFAULT_PORT.fullmatch(text)
    )


def validate_origins(origins: object) -> None:
    if not isinstance(origins, list) or len(origins) > MAX_ORIGINS:
        raise ValidationError(f"List at most {MAX_ORIGINS} origins.")
    for origin in origins:
        if not is_origin(origin):
            raise ValidationError(
                f"{origin!r} is not an origin. Write it like https://app.example.com: in lower "
                "case, with no wildcard, default port, path or closing slash."
            )
