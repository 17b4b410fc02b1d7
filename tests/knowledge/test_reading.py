"""What is read from each kind of file, as people save it, and why a file is refused."""

import io
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skills_app.knowledge.reading import Unreadable, passages
from skills_app.knowledge.reading.office import package
from skills_app.knowledge.terms import terms_of
from tests.support.documents import LOCK, PICTURE, pdf, word, writing

pytestmark = pytest.mark.once

MENU = "The café’s crème brûlée costs €7, and it’s worth it."  # noqa: RUF001


def read(name, content):
    data = content.encode() if isinstance(content, str) else content
    return [(each.place, each.text) for each in passages.read(name, data)[0]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((MENU, each) for each in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        *((each, "cp1252") for each in ("Price: £5 for “all”", "20°C ±2", "Zoë pays 5 €", "Acme®")),
        ("Łódź, Kraków i Gdańsk: 5 zł", "cp1250"),
        ("Возврат товара возможен в течение тридцати дней.", "cp1251"),
        ("返品は三十日以内に可能です。領収書を保管してください。", "cp932"),
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a.MD", "a.html"])
def test_text_reads_the_same_in_any_encoding(name, text, encoding):
    assert read(name, f"{text}\r\n".encode(encoding)) == [("", text)]


@pytest.mark.parametrize(
    "saved",
    [
        'item,price\nCrème,"1,50"\nTea,2\n',
        "item;price\r\nCrème;1,50\r\n;\r\nTea;2\r\n".encode("cp1252"),
        "item\tprice\r\nCrème\t1,50\r\nTea\t2".encode("utf-16"),
        "sep=;\nitem;price;;\nCrème;1,50;;\nTea;2;;\n",
    ],
)
def test_a_spreadsheet_reads_the_same_however_it_was_saved(saved):
    assert read("a.csv", saved) == [("", "item | price\nCrème | 1,50\nTea | 2")]


def test_every_passage_of_a_long_table_has_its_header():
    rows = [f"part{number},{number}" for number in range(200)]
    title, *rest = read("a.csv", "\n".join(["Stock list", "", "name,count", *rows]))
    assert title == ("", "Stock list")
    assert len(rest) > 3 and {text.split("\n")[0] for _, text in rest} == {"name | count"}
    found = [line for _, text in rest for line in text.split("\n")[1:]]
    assert found == [row.replace(",", " | ") for row in rows]


@pytest.mark.parametrize(
    ("top", "header"),
    [
        ("Part,,Stock\nname,kind,count", "Part |  | Stock\nname | kind | count"),
        ("name,,count", "name |  | count"),
    ],
)
def test_a_header_has_a_second_row_only_if_that_names_the_columns(top, header):
    found = read("a.csv", top + "\nbolt,steel,7" * 200)
    assert {text.partition("\nbolt")[0] for _, text in found} == {header}
    assert sum(text.count("bolt") for _, text in found) == 200


def test_front_matter_is_no_heading_though_its_lines_end_in_spaces():
    assert read("a.md", "--- \nowner: Ann \n--- \nText") == [("", "owner: Ann\n\nText")]


def test_markdown_is_cut_at_headings_but_not_at_comments_in_code():
    text = "---\nowner: Ann\n---\n# Guide\n## Set-up\n```\n# a comment\n```\n## Empty\n# Index\nEnd"
    assert read("a.md", text) == [
        ("", "owner: Ann"),
        ("Guide > Set-up", "```\n# a comment\n```"),
        ("Guide > Empty", "Empty"),
        ("Index", "End"),
    ]


def test_a_web_page_is_read_as_a_browser_shows_it():
    page = "<nav>Home</nav><script>x()</script><h1>Fees</h1><p>Un<b>paid</b> &lt;5<p>10<sup>3</sup>"
    assert read("a.html", page) == [("Fees", "Unpaid <5\n\n10^3^")]


def test_a_table_used_for_layout_is_read_as_the_text_that_it_holds():
    steps, rates = "<ol start=3><li>Ask<li>Pay</ol>", "<table><tr><td>City<tr><td>Oslo</table>"
    page = f"<table><tr><td><h1>Fees</h1>{steps}<td>{rates}</table>"
    assert read("a.html", page) == [("Fees", "3. Ask\n4. Pay"), ("Fees", "| City |\n| Oslo |")]


def test_a_word_document_keeps_its_headings_and_tables():
    saved = word("Travel", MENU, [("City", "Rate"), ("Oslo", "90")])
    assert read("a.docx", saved) == [("Travel", MENU), ("Travel", "| City | Rate |\n| Oslo | 90 |")]


def test_a_pdf_names_its_pages_and_warns_of_those_that_are_scanned():
    found, warning = passages.read("a.pdf", pdf(writing("One"), PICTURE, "", writing(MENU)))
    assert [(each.place, each.text) for each in found] == [("page 1", "One"), ("page 4", MENU)]
    assert warning == "Left out, as pictures with no text: page 2."


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("scan.pdf", pdf(PICTURE), "scanned"),
        ("stamped.pdf", pdf(f"{PICTURE} {writing('Scanned with Acme')}"), "scanned"),
        ("locked.pdf", pdf(writing("Hidden"), trailer=LOCK), "password"),
        ("broken.pdf", b"<html>Not found</html>", "not a PDF"),
        ("locked.docx", package.COMPOUND_FILE + bytes(600), "password"),
        ("broken.docx", b"Hello", "not a Word document"),
        ("picture.txt", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text"),
        ("blank.csv", b" \n,,\n", "no text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_is_refused_with_the_reason(name, content, reason):
    with pytest.raises(Unreadable, match=reason):
        passages.read(name, content)


def test_a_file_that_unpacks_to_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(package, "MAX_XML_BYTES", 1000)
    monkeypatch.setattr(passages, "MAX_PASSAGES", 3)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", " " * 2000)
    for name, content in ("a.docx", packed.getvalue()), ("a.txt", b"word " * 2000):
        with pytest.raises(Unreadable, match="Split it up"):
            passages.read(name, content)


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([" ", "\n", "\n\n", "\n# ", "\n### ", "\n|-|-|\n", " | ", "." * 300]))
)
def test_no_word_is_lost_and_no_passage_is_long(gaps):
    text = "".join(f"w{number}x {gap}" for number, gap in enumerate([*gaps, ""]))
    for name in "a.md", "a.txt", "a.csv":
        found = read(name, text)
        kept = " ".join(f"{place} {body}" for place, body in found)
        assert [n for n in range(len(gaps) + 1) if f"w{n}x" not in kept] == []
        assert max(len(body) for _, body in found) <= 1500


def test_words_match_across_case_accents_endings_and_scripts():
    assert terms_of("The REFUNDS of Café") == terms_of("refunded cafe\u0301") == ["refund", "cafe"]
    assert set(terms_of("返品")) < set(terms_of("商品の返品について"))
    assert terms_of("वापसी नीति") == ["वापसी", "नीति"]
