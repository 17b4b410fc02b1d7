"""Reading numbers and JSON as people type them into forms."""

import json
import re
from typing import Any

from sessions_app.lib import jsontext

# A comma counts only between thousands. In 2,50 or 0,125 it may be meant as a decimal point.
_NUMBER = re.compile(r"\$?\s*((?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?)\s*\$?", re.ASCII)


def plain_number(text: str) -> str:
    """A number such as $1,250.50 or .15, as JSON writes it. Other text is unchanged."""
    match = _NUMBER.fullmatch(text.strip())
    if not (match and (number := match[1].replace(",", "").removesuffix("."))):
        return text
    return f"0{number}" if number.startswith(".") else number


def parse_json(text: str, *, exact: bool = False) -> Any:
    """The text's value. Raises ValueError, with sentences that say what to correct."""
    try:
        return jsontext.parse(text, exact=exact)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"This is not JSON. Look at line {error.lineno}, column {error.colno}: names and texts "
            "need double quotes, commas go only between items, and every bracket must be closed."
        ) from None
    except ValueError:
        raise ValueError("This JSON is nested too deeply, or has too long a number.") from None
