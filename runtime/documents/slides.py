"""PowerPoint's .pptx, as Markdown by slide, with the speaker's notes and the numbers behind its charts."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import pptx
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from runtime.documents import limits, markdown, picture
from runtime.documents.document import Document, Missing, Omission, Section, Unreadable
from runtime.documents.numbering import Level, NumberedList
from runtime.documents.package import paragraphs, parse_xml
from runtime.documents.shapes import has_diagram

MIME_TYPE = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
UNREAD_ELEMENTS: dict[str, Missing] = {
    "{*}oMath": "equations",
    "{*}oleObj": "objects",
    "{*}videoFile": "objects",
}
NUMBER_FORMATS = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
}


def parse(data: bytes, max_pictures: int) -> Document:
    document, slides = Document(MIME_TYPE, "slide"), pptx.Presentation(io.BytesIO(data)).slides
    if len(slides) > limits.PAGES:
        raise Unreadable("pages")
    for number, slide in enumerate(slides, 1):
        blocks = []
        for shape in _shapes(slide.shapes):
            if isinstance(shape, Picture):
                picture.add_embedded(document, lambda: shape.image.blob, number, max_pictures)  # noqa: B023
                blocks.append(markdown.picture_mark(""))
            elif shape == slide.shapes.title:
                blocks.insert(0, f"# {' '.join(_text(shape).split())}" if _text(shape).strip() else "")
            else:
                blocks.append(_text(shape))
        blocks += _attached_text(slide)
        unread = (
            what for tag, what in UNREAD_ELEMENTS.items() if slide.element.find(f".//{tag}") is not None
        )
        document.omissions += [Omission(what, number) for what in unread]
        if has_diagram(slide.element):
            document.omissions.append(Omission("charts", number))
        document.sections.append(Section("\n\n".join(block for block in blocks if block.strip()), number))
    return document


def _shapes(shapes: Iterable[Any]) -> Iterator[Any]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        yield from _shapes(shape.shapes) if isinstance(shape, GroupShape) else [shape]


def _text(shape: Any) -> str:
    if shape.has_text_frame:
        return "\n".join(_lines(shape)).replace("\v", "\n")
    if getattr(shape, "has_table", False):
        return markdown.table([cell.text for cell in row.cells] for row in shape.table.rows)
    if getattr(shape, "has_chart", False):
        return _chart(parse_xml(shape.chart.part.blob))
    return ""


def _lines(shape: Any) -> Iterator[str]:
    """With their automatic numbers, whose kinds have names like `alphaLcParenR`."""
    counts: dict[int, int] = {}
    for paragraph, xml in zip(
        shape.text_frame.paragraphs, shape.element.iterfind("{*}txBody/{*}p"), strict=True
    ):
        level, label, rules = paragraph.level, "", xml.find("{*}pPr/{*}buAutoNum")
        if paragraph.text.strip():
            counts = {at: n for at, n in counts.items() if at < level + (rules is not None)}
            if rules is not None:
                kind = rules.get("type", "")
                digits = NUMBER_FORMATS.get(kind[:7], "decimal")
                pattern = "(%{})" if "ParenBoth" in kind else "%{})" if "ParenR" in kind else "%{}."
                numbered = Level(int(rules.get("startAt", 1)), digits, pattern.format(level + 1))
                label = NumberedList({level: numbered}, counts).next_label(level) + " "
        yield "  " * level + label + paragraph.text


def _chart(chart: Any) -> str:
    """From the XML, which is alike for all kinds of chart. python-pptx knows only some kinds."""

    def points(series: Any, *tags: str) -> dict[str, str]:
        found = (point for tag in tags for point in series.iterfind(f"{{*}}{tag}//{{*}}pt"))
        return {point.get("idx"): point.findtext("{*}v", "") for point in found}

    rows = [["Series", "Category", "Value"]]
    for series in chart.iter("{*}ser"):
        name, categories = series.findtext("{*}tx//{*}v", ""), points(series, "cat", "xVal")
        values = points(series, "val", "yVal").items()
        rows += [[name, categories.get(index, ""), value] for index, value in values]
    return " ".join(["[Chart]", *paragraphs(chart)]) + f"\n\n{markdown.table(rows)}"


def _attached_text(slide: Any) -> Iterator[str]:
    """What is kept in parts of its own: SmartArt, comments and notes."""
    for link in slide.part.rels.values():
        if link.reltype.endswith("/diagramData"):
            yield "\n".join(["[Diagram]", *paragraphs(parse_xml(link.target_part.blob))])
        elif link.reltype.endswith("/comments"):
            comments = parse_xml(link.target_part.blob)
            texts = paragraphs(comments) or [each.text or "" for each in comments.iter("{*}text")]
            yield from (f"[Comment] {text}" for text in texts)
    if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) and notes.text.strip():
        yield f"[Notes] {notes.text}"
