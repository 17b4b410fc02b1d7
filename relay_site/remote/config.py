"""`relay export` and `relay apply`."""

import argparse
import difflib
import json
import re
from collections.abc import Iterator
from typing import Any

from relay_site.remote.client import Refused, call
from relay_site.remote.files import ConfigFile, as_yaml

LOOSENS = 3  # The exit status of `--plan --check`. Errors have 1, and wrong arguments 2.
_SIGNS = {"create": "+", "update": "~", "delete": "-"}
# Characters with which a value could move a terminal's cursor, or reorder what it shows.
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def export(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "relay export", description="Print the configuration of RELAY_KEY's tenant at RELAY_URL."
    )
    parser.add_argument("--schema", action="store_true", help="print its JSON Schema instead")
    if parser.parse_args(arguments).schema:
        print(json.dumps(call("GET", "/v1/config/schema"), indent=2))
    else:
        sections = [as_yaml({key: value}) for key, value in call("GET", "/v1/config").items()]
        print("\n".join(sections) or "{}\n", end="")
    return 0


def apply(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "relay apply",
        description="Apply a file to RELAY_KEY's tenant at RELAY_URL, all or nothing. "
        "Each ${NAME} in the place of a secret is read from the environment.",
    )
    parser.add_argument("file", help="YAML or JSON, or - for standard input")
    parser.add_argument("--plan", action="store_true", help="only show what would change")
    parser.add_argument("--prune", action="store_true", help="remove what the file lacks")
    parser.add_argument(
        "--check", action="store_true", help=f"like --plan, with status {LOOSENS} if it loosens"
    )
    options = parser.parse_args(arguments)
    file, dry_run = ConfigFile(options.file), options.plan or options.check
    try:
        plan = call("POST", "/v1/config", file.body(), dry_run=dry_run, prune=options.prune)
    except Refused as refusal:
        raise file.explained(refusal) from None
    for line in _lines(plan):
        print(printable(line))
    return LOOSENS if options.check and plan["loosens"] else 0


def printable(line: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], line)


def _lines(plan: dict[str, Any]) -> Iterator[str]:
    for change in plan["changes"]:
        kind = change["kind"].replace("_", " ")
        yield f"{_SIGNS[change['action']]} {kind} {change['name']}".rstrip()
        for name, values in change["fields"].items() if change["action"] == "update" else ():
            yield from _difference(name, values)
        yield from (f"    ! LOOSENS: {reason}" for reason in change["loosens"])
    yield from (f"Note: {note}" for note in plan["notes"])
    if not (count := len(plan["changes"])):
        yield "No changes."
        return
    loosening = sum(bool(each["loosens"]) for each in plan["changes"])
    verb = "Applied" if plan["applied"] else "Planned, but did not apply,"
    marked = f" Marked as loosening: {loosening:,}." if loosening else ""
    yield f"{verb} {count:,} change{'s' * (count != 1)}.{marked}"


def _difference(name: str, values: dict[str, Any]) -> Iterator[str]:
    old, new = (as_yaml({name: values[side]}).splitlines() for side in ("before", "after"))
    lines = list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]
    if lines and not lines[0].startswith(name, 1):
        yield f"      {name}:"
    yield from ("        ..." if each[0] == "@" else f"    {each[0]} {each[1:]}" for each in lines)
    if values.get("secret_changed"):
        yield f"      {name}: a secret has a new value"
