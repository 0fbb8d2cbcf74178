"""Turning a tile's columns into rows on the Vector Engine, so that work across lanes becomes work along them.

*Rows* are a ``(height, blocks, n)`` tile: column ``height * b + i`` of the original lies in ``rows[i, b]``. From Trn2
on the height is one quadrant, because a transpose follows the last one sooner if both join the same two quadrants.
"""

from dataclasses import dataclass
from typing import Any, Optional

import nki.isa as nisa
import nki.language as nl

from .copies import copy_aside, scalar_helps, transpose
from .prices import copy_ns, is_trn1, transpose_wait_ns, transposes_ns
from .scratch import Scratch
from .types import LANES, QUADRANT, Tile, ceil_div


@dataclass
class Square(nl.NKIObject):
    """What one Vector transpose moves: up to 32 x 32 of a tile, and the same elements among its rows."""

    in_tile: Tile
    in_rows: Tile


def _height() -> int:
    return LANES if is_trn1() else QUADRANT


def blocks_in(count: int) -> int:
    return ceil_div(count, _height())


def take_rows(count: int, length: int, dtype: str, scratch: Scratch) -> Any:
    """Room for the rows of ``count`` columns. ``as_rows`` gives it their shape."""
    return scratch.take(blocks_in(count) * length, dtype, min(count, _height()))


def as_rows(tile: Tile, length: int) -> Tile:
    return tile.reshape_dim(1, (tile.shape[1] // length, length))


def _pays_to_stack(lanes: int) -> bool:
    return lanes > 2 * QUADRANT and not is_trn1()


def take_stack(lanes: int, count: int, dtype: str, scratch: Scratch) -> Any:
    """Room for ``to_rows`` and ``from_rows`` to go faster, or ``None`` where they would not.

    The tile's later quadrants are copied side by side into the first, so that no transpose changes quadrants.
    """
    if not _pays_to_stack(lanes):
        return None
    return scratch.take((ceil_div(lanes, QUADRANT) - 1) * count, dtype, QUADRANT)


def to_rows(rows: Tile, src: Tile, stack: Optional[Tile] = None, engine: nisa.engine = nisa.engine.vector) -> None:
    quadrants = _quadrants(src)
    if stack is not None:
        for index in range(1, len(quadrants)):
            stacked = _in_stack(stack, quadrants[index], index)
            copy_aside(stacked, quadrants[index], engine)
            quadrants[index] = stacked
    for index in range(len(quadrants)):
        for square in _squares(quadrants[index], rows, index):
            transpose(square.in_rows, square.in_tile)


def from_rows(dst: Tile, rows: Tile, stack: Optional[Tile] = None, engine: nisa.engine = nisa.engine.vector) -> None:
    quadrants = _quadrants(dst)
    # The first quadrant comes last, because it needs no copy.
    for index in range(len(quadrants) - 1, -1, -1):
        target = quadrants[index] if stack is None or index == 0 else _in_stack(stack, quadrants[index], index)
        for square in _squares(target, rows, index):
            transpose(square.in_tile, square.in_rows)
    if stack is not None:
        # The Vector Engine has no transposes left by the last copy, so it takes that one itself.
        for index in range(len(quadrants) - 1, 0, -1):
            stacked = _in_stack(stack, quadrants[index], index)
            copy_aside(quadrants[index], stacked, engine if index > 1 else nisa.engine.vector)


def _quadrants(tile: Tile) -> list[Tile]:
    views = []
    for first in range(0, tile.shape[0], QUADRANT):
        views.append(tile[first : min(first + QUADRANT, tile.shape[0])])
    return views


def _in_stack(stack: Tile, quadrant: Tile, index: int) -> Tile:
    lanes, count = quadrant.shape
    return stack[0:lanes, (index - 1) * count : index * count]


def _squares(quadrant: Tile, rows: Tile, index: int) -> list[Square]:
    """The squares of a tile's quadrant number ``index``."""
    lanes, count = quadrant.shape
    squares = []
    for first in range(0, count, QUADRANT):
        size = min(QUADRANT, count - first)
        block, row = divmod(first, _height())
        place = rows[row : row + size, block, index * QUADRANT : index * QUADRANT + lanes]
        squares.append(Square(in_tile=quadrant[:, first : first + size], in_rows=place))
    return squares


def rows_ns(lanes: int, count: int) -> float:
    """The price of ``to_rows`` or ``from_rows`` without a stack, until the result can be read."""
    squares = ceil_div(count, QUADRANT)
    return ceil_div(lanes, QUADRANT) * transposes_ns(squares) + transpose_wait_ns(squares)


def stacked_rows_ns(lanes: int, count: int, dtype: str, engine: nisa.engine) -> float:
    """The same with what ``take_stack`` gives."""
    if not _pays_to_stack(lanes):
        return rows_ns(lanes, count)
    quadrants = ceil_div(lanes, QUADRANT)
    squares = quadrants * ceil_div(count, QUADRANT)
    copies = 0 if scalar_helps(engine) else quadrants - 1
    return transposes_ns(squares) + transpose_wait_ns(squares) + copies * copy_ns(count, dtype)
