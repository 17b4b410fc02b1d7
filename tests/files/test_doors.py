"""Files on each door, who may use them, and when they go."""

import base64
from datetime import timedelta

import openai
import pytest
from django.utils import timezone

from runs_app.models import File, FileContent
from runs_app.store import retention
from runs_app.store.files import forget_unattached
from tests.support.client import Client, ok, refusal
from tests.support.files import data_url, files_sent, image, pdf, post_file, upload

NOT_FOUND = (404, "file_not_found")


def browser(tenant, **fields):
    minted = ok(tenant.chat.post("/v1/client-tokens", {"skills": ["helper"], **fields}), 201)
    return Client(tenant.url, minted["token"])


def test_a_file_alone_is_a_message_and_goes_with_its_last_session(tenant):
    file = ok(post_file(tenant.chat, image(), "C:\\pics\\dent\u202e.txt"), 201)
    listed = {"id": file["id"], "name": "dent.txt", "media_type": "image/png", "size": len(image())}
    assert file.items() > listed.items() and ok(tenant.chat.get(f"/v1/files/{file['id']}")) == file
    body = {"attachments": [file["id"]], "skills": ["helper"]}
    ok(tenant.chat.post("/v1/sessions/main/messages", body))
    assert [each["attachments"] for each in tenant.chat.messages()] == [[listed], []]
    queued = ok(tenant.chat.post("/v1/runs", body | {"session_id": "other"}), 202)
    assert tenant.chat.wait(queued["id"], "done")["attachments"] == [listed]
    assert files_sent(tenant) == [image()]

    ok(tenant.chat.delete("/v1/sessions/main"), 204)
    assert tenant.chat.get(f"/v1/files/{file['id']}/content").content == image()
    ok(tenant.chat.delete("/v1/sessions/other"), 204)
    assert refusal(tenant.chat.get(f"/v1/files/{file['id']}/content")) == NOT_FOUND
    assert not FileContent.objects.filter(file=file["id"]).exists()


def test_a_file_is_private_to_its_app_and_end_user(tenant, outsider):
    ann, bob = (browser(tenant, user_id=name, session_id=name) for name in ("ann", "bob"))
    guest, stranger = (browser(tenant, session_id=name) for name in ("guest", "stranger"))
    anns, guests = upload(ann, b"Ann's"), upload(guest, b"A guest's")
    other_app = tenant.key(app=tenant.save("apps", name="second")["name"], scopes=["chat"])
    others = [(bob, "bob"), (stranger, "stranger"), (other_app, "x"), (outsider.chat, "x")]
    for id in (anns, guests):
        for client, session in others:
            assert refusal(client.get(f"/v1/files/{id}/content")) == NOT_FOUND
            assert refusal(client.send("Read it.", session, attachments=[id])) == NOT_FOUND
        for session in ("bob", "new"):
            assert refusal(tenant.chat.send("Read it.", session, attachments=[id])) == NOT_FOUND
    assert refusal(post_file(bob, b"Forged", user_id="ann")) == (403, "forbidden")
    assert "same user_id" in tenant.chat.send("Read it.", "new", attachments=[anns]).text
    guest.say("Read it.", "guest", attachments=[guests])
    assert ann.get(f"/v1/files/{anns}/content").content == b"Ann's"

    loose = upload(stranger, b"Never attached")
    ok(tenant.admin.delete("/v1/users/ann"), 204)
    ok(tenant.chat.delete("/v1/sessions/stranger"), 204)
    assert not File.objects.filter(pk__in=[anns, loose]).exists()
    upload(tenant.chat, b"Never attached")
    tenant.row.files.update(created_at=timezone.now() - timedelta(hours=25))
    forget_unattached()
    assert [file.id for file in tenant.row.files.all()] == [guests]


def test_retention_takes_the_files_of_old_turns_and_keeps_the_others(tenant):
    old, new = upload(tenant.chat, b"Old"), upload(tenant.chat, image())
    tenant.chat.say("One.", attachments=[old])
    kept_from = tenant.chat.say("Two.", attachments=[new])["run_id"]
    assert refusal(tenant.key(scopes=["approve"]).get(f"/v1/files/{old}")) == NOT_FOUND
    ok(tenant.key("auditor", scopes=["manage"]).get(f"/v1/files/{old}"))
    retention._trim_some(tenant.row.sessions.get(), kept_from)
    assert [file.id for file in tenant.row.files.all()] == [new]
    tenant.chat.say("Three.")
    assert files_sent(tenant) == [image()]


@pytest.mark.once
def test_a_file_never_runs_as_a_page_and_has_limits(tenant):
    for page in (b"<html><p>Hi</p><script>x()</script>", b"<svg onload='x()'/>"):
        headers = tenant.chat.get(f"/v1/files/{upload(tenant.chat, page)}/content").headers
        assert headers["Content-Type"] == "text/plain"
        assert headers["Content-Disposition"].startswith("attachment")
        assert "sandbox" in headers["Content-Security-Policy"]
        assert headers["X-Content-Type-Options"] == "nosniff"
    assert refusal(post_file(tenant.chat, b"")) == (400, "unsupported_file")
    assert refusal(post_file(tenant.chat, bytes(20 * 2**20 + 1))) == (413, "body_too_large")
    assert refusal(post_file(tenant.chat, b"Hi", user="ann")) == (400, "invalid_body")
    tenant.configure(storage_quota_mb=1)
    assert refusal(post_file(tenant.chat, b"x" * 2**21)) == (429, "quota_exceeded")


@pytest.mark.once
def test_openais_sdk_sends_files_and_a_resent_history_stores_them_once(tenant):
    sdk = openai.OpenAI(base_url=f"{tenant.url}/v1", api_key=tenant.chat.key, max_retries=0)
    large = image((900, 700), "BMP")  # It takes the body past the usual limit.
    uploaded = sdk.files.create(file=("a.pdf", pdf()), purpose="user_data")
    content = [
        {"type": "image_url", "image_url": {"url": data_url(large)}},
        {"type": "file", "file": {"file_data": base64.b64encode(b"Note 7").decode()}},
        {"type": "file", "file": {"file_id": uploaded.id}},
    ]
    messages = [{"role": "user", "content": content}]
    for _ in range(2):
        answer = sdk.chat.completions.create(model="helper", messages=messages)
        messages += [answer.choices[0].message, {"role": "user", "content": "More?"}]
        assert len(files_sent(tenant)) == 2 and "Note 7" in tenant.last_request()
    assert tenant.row.files.count() == 3
    for url, why in [("https://example.com/a.png", "does not fetch"), ("data:;base64,?", "base64")]:
        content[0]["image_url"]["url"] = url
        with pytest.raises(openai.BadRequestError, match=why):
            sdk.chat.completions.create(model="helper", messages=messages)
    content[0] = {"type": "text", "text": "x" * 2**20}
    with pytest.raises(openai.APIStatusError, match="Without its files"):
        sdk.chat.completions.create(model="helper", messages=messages)


@pytest.mark.once
def test_use_chat_sends_file_parts_and_may_send_back_those_of_its_history(tenant):
    client = browser(tenant, session_id="main")
    part = {"type": "file", "mediaType": "image/png", "filename": "a.png", "url": data_url(image())}
    for count in (1, 2):
        body = {"id": "main", "messages": [{"role": "user", "parts": [part]}]}
        assert "finish" in client.post("/v1/ui/chat", body).text
        assert files_sent(tenant) == [image()] * count
        [part] = client.list("/v1/ui/chat/main/messages")[0]["parts"]
        assert part["filename"] == "a.png" and client.get(part["url"]).content == image()
