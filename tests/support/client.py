"""A caller of Relay's REST and SSE API, with one key."""

import json
from urllib.parse import quote

import httpx

from .sse import Stream, strict_json
from .waiting import DEADLINE, until

FINAL = ("done", "failed", "cancelled")


def ok(response, status=200):
    """The body of a response that must have this status."""
    if response.status_code != status:
        request = response.request
        raise AssertionError(
            f"{request.method} {request.url.path} gave {response.status_code}, not {status}: "
            f"{response.read()[:1000]!r}"
        )
    return strict_json(response.content.decode()) if response.content else None


def refusal(response):
    """The status and code of an error response, once its envelope has been checked."""
    response.read()
    if response.is_success:
        raise AssertionError(f"Not refused: {response.status_code} {response.text[:1000]}")
    error = response.json()["error"]
    complete = error["type"] and error["message"] and error["request_id"]
    if not complete or error["request_id"] != response.headers["X-Request-Id"]:
        raise AssertionError(f"Malformed error: {error}")
    return response.status_code, error["code"]


def session_path(session):
    return f"/v1/sessions/{quote(session, safe='')}"


class Client:
    """The verbs and `send` return the response; the other methods check it and return its body."""

    def __init__(self, url, key, **defaults):
        """`defaults` are fields for every message, such as `skills`."""
        self.url, self.key, self.defaults = url, key, defaults
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=DEADLINE,
            # No keep-alive: a server that was restarted would fail the next request.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            trust_env=False,
            verify=False,  # plain HTTP only, and loading the certificates is slow
        )

    def on(self, server):
        """The same caller at another process."""
        return Client(server.url, self.key, **self.defaults)

    def request(self, method, path, body=None, headers=None, stream=False, **query):
        """Sends `body` as JSON, or as it is if it is bytes."""
        if body is not None:
            headers = {"Content-Type": "application/json", **(headers or {})}
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        request = self.http.build_request(
            method, path, content=body, headers=headers, params=query or None
        )
        return self.http.send(request, stream=stream)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, {} if body is None else body, **options)

    def put(self, path, body, **options):
        return self.request("PUT", path, body, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)

    def list(self, path, **query):
        """Every row of a list, over all of its pages."""
        page = ok(self.get(path, **query))
        rest = self.list(path, **query | {"cursor": c}) if (c := page["next_cursor"]) else []
        return page["data"] + rest

    def send(self, prompt, session="main", headers=None, **fields):
        body = {"prompt": prompt, **self.defaults, **fields}
        path = f"{session_path(session)}/messages"
        return self.post(path, body, headers=headers, stream=fields.get("stream") is True)

    def say(self, prompt, session="main", **fields):
        """The JSON reply to a message."""
        return ok(self.send(prompt, session, **fields))

    def stream(self, prompt, session="main", **fields):
        """The open event stream of a message."""
        return opened(self.send(prompt, session, stream=True, **fields))

    def queue(self, prompt, headers=None, **fields):
        """Queues a run, and returns its id."""
        body = {"prompt": prompt, **self.defaults, **fields}
        return ok(self.post("/v1/runs", body, headers=headers), 202)["id"]

    def follow(self, run_id, after=None):
        """The open event stream of a run."""
        headers = {"Last-Event-ID": after} if after else {}
        return opened(self.get(f"/v1/runs/{run_id}/events", headers=headers, stream=True))

    def run(self, run_id):
        return ok(self.get(f"/v1/runs/{run_id}"))

    def wait(self, run_id, *statuses):
        """The run, once it has one of these statuses (by default, any final one)."""

        def arrived():
            run = self.run(run_id)
            return run if run["status"] in (*statuses, *FINAL) else None

        run = until(arrived, f"run {run_id} to be {statuses or FINAL}")
        if statuses and run["status"] not in statuses:
            raise AssertionError(f"Expected {statuses}, but the run ended: {run}")
        return run

    def approve(self, run_id, **body):
        return self.post(f"/v1/runs/{run_id}/approve", body)

    def reject(self, run_id, **body):
        return self.post(f"/v1/runs/{run_id}/reject", body)

    def cancel(self, run_id):
        return self.post(f"/v1/runs/{run_id}/cancel")

    def messages(self, session="main"):
        return self.list(f"{session_path(session)}/messages")


def opened(response):
    kind = response.headers.get("Content-Type", "")
    if response.status_code != 200 or not kind.startswith("text/event-stream"):
        raise AssertionError(f"Not a stream: {response.status_code} {response.read()[:1000]!r}")
    return Stream(response)
