"""Images that tools return, and the files that reviewers and admins are shown."""

import pytest

from runs_app.models import File
from tests.support.client import ok
from tests.support.files import files_sent, image, pdf, upload
from tests.support.pages import Visitor
from tests.support.providers import LLAMA, add_openai
from tests.support.reviewing import ask, reserve
from tests.support.scripts import script, together, use


def add_camera(tenant, name="camera", **fields):
    tenant.tool(name, url=f"{tenant.stand_in.url}/picture", **fields)


def pictures_on(visitor, path):
    sources = [each["src"] for each in visitor.get(path).soup.select(".r-files img")]
    return [visitor.http.get(each) for each in sources]


@pytest.mark.once
@pytest.mark.parametrize("type", ["anthropic", "openai_chat", "openai_responses"])
def test_a_tools_image_reaches_the_model_unless_its_result_is_redacted(tenant, type):
    if type != "anthropic":
        add_openai(tenant, type=type, models=[{**LLAMA, "name": "seeing", "reads_images": True}])
    add_camera(tenant)
    add_camera(tenant, "guarded", redact=["card"])
    tenant.chat.say(script(together(use("camera"), use("guarded")), {"text": "Seen."}))
    assert files_sent(tenant) == [image()] and tenant.row.files.count() == 1
    assert "cannot be applied to images" in str(tenant.stand_in.requests(tenant.marker)[-1])


def test_reviewers_and_admins_see_the_files_of_a_conversation_and_no_others(tenant, outsider):
    reviewer, admin = Visitor.member(tenant, "reviewer"), Visitor.member(tenant, "admin")
    add_camera(tenant)
    photo, elsewhere = (upload(tenant.chat, image(colour=each)) for each in ("blue", "green"))
    invoice = upload(tenant.chat, pdf(), "<b>invoice.pdf")
    tenant.chat.say("Not for them.", "other", attachments=[elsewhere])
    run_id = tenant.chat.say(script(use("camera")), attachments=[photo, invoice])["run_id"]
    call, session = ask(tenant, session="main"), tenant.row.sessions.get(name="main")
    run_page = f"/admin/runs_app/run/{run_id}/"
    for visitor, path in [
        (reviewer, call.path),
        (admin, f"{run_page}change/"),
        (admin, f"/admin/sessions_app/session/{session.pk}/change/"),
    ]:
        shown = pictures_on(visitor, path)
        assert [each.content for each in shown] == [image(colour="blue"), image()], path
        assert "sandbox" in shown[0].headers["Content-Security-Policy"]
        assert "<b>invoice.pdf" in visitor.get(path).texts(".r-files bdi")
    assert "42 EUR" in reviewer.http.get(f"{call.path}file/?id={invoice}&text").text
    stranger = Visitor.member(outsider, "admin")
    for visitor, id in [(admin, elsewhere), (stranger, photo)]:
        for path in (call.path, run_page):
            assert visitor.http.get(f"{path}file/?id={id}").status_code in (403, 404)
    ok(tenant.chat.delete("/v1/sessions/main"), 204)
    assert [each.id for each in File.objects.filter(tenant=tenant.row)] == [elsewhere]


def test_the_image_of_a_call_with_named_reviewers_is_shown_only_to_them(tenant):
    reviewer, admin = Visitor.member(tenant, "reviewer"), Visitor.member(tenant, "admin")
    reserve(tenant, "wire", reviewer.user)
    tenant.row.tools.filter(name="wire").update(url=f"{tenant.stand_in.url}/picture")
    tenant.save("tools", name="wire", timeout_s=9)
    reserved = ask(tenant, "wire", session="main")
    reviewer.post(reserved.path)
    tenant.chat.wait(reserved.run_id, "done")
    later, id = ask(tenant, session="main"), tenant.row.files.get().id
    assert len(pictures_on(reviewer, later.path)) == 1 and pictures_on(admin, later.path) == []
    for path in (later.path, f"/admin/runs_app/run/{reserved.run_id}/"):
        assert admin.http.get(f"{path}file/?id={id}").status_code == 404
