"""Schemathesis loads this. It keeps Relay's own requests on loopback, and gives cases real ids."""

import json
import os

import schemathesis

TARGET = os.environ["FUZZ_TARGET"]
# By path, the ids of rows that exist.
IDS = json.loads(os.environ["FUZZ_IDS"])


def on_loopback(value, name=""):
    if isinstance(value, dict):
        return {key: on_loopback(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [on_loopback(inner, name) for inner in value]
    is_address = isinstance(value, str) and ("://" in value or "url" in name.lower())
    return TARGET if is_address else value


def mend(path, body):
    """Supplies what a schema cannot say, so that the case gets past the first check."""
    if "skills" in body and path != "/v1/agents":
        body["skills"] = ["helper"]
    if isinstance(body.get("messages"), list):
        parts = [{"type": "text", "text": "Hello"}]
        body["messages"].append({"role": "user", "content": parts, "parts": parts})
        body["model"] = "helper"
    if path == "/v1/connectors" and isinstance(body.get("config"), dict):
        body |= {"type": "http", "config": body["config"] | {"baseUrl": TARGET}}


@schemathesis.hook
def before_call(context, case, kwargs):
    case.body = on_loopback(case.body)
    if case.path == "/v1/providers" and isinstance(case.body, dict):
        case.body["base_url"] = TARGET  # without one, a provider is at its maker's address
    if isinstance(case.body, dict) and len(str(case.body)) % 2:
        mend(case.path, case.body)
    # A random id finds nothing, so about half of the cases are given one that does.
    real = next((id for start, id in IDS.items() if case.path.startswith(start)), None)
    given = (case.path_parameters or {}).get("id")
    if real and given and case.method.upper() != "DELETE" and len(str(given)) % 2:
        case.path_parameters["id"] = real
