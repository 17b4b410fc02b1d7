"""`relay eval`."""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from relay_site.remote.client import CommandError, Refused, call
from relay_site.remote.config import printable
from relay_site.remote.files import ConfigFile
from relay_site.remote.junit import junit_xml

Json = dict[str, Any]

POLL_SECONDS = 0.3
PROGRESS_SECONDS = 2
OUTAGE_SECONDS = 120  # A result outlasts a restart of the server, so the command waits for one.
INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "relay eval",
        description="Run eval suites at RELAY_URL. The status is 1 on a regression against a "
        "suite's baseline, on any error, and on any failure of a case that has no baseline.",
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="by default, all of them")
    add("--file", help="try this unapplied configuration file, with its suites")
    add("--prune", action="store_true", help="try the file as `apply --prune` would apply it")
    add("--skill", action="append", dest="skills", metavar="NAME[@VERSION]", help="try this skill")
    add("--model", help="try this model")
    add("--repeats", type=int, help="play each case so many times")
    add("--baseline", metavar="RESULT", help="compare with this result, or with `none`")
    add("--junit", type=Path, metavar="PATH", help="write JUnit XML")
    add("--estimate", action="store_true", help="only show the estimate")
    add("--max-cost", type=float, metavar="USD", help="do not start if the estimate is higher")
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    chosen = {name: getattr(options, name) for name in ("skills", "model", "repeats", "baseline")}
    body = {name: value for name, value in chosen.items() if value is not None}
    if options.file == "":  # In CI, an unset variable must not make it try what is applied.
        raise CommandError("--file needs the name of a file.")
    if options.prune:
        body["prune"] = True
    if file := options.file and ConfigFile(options.file):
        body["config"] = file.body()
        try:
            call("POST", "/v1/config", body["config"], dry_run=True, prune=options.prune)
        except Refused as refusal:
            raise file.explained(refusal) from None
    in_file = [each["name"] for each in body.get("config", {}).get("evals") or ()]
    if not (names := list(dict.fromkeys(options.suites or [*_stored_suites(), *in_file]))):
        raise CommandError("There are no suites. Add one in the admin, or under `evals:`.")
    total = sum(_estimate(name, body) for name in names)
    if options.max_cost is not None and not total <= options.max_cost:
        raise CommandError(f"The estimate of ${total:,.4f} is above --max-cost. Nothing was run.")
    if options.estimate:
        return 0
    reports: dict[str, Json] = {}
    _write(options.junit, reports)  # A path that cannot be written is found before money is spent.
    try:
        for name in names:
            reports[name] = _run(name, body)
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        unfinished = {"ok": False, "problems": ["The suite was not run to its end."], "cases": []}
        _write(options.junit, dict.fromkeys(names, unfinished) | reports)
    return 0 if all(each["ok"] for each in reports.values()) else 1


def _stored_suites() -> Iterator[str]:
    cursor = ""
    while cursor is not None:
        page = call("GET", "/v1/evals", cursor=cursor)
        yield from (each["name"] for each in page["data"])
        cursor = page["next_cursor"]


def _estimate(name: str, body: Json) -> float:
    found = call("POST", f"/v1/evals/{quote(name, safe='')}/estimate", body)
    skills = ", ".join(found["skills"]) or "no skill"
    _say(
        f"{name}: {found['total']:,} trials of {skills} on {found['model']}, "
        f"for about ${found['estimate_usd']:,.4f}. Baseline: {found['baseline'] or 'none'}."
    )
    return found["estimate_usd"]


def _run(name: str, body: Json) -> Json:
    result = call("POST", f"/v1/evals/{quote(name, safe='')}/results", body)
    path = f"/v1/eval-results/{result['id']}"
    try:
        result = _follow(path, result)
    except KeyboardInterrupt:
        call("POST", f"{path}/cancel")
        _say(f"{name}: cancelled.")
        raise
    report = call("GET", f"{path}/report")
    for line in _lines(result, report):
        _say(line)
    return report


def _follow(path: str, result: Json) -> Json:
    answered_at, shown_at, shown = time.monotonic(), 0.0, None
    while result["status"] == "running":
        if result["done"] != shown and time.monotonic() > shown_at + PROGRESS_SECONDS:
            shown, shown_at = result["done"], time.monotonic()
            print(f"{result['suite']}: {shown:,} of {result['total']:,}", file=sys.stderr)
        time.sleep(POLL_SECONDS)
        try:
            result, answered_at = call("GET", path), time.monotonic()
        except CommandError as error:
            is_final = isinstance(error, Refused) and error.code != "unavailable"
            if is_final or time.monotonic() > answered_at + OUTAGE_SECONDS:
                raise
    return result


def _lines(result: Json, report: Json) -> Iterator[str]:
    for case in report["cases"]:
        before, after = case["before"], case["after"]
        if not (after and (after["example"] or case["is_regression"])):
            yield from [f"  removed: {case['name']}"] * (not after)
            continue
        label = (
            "ERROR" if after["errors"] else "FAILED" if case["is_regression"] else case["change"]
        )
        is_noise = label in ("worse", "better") and case["is_within_noise"]
        was = f", was {_share(before)}" if before else ""
        yield f"  {label}: {case['name']} ({_share(after)}{was}{', within noise' * is_noise})"
        yield from (f"      {each}" for each in (after["example"] or {}).get("problems", ()))
    yield (
        f"{result['suite']}: {result['passes']:,} of {result['total']:,} trials passed, "
        f"for ${result['cost_usd']:,.4f}. {report['summary']}"
    )
    yield " ".join(["OK." if report["ok"] else "NOT OK.", *report["problems"], result["id"]])


def _share(side: Json) -> str:
    return f"{side['passes']}/{side['passes'] + side['failures'] + side['errors']}"


def _say(line: str) -> None:
    print(printable(line), flush=True)


def _write(path: Path | None, reports: dict[str, Json]) -> None:
    try:
        if path:
            path.write_bytes(junit_xml(reports))
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}.") from None
