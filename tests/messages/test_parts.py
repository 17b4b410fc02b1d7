"""A message is a list of typed parts."""

from hypothesis import given
from hypothesis import strategies as st

from runs_app import service
from sessions_app.lib import jsontext
from sessions_app.parts import DocumentPart, ImagePart, TextPart, content_of, parts_of, size_of
from tests.support.client import refusal

PHOTO = ImagePart("file_1", "dent.png", "image/png", tokens=1500)
QUESTION = TextPart("Is this covered?")


def invoice(tokens):
    return DocumentPart("file_2", "invoice.pdf", "application/pdf", tokens)


@given(st.lists(st.builds(TextPart, st.text()) | st.sampled_from([PHOTO, invoice(9)])))
def test_parts_survive_being_stored_as_json(parts):
    assert parts_of(jsontext.decode(jsontext.encode(content_of(parts)))) == parts


@given(st.text())
def test_a_lone_text_is_stored_and_sized_as_a_plain_string(text):
    assert content_of([TextPart(text)]) == text
    assert size_of([TextPart(text)]) == len(text.encode())


def test_a_file_changes_the_digest_of_a_request():
    with_file = service.RunRequest([QUESTION, PHOTO])
    assert not with_file.matches(service.RunRequest([QUESTION]).digest())
    assert with_file.matches(service.RunRequest([QUESTION, PHOTO]).digest())


def test_a_client_cannot_send_a_part_as_relay_stores_it(tenant):
    messages = [{"role": "user", "content": content_of([QUESTION, PHOTO])}]
    reply = tenant.chat.post("/v1/chat/completions", {"model": "helper", "messages": messages})
    assert refusal(reply)[0] == 400
    assert not tenant.row.runs.exists()
