"""Writing skills and tools in forms, and trying them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay_site.admin.base.rendering import url_of
from relay_site.admin.base.secrets import MASK
from relay_site.admin.pages.build import parameters
from tests.support.client import Client, refusal
from tests.support.pages import Visitor
from tests.support.scripts import script, use
from tests.support.waiting import until

ADD_TOOL = "/admin/skills_app/tool/add/"
TABLE = {
    "parameters-name": ["order", "amount", "why"],
    "parameters-type": ["text", "number", "text"],
    "parameters-need": ["required", "required", "optional"],
    "parameters-description": ["The order's id", "", ""],
    "parameters-choices": ["", "", "late, broken"],
}


@pytest.fixture
def refund(tenant, admin):
    fields = {"headers": "Authorization: Bearer s3cret", "approval_rule": "input.amount > 100"}
    url = tenant.tool_url("refund") + "/{order}"
    page = admin.submit(ADD_TOOL, name="refund", method="POST", url=url, **fields, **TABLE)
    assert page.errors == {}
    return tenant.row.tools.get()


def playground_client(tenant, admin, path, **fields):
    """A client with the token that the page's chat would get, and that token's session."""
    grant = json.loads(admin.post(path, **fields).html)
    return Client(tenant.url, grant["token"]), grant["session_id"]


def run_test(admin, tool, **values):
    page = admin.submit(url_of(tool, "test"), **{f"input-{name}": v for name, v in values.items()})
    return page.response.url.params["run"]


@pytest.mark.once
def test_the_table_of_parameters_becomes_the_schema(refund):
    assert refund.input_schema == {
        "type": "object",
        "properties": {
            "order": {"type": "string", "description": "The order's id"},
            "amount": {"type": "number"},
            "why": {"type": "string", "enum": ["late", "broken"]},
        },
        "required": ["order", "amount"],
        "additionalProperties": False,
    }


@pytest.mark.once
def test_mistakes_show_beside_their_fields(tenant, admin, refund):
    page = admin.submit(
        ADD_TOOL,
        name="refund",
        url="https://a.example/{id}",
        approval_rule="input.sum > 1",
        headers="Bearer x",
        **TABLE,
    )
    assert page.errors == {
        "name": "There is already a tool named refund.",
        "url": "There is no parameter named `id`. The choices are `order`, `amount`, `why`.",
        "approval_rule": "There is no `input.sum`. "
        "The choices are `input.order`, `input.amount`, `input.why`.",
        "headers": "Write each line like this: Authorization: Bearer …",
    }
    page = admin.submit(ADD_TOOL, name="a b", url="ftp://a", approval_rule="1 +", input_schema="{")
    assert page.errors.keys() == {"name", "url", "approval_rule", "input_schema"}
    assert "input_schema" in admin.submit(ADD_TOOL, input_schema='{"type": "array"}').errors


@pytest.mark.once
def test_a_secret_is_never_shown_and_does_not_follow_another_host(tenant, admin, refund):
    page = admin.get(url_of(refund))
    assert page.form_values()["headers"] == [f"Authorization: {MASK}"] and "s3cret" not in page.html
    assert list(admin.submit(url_of(refund), url="https://other.example/").errors) == ["headers"]
    admin.submit(url_of(refund), description="Changed")
    assert tenant.row.tools.get().headers == {"Authorization": "Bearer s3cret"}
    assert all("s3cret" not in str(change.fields) for change in tenant.row.changes.all())


@pytest.mark.once
def test_saving_a_form_untouched_changes_nothing_that_the_api_wrote(tenant, admin):
    nested = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
    tenant.tool("zebra", input_schema=nested, requires_approval=False)
    tenant.tool("ant", input_schema={"properties": {"q": {"type": "string"}}})
    tenant.skill(
        prompt="One.\nTwo.", guardrails=["Be kind."], examples=[{"input": "a\nb", "output": "c"}]
    )
    latest = tenant.row.changes.latest("pk").pk
    for row in (*tenant.row.tools.all(), tenant.row.skills.get()):
        values = admin.get(url_of(row)).form_values()
        admin.post(
            url_of(row), **{k: [v.replace("\n", "\r\n") for v in vs] for k, vs in values.items()}
        )
    assert [list(each.fields) for each in tenant.row.changes.filter(pk__gt=latest)] == [["version"]]


@pytest.mark.once
def test_a_reviewer_who_has_left_stays_named(tenant, admin, refund):
    reviewer = Visitor.member(tenant, "reviewer").user
    admin.submit(url_of(refund), reviewers=reviewer.pk)
    reviewer.memberships.get().delete()
    admin.submit(url_of(refund), description="Changed")
    assert tenant.row.tools.values_list("description", "reviewers").get() == (
        "Changed",
        [reviewer.pk],
    )


def test_a_tools_test_is_a_run_that_passes_the_gate(tenant, admin, refund):
    assert list(admin.submit(url_of(refund, "test"), **{"input-amount": "x"}).errors) == [
        "input-order",
        "input-amount",
    ]
    small = tenant.admin.wait(run_test(admin, refund, order="A1", amount="5"), "done")
    assert not small["tool_calls"][0]["is_error"] and tenant.tool_bodies() == [{"amount": 5}]
    large = run_test(admin, refund, order="A1", amount="500", why="late")
    tenant.admin.wait(large, "awaiting_approval")
    assert len(tenant.tool_calls()) == 1
    tenant.admin.approve(large)
    tenant.admin.wait(large, "done")
    assert tenant.tool_bodies()[1:] == [{"amount": 500, "why": "late"}]
    assert f"user {admin.user}" in admin.get(url_of(tenant.row.runs.get(pk=large)))


def test_each_save_of_a_skill_is_a_version_that_can_be_restored(tenant, admin):
    skill = tenant.row.skills.get()
    first_run = tenant.row.runs.get(pk=tenant.chat.say("Hello")["run_id"])
    admin.submit(url_of(skill), system_prompt="Be terse.", guardrails="No jokes.\n\nNo lies.")
    page = admin.get(url_of(skill, "versions"))
    assert page.texts(".r-diff .good") == ["+ Be terse.", "+ No jokes.", "+ No lies."]
    assert (
        page.texts(".r-diff .bad") == [f"- {skill.system_prompt}"]
        and f"by user {admin.user}" in page
    )
    assert "restored as version 3" in admin.post(url_of(skill, "versions") + "?number=1")
    assert tenant.row.skills.values_list("system_prompt", "guardrails").get() == (
        skill.system_prompt,
        [],
    )
    assert "helper v1" in admin.get(url_of(first_run))


@pytest.mark.once
def test_a_version_whose_tool_is_gone_is_not_restored(tenant, admin):
    tenant.tool("lookup")
    skill = tenant.row.skills.get()
    admin.submit(url_of(skill), tool_names=[])
    admin.post(url_of(tenant.row.tools.get(), "delete"), post="yes")
    assert "Not found: lookup" in admin.post(url_of(skill, "versions") + "?number=2")


def test_the_playground_streams_an_audited_run_to_its_starter_alone(tenant, admin):
    tenant.tool("lookup")
    skill, other = tenant.row.skills.get(), Visitor.member(tenant)
    admin.submit(url_of(skill), every_app=[], allowed_apps="default")
    prompt = script(use("lookup"), {"text": "Found."})
    chat, session = playground_client(tenant, admin, url_of(skill, "token"), chat="a")
    reply = chat.say(prompt, session)
    assert reply["content"][0]["text"] == "Found."
    run = tenant.row.runs.get()
    others, _ = playground_client(tenant, other, url_of(skill, "token"), chat="a")
    assert refusal(others.get(f"/v1/runs/{run.pk}/events")) == (404, "run_not_found")
    assert other.post(url_of(run, "token")).status == 404
    assert [each.get("/admin/run_summary/", run=run.pk).status for each in (admin, other)] == [
        200,
        404,
    ]
    assert refusal(chat.get("/v1/skills")) == (403, "forbidden")
    assert "(playground)" in other.get(url_of(run)) and tenant.chat.list("/v1/runs") == []


def test_the_playground_keeps_to_the_budget(tenant, admin):
    admin.submit("/admin/budget/", budget_usd="0")
    path = url_of(tenant.row.skills.get(), "token")
    chat, session = playground_client(tenant, admin, path, chat="a")
    assert refusal(chat.send("Hello", session)) == (429, "quota_exceeded")


def test_a_stream_and_its_token_end_when_their_admin_loses_the_role(tenant, admin, refund):
    run_id = run_test(admin, refund, order="A1", amount="500")
    run = until(
        lambda: tenant.row.runs.filter(pk=run_id, status="awaiting_approval").first(), "a pause"
    )
    chat, _ = playground_client(tenant, admin, url_of(run, "token"))
    with chat.http.stream("GET", f"/v1/runs/{run_id}/events") as stream:
        admin.user.memberships.get().delete()
        assert stream.status_code == 200 and b"event: done" not in stream.read()
    assert refusal(chat.get(f"/v1/runs/{run_id}")) == (401, "unauthorized")


ATOMS = st.sampled_from(["string", "number", "array", "a", "a, b", " a", "", 1, True, None, []])
KEYS = st.sampled_from(["type", "enum", "description", "items", "minimum"])
SHAPES = st.dictionaries(KEYS, ATOMS | st.lists(ATOMS, max_size=2), max_size=2)
TEXTS = st.fixed_dictionaries(
    {"type": st.just("string")}, optional={"enum": st.lists(ATOMS), "description": ATOMS}
)


@pytest.mark.once
@settings(max_examples=100)
@given(
    st.dictionaries(
        st.sampled_from(["a", "b", " c", ""]), SHAPES | TEXTS | st.booleans(), max_size=2
    )
)
def test_the_table_takes_only_schemas_that_it_gives_back_whole(properties):
    schema = {"type": "object", "properties": properties}
    rows = parameters.rows_of(schema)
    assert rows is None or parameters.schema_of(rows, closed=False) == schema


@pytest.mark.once
def test_a_link_cannot_fill_in_a_form(admin):
    page = admin.get(ADD_TOOL, requires_approval="False", url="https://elsewhere.example")
    assert [page.form_values()[name] for name in ("requires_approval", "url")] == [[""], [""]]
    assert admin.get("/admin/skills_app/skill/add/", examples="x").status == 200


def test_an_overlong_search_is_cut_and_not_taken_for_an_outage(admin):
    pages = [admin.get("/admin/skills_app/skill/", q="a " * words) for words in (200, 1100)]
    assert [page.status for page in pages] == [200, 200]
    assert "at most 400 characters" in pages[1]
