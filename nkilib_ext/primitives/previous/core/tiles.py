"""Views of tiles: cutting them into pieces, and reinterpreting their elements. Nothing here issues an instruction."""

import nki.language as nl

from .dtypes import size_of
from .types import Tile

MAX_COUNT = 65535  # elements a lane that one instruction can address
_MAX_PSUM_COUNT = 4096
_MAX_STRIDE = 32767


def columns(tile: Tile) -> int:
    count = 1
    for size in tile.shape[1:]:
        count *= size
    return count


def first_row(tile: Tile) -> int:
    """The lane of its parent tile on which a view starts."""
    return tile.offset // tile.strides[0]


def starts_on_lane_zero(tile: Tile) -> bool:
    """Whether a tile can meet scratch in a two-input instruction. Only one above 64 lanes is sure to."""
    return len(tile.shape) == 2 and tile.shape[0] > 64 and nl.is_sbuf(tile.buffer)


def flattened(tile: Tile) -> Tile:
    """The tile with one free axis, if its strides allow that, else as it is."""
    rank = len(tile.shape)
    if rank == 2 or tile.is_indirect():
        return tile
    for axis in range(1, rank - 1):
        if tile.strides[axis] != tile.strides[axis + 1] * tile.shape[axis + 1]:
            return tile
    return tile.flatten_dims(1, rank - 1)


def widened(tile: Tile, count: int) -> Tile:
    """A tile of ``count`` columns as it is, or a single column repeated so many times."""
    return tile if columns(tile) == count else tile.broadcast(1, count)


def pieces(tiles: list[Tile], limit: int) -> list[list[Tile]]:
    """Cut tiles with the same columns into pieces of at most ``limit``, each within reach of one instruction.

    Each entry holds the same columns of every tile, as 2-D views where the strides allow. The first is the widest.
    """
    views = []
    shape: tuple[int, ...] = (1, columns(tiles[0]))
    for tile in tiles:
        view = flattened(tile)
        views.append(view)
        if len(view.shape) > 2:
            shape = view.shape
        if nl.is_psum(view.buffer):
            limit = min(limit, _MAX_PSUM_COUNT)

    # Take whole axes from the back while they fit, cut the next one, and walk the others an index at a time.
    axis = len(shape) - 1
    inner = 1
    while axis > 0 and inner * shape[axis] <= limit and _within_reach(views, shape, axis):
        inner *= shape[axis]
        axis -= 1
    if axis == 0:
        return [views]
    step = limit // inner if _within_reach(views, shape, axis) else 1
    result = []
    for first in range(0, columns(tiles[0]), shape[axis] * inner):
        for index in range(0, shape[axis], step):
            count = min(step, shape[axis] - index)
            piece = []
            for view in views:
                piece.append(_cut(view, axis, first + index * inner, count, inner))
            result.append(piece)
    return result


def _within_reach(views: list[Tile], shape: tuple[int, ...], axis: int) -> bool:
    for view in views:
        stride = view.strides[min(axis, len(view.shape) - 1)]
        if shape[axis] > 1 and nl.is_on_chip(view.buffer) and max(stride, -stride) > _MAX_STRIDE:
            return False
    return True


def _cut(view: Tile, axis: int, first: int, count: int, inner: int) -> Tile:
    """``count`` steps of ``inner`` elements along ``axis``, from the view's element ``first``."""
    if len(view.shape) == 2:
        return view[:, first : first + count * inner]
    index = first // inner
    for outer in range(axis, 0, -1):
        start = index % view.shape[outer]
        index //= view.shape[outer]
        view = view.slice(outer, start, start + (count if outer == axis else 1))
    return view


def can_view(tile: Tile, dtype: str) -> bool:
    """Whether the tile's bytes may be seen as elements of ``dtype``. Tiles are taken to start on a word."""
    last = len(tile.shape) - 1
    if not nl.is_sbuf(tile.buffer) or tile.is_indirect() or tile.strides[last] != 1:
        return False
    old = size_of(tile.dtype)
    new = size_of(dtype)
    for axis in range(last):
        stride = tile.strides[axis] * old
        if stride < 0 or stride % new != 0 or (axis > 0 and stride // new > _MAX_STRIDE):
            return False
    return tile.offset * old % new == 0 and tile.shape[last] * old % new == 0
