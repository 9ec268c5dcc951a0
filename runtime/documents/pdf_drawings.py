"""Tells a figure among a PDF page's vector paths from the rules and shading of its tables."""

from collections.abc import Iterator
from itertools import product

from runtime.documents.pdf_blocks import BOX_POINTS, HasText, has_arranged_blocks, has_layers
from runtime.documents.pdf_paths import RULE_POINTS, Box, Path, Point

DRAWING_POINTS = 70  # across a drawing among text: a logo or an icon is smaller
ARROWHEAD_POINTS = 12  # a connector may end this far from its box
GREY_SPREAD = 80  # between a colour's channels: a table's shading is paler or greyer

LineEnd = tuple[Point, Point]  # the end, and the point before it


def has_figure(paths: list[Path], page: Box, has_text: HasText) -> bool:
    """Slopes, curves, the bars of a chart, or a diagram of boxes. Tables and frames have none of them."""
    if slanted := [corner for path in paths if path.is_slanted for corner in path.bounds.corners]:
        area = Box.around(slanted)
        if min(area.width, area.height) >= DRAWING_POINTS:
            return True
    boxes = [Box(*map(round, each.bounds)) for each in paths if not (each.is_slanted or each.bounds.is_rule)]
    return (
        _has_bars(boxes)
        or _has_bars([box.transposed for box in boxes])
        or _has_connected_boxes([outline for path in paths for outline in path.outlines])
        or _has_marked_line([path.bounds for path in paths])
        or _has_labelled_shapes(paths, has_text)
        or _has_coloured_cells(paths, has_text)
        or has_layers(boxes, has_text)
        or has_arranged_blocks(paths, page, has_text)
    )


def _has_marked_line(bounds: list[Box]) -> bool:
    """Three dots on one line, as in a timeline."""
    dots = [box for box in bounds if not box.is_rule and max(box.width, box.height) < BOX_POINTS]
    centres = {((dot.left + dot.right) / 2, (dot.bottom + dot.top) / 2) for dot in dots}
    return any(
        sum(left - 1 <= x <= right + 1 and bottom - 1 <= y <= top + 1 for x, y in centres) >= 3
        for left, bottom, right, top in (box for box in bounds if centres and box.is_rule)
    )


def _has_labelled_shapes(paths: list[Path], has_text: HasText) -> bool:
    """Three slanted shapes with text, such as a row of chevrons. A logo may have one or two."""
    shapes = {path.bounds for path in paths if path.is_slanted and path.bounds.height >= BOX_POINTS}
    return sum(map(has_text, shapes)) >= 3


def _has_coloured_cells(paths: list[Path], has_text: HasText) -> bool:
    """Empty coloured boxes in three rows, as in a schedule. Only their colour says anything."""
    coloured = (path.bounds for path in paths if path.fill and max(path.fill) - min(path.fill) > GREY_SPREAD)
    cells = (box for box in coloured if min(box.width, box.height) >= BOX_POINTS / 2)
    return len({round(box.bottom) for box in cells if not has_text(box)}) >= 3


def _has_bars(boxes: list[Box]) -> bool:
    """Boxes of one width side by side on one line, in three or more heights. A row's cells have one."""
    heights: dict[Point, dict[float, float]] = {}
    for left, bottom, right, top in boxes:
        for width in (right - left, right - left + 1):  # rounding may part equal widths
            heights.setdefault((bottom, width), {})[left] = top
    return any(len(set(tops.values())) >= 3 for tops in heights.values())


def _has_connected_boxes(outlines: list[list[Point]]) -> bool:
    """Lines run up to the sides of two boxes that stand apart. A table's rules end at its cells' corners."""
    boxes: set[Box] = set()
    ends: list[LineEnd] = []
    for points in outlines:
        if (box := Box.around(points)).is_rule:
            ends += _ends_of(box)
        elif _cell(points[0]) != _cell(points[-1]):
            ends += [(points[0], points[1]), (points[-1], points[-2])]
        elif max(box.width, box.height) >= BOX_POINTS:
            boxes.add(box)
    taken = {_cell(end) for end, _ in ends}
    transposed = [(end[::-1], before[::-1]) for end, before in ends]
    nodes = [
        box
        for box in boxes
        if taken.isdisjoint(_near_corners(box))
        and (_is_met_sideways(box, ends) or _is_met_sideways(box.transposed, transposed))
    ]
    lefts, bottoms, rights, tops = zip(*nodes or [Box(0, 0, 0, 0)], strict=True)
    return bool(max(max(lefts) - min(rights), max(bottoms) - min(tops)) > RULE_POINTS)


def _ends_of(rule: Box) -> list[LineEnd]:
    left, bottom, right, top = rule
    x, y = (left + right) / 2, (bottom + top) / 2
    one, other = ((left, y), (right, y)) if right - left > top - bottom else ((x, bottom), (x, top))
    return [(one, other), (other, one)]


def _is_met_sideways(box: Box, ends: list[LineEnd]) -> bool:
    """Whether a line comes from outside, and ends at its left or right side."""
    left, bottom, right, top = box
    return any(
        (from_x < x - RULE_POINTS and -RULE_POINTS <= left - x <= ARROWHEAD_POINTS)
        or (from_x > x + RULE_POINTS and -RULE_POINTS <= x - right <= ARROWHEAD_POINTS)
        for (x, y), (from_x, _) in ends
        if bottom + RULE_POINTS < y < top - RULE_POINTS
    )


def _cell(point: Point) -> Point:
    """In a grid, so that nearby points are found without comparing every pair."""
    return point[0] // RULE_POINTS, point[1] // RULE_POINTS


def _near_corners(box: Box) -> Iterator[Point]:
    for x, y in map(_cell, product(box[::2], box[1::2])):
        yield from product((x - 1, x, x + 1), (y - 1, y, y + 1))
