"""A PDF page's vector paths, in the page's own coordinates."""

import ctypes
from collections.abc import Iterator
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

RULE_POINTS = 3  # a thinner box is a line

Point = tuple[float, float]
Segment = tuple[int, Point]


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @classmethod
    def around(cls, points: list[Point]) -> "Box":
        xs, ys = zip(*points, strict=True)
        return cls(min(xs), min(ys), max(xs), max(ys))

    @property
    def corners(self) -> list[Point]:
        return [(self.left, self.bottom), (self.right, self.top)]

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def is_rule(self) -> bool:
        return min(self.width, self.height) <= RULE_POINTS

    @property
    def transposed(self) -> "Box":
        return Box(self.bottom, self.left, self.top, self.right)

    def touches(self, other: "Box") -> bool:
        return (
            other.left - self.right <= RULE_POINTS
            and self.left - other.right <= RULE_POINTS
            and other.bottom - self.top <= RULE_POINTS
            and self.bottom - other.top <= RULE_POINTS
        )

    def surrounds(self, other: "Box") -> bool:
        """With a margin on every side."""
        margins = (
            other.left - self.left,
            other.bottom - self.bottom,
            self.right - other.right,
            self.top - other.top,
        )
        return min(margins) > RULE_POINTS


class Path(NamedTuple):
    bounds: Box
    outlines: list[list[Point]]
    is_slanted: bool
    fill: tuple[int, ...] | None  # its colour, if it has no stroke

    @property
    def transposed(self) -> "Path":
        outlines = [[(y, x) for x, y in points] for points in self.outlines]
        return self._replace(bounds=self.bounds.transposed, outlines=outlines)


def read_path(path: pdfium.PdfObject) -> Path:
    matrix = page_matrix(path.container) if path.container else pdfium.PdfMatrix()
    bounds = Box(*matrix.on_rect(*path.get_bounds()))
    if bounds.is_rule:
        return Path(bounds, [bounds.corners], False, None)
    segments = list(_segments(path))
    return Path(bounds, _subpaths(segments), _is_slanted(segments), _fill(path))


def page_matrix(item: pdfium.PdfObject) -> pdfium.PdfMatrix:
    """Its own, and those of the forms around it."""
    return item.get_matrix().multiply(page_matrix(item.container)) if item.container else item.get_matrix()


def _segments(path: pdfium.PdfObject) -> Iterator[Segment]:
    x, y, matrix = ctypes.c_float(), ctypes.c_float(), page_matrix(path)
    for index in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        yield raw.FPDFPathSegment_GetType(segment), matrix.on_point(x.value, y.value)


def _subpaths(segments: list[Segment]) -> list[list[Point]]:
    found: list[list[Point]] = []
    for kind, point in segments:
        if kind == raw.FPDF_SEGMENT_MOVETO or not found:
            found.append([])
        found[-1].append(point)
    return found


def _is_slanted(segments: list[Segment]) -> bool:
    """Whether over a quarter of its length is neither level nor upright. A round corner is less."""
    before, slanted, length = (0.0, 0.0), 0.0, 0.0
    for kind, point in segments:
        if kind != raw.FPDF_SEGMENT_MOVETO:
            short, long = sorted([abs(point[0] - before[0]), abs(point[1] - before[1])])
            length += long
            slanted += long if kind == raw.FPDF_SEGMENT_BEZIERTO or short > long / 50 else 0
        before = point
    return slanted > length / 4


def _fill(path: pdfium.PdfObject) -> tuple[int, ...] | None:
    raw.FPDFPath_GetDrawMode(path, ctypes.c_int(), is_stroked := ctypes.c_int())
    raw.FPDFPageObj_GetFillColor(path, *(channels := [ctypes.c_uint() for _ in "rgba"]))
    return None if is_stroked.value else tuple(channel.value for channel in channels[:3])
