"""Small Word, Excel and PowerPoint files, written as XML."""

import io
import zipfile

SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONS = f"{SCHEMAS}/officeDocument/2006/relationships"
SPACES = (
    f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:m="{SCHEMAS}/officeDocument/2006/math" '
    f'xmlns:p="{SCHEMAS}/presentationml/2006/main" xmlns:a="{SCHEMAS}/drawingml/2006/main" '
    f'xmlns="{SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{RELATIONS}" '
    'xmlns:v="urn:schemas-microsoft-com:vml"'
)


def zipped(parts):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return packed.getvalue()


def root(tag, content):
    return f"<{tag} {SPACES}>{content}</{tag}>"


def relations(*pairs):
    """Pairs of a kind and a part's name. Each one's id is the name."""
    links = "".join(
        f'<Relationship Id="{name}" Type="{RELATIONS}/{kind}" Target="{name}.xml"/>'
        for kind, name in pairs
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{links}</Relationships>'


def package(folder, main, parts, links):
    """`links` has the relations of each part that has any."""
    files = {f"{folder}/{name}.xml": content for name, content in parts.items()}
    files |= {f"{folder}/_rels/{name}.xml.rels": relations(*to) for name, to in links.items()}
    return zipped({"_rels/.rels": relations(("officeDocument", f"{folder}/{main}")), **files})


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{content if '<' in content else run(content)}</w:p>"


def docx(body, **others):
    parts = {name: root(f"w:{name}", content) for name, content in others.items()}
    parts["document"] = root("w:document", f"<w:body>{body}</w:body>")
    return package("word", "document", parts, {"document": [(name, name) for name in others]})


def xlsx(sheets, formats=()):
    """A sheet whose name starts with "_" is hidden. The style `s="1"` has the first format."""
    codes = "".join(
        f'<numFmt numFmtId="{200 + n}" formatCode="{code}"/>' for n, code in enumerate(formats)
    )
    styles = "".join(f'<xf numFmtId="{200 + n}"/>' for n in range(len(formats)))
    listed = "".join(
        f'<sheet name="{name}" r:id="{name}" state="{"hidden" if name[0] == "_" else "visible"}"/>'
        for name in sheets
    )
    parts = {name: root("worksheet", content) for name, content in sheets.items()}
    parts["workbook"] = root("workbook", f"<sheets>{listed}</sheets>")
    parts["styles"] = root(
        "styleSheet", f"<numFmts>{codes}</numFmts><cellXfs><xf/>{styles}</cellXfs>"
    )
    links = [("styles", "styles"), *(("worksheet", name) for name in sheets)]
    return package("xl", "workbook", parts, {"workbook": links})


def sheet(*rows, merged=()):
    def cell(value):
        if isinstance(value, int):
            return f"<c><v>{value}</v></c>"
        return value if value[:1] == "<" else f'<c t="inlineStr"><is><t>{value}</t></is></c>'

    data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    merges = "".join(f'<mergeCell ref="{each}"/>' for each in merged)
    return f"<sheetData>{data}</sheetData><mergeCells>{merges}</mergeCells>"


def words(text):
    return f"<a:p><a:r><a:t>{text}</a:t></a:r></a:p>"


def shape(text, kind=""):
    role = f'<p:nvSpPr><p:nvPr><p:ph type="{kind}"/></p:nvPr></p:nvSpPr>' if kind else ""
    return f"<p:sp>{role}<p:txBody>{words(text)}</p:txBody></p:sp>"


def pptx(*slides, notes=""):
    """The notes belong to the first slide."""
    tree = "<p:cSld><p:spTree>{}</p:spTree></p:cSld>".format
    parts = {f"slide{n}": root("p:sld", tree(shapes)) for n, shapes in enumerate(slides)}
    links = {"presentation": [("slide", name) for name in parts]}
    listed = "".join(f'<p:sldId id="{256 + n}" r:id="{name}"/>' for n, name in enumerate(parts))
    parts["presentation"] = root("p:presentation", f"<p:sldIdLst>{listed}</p:sldIdLst>")
    if notes:
        parts["notes"] = root("p:notes", tree(shape(notes, "body")))
        links["slide0"] = [("notesSlide", "notes")]
    return package("ppt", "presentation", parts, links)
