"""The largest k of long rows, as two shorter problems. It takes every dtype, and no data makes it slower.

Cut a row into groups of neighbours. Its k largest lie in the k groups with the largest maxima, so only those are
fetched again and searched. They are fetched in the row's order, so that the first still wins a tie.
"""

import math
from collections.abc import Callable, Iterator

import nki.isa as nisa
import nki.language as nl

from ...chips import GROUP, LANES
from ...primitives.core.copies import fill
from ...primitives.core.dtypes import size_of
from ...primitives.core.tiles import ceil_div, round_up, spans, split
from ..checks import FLOATS
from ..rows import fold
from ..scratch import Tile, private
from ..transfers import ahead, dma, matching_parts
from .words import MAX_INDICES, lift_worst, worst
from .workspace import Workspace

Search = Callable[[Tile, Tile, Tile, bool, bool], None]  # values, indices, src, descending, signed
SIZES = (4, 8, 16, 32, 64, 128)
_WIDEST = 2048  # columns of a tile
_MOST_FETCHED = 4096  # groups at a time, which is at least k


def index_dtype(groups: int) -> str:
    """Short numbers sort faster."""
    return nl.uint16 if groups <= 2**16 else nl.int32


def grouping_ns(rows: int, length: int, k: int, dtype: str) -> float:
    """Roughly, on Trn2, without the searches."""
    each = {1: 1.2, 2: 2.2, 4: 2.9}[size_of(dtype)] if dtype != nl.int32 and dtype != nl.uint32 else 3
    return 17000 + each * rows * length / LANES + 1320 * ceil_div(rows * k, LANES)


def search_groups(
    values: Tile, indices: Tile, src: Tile, size: int, signed: bool, search: Search, work: Workspace
) -> None:
    """All three are matrices in HBM with the same rows. ``search`` solves the shorter problems."""
    (rows, length), k = src.shape, values.shape[1]
    groups = ceil_div(length, size)
    maxima = private((rows, groups), src.dtype)
    table = src if length % size == 0 and src.is_contiguous() else private((rows, groups * size), src.dtype)
    with work.scope():
        _write_maxima(maxima, table, src, work)

    best, in_order = (private((rows, k), index_dtype(groups)) for _ in range(2))
    search(private((rows, k), src.dtype), best, maxima, True, False)
    search(in_order, private((rows, k), nl.int32), best, False, False)
    fetched, places = private((rows, k * size), src.dtype), private((rows, k), nl.int32)
    step = max(1, min(_MOST_FETCHED // k, MAX_INDICES // groups))
    for some in spans(rows, step):
        with work.scope():
            found = _look_up(split(table[some], size), _load(in_order[some], work), k, work)
            _store(fetched[some], found.flatten_dims(1, 2))

    search(values, places, fetched, True, signed)
    for some in spans(rows, step):
        with work.scope():
            place, bits = _load(places[some], work), size.bit_length() - 1
            group = _look_up(
                in_order[some].expand_dim(2), work.scalar(place, nl.right_shift, bits, out=nl.int32), k, work
            )
            within = work.scalar(place, nl.bitwise_and, size - 1, out=nl.int32)
            _store(indices[some], work.fused(group[:, :, 0], nl.multiply, float(size), nl.add, within, out=nl.int32))


def _write_maxima(maxima: Tile, table: Tile, src: Tile, work: Workspace) -> None:
    """Unless ``table`` is ``src``, it gets a copy whose last group is padded."""
    size, is_copied = table.size // maxima.size, table is not src
    if not is_copied:
        maxima, src = maxima.reshape((1, maxima.size)), src.reshape((1, src.size))
    pieces = list(_pieces(src.shape[0], src.shape[1], size))
    widest = size * max((groups.stop - groups.start) // parts for _, groups, parts in pieces)
    buffers = [work.tile((LANES, widest), src.dtype) for _ in pieces[0:2]]

    def load(turn: int) -> Tile:
        rows, groups, parts = pieces[turn]
        tile = buffers[turn % 2][0 : (rows.stop - rows.start) * parts, 0 : (groups.stop - groups.start) // parts * size]
        part = src[rows, groups.start * size : min(groups.stop * size, src.shape[1])]
        if part.size < tile.size:
            fill(tile, worst(src.dtype, descending=True))
        dma(tile[:, 0 : part.shape[1] // parts], part)
        return tile

    for (rows, groups, _), tile in zip(pieces, ahead(map(load, range(len(pieces))), 1), strict=True):
        if is_copied:
            dma(table[rows, groups.start * size : groups.stop * size], tile)
        with work.scope():
            largest, numbers = work.tile((tile.shape[0], tile.shape[1] // size), src.dtype), tile
            if src.dtype in FLOATS:
                numbers = work.tile(tile.shape, src.dtype)
                lift_worst(numbers, tile, -math.inf, work)
            fold(largest.expand_dim(2).expand_dim(3), split(numbers, size).expand_dim(3), nl.maximum, work)
            dma(maxima[rows, groups], largest)


def _pieces(rows: int, length: int, size: int) -> Iterator[tuple[slice, slice, int]]:
    """The rows and the groups of each tile, and how many lanes a row has there. A short last group goes alone."""
    whole, first_row = length // size, 0
    while first_row < rows:
        count = min(LANES, 1 << (rows - first_row).bit_length() - 1)
        first = 0
        while first < whole:
            parts = min(LANES // count, whole - first)
            end = first + parts * min(_WIDEST // size, (whole - first) // parts)
            yield slice(first_row, first_row + count), slice(first, end), parts
            first = end
        first_row += count
    for some in spans(rows, LANES) if length % size else ():
        yield some, slice(whole, whole + 1), 1


def _load(numbers: Tile, work: Workspace) -> Tile:
    """As one sequence of int32. AWS's kernels give a DMA by indices whole groups of 16 lanes."""
    columns = ceil_div(numbers.size, LANES)
    tile = work.full((round_up(ceil_div(numbers.size, columns), GROUP), columns), 0, nl.int32)
    for on_chip, off_chip in matching_parts(tile, numbers.reshape((numbers.size,))):
        dma(on_chip, off_chip)
    return tile


def _store(matrix: Tile, tile: Tile) -> None:
    for on_chip, off_chip in matching_parts(tile, matrix.reshape((matrix.size,))):
        dma(off_chip, on_chip)


def _look_up(table: Tile, numbers: Tile, k: int, work: Workspace) -> Tile:
    """Each k numbers in turn name groups of the next row of a ``(rows, groups, size)`` table."""
    rows, groups, size = table.shape
    turns = work.iota(numbers.shape, (numbers.shape[1], 1))
    row = work.quotients(turns, k)
    work.scalar(row, nl.minimum, rows - 1.0, nl.multiply, float(groups), out=turns)
    # A search that has failed leaves any numbers at all, and the padding has none. Neither may leave the table.
    flat = work.fused(numbers, nl.minimum, groups - 1.0, nl.add, turns, out=nl.int32)
    found, table = work.tile((*numbers.shape, size), table.dtype), table.reshape((rows * groups, size))
    for column in range(numbers.shape[1]):
        nisa.dma_copy(dst=found[:, column], src=table.vector_select(0, flat[:, column : column + 1]))
    return found
