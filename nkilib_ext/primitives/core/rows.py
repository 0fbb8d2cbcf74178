"""Turning a tile's columns into rows on the Vector Engine, so that work across lanes becomes work along them.

*Rows* are a ``(32, blocks, n)`` tile: column ``32 * b + i`` of the original lies in ``rows[i, b]``. They all stay in
one quadrant, because a transpose follows the last one sooner if both join the same two quadrants.
"""

from typing import Any

from .copies import transpose
from .prices import transposes_ns
from .scratch import Scratch
from .types import QUADRANT, Tile, ceil_div


def blocks_in(count: int) -> int:
    return ceil_div(count, QUADRANT)


def take_rows(count: int, length: int, dtype: str, scratch: Scratch) -> Any:
    """Room for the rows of ``count`` columns. ``as_rows`` gives it their shape."""
    return scratch.take(blocks_in(count) * length, dtype, min(count, QUADRANT))


def as_rows(tile: Tile, length: int) -> Tile:
    return tile.reshape_dim(1, (tile.shape[1] // length, length))


def to_rows(rows: Tile, src: Tile) -> None:
    lanes, count = src.shape
    for lane in range(0, lanes, QUADRANT):
        last_lane = min(lane + QUADRANT, lanes)
        for first in range(0, count, QUADRANT):
            size = min(QUADRANT, count - first)
            transpose(rows[0:size, first // QUADRANT, lane:last_lane], src[lane:last_lane, first : first + size])


def from_rows(dst: Tile, rows: Tile) -> None:
    lanes, count = dst.shape
    for lane in range(0, lanes, QUADRANT):
        last_lane = min(lane + QUADRANT, lanes)
        for first in range(0, count, QUADRANT):
            size = min(QUADRANT, count - first)
            transpose(dst[lane:last_lane, first : first + size], rows[0:size, first // QUADRANT, lane:last_lane])


def rows_ns(lanes: int, count: int) -> float:
    """The price of ``to_rows`` or ``from_rows``."""
    return ceil_div(lanes, QUADRANT) * transposes_ns(blocks_in(count))
