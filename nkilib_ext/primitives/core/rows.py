"""Turning a tile's columns into rows on the Vector Engine, so that work across lanes becomes work along them.

*Rows* are a ``(height, blocks, n)`` tile: column ``height * b + i`` of the original lies in ``rows[i, b]``. From Trn2
on the height is one quadrant, because a transpose follows the last one sooner if both join the same two quadrants.
"""

from typing import Any

from .copies import transpose
from .prices import is_trn1, transpose_wait_ns, transposes_ns
from .scratch import Scratch
from .types import LANES, QUADRANT, Tile, ceil_div


def _height() -> int:
    return LANES if is_trn1() else QUADRANT


def blocks_in(count: int) -> int:
    return ceil_div(count, _height())


def take_rows(count: int, length: int, dtype: str, scratch: Scratch) -> Any:
    """Room for the rows of ``count`` columns. ``as_rows`` gives it their shape."""
    return scratch.take(blocks_in(count) * length, dtype, min(count, _height()))


def as_rows(tile: Tile, length: int) -> Tile:
    return tile.reshape_dim(1, (tile.shape[1] // length, length))


def to_rows(rows: Tile, src: Tile) -> None:
    for pair in _squares(src, rows):
        transpose(pair[1], pair[0])


def from_rows(dst: Tile, rows: Tile) -> None:
    for pair in _squares(dst, rows):
        transpose(pair[0], pair[1])


def _squares(tile: Tile, rows: Tile) -> list[list[Tile]]:
    """Each square of up to 32 x 32 of the tile, with its place in the rows."""
    lanes, count = tile.shape
    pairs = []
    for lane in range(0, lanes, QUADRANT):
        last_lane = min(lane + QUADRANT, lanes)
        for first in range(0, count, QUADRANT):
            size = min(QUADRANT, count - first)
            block, row = divmod(first, _height())
            pairs.append([tile[lane:last_lane, first : first + size], rows[row : row + size, block, lane:last_lane]])
    return pairs


def rows_ns(lanes: int, count: int) -> float:
    """The price of ``to_rows`` or ``from_rows``, until the result can be read."""
    squares = ceil_div(count, QUADRANT)
    return ceil_div(lanes, QUADRANT) * transposes_ns(squares) + transpose_wait_ns(squares)
