"""What reaches the model of an HTTP reply: paging headers, documents, charsets and long numbers."""

import json
from decimal import Decimal

import pytest
from yarl import URL

from skills_app.network.charsets import decoded
from skills_app.tools.rules import evaluate
from tests.support.client import ok
from tests.support.connectors import call, connect
from tests.support.documents import pdf, writing
from tests.support.policies import answering, lookup_tool, outcomes
from tests.support.scripts import script, use

LONG, HUGE = "1234567.123456789012345678", "123456789012345678901234567890"


def serve(tenant, *headers, body=b"[1]", kind="application/json", status=200, **fields):
    query = {"raw": body.hex(), "content_type": kind, "status": status, "header": headers}
    http = {"method": "GET", "url": str(URL(tenant.tool_url("read")).with_query(query))}
    tenant.tool("read", **fields)
    tenant.save("tools", name="read", http=http | {"secret_query": {"key": "k3y"}})


@pytest.mark.once
def test_paging_headers_reach_the_model_without_credentials(tenant):
    link = '<https://u:pw@a.example/x?key=k3y&after=a%2Bb%3D&who=private-7>; rel="next"'
    headers = (f"Link:{link}", "X-Total-Count:41", "Set-Cookie:s=1", "X-Request-Id:1")
    serve(tenant, *headers, bind={"who": "claims.who"})

    tenant.chat.say(script(use("read")), claims={"who": "private-7"})

    assert json.loads(tenant.last_request().results[0]) == {
        "http_headers": {
            "next_page": {"after": "a+b="},
            "link": '<https://a.example/x?after=a%2Bb%3D&who=[hidden]>; rel="next"',
            "x-total-count": "41",
        },
        "body": [1],
    }


@pytest.mark.once
def test_a_policy_sees_the_body_as_it_does_without_headers(tenant):
    rules = [{"when": "output.id != 7", "then": "deny"}]
    headers = ("Total:2", "Location:/cards/4242")
    serve(tenant, *headers, body=b'{"id":7,"card":4242}', redact=["card"], rules=rules)
    assert call(tenant, "read")["output"] == {"http_headers": {"total": "2"}, "id": 7}
    serve(tenant, "Retry-After:30", *headers, status=429)
    assert call(tenant, "read")["output"]["http_headers"] == {"retry-after": "30"}


@pytest.mark.once
def test_the_general_tool_follows_a_link_under_its_base_url(tenant):
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1")})
    call(tenant, "call_co", method="GET", path=f"{tenant.tool_url('v1')}/pets?page=2")
    assert tenant.tool_calls()[0]["raw_path"].endswith(f"{tenant.marker}/v1/pets?page=2")


@pytest.mark.once
def test_a_document_is_read_and_another_file_is_described(tenant):
    serve(tenant, body=pdf(writing("Total: 40 EUR")), kind="application/octet-stream")
    assert "Total: 40 EUR" in call(tenant, "read")["output"]
    serve(tenant, body=b"\x1f\x8b\x08\0\0", kind="application/gzip")
    output = call(tenant, "read")["output"]
    assert (output["media_type"], output["bytes"]) == ("application/gzip", 5)
    serve(tenant, body=b"%PDF-1.4 broken", kind="application/pdf")
    made = call(tenant, "read")
    assert not made["is_error"] and "could not be read" in made["output"]["note"]


@pytest.mark.once
@pytest.mark.parametrize(
    ("text", "codec", "header"),
    [
        ('<?xml version="1.0" encoding="ISO-8859-1"?><a>Zoë €</a>', "cp1252", None),
        ("<!doctype html><meta charset=Shift_JIS>日本", "shift_jis", None),
        ('<meta http-equiv="Content-Type" content="text/html; charset=koi8-r">да', "koi8-r", None),
        ('<?xml version="1.0" encoding="UTF-16"?><a>ë</a>', "utf-16", "utf-8"),
        ('<?xml version="1.0" encoding="UTF-16"?><a>ë</a>', "utf-8", None),
        ("<meta charset=latin1>ë", "utf-8", "utf-8"),
        ('{"html": "<meta charset=latin1>ë"}', "utf-8", None),
    ],
)
def test_a_declared_charset_is_honoured(text, codec, header):
    assert decoded(text.encode(codec), header) == text


def test_long_numbers_keep_their_digits_from_the_model_to_the_server_and_back(tenant):
    numbers = f'{{"amount":{LONG},"id":{HUGE}}}'
    lookup_tool(tenant, behave={"raw": numbers.encode().hex()})
    tenant.tool(
        "pay",
        "POST",
        behave={"raw": f'{numbers[:-1]},"pin":1}}'.encode().hex()},
        input_schema={"properties": {"amount": {"type": "number"}, "id": {"type": "integer"}}},
        lookups={"order": {"tool": "get_order"}},
        bind={"id": "facts.order.id"},
        rules=[{"when": "input.amount > facts.order.amount", "then": "deny"}],
        limits=[{"sum": "input.amount", "max": 10**7, "per": "tenant"}],
        redact=["pin"],
    )

    def pay(amount):
        step = {"tools": [{"name": "pay", "input": {}, "raw": f'{{"amount":{amount}}}'}]}
        return tenant.chat.say(script(step))

    assert outcomes(pay(f"{LONG}1")) == ["denied"]
    run_id = pay(LONG)["run_id"]
    assert LONG in tenant.admin.get("/v1/approvals").text
    edit = f'{{"input": {{"amount": {LONG[:-1]}}}}}'
    ok(tenant.admin.http.post(f"/v1/runs/{run_id}/approve", content=edit))
    tenant.chat.wait(run_id, "done")

    assert tenant.tool_calls("pay")[0]["body"] == numbers.replace(LONG, LONG[:-1])
    assert tenant.last_request().results[-1].endswith(numbers)
    run = json.loads(tenant.admin.get(f"/v1/runs/{run_id}").text, parse_float=Decimal)
    assert run["tool_calls"][0]["output"] == {"amount": Decimal(LONG), "id": int(HUGE)}


@pytest.mark.once
def test_a_short_decimal_is_still_a_float(tenant):
    tenant.tool("read", behave=answering({"price": 0.1 + 0.2}))
    assert call(tenant, "read")["output"] == {"price": 0.1 + 0.2}


@pytest.mark.once
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("input.a == input.b", False),
        ("input.a != input.b && input.a in [input.a] && input.a != 1", True),
        ("input.a + 1 == input.b && input.a < input.b", True),
        ("input.c > 100 ? input.c * 2 : 0", Decimal("200.00000000000000000002")),
        ("input.c <= 100.0 || 'b' < 'a'", False),
        ("[input.c].all(x, x >= 100) && double(input.c) == 100.0", True),
        ("input.printed == 19.99", True),
        ("input.a", int(HUGE)),
    ],
)
def test_a_rule_tells_long_numbers_apart(expression, expected):
    numbers = f'"a":{HUGE},"b":{int(HUGE) + 1},"c":100.00000000000000000001'
    text = f'{{"input":{{{numbers},"printed":19.989999999999998}}}}'
    assert evaluate([expression], text) == [expected]
