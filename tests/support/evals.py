"""Running eval suites, and reading their trials."""

from .client import ok
from .scripts import script
from .waiting import until


def case(name, *steps, checks=({"cel": "status == 'done'"},), **fields):
    """A case whose model plays these steps."""
    return {"name": name, "prompt": script(*steps), "checks": list(checks), **fields}


def start(client, suite="main", **body):
    return ok(client.post(f"/v1/evals/{suite}/results", body), 202)


def ended(client, result):
    def read():
        found = ok(client.get(f"/v1/eval-results/{result['id']}"))
        return found["status"] != "running" and found

    return until(read)


def run_suite(client, suite="main", **body):
    return ended(client, start(client, suite, **body))


def trials_of(client, result):
    """Each case's first trial, by the case's name."""
    cases = ok(client.get(f"/v1/eval-results/{result['id']}/cases?limit=200"))["data"]
    return {each["name"]: each["trials"][0] for each in cases if each["trials"]}


def play(tenant, *cases, **body):
    tenant.save("evals", name="main", skills=["helper"], cases=list(cases))
    return trials_of(tenant.admin, run_suite(tenant.admin, **body))


def problems_in(trials):
    return {name: each["problems"] for name, each in trials.items() if each["outcome"] != "passed"}
