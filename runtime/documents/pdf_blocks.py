"""Finds a diagram of boxes that no lines connect, such as layers or a timeline, by where its boxes stand.

Shapes that touch are one *block*, so a table is one. In running text, blocks stand one under another.
"""

from collections import Counter, deque
from collections.abc import Callable
from itertools import pairwise, permutations

from runtime.documents.pdf_paths import RULE_POINTS, Box, Path

BOX_POINTS = 20  # along a box: a checkbox or a bullet is smaller
WORD_GAP_POINTS = 8
BACKGROUND_SHARE = 0.6  # of the page: a larger block is its background or its border
MOST_BLOCKS = 400  # more are the marks of a plot
WHITE = (255, 255, 255)

HasText = Callable[[Box], bool]


def has_arranged_blocks(paths: list[Path], page: Box, has_text: HasText) -> bool:
    """Blocks side by side, one inside another, or three in a stack with no text between them."""
    blocks: list[Box] = []
    for shape in _visible_shapes(paths, page, has_text):
        _add(shape, blocks)
        if len(blocks) > MOST_BLOCKS:
            return True
    boxes = [block for block in blocks if _is_box(block, page) and not _is_inline(block, has_text)]
    if any(one.right < other.left or one.surrounds(other) for one, other in permutations(boxes, 2)):
        return True
    stack = sorted(boxes, key=lambda box: box.bottom)
    gaps = [Box(page.left, lower.top, page.right, upper.bottom) for lower, upper in pairwise(stack)]
    return any(not has_text(one) and not has_text(other) for one, other in pairwise(gaps))


def has_layers(boxes: list[Box], has_text: HasText) -> bool:
    """Three boxes, each alone in its row with a centred label. They may touch, or have arrows between."""
    distinct = {box for box in boxes if box.height >= BOX_POINTS}
    rows = Counter(box.bottom for box in distinct)
    return sum(rows[box.bottom] == 1 and _has_centred_label(box, has_text) for box in distinct) >= 3


def _has_centred_label(box: Box, has_text: HasText) -> bool:
    margin = box.width / 5
    sides = (box._replace(right=box.left + margin), box._replace(left=box.right - margin))
    return not any(map(has_text, sides)) and has_text(box)


def _visible_shapes(paths: list[Path], page: Box, has_text: HasText) -> list[Box]:
    """Without logos, and without fills of the colour that is under them, as Word draws behind each line."""
    shapes: list[Box] = []
    fills: deque[tuple[Box, tuple[int, ...]]] = deque(maxlen=100)  # a heat map has thousands
    for path in paths:
        if path.is_slanted and not has_text(path.bounds):
            continue
        for box in map(Box.around, path.outlines):
            if path.fill and not box.is_rule:
                under = next((fill for area, fill in reversed(fills) if _covers(area, box)), WHITE)
                if under == path.fill and not _may_be_gradient(box, path.fill, page):
                    continue
                fills.append((box, path.fill))
            if not _is_background(box, page):
                shapes.append(box)
    return shapes


def _may_be_gradient(box: Box, fill: tuple[int, ...], page: Box) -> bool:
    """PDFium gives a gradient's colour as white. A white background is wide, or as low as a line of text."""
    return fill == WHITE and box.height >= BOX_POINTS and box.width < page.width / 2


def _add(shape: Box, blocks: list[Box]) -> None:
    while joined := [
        block
        for block in blocks
        if block.touches(shape) and not (block.surrounds(shape) or shape.surrounds(block))
    ]:
        blocks[:] = [block for block in blocks if block not in joined]
        shape = Box.around([corner for box in (shape, *joined) for corner in box.corners])
    blocks.append(shape)


def _covers(area: Box, box: Box) -> bool:
    return (
        area.left <= (box.left + box.right) / 2 <= area.right
        and area.bottom <= (box.bottom + box.top) / 2 <= area.top
    )


def _is_background(box: Box, page: Box) -> bool:
    return box.width * box.height > BACKGROUND_SHARE * page.width * page.height


def _is_box(block: Box, page: Box) -> bool:
    is_large = (
        max(block.width, block.height) >= BOX_POINTS and min(block.width, block.height) > 2 * RULE_POINTS
    )
    return is_large and not _is_background(block, page)


def _is_inline(block: Box, has_text: HasText) -> bool:
    """Highlighted words, or a form's field."""
    left, bottom, right, top = block
    sides = (Box(left - WORD_GAP_POINTS, bottom, left, top), Box(right, bottom, right + WORD_GAP_POINTS, top))
    return block.height < BOX_POINTS and any(map(has_text, sides))
