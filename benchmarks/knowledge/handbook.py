"""The model-labelled question set, and its documents."""

import tomllib
from pathlib import Path

_SECTIONS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))

FILES = {
    name: "".join(f"# {place}\n\n{text}\n\n" for place, (text, *_) in sections.items())
    for name, sections in _SECTIONS.items()
}
TEXTS = [text for sections in _SECTIONS.values() for text, *_ in sections.values()]
# The document and the place that answer each question.
ANSWERS = {
    question: (name, place)
    for name, sections in _SECTIONS.items()
    for place, (_, *questions) in sections.items()
    for question in questions
}
