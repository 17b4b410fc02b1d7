"""Reading and writing a configuration file, in YAML 1.2."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from relay_site.remote.client import CommandError, Refused
from skills_app.tools.openapi import yaml12

MAX_FILE_BYTES = 32 * 2**20
MAX_VALUES = 1_000_000
SYNTAX_ADVICE = (
    "On this line and the one before, look for wrong indentation, a tab, a no-break space, "
    "a Markdown fence, or a text with `: ` that needs quotes."
)

_REFERENCE = re.compile(r"\$\{(\w+)\}", re.ASCII)
# These hold prose and no secrets, so a `${NAME}` in them is not read from the environment.
_PROSE = ("skills", "evals", "description", "input_schema", "spec")


class ConfigFile:
    def __init__(self, name: str) -> None:
        """`-` stands for standard input."""
        self._name = name
        try:
            with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
                self._data = file.read(MAX_FILE_BYTES + 1)
            if len(self._data) > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
            self.document = yaml12.parse(self._data, strict=True, max_values=MAX_VALUES)
        except OSError as error:
            raise CommandError(f"{name}: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = f"This cannot be read: {error.problem}. {SYNTAX_ADVICE}"
            raise CommandError(f"{name}:{line}: {problem}") from None
        except yaml.reader.ReaderError as error:
            problem = f"{error.reason} at byte {error.position}. Save the file as UTF-8"
            raise CommandError(f"{name}: This cannot be read: {problem}.") from None
        except ValueError as error:
            raise CommandError(f"{name}: This cannot be read: {error}.") from None
        if not isinstance(self.document, dict):
            raise CommandError(f"{name}: This must be a mapping of sections, such as `tools:`.")
        if "secrets" in self.document:
            raise CommandError(f"{name}: Secrets come from the environment. Remove `secrets:`.")

    def body(self) -> dict[str, Any]:
        """The document, with the value that the environment has for each of its references."""
        names = set(_references(self.document))
        secrets = {name: os.environ[name] for name in names if os.environ.get(name)}
        return self.document | {"secrets": secrets}

    def explained(self, refusal: Refused) -> CommandError:
        """The server's problems, each after the line of the file that it is about."""
        if not refusal.details:
            return refusal
        root = yaml.compose(self._data, yaml.CBaseLoader)
        lines = [
            f"{self._name}:{_line_of(root, place)}: {place}: {problem}{_advice_on(problem)}"
            for place, problems in refusal.details.items()
            for problem in problems
        ]
        return CommandError("\n".join([*lines, "Nothing was changed."]))


def _advice_on(problem: str) -> str:
    if problem.endswith("Not a valid string.") or "Expected `str`" in problem:
        return " Put it in quotes, so that YAML reads it as text."
    return " Write true or false." if problem.endswith("valid boolean.") else ""


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key not in _PROSE]
    if isinstance(value, list):
        for each in value:
            yield from _references(each)
    elif isinstance(value, str):
        yield from _REFERENCE.findall(value)


def _line_of(node: Any, place: str) -> int:
    """The line of the dotted path, or of as much of it as the file has."""
    line = node.start_mark.line
    for step in place.split("."):
        if isinstance(node, yaml.MappingNode):
            children = {key.value: (key, value) for key, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            children = {str(at): (each, each) for at, each in enumerate(node.value)}
        else:
            break
        if step not in children:
            break
        start, node = children[step]
        line = start.start_mark.line
    return line + 1


class _Dumper(yaml.SafeDumper):
    """What it writes means the same in YAML 1.1 and 1.2."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # The two versions differ on whether the first three of these break a line.
        style = (
            '"' if re.search("[\x85\u2028\u2029\ufeff]", text) else "|" if "\n" in text else None
        )
        if not style and (yaml12.NUMBER.fullmatch(text) or re.fullmatch("0o[0-7]+", text)):
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(value: Any) -> str:
    """Lines are never folded, so that an edit to a long text changes one line."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
