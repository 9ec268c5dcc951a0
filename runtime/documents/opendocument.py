"""OpenDocument text, spreadsheets and presentations, which share one vocabulary, as Markdown."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from html import escape

from runtime.documents import cells, limits, markdown
from runtime.documents.document import Document, Omission, Section, Unreadable
from runtime.documents.opendocument_numbers import write_numbers
from runtime.documents.package import Element, Package, attribute, local_name
from runtime.documents.shapes import has_diagram

MIME_TYPE = "application/vnd.oasis.opendocument."
HTML_TAGS = {"p": "p", "list": "ul", "list-item": "li", "table": "table", "table-row": "tr"}
LABELS = {
    "note-body": "Footnote",
    "annotation": "Comment",
    "notes": "Notes",
    "header": "Header",
    "footer": "Footer",
}
SKIPPED = {
    "covered-table-cell",
    "creator",
    "creator-initials",
    "note-citation",
    "number",  # a copy of an automatic number, which may be out of date
    "page-number",
    "tracked-changes",
}


def parse(data: bytes, max_pictures: int) -> Document:
    package = Package(data)
    if any(b"encryption-data" in package.read(name) for name in package.names(r"META-INF/manifest\.xml")):
        raise Unreadable("encrypted")
    content = package.xml("content.xml")
    write_numbers(package, content)
    body = next(content.iterfind("{*}body/*"))
    reader = _Reader(package, content, Document(MIME_TYPE + local_name(body)), max_pictures)
    if local_name(body) == "spreadsheet":
        reader.read_sheets(body)
    elif local_name(body) == "text":
        reader.read_text(body)
    else:
        reader.read_slides(body)
    return reader.document


class _Reader:
    def __init__(self, package: Package, content: Element, document: Document, max_pictures: int) -> None:
        self.document = document
        self._package = package
        self._max_pictures = max_pictures
        self._page: int | None = None
        self._raised = {
            attribute(style, "name")
            for style in content.iterfind("{*}automatic-styles/{*}style")
            if any(re.match("super|[1-9]", attribute(each, "text-position")) for each in style)
        }

    def read_text(self, body: Element) -> None:
        styles = [self._package.xml(name) for name in self._package.names(r"styles\.xml")]
        margins = (margin for each in styles for margin in each.iterfind(".//{*}master-page/*"))
        html = "".join(f"<p>{self._html(each)}</p>" for each in margins) + self._html(body)
        self.document.sections.append(Section(markdown.from_html(html)))
        self._report_diagram(body)

    def read_slides(self, body: Element) -> None:
        self.document.unit = "slide"
        for self._page, slide in enumerate(body.iterfind("{*}page"), 1):
            if self._page > limits.PAGES:
                raise Unreadable("pages")
            self.document.sections.append(Section(markdown.from_html(self._html(slide)), self._page))
            self._report_diagram(slide)

    def read_sheets(self, body: Element) -> None:
        self.document.unit = "sheet"
        styles = body.getroottree().iterfind("{*}automatic-styles/{*}style")
        hidden = {attribute(s, "name") for s in styles if any(attribute(p, "display") == "false" for p in s)}
        for self._page, sheet in enumerate(body.iterfind("{*}table"), 1):
            extras = sheet.iter("{*}annotation", "{*}frame", "{*}custom-shape")
            notes = [markdown.from_html(self._html(each)) for each in extras]
            name, is_hidden = attribute(sheet, "name"), attribute(sheet, "style-name") in hidden
            self.document.sections.append(
                cells.sheet(self._page, name, self._rows(sheet), hidden=is_hidden, notes=notes)
            )
            self._report_diagram(sheet)

    def _report_diagram(self, element: Element) -> None:
        if has_diagram(element):
            self.document.omissions.append(Omission("charts", self._page))

    def _rows(self, sheet: Element) -> Iterator[list[str]]:
        """Empty cells and rows are stored as runs, which may reach the sheet's far edge."""
        for row in sheet.iter("{*}table-row"):
            texts: list[str] = []
            column = 0
            for cell in row:
                repeats = int(attribute(cell, "number-columns-repeated", "1"))
                if text := self._cell(cell):
                    texts += [""] * (column - len(texts)) + [text] * repeats
                column += repeats
            repeats = int(attribute(row, "number-rows-repeated", "1"))
            yield from [texts] * (repeats if texts else min(repeats, markdown.MAX_GAP + 1))

    def _cell(self, cell: Element) -> str:
        shown = "\n".join(map(_plain, cell.iterfind("{*}p")))
        kind, value = attribute(cell, "value-type"), attribute(cell, "value")
        if kind == "date":
            return cells.text(datetime.fromisoformat(attribute(cell, "date-value")))
        if kind == "boolean":
            return attribute(cell, "boolean-value").upper()
        if value and kind in ("float", "currency", "percentage") and not re.fullmatch(r"0\d[\d -]*", shown):
            return cells.text(float(value), "0%" if kind == "percentage" else "")
        if not (kind or shown or len(cell)) and (formula := attribute(cell, "formula")):
            self.document.omissions.append(Omission("formulas", self._page))
            return formula.removeprefix("of:")
        return shown

    def _html(self, element: Element) -> str:
        name = local_name(element)
        if name in SKIPPED or (name == "date" and "purl.org" in str(element.tag)):  # a comment's date
            return ""
        if name in ("s", "tab"):
            return " "
        if name == "line-break":
            return "<br>"
        if name in ("image", "object", "object-ole"):
            return self._embedded(element)
        inner = escape(element.text or "") + "".join(self._html(c) + escape(c.tail or "") for c in element)
        if name in LABELS:
            text = " ".join(markdown.from_html(inner).split())
            return f" [{LABELS[name]}: {escape(text)}] " if text else ""
        if name == "h" or attribute(element, "class") == "title":
            level = min(int(attribute(element, "outline-level", "1")), 6)
            return f"<h{level}>{inner}</h{level}>" if inner else ""
        if name == "span" and attribute(element, "style-name") in self._raised:
            return f"<sup>{inner}</sup>"
        if name in ("title", "desc") and "svg" in str(element.tag):  # of a picture or a shape
            return f" ({inner})"
        if name == "a":
            return f'<a href="{escape(attribute(element, "href"))}">{inner}</a>'
        if name == "table-cell":
            rows, columns = (
                int(attribute(element, f"number-{way}-spanned", "1")) for way in ("rows", "columns")
            )
            repeats = int(attribute(element, "number-columns-repeated", "1"))
            return f'<td rowspan="{rows}" colspan="{columns}">{inner}</td>' * repeats
        return f"<{tag}>{inner}</{tag}>" if (tag := HTML_TAGS.get(name)) else inner

    def _embedded(self, element: Element) -> str:
        path = attribute(element, "href").removeprefix("./").rstrip("/")
        if local_name(element) != "image":
            content = b"".join(map(self._package.read, self._package.names(re.escape(f"{path}/content.xml"))))
            is_chart, is_equation = b"<office:chart" in content, b"MathML" in content[:300]
            self.document.omissions.append(
                Omission("charts" if is_chart else "equations" if is_equation else "objects", self._page)
            )
            return ""
        if element.getprevious() is not None:  # a stand-in for the table, object or picture before it
            return ""
        from runtime.documents import picture

        picture.add_embedded(self.document, partial(self._package.read, path), self._page, self._max_pictures)
        return "<img>"


def _plain(element: Element) -> str:
    if (name := local_name(element)) in ("s", "tab", "line-break"):
        return "\n" if name == "line-break" else " "
    return (element.text or "") + "".join(_plain(child) + (child.tail or "") for child in element)
