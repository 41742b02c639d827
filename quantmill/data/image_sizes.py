"""The size to which an image is resized. Sizes are (height, width).

The rules differ by a pixel here and there, and one pixel in size moves every pixel's value.
"""

from collections.abc import Callable

Size = tuple[int, int]
Sizing = Callable[[Size], Size]

YOLOS_PATCH = 16


def by_short_side(size: Size, side: int, max_side: int | None) -> Size:
    """Scale the short side to `side`, or the long one to `max_side` if it would be longer."""
    short, long = sorted(size)
    sides = side, side * long // short
    if max_side and sides[1] > max_side:
        sides = max(1, round(max_side * short / long)), max_side
    return _oriented(sides, size)


def as_detr(size: Size, side: int, max_side: int) -> Size:
    """Scale as transformers does between `shortest_edge` and `longest_edge`."""
    sides = _within(size, side, max_side)
    return size if sides[0] == min(size) else _oriented(sides, size)


def as_yolos(size: Size, side: int, max_side: int) -> Size:
    """Scale as DETR does, then round down to whole patches."""
    height, width = size
    if height > width:  # here YOLOS lacks DETR's exception for a short side that fits already
        height, width = _oriented(_within(size, side, max_side), size)
    else:
        height, width = as_detr(size, side, max_side)
    return height - height % YOLOS_PATCH, width - width % YOLOS_PATCH


def as_maskformer(size: Size, side: int, max_side: int, multiple: int) -> Size:
    """Scale as DETR does, then round up to a multiple."""
    return rounded_up(as_detr(size, side, max_side), multiple)


def as_dpt(size: Size, target: Size, keep_aspect: bool, multiple: int) -> Size:
    """Scale to `target`, or by the milder of its two factors, then round to a multiple."""
    down, across = target[0] / size[0], target[1] / size[1]
    if keep_aspect:
        down = across = min(down, across, key=lambda factor: abs(1 - factor))
    height, width = down * size[0], across * size[1]
    return round(height / multiple) * multiple, round(width / multiple) * multiple


def rounded_up(size: Size, multiple: int) -> Size:
    height, width = size
    return height + -height % multiple, width + -width % multiple


def rounded_down(size: Size, multiple: int) -> Size:
    height, width = size
    return height - height % multiple, width - width % multiple


def _within(size: Size, side: int, max_side: int) -> tuple[int, int]:
    """The short and the long side, in floats, which may leave the long one at `max_side` - 1."""
    short, long = sorted(size)
    exact = max_side * short / long if long / short * side > max_side else side
    return round(exact), int(exact * long / short)


def _oriented(short_and_long: tuple[int, int], like: Size) -> Size:
    short, long = short_and_long
    return (short, long) if like[0] <= like[1] else (long, short)
