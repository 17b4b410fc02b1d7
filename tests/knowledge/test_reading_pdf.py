"""A PDF's tables, columns, forms and hyphens."""

import random

import pytest

from skills_app.knowledge.reading import contents
from tests.support.documents import pdf

pytestmark = pytest.mark.once

HEADER = ("Date", "Text", "Debit", "Credit")


def at(x, y, text):
    return f"BT /F 10 Tf {x} {y} Td ({text}) Tj ET "


def line(x1, y1, x2, y2):
    return f"{x1} {y1} m {x2} {y2} l S "


def drawn(rows, order=None, rules=""):
    """A table, with horizontal rules if `rules` has "-", and vertical ones if it has "|"."""
    cells = [(x, y, text) for y, row in enumerate(rows) for x, text in enumerate(row) if text]
    right, bottom = 70 + 100 * len(rows[0]), 712 - 18 * len(rows)
    return "".join(
        [at(75 + 100 * x, 700 - 18 * y, text) for x, y, text in (order or list)(cells)]
        + [
            line(70, y, right, y)
            for y in range(bottom, 713, 18)
            if "-" in rules or ("|" in rules and y in (bottom, 694, 712))
        ]
        + [line(x, bottom, x, 712) for x in range(70, right + 1, 100) if "|" in rules]
    )


def written(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def read(*pages, **more):
    found, _ = contents.read("a.pdf", pdf(*pages, **more))
    return [f"{each.header}\n{each.text}".strip() for each in found]


@pytest.mark.parametrize("rules", ["", "-", "|", "-|"])
@pytest.mark.parametrize("seed", range(8))
def test_each_value_stays_in_its_row_and_column_in_whatever_order_it_is_drawn(seed, rules):
    dice, rows = random.Random(seed), [HEADER]
    for day in range(1, dice.randint(3, 20)):
        amounts = dice.sample([str(dice.randint(1, 9999)), ""], 2)
        rows.append((f"{day} May", dice.choice(["Acme", "Brix and Sons"]), *amounts))
    order = [list, sorted, lambda cells: dice.sample(cells, len(cells))][seed % 3]
    assert read(drawn(rows, order, rules)) == [written(rows)]


@pytest.mark.parametrize("rules", ["", "-|"])
@pytest.mark.parametrize("repeated", [[], [HEADER]])
def test_a_table_keeps_its_headings_on_later_pages(rules, repeated):
    first = [("1 May", "Acme", "500", ""), ("2 May", "Brix", "", "70")]
    later = [[("3 May", "Cole", "", "31"), ("4 May", "Dent", "", "2")], [("5 May", "Eno", "8", "")]]
    pages = [[HEADER, *first], *(repeated + rows for rows in later)]
    found = read(*(drawn(rows, rules=rules) for rows in pages))
    assert found == [written([HEADER, *rows]) for rows in [first, *later]]


def test_a_ruled_cell_that_spans_rows_is_in_each_of_them():
    page = drawn([("Plan", "Fee"), ("Team", "40"), ("", "120")], rules="|")
    assert read(page + line(170, 676, 270, 676)) == [
        written([("Plan", "Fee"), ("Team", "40"), ("Team", "120")])
    ]


def test_a_page_that_is_turned_reads_the_same():
    rows = [HEADER, ("1 May", "Acme", "", "500")]
    assert read(f"0 1 -1 0 780 0 cm {drawn(rows)}") == [written(rows)]


@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize("by_row", [False, True])
def test_prose_in_columns_is_read_one_column_after_another(columns, by_row):
    texts = [
        (x, y, f"line {y} of column {x} goes on and on") for x in range(columns) for y in range(5)
    ]
    order = sorted(texts, key=lambda each: each[by_row])
    page = "".join(at(40 + 180 * x, 700 - 12 * y, text) for x, y, text in order)
    assert read(page) == ["\n".join(text for _, _, text in texts)]


@pytest.mark.parametrize(
    ("end", "start", "word"),
    [
        ("KX-", "4471", "KX-4471"),
        ("AB-", "CD", "AB-CD"),
        ("10-", "15", "10-15"),
        ("non-", "refundable", "non-refundable"),
        ("state-of-", "the-art", "state-of-the-art"),
        ("inter-", "national", "international"),
        ("re-", "sign, then re-sign", "re-sign, then re-sign"),
    ],
)
def test_a_hyphen_at_the_end_of_a_line_stays_only_if_it_is_real(end, start, word):
    assert read(at(72, 700, f"See the {end}") + at(72, 688, f"{start} here")) == [
        f"See the {word} here"
    ]


def test_a_forms_values_are_read_beside_their_labels():
    fields = {
        "Limit:": "/FT /Tx /V (7500 EUR)",
        "Express": "/FT /Btn /V /Yes /AS /Yes /AP << /N << /Yes 4 0 R >> >>",
        "Insured": "/FT /Btn /V /Off /AS /Off /AP << /N << /Yes 4 0 R >> >>",
        "Country:": "/FT /Ch /Ff 131072 /V (NO) /Opt [[(SE) (Sweden)] [(NO) (Norway)]]",
        "": "/FT /Tx /TU (Signed by) /V (Ann)",
    }
    page = "".join(at(72, 700 - 30 * n, label) for n, label in enumerate(fields))
    widgets = [
        f"<< /Subtype /Widget /T (f{n}) /Rect [150 {695 - 30 * n} 300 {712 - 30 * n}] {field} >>"
        for n, field in enumerate(fields.values())
    ]
    assert read(page, widgets=widgets) == [
        "Limit: 7500 EUR\nExpress [x]\nInsured [ ]\nCountry: Norway\nSigned by: Ann"
    ]


def test_a_raised_digit_that_is_drawn_apart_stays_with_its_number():
    raised = "BT /F 7 Tf 86.2 704.5 Td (3) Tj ET "
    assert read(at(75, 700, "10") + raised + at(93, 700, "litres")) == ["10^3 litres"]
