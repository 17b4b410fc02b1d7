"""What is read from Word, Excel and PowerPoint files."""

import pytest

from skills_app.knowledge.reading import Unreadable
from skills_app.knowledge.reading.contents import as_text
from skills_app.knowledge.reading.office import package
from tests.support.office import docx, paragraph, pptx, run, shape, sheet, words, xlsx

pytestmark = pytest.mark.once


def lines(name, data):
    return [line for line in as_text(name, data).split("\n") if line]


def level(depth, kind, pattern, more=""):
    return (
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/>{more}'
        f'<w:lvlText w:val="{pattern}"/></w:lvl>'
    )


def item(depth, instance=1):
    return f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{instance}"/></w:numPr>'


def lists(*levels):
    """Three instances of one definition, of which the third starts again at 7."""
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    return f'<w:abstractNum w:abstractNumId="0">{"".join(levels)}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{n}"><w:abstractNumId w:val="0"/>{restart * (n == 3)}</w:num>'
        for n in (1, 2, 3)
    )


CLAUSES = lists(
    level(0, "decimal", "%1."),
    level(1, "decimalZero", "%1.%2"),
    level(2, "lowerLetter", "(%3)"),
    level(3, "upperRoman", "%4)"),
)


def test_clauses_are_numbered_as_word_shows_them():
    items = [(0, 1), (1, 1), (2, 1), (2, 1), (3, 1), (3, 1), (0, 2), (1, 1), (2, 1), (0, 3), (0, 3)]
    body = "".join(paragraph("x", item(*each)) + paragraph("Text") for each in items)
    labels = [line[:-2] for line in lines("a.docx", docx(body, numbering=CLAUSES))[::2]]
    assert labels == ["1.", "1.01", "(a)", "(b)", "I)", "II)", "2.", "2.01", "(a)", "7.", "8."]


def test_a_heading_takes_its_number_from_a_style_that_its_style_is_based_on():
    styles = (
        f'<w:style w:styleId="Base"><w:pPr>{item(0)}</w:pPr></w:style>'
        '<w:style w:type="paragraph" w:styleId="H"><w:name w:val="heading 1"/>'
        '<w:basedOn w:val="Base"/></w:style>'
    )
    body = paragraph("Fees", '<w:pStyle w:val="H"/>') + paragraph("Pay", item(1))
    numbering = lists(
        level(0, "upperRoman", "Article %1"), level(1, "decimal", "%1.%2", "<w:isLgl/>")
    )
    saved = docx(body * 2, styles=styles, numbering=numbering)
    assert lines("a.docx", saved) == ["[Article I Fees]", "1.1 Pay", "[Article II Fees]", "2.1 Pay"]


def test_a_deleted_clause_takes_no_number():
    deleted = paragraph(f"<w:del>{run('Old')}</w:del>", item(0) + "<w:rPr><w:del/></w:rPr>")
    saved = docx(deleted + paragraph(f"<w:ins>{run('New')}</w:ins>", item(0)), numbering=CLAUSES)
    assert lines("a.docx", saved) == ["1. New"]


FRACTION = "<m:f><m:num><m:r><m:t>a</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
FIELD = (
    '<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{}</w:ffData></w:fldChar></w:r>'
    '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
)
CHOICES = '<w:result w:val="1"/><w:listEntry w:val="Air"/><w:listEntry w:val="Sea"/>'
BOX = f"<w:r><w:pict><v:textbox><w:txbxContent>{paragraph('Boxed')}</w:txbxContent></v:textbox>"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (f"{run('Fee ')}<m:oMath>{FRACTION}</m:oMath>", r"Fee $\frac{a}{2}$"),
        (f"{run('KX')}<w:r><w:noBreakHyphen/></w:r>{run('4471')}", "KX-4471"),
        (run("10") + run("3", '<w:vertAlign w:val="superscript"/>'), "10^3^"),
        (run("10") + run("3", '<w:position w:val="8"/>'), "10^3^"),
        ('<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>' + run("5"), "≤5"),
        (run("Net") + '<w:r><w:footnoteReference w:id="2"/></w:r>', "Net [Note: Of tax.]"),
        (f"<w:sdt><w:sdtPr/><w:sdtContent>{run('Acme')}</w:sdtContent></w:sdt>", "Acme"),
        (FIELD.format("<w:checkBox><w:checked/></w:checkBox>") + run(" Yes"), "[x] Yes"),
        (FIELD.format(f"<w:ddList>{CHOICES}</w:ddList>"), "Sea"),
        (f"{BOX}</w:pict></w:r>", "Boxed"),
    ],
    ids=range(10),
)
def test_nothing_in_a_paragraph_is_dropped(content, text):
    notes = f'<w:footnote w:id="2">{paragraph("Of tax.")}</w:footnote>'
    assert lines("a.docx", docx(paragraph(content), footnotes=notes)) == [text]


def test_page_headers_and_comments_are_read_after_the_body():
    saved = docx(paragraph("Body"), header=paragraph("Draft 4"), comments=paragraph("Check"))
    assert lines("a.docx", saved) == ["Body", "[Page header]", "Draft 4", "[Comments]", "Check"]


def cell(content, properties=""):
    content = content if "<" in content else paragraph(content)
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{content}</w:tc>"


def row(*cells):
    return f"<w:tr>{''.join(each if '<' in each else cell(each) for each in cells)}</w:tr>"


def test_a_word_table_keeps_each_value_under_its_heading():
    start, rest = '<w:vMerge w:val="restart"/>', cell("", "<w:vMerge/>")
    rows = [
        row(cell("Plan", start), cell("Price", '<w:gridSpan w:val="2"/>')),
        row(rest, "Monthly", "Setup"),
        row(cell("Team", start), "40", "100"),
        row(rest, "120", cell(f"<w:tbl>{row('EU', '0')}{row('US', '5')}</w:tbl>")),
        row("<w:trPr><w:del/></w:trPr>", "Old", "1", "2"),
        f"<w:sdt><w:sdtContent>{row('Solo', '', '9')}</w:sdtContent></w:sdt>",
    ]
    assert lines("a.docx", docx(f"<w:tbl>{''.join(rows)}</w:tbl>")) == [
        "| Plan | Price / Monthly | Price / Setup |",
        "| Team | 40 | 100 |",
        "| Team | 120 | (EU / 0; US / 5) |",
        "| Solo |  | 9 |",
    ]


def test_a_workbooks_values_read_as_their_cells_show_them():
    values = ['<c s="1"><v>46143</v></c>', '<c s="2"><v>0.125</v></c>', '<c s="3"><v>501</v></c>']
    table = sheet(["Due", "Rate", "Zip", "Sum"], [*values, "<c><f>1+2</f><v>3</v></c>"])
    saved = xlsx({"Fees": table, "More": sheet(["Note"])}, ["m/d/yy", "0.0%", "00000"])
    assert lines("a.xlsx", saved) == [
        "[Fees]",
        "| Due | Rate | Zip | Sum |",
        "| 2026-05-01 | 12.5% | 00501 | 3 |",
        "[More]",
        "| Note |",
    ]


def test_each_table_of_a_sheet_has_its_own_header():
    rows = ["Prices"], ["Plan", "Seats", "Fee"], ["Team", 5, 40], ["", 20, 120], [], ["Solo", 1, 9]
    saved = xlsx({"S": sheet(*rows, [], ["City", "Tax"], ["Oslo", 25], merged=["A1:C1", "A3:A4"])})
    assert as_text("a.xlsx", saved) == (
        "[S]\n\nPrices\n\n| Plan | Seats | Fee |\n| Team | 5 | 40 |\n| Team | 20 | 120 |\n"
        "| Solo | 1 | 9 |\n\n| City | Tax |\n| Oslo | 25 |"
    )


def test_a_workbook_says_what_was_left_out_and_keeps_filtered_rows():
    table = sheet(["Sum"], ["<c><f>1+2</f><v/></c>"]).replace("<row>", '<row hidden="1">')
    *found, warning = lines("a.xlsx", xlsx({"S": table, "_Pay": sheet(["Secret"])}))
    assert found == ["[S]", "| Sum |", "| =1+2 |"]
    assert "hidden in the workbook: the sheet _Pay" in warning and "formulas" in warning


def test_slides_keep_their_numbers_titles_groups_tables_and_notes():
    def cells(*pairs):
        return "".join(
            f"<a:tc {span}><a:txBody>{words(text)}</a:txBody></a:tc>" for text, span in pairs
        )

    rows = (
        [("Plan", ""), ("Fee", "")],
        [("Team", 'rowSpan="2"'), ("40", "")],
        [("", 'vMerge="1"'), ("120", "")],
    )
    table = "".join(f"<a:tr>{cells(*each)}</a:tr>" for each in rows)
    first = f"<p:grpSp>{shape('Grouped')}</p:grpSp>{shape('Plans', 'title')}"
    saved = pptx(
        first, "<p:pic/>", f"<p:graphicFrame><a:tbl>{table}</a:tbl></p:graphicFrame>", notes="Smile"
    )
    assert lines("a.pptx", saved) == [
        "[slide 1 > Plans]",
        "Grouped",
        "Speaker's notes: Smile",
        "[slide 3]",
        "| Plan | Fee |",
        "| Team | 40 |",
        "| Team | 120 |",
        "[Left out, as pictures with no text: slide 2.]",
    ]


CORNERS = '<c r="A1"><v>1</v></c>', '<c r="XFD99999"><v>1</v></c>'


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("locked.xlsx", package.COMPOUND_FILE + bytes(600), "password, or is an old .xls"),
        ("word.xlsx", docx(paragraph("Hello")), "not an Excel workbook"),
        ("cut.xlsx", xlsx({"A": sheet([1]), "B": "<sheetData>"}), "xl/B.xml cannot be read"),
        ("sparse.xlsx", xlsx({"A": sheet(CORNERS)}), "over 1,000,000 cells"),
        ("huge.xlsx", xlsx({"A": "<c/>" * (package.MAX_ELEMENTS + 1)}), "XML elements"),
        ("deep.docx", docx("<w:sdt>" * 300 + "</w:sdt>" * 300), "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_damaged_or_past_a_limit_is_refused(name, content, reason):
    with pytest.raises(Unreadable, match=reason):
        as_text(name, content)
