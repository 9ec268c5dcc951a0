"""Word's .docx, as Markdown."""

import io
from typing import Any

import mammoth

from runtime.documents import markdown
from runtime.documents.document import Document, Missing, Omission, Section
from runtime.documents.package import Package, paragraphs
from runtime.documents.shapes import has_diagram
from runtime.documents.word_numbers import write_numbers

MIME_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
# A numbered paragraph starts with its own number, so Markdown must not count it again.
STYLE_MAP = """
p[style-name='Title'] => h1:fresh
p[style-name='List Bullet'] => ul > li:fresh
comment-reference => sup
""" + "\n".join(
    [f"p[style-name='Heading {level}'] => h{level}:fresh" for level in range(1, 7)]
    + [f"p:ordered-list({level}) => p:fresh" for level in range(1, 6)]
)
UNREAD_PARTS: dict[Missing, str] = {
    "charts": r"word/(charts|diagrams)/.+",
    "objects": r"word/embeddings/.+\.(?!xlsx).+",
}


def parse(data: bytes, max_pictures: int) -> Document:
    document, package = Document(MIME_TYPE), Package(data)

    def add_picture(image: Any) -> dict[str, str]:
        from runtime.documents import picture

        def load() -> bytes:
            with image.open() as file:
                return bytes(file.read())

        picture.add_embedded(document, load, None, max_pictures)
        return {}

    main_part = package.names(r"word/document\d*\.xml")[0]
    if write_numbers(package, body := package.xml(main_part)):
        data = package.saved_with(main_part, body)
    converted = mammoth.convert_to_html(
        io.BytesIO(data), style_map=STYLE_MAP, convert_image=mammoth.images.img_element(add_picture)
    )
    blocks = [*_margins(package, "Header"), markdown.from_html(converted.value), *_margins(package, "Footer")]
    document.sections.append(Section("\n\n".join(blocks).strip()))
    document.omissions += [Omission(what) for what, parts in UNREAD_PARTS.items() if package.names(parts)]
    if has_diagram(body):
        document.omissions.append(Omission("charts"))
    if any("oMath" in warning.message for warning in converted.messages):
        document.omissions.append(Omission("equations"))
    if any("altChunk" in warning.message for warning in converted.messages):
        document.omissions.append(Omission("objects"))
    return document


def _margins(package: Package, kind: str) -> list[str]:
    """mammoth skips headers and footers, where a letter has its sender and its reference."""
    parts = package.names(rf"word/{kind.lower()}\d*\.xml")
    lines = dict.fromkeys(line for part in parts for line in paragraphs(package.xml(part)))
    return [f"[{kind}] {line}" for line in lines]
