"""Excel's .xlsx, .xlsm and .xlsb, as a table for each sheet.

calamine reads the values. It gives no number formats, errors or formulas, so those come from the XML.
"""

import io
import posixpath
import re
from collections.abc import Iterator
from functools import partial

from lxml import etree
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from runtime.documents import cells
from runtime.documents.document import Document, Missing, Omission, Unreadable
from runtime.documents.package import Element, Package, attribute
from runtime.documents.shapes import has_diagram

MIME_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
UNREAD_PARTS: dict[Missing, str] = {
    "charts": r"xl/(charts|diagrams)/.+",
    "objects": r"xl/embeddings/.+",
    "formats": r"xl/workbook\.bin",
}

_ERROR_OR_BARE_FORMULA = rb"""t=["']e["']|(?:</(?:\w+:)?f>|<(?:\w+:)?f [^>]*/>)(?!<(?:\w+:)?v>[^<])"""


def parse(data: bytes, max_pictures: int) -> Document:
    document, package = Document(MIME_TYPE, "sheet"), Package(data)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    parts, formats = _sheet_parts(package), _number_formats(package)
    for number, sheet in enumerate(workbook.sheets_metadata, 1):
        if sheet.typ != SheetTypeEnum.WorkSheet:
            continue
        rows = _values(workbook, sheet.name)
        notes: list[str] = []
        if part := parts.get(sheet.name):
            if _correct(rows, package.read(part), formats):
                document.omissions.append(Omission("formulas", number))
            notes += _notes(package, part)
        hidden = sheet.visible != SheetVisibleEnum.Visible
        document.sections.append(cells.sheet(number, sheet.name, rows, hidden=hidden, notes=notes))
    for name in package.names(r"xl/media/.+"):
        from runtime.documents import picture

        picture.add_embedded(document, partial(package.read, name), None, max_pictures)
    document.omissions += [Omission(what) for what, names in UNREAD_PARTS.items() if package.names(names)]
    if any(has_diagram(package.xml(name)) for name in package.names(r"xl/drawings/[^/]+\.xml")):
        document.omissions.append(Omission("charts"))
    return document


def _values(workbook: CalamineWorkbook, sheet: str) -> list[list[str]]:
    try:
        values = workbook.get_sheet_by_name(sheet).to_python(skip_empty_area=False)
    except CalamineError as error:
        if "limit exceeded" in str(error):  # it counts the empty cells up to the farthest filled one
            raise Unreadable("size") from None
        raise
    return [list(map(cells.text, row)) if row.count("") < len(row) else [] for row in values]


def _links(package: Package, part: str) -> dict[str, str]:
    folder, name = posixpath.split(part)
    found = package.names(re.escape(f"{folder}/_rels/{name}.rels"))
    targets = {
        attribute(link, "Id"): attribute(link, "Target") for each in found for link in package.xml(each)
    }
    return {key: posixpath.normpath(posixpath.join(folder, to)).lstrip("/") for key, to in targets.items()}


def _sheet_parts(package: Package) -> dict[str, str]:
    if not package.names(r"xl/workbook\.xml"):  # an .xlsb has no XML
        return {}
    links, sheets = _links(package, "xl/workbook.xml"), package.xml("xl/workbook.xml").iter("{*}sheet")
    return {attribute(sheet, "name"): links.get(attribute(sheet, "id"), "") for sheet in sheets}


def _number_formats(package: Package) -> dict[str, str]:
    """By the number of a cell's style, the formats that change how a number reads."""
    if not package.names(r"xl/styles\.xml"):
        return {}
    styles = package.xml("xl/styles.xml")
    own = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = BUILT_IN_FORMATS | {attribute(each, "numFmtId"): attribute(each, "formatCode") for each in own}
    used = (codes.get(attribute(style, "numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(index): code for index, code in enumerate(used) if cells.changes_reading(code)}


def _correct(rows: list[list[str]], xml: bytes, formats: dict[str, str]) -> bool:
    """Returns whether a formula has no stored result, as in a file that a program wrote."""
    if not formats and not re.search(_ERROR_OR_BARE_FORMULA, xml):
        return False
    uncalculated = False
    for row, column, cell in _cells(xml):
        kind, value = cell.get("t", "n"), cell.findtext("{*}v")
        if kind == "e":
            text = value or ""
        elif kind == "n" and value and (code := formats.get(cell.get("s", "0"))):
            text = cells.text(float(value), code)
        elif (
            not value and (value is None or kind != "str") and (formula := cell.findtext("{*}f")) is not None
        ):
            text, uncalculated = f"={formula}", True
        else:
            continue
        rows += [[] for _ in range(len(rows), row + 1)]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = text
    return uncalculated


def _cells(xml: bytes) -> Iterator[tuple[int, int, Element]]:
    """With row and column from 0. One that does not say where it is follows the one before."""
    row = -1
    for _, element in etree.iterparse(io.BytesIO(xml), tag="{*}row", resolve_entities=False):
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element.iterchildren("{*}c"):
            letters = cell.get("r", "").rstrip("0123456789")
            number = sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))
            column = number - 1 if letters else column + 1
            yield row, column, cell
        element.clear()


def _notes(package: Package, sheet: str) -> Iterator[str]:
    """Comments and text boxes."""
    for part in _links(package, sheet).values():
        if re.fullmatch(r"xl/(comments.*|drawings/[^/]+)\.xml", part) and package.names(re.escape(part)):
            for note in package.xml(part).iter("{*}comment", "{*}txBody"):
                label = f"Comment on {note.get('ref')}" if note.get("ref") else "Text box"
                if text := " ".join(run.text or "" for run in note.iter("{*}t")).strip():
                    yield f"[{label}] {text}"
