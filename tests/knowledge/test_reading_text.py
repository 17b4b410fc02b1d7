"""What is read from HTML's tables, plain text, JSON and email."""

import json
from email.message import EmailMessage

import pytest

from skills_app.knowledge.reading import Unreadable, passages
from skills_app.knowledge.reading.contents import as_text
from tests.support.documents import PICTURE, pdf, writing

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        (
            "<tr><th>Plan<th>Seats<tr><td rowspan=2>Team<td>5<tr><td>20",
            "| Plan | Seats |\n| Team | 5 |\n| Team | 20 |",
        ),
        (
            "<caption>Fees</caption><tr><th rowspan=2>Plan<th colspan=2>Price"
            "<tr><th>Month<th>Year<tr><td>A|B<td colspan=2>Free",
            "Fees\n\n| Plan | Price / Month | Price / Year |\n| A\\|B | Free | Free |",
        ),
        (
            "<tr><th>Plan<th>Tax<tr><td>Team<td><table><tr><td>EU<td>20<tr><td>US<td>0</table>",
            "| Plan | Tax |\n| Team | (EU / 20; US / 0) |",
        ),
        (
            "<thead><tr><th rowspan=9>A<th>B<tbody><tr><td rowspan=0>1<td>2<tr><td>3",
            "| A | B |\n| 1 | 2 |\n| 1 | 3 |",
        ),
    ],
)
def test_a_web_table_keeps_each_value_under_its_heading(rows, text):
    assert as_text("a.html", f"<table>{rows}</table>".encode()) == text


def test_a_web_page_keeps_its_list_numbers_and_formulas():
    page = b"<ol type=i><li>A<li value=9>B</ol><math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>"
    assert as_text("a.html", page).split() == ["i.", "A", "ix.", "B", "(1)/(2)"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_terminals_colours_do_not_make_text_binary(encoding):
    saved = "\x1b[32mPassed\x1b[0m the café check.\r\n\x1a".encode(encoding)
    assert as_text("a.txt", saved) == "Passed the café check."


def test_a_sheet_saved_as_text_keeps_its_header_in_each_passage():
    found, _ = passages.read("a.txt", ("name\tcount\r\n" + "bolt\t7\r\n" * 200).encode("utf-16"))
    assert len(found) > 1 and {each.text.split("\n")[0] for each in found} == {"name | count"}


def test_a_row_that_is_too_long_for_a_passage_names_each_value():
    rows = [",".join(f"{kind}{n}" for n in range(300)) for kind in ("name", "value")]
    found, _ = passages.read("a.csv", "\n".join(rows).encode())
    texts = [each.text for each in found if "value" in each.text]
    assert all(text.startswith("name0: value0\n") for text in texts)
    assert {f"name{n}: value{n}" for n in range(300)} <= set("\n".join(texts).split("\n"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_keeps_every_digit_and_every_value(encoding):
    saved = '{"a": 0.10000000000000000001, "a": [true, null], "b": {"c": "caf\\u00e9"}}'
    text = as_text("a.json", saved.encode(encoding))
    assert text == "a: 0.10000000000000000001\na: [true; null]\nb: {c: café}"


def test_json_may_have_comments_and_trailing_commas():
    saved = b'// Rates\r\n{"url": "http://a/*,]", /* per "day" */ "b": [1, 2, ], // last\r\n}'
    text = 'url: http://a/*,]\nb: [1; 2]\n\n[Comments]\n\nRates\nper "day"\nlast'
    assert as_text("a.json", saved) == text
    with pytest.raises(Unreadable, match="line 2, column 10"):
        as_text("a.json", b"/*\n*/ [1, 2 3]")


def test_a_json_record_stays_whole_under_its_path():
    parts = [{"id": f"P-{n}", "price": n} for n in range(200)]
    found, _ = passages.read("a.json", json.dumps({"shop": {"parts": parts}}).encode())
    assert {each.place for each in found} == {"shop.parts"}
    kept = {line for each in found for line in each.text.split("\n")}
    assert kept == {f"- {{id: P-{n}; price: {n}}}" for n in range(200)}
    assert as_text("a.jsonl", b'{"a": 1}\r\n{"a": 2}\r\n') == "- {a: 1}\n- {a: 2}"


def email(subject, body, **content):
    message = EmailMessage()
    message["From"], message["Subject"] = "Zoë <zoe@example.com>", subject
    message.set_content(body, **content)
    return message


def test_an_email_is_read_with_its_attachments():
    message = email("Цены", "<p>Crème<p>brûlée", subtype="html", charset="cp1252")
    for name, data in {
        "a.pdf": pdf(writing("Total 9")),
        "b.pdf": pdf(PICTURE),
        "c.exe": b"MZ",
    }.items():
        message.add_attachment(data, "application", "octet-stream", filename=name)
    message.add_attachment(email("Earlier", "Hello"))
    assert [line for line in as_text("a.eml", bytes(message)).split("\n") if line] == [
        *("[Цены]", "From: Zoë <zoe@example.com>", "Subject: Цены", "Crème", "brûlée"),
        *("[Цены > a.pdf > page 1]", "Total 9"),
        *("[Цены > Earlier]", "From: Zoë <zoe@example.com>", "Subject: Earlier", "Hello"),
        "[Left out, as pictures with no text: Цены > b.pdf > page 1. "
        "Left out, as attachments that Relay cannot read: Цены > c.exe.]",
    ]


def test_an_email_is_read_despite_an_undeclared_charset_and_soft_line_breaks():
    kind = b"Content-Type: text/plain; charset=us-ascii; format=flowed; delsp=yes"
    body = "Für 5 €: KX44 \r\n71\r\n-- \r\nAnn".encode()
    text = as_text("a.eml", b"Subject: Caf\xe9 for \xa35\r\n" + kind + b"\r\n\r\n" + body)
    assert text.endswith("Subject: Café for £5\n\nFür 5 €: KX4471\n--\nAnn")


def test_only_one_version_of_an_emails_body_is_read():
    message = email("Fees", "See the HTML version.")
    message.add_alternative("<p>The fee is 9.", subtype="html")
    assert as_text("a.eml", bytes(message)).endswith("Subject: Fees\n\nThe fee is 9.")


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("cut.json", '{\n"a": ', "not valid JSON at line 2"),
        ("deep.json", "[" * 300 + "]" * 300, "nested too deeply"),
        ("deep.eml", "Content-Type: message/rfc822\n\n" * 30, "nested over 20"),
        ("sealed.eml", "Content-Type: application/pkcs7-mime\n\nAAAA", "encrypted"),
        ("wide.html", "<table><tr><td colspan=1000 rowspan=0>x" + "<tr>" * 1001, "1,000,000 cells"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_that_is_damaged_or_past_a_limit_is_refused(name, content, reason):
    with pytest.raises(Unreadable, match=reason):
        as_text(name, content.encode())
