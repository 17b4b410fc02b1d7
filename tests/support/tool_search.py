"""A skill with more tools than a model is offered at once."""

import json

from .client import ok
from .connectors import connect
from .scripts import use

REFUND = {"properties": {"amount": {"type": "number"}, "customer": {"type": "string"}}}


def many_tools(tenant, **behave):
    """Gives the skill `co_report0` to `co_report129`, and `co_createRefund`, which has a bind."""
    paths = {
        f"/r{n}": {"get": {"operationId": f"report{n}", "summary": "A report."}} for n in range(130)
    }
    body = {"required": True, "content": {"application/json": {"schema": REFUND}}}
    refund = {"operationId": "createRefund", "summary": "Refund a payment.", "requestBody": body}
    spec = {"openapi": "3.1.0", "paths": paths | {"/refunds": {"post": refund}}}
    picks = ["createRefund", *(f"report{n}" for n in range(130))]
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1", **behave), "operations": picks})
    ok(tenant.admin.http.post("/v1/connectors/co/spec", files={"file": json.dumps(spec)}))
    tenant.save("tools", name="co_createRefund", bind={"body.customer": "user.id"})


def through(name, /, **input):
    """A step that calls a tool by way of `call_tool`."""
    return use("call_tool", name=name, input=input)
