"""Writing eval reports as JUnit XML."""

import re
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

Json = dict[str, Any]

# XML 1.0 has no way to write these characters, even as references.
_FORBIDDEN = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(reports: dict[str, Json]) -> bytes:
    """The reports are by suite. The file has a failure or an error whenever a report is not ok."""
    root = Element("testsuites")
    for name, report in reports.items():
        suite = SubElement(root, "testsuite", name=_writable(name))
        for case in report["cases"]:
            if after := case["after"]:
                _add(suite, case["name"], after["ms"], *_outcome(case))
        if not (report["ok"] or suite.findall("*/failure") or suite.findall("*/error")):
            _add(suite, "The suite as a whole", 0, "failure", report["problems"])
        suite.set("tests", str(len(suite)))
        for tag, count in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
            suite.set(count, str(len(suite.findall(f"*/{tag}"))))
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True)


def _outcome(case: Json) -> tuple[str, list[str]]:
    after = case["after"]
    problems = after["example"]["problems"] if after["example"] else []
    if after["errors"] or case["is_regression"]:
        return "error" if after["errors"] else "failure", problems
    if after["failures"]:
        return "skipped", ["It failed, but not more than its baseline and noise allow.", *problems]
    return ("", []) if after["passes"] else ("error", ["It was not played."])


def _add(suite: Element, name: str, ms: int, tag: str, lines: list[str]) -> None:
    place = {"classname": suite.attrib["name"], "name": _writable(name)}
    case = SubElement(suite, "testcase", place, time=f"{ms / 1000:.3f}")
    if tag:
        outcome = SubElement(case, tag, message=_writable(lines[0] if lines else tag))
        outcome.text = _writable("\n".join(lines))


def _writable(text: str) -> str:
    return _FORBIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)
