"""Finds a diagram among the drawn shapes of an office file, whose text alone does not say how they relate."""

from runtime.documents.package import Element, attribute, local_name

_DRAWINGML = ("{*}sp", "{*}cxnSp", "{*}wsp")
_PAINTS = ("{*}ln/{*}solidFill", "{*}solidFill", "{*}gradFill")
_OPENDOCUMENT = "urn:oasis:names:tc:opendocument:xmlns:drawing:1.0"
_VML = "urn:schemas-microsoft-com:vml"
_COMMON = ("rect", "line", "polyline")
_ONLY_OPENDOCUMENT = ("custom-shape", "ellipse", "circle", "polygon", "path", "connector")
_OTHERS = (
    *(f"{{{_OPENDOCUMENT}}}{name}" for name in (*_COMMON, *_ONLY_OPENDOCUMENT)),
    *(f"{{{_VML}}}{name}" for name in (*_COMMON, "roundrect", "oval", "shape")),
)


def has_diagram(element: Element) -> bool:
    """Two shapes, or a line that is attached to something. A single shape is a banner or a callout."""
    drawn = [shape for shape in element.iter(*_DRAWINGML, *_OTHERS) if _is_drawn(shape)]
    return len(drawn) > 1 or any(map(_is_attached, drawn))


def _is_drawn(shape: Element) -> bool:
    if any(local_name(each) == "Fallback" for each in shape.iterancestors()):  # a copy for older programs
        return False
    if local_name(shape) == "shape":  # VML's form for a picture and a control too
        is_outlined = attribute(shape, "stroked") not in ("f", "false")
        return is_outlined and shape.find("{*}imagedata") is None
    if shape.tag in _OTHERS:
        return not attribute(shape, "hr")
    is_text_box = shape.find(".//{*}cNvSpPr[@txBox='1']") is not None or shape.find(".//{*}ph") is not None
    return not is_text_box or any(shape.find(f"{{*}}spPr/{paint}") is not None for paint in _PAINTS)


def _is_attached(shape: Element) -> bool:
    ends = shape.iter("{*}stCxn", "{*}endCxn")
    return next(ends, None) is not None or bool(
        attribute(shape, "start-shape") or attribute(shape, "end-shape")
    )
