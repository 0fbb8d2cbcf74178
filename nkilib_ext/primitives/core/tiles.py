"""Views of tiles: cutting them into pieces, and reinterpreting their elements. Nothing here issues an instruction."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import nki.language as nl

from ...chips import QUADRANT
from .dtypes import size_of

Tile = nl.NkiTensor
Alloc = Callable[[tuple[int, ...], str, Any], Tile]
Lanes = tuple[int, ...]  # a lane list: for each lane of a result, the lane that it takes, or KEEP

KEEP = 255  # as in a shuffle mask: leave this lane alone
MAX_COLUMNS = 32768  # a power of two that one instruction can address
_MAX_PSUM_COLUMNS = 4096
_MAX_STRIDE = 32767


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return -(-count // size) * size


def spans(count: int, size: int) -> list[slice]:
    """``count`` things in runs of ``size``. The last may be short."""
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def legal_starts(lanes: int) -> tuple[int, ...]:
    """Where an instruction on this many lanes may start."""
    return (0, 32, 64, 96) if lanes <= QUADRANT else (0, 64) if lanes <= 64 else (0,)


def columns(tile: Tile) -> int:
    return math.prod(tile.shape[1:])


def first_lane(tile: Tile) -> int:
    """The lane of its parent tile on which a view starts."""
    return tile.offset // tile.strides[0]


def starts_on_lane_zero(tile: Tile) -> bool:
    """Whether a tile can meet scratch in a two-input instruction. Only one above 64 lanes is sure to."""
    return len(tile.shape) == 2 and tile.shape[0] > 64 and nl.is_sbuf(tile.buffer)


def flattened(tile: Tile) -> Tile:
    """The tile with one free axis, if its strides allow that, else as it is."""
    shape, strides = tile.shape, tile.strides
    if len(shape) == 2 or tile.is_indirect():
        return tile
    if all(strides[axis - 1] == strides[axis] * shape[axis] for axis in range(2, len(shape))):
        return tile.flatten_dims(1, len(shape) - 1)
    return tile


def split(tile: Tile, length: int) -> Tile:
    """The last axis as two, of which the inner has this length."""
    return tile.reshape_dim(len(tile.shape) - 1, (tile.shape[-1] // length, length))


def widened(tile: Tile, count: int) -> Tile:
    """A tile of ``count`` columns as it is, or a single column repeated so many times."""
    return tile if columns(tile) == count else tile.broadcast(1, count)


def is_packed(tile: Tile) -> bool:
    """Whether the last axis has no gaps, so that it can be seen as a dtype that is no larger."""
    return tile.strides[-1] == 1 and nl.is_sbuf(tile.buffer) and not tile.is_indirect()


def is_in_words(tile: Tile) -> bool:
    """Whether the tile can be seen as 32-bit words. Its parent starts on a word."""
    step, strides = 4 // size_of(tile.dtype), tile.strides
    return is_packed(tile) and min(strides) >= 0 and math.gcd(tile.offset, tile.shape[-1], *strides[:-1]) % step == 0


def pieces(tiles: Sequence[Tile], widest: int = MAX_COLUMNS) -> list[list[Tile]]:
    """Cut tiles with the same columns into pieces of at most ``widest``, each within reach of one instruction.

    Each entry holds the same columns of every tile, as 2-D views where the strides allow. The first is the widest.
    """
    views = [flattened(tile) for tile in tiles]
    shape = max([view.shape for view in views], key=len)
    if widest > _MAX_PSUM_COLUMNS and nl.psum in [view.buffer for view in views]:
        widest = _MAX_PSUM_COLUMNS

    # Take whole axes from the back while they fit, cut the next one, and walk the others an index at a time.
    axis, inner = len(shape) - 1, 1
    while axis > 0 and inner * shape[axis] <= widest and (shape[axis] == 1 or _is_within_reach(views, axis)):
        axis, inner = axis - 1, inner * shape[axis]
    if axis == 0:
        return [views]
    step = widest // inner if _is_within_reach(views, axis) else 1
    return [
        [_cut(view, axis, first + span.start * inner, span.stop - span.start, inner) for view in views]
        for first in range(0, math.prod(shape[1:]), shape[axis] * inner)
        for span in spans(shape[axis], step)
    ]


def _is_within_reach(views: list[Tile], axis: int) -> bool:
    strides = [view.strides[min(axis, len(view.shape) - 1)] for view in views if nl.is_on_chip(view.buffer)]
    return max(map(abs, strides)) <= _MAX_STRIDE


def _cut(view: Tile, axis: int, first: int, count: int, inner: int) -> Tile:
    """``count`` steps of ``inner`` elements along ``axis``, from the view's element ``first``."""
    if len(view.shape) == 2:
        return view[:, first : first + count * inner]
    index = first // inner
    for outer in range(axis, 0, -1):
        index, start = divmod(index, view.shape[outer])
        view = view.slice(outer, start, start + (count if outer == axis else 1))
    return flattened(view)
