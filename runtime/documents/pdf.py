"""A PDF's text, form fields and comments by page. A page that text cannot convey is also a picture."""

import ctypes
import re
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from runtime.documents import limits
from runtime.documents.document import Document, Omission, Section, Unreadable
from runtime.documents.pdf_drawings import has_figure
from runtime.documents.pdf_paths import Box, Path, page_matrix, read_path

FIGURE_SHARE = 0.05  # of a page's area: a logo covers less
SCAN_SHARE = 0.4
STAMP_CHARACTERS = 200  # a scanner's watermark or a page's footer has fewer
DRAWING_SEGMENTS = 12  # a chart has more, and so has lettering that was turned into outlines
SIDE = 1800  # pixels: about 150 dpi for a sheet of A4
LABEL_POINTS = 250  # how far to the left of a form field its label may start

_UNMAPPED = re.compile(r"[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_TICKED_FIELDS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)


def parse(data: bytes, max_pictures: int) -> Document:
    pdf = _open(data)
    document = Document("application/pdf")
    unread: list[Omission] = []
    for number, page in enumerate(pdf, 1):
        layer = page.get_textpage()
        text = _plain(layer.get_text_range())
        if len(_UNMAPPED.findall(text)) > len(text) / 4:  # its font does not say which letters it draws
            text = ""
        if omission := _beyond_text(page, layer, text, number):
            unread.append(omission)
        document.sections.append(Section("\n".join([text, *_annotations(pdf, page, layer)]).strip(), number))
        page.close()
    unread.sort(key=lambda omission: omission.what != "page")  # scans before figures
    for omission in sorted(unread[:max_pictures], key=lambda omission: omission.page or 0):
        from runtime.documents import picture

        page = pdf[(omission.page or 0) - 1]
        image = page.render(scale=SIDE / max(page.get_size())).to_pil()
        document.pictures.append(picture.encode(image, omission, photo=True))
    document.omissions += unread[max_pictures:]
    if pdf.count_attachments():
        document.omissions.append(Omission("objects"))
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        document.omissions.append(Omission("form"))
    return document


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        is_locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise Unreadable("encrypted" if is_locked else "damaged") from None
    pdf.init_forms()
    if len(pdf) > limits.PAGES:
        raise Unreadable("pages")
    return pdf


def _plain(text: str) -> str:
    """PDFium marks a hyphen at the end of a line with U+FFFE."""
    return "\n".join(text.replace("\ufffe", "-\n").replace("\0", "\ufffd").splitlines()).strip()


def _beyond_text(page: pdfium.PdfPage, layer: pdfium.PdfTextPage, text: str, number: int) -> Omission | None:
    objects = list(page.get_objects())
    covered = sum(_area(each) for each in objects if each.type == raw.FPDF_PAGEOBJ_IMAGE)
    share = covered / (page.get_width() * page.get_height())
    paths = [each for each in objects if each.type == raw.FPDF_PAGEOBJ_PATH]
    is_scan = len(text) < STAMP_CHARACTERS and share >= SCAN_SHARE
    if is_scan or (not text and objects):
        return Omission("page", number)
    is_drawing = len(text) < STAMP_CHARACTERS and sum(map(_curves, paths)) >= DRAWING_SEGMENTS
    is_drawing = is_drawing or _has_figure(page, layer, list(map(read_path, paths)))
    is_marked = any(kind in (raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_STAMP) for kind, _ in _each_annotation(page))
    return Omission("pictures", number) if share >= FIGURE_SHARE or is_drawing or is_marked else None


def _has_figure(page: pdfium.PdfPage, layer: pdfium.PdfTextPage, paths: list[Path]) -> bool:
    def has_text(box: Box) -> bool:
        return bool(layer.get_text_bounded(*box).strip())

    area = Box(*page.get_bbox())
    if page.get_rotation() in (90, 270):  # what is shown one under another is stored side by side
        turned = [path.transposed for path in paths]
        return has_figure(turned, area.transposed, lambda box: has_text(box.transposed))
    return has_figure(paths, area, has_text)


def _curves(path: pdfium.PdfObject) -> int:
    """Its segments, unless it is a line or a box, as in a table."""
    segments = int(raw.FPDFPath_CountSegments(path))
    return segments if segments > 6 else 0


def _area(image: pdfium.PdfObject) -> float:
    """An image is a unit square under its matrix."""
    a, b, c, d, _, _ = page_matrix(image).get()
    return float(abs(a * d - b * c))


def _each_annotation(page: pdfium.PdfPage) -> Iterator[tuple[int, Any]]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        yield raw.FPDFAnnot_GetSubtype(annotation), annotation
        raw.FPDFPage_CloseAnnot(annotation)


def _annotations(pdf: pdfium.PdfDocument, page: pdfium.PdfPage, layer: pdfium.PdfTextPage) -> Iterator[str]:
    for kind, annotation in _each_annotation(page):
        if kind == raw.FPDF_ANNOT_WIDGET:
            if value := _field_value(pdf.formenv, annotation):
                yield f"[Form field] {_field_name(pdf.formenv, annotation, layer)}: {value}"
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP) and (
            comment := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        ):
            yield f"[Comment] {comment}"


def _field_value(form: Any, field: Any) -> str:
    if not form:  # some programs merge pages and lose the form that their fields belong to
        return _string(raw.FPDFAnnot_GetStringValue, field, b"V")
    if raw.FPDFAnnot_GetFormFieldType(form, field) in _TICKED_FIELDS:
        choice = _string(raw.FPDFAnnot_GetFormFieldExportValue, form, field)
        return f"[x] {choice}" if raw.FPDFAnnot_IsChecked(form, field) else "[ ]"
    chosen = [
        _string(raw.FPDFAnnot_GetOptionLabel, form, field, index)
        for index in range(raw.FPDFAnnot_GetOptionCount(form, field))
        if raw.FPDFAnnot_IsOptionSelected(form, field, index)
    ]
    return ", ".join(chosen) or _string(raw.FPDFAnnot_GetFormFieldValue, form, field)


def _field_name(form: Any, field: Any, layer: pdfium.PdfTextPage) -> str:
    """A field's own name is often like `f1_07`, so the words to its left go with it."""
    if description := _string(raw.FPDFAnnot_GetStringValue, field, b"TU"):
        return description
    name = _string(raw.FPDFAnnot_GetFormFieldName, form, field) if form else ""
    raw.FPDFAnnot_GetRect(field, box := raw.FS_RECTF())
    beside = " ".join(layer.get_text_bounded(box.left - LABEL_POINTS, box.bottom, box.left, box.top).split())
    name = name or _string(raw.FPDFAnnot_GetStringValue, field, b"T")
    return f'{name} (after "{beside}")' if beside else name


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    """PDFium's getters give a length when called with no buffer, and then fill one with UTF-16."""
    buffer = ctypes.create_string_buffer(getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return _plain(buffer.raw[:-2].decode("utf-16-le", "replace"))
