"""Adding rows into a table, at indices that may repeat.

The indices are sorted, which brings the rows for one place together. Those are summed on the chip, so each row of the
table is written once, its sum is rounded once, and no DMA writes to an index twice.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import nki
import nki.isa as nisa
import nki.language as nl

from ..block.checks import FLOATS, INTEGERS
from ..block.operators import VECTOR, are_equal, combine
from ..block.ordering.sorted_rows import MAX_SORTED
from ..block.scratch import BANK, Scratch, Tile, private
from ..block.transfers import ahead, dma, store
from ..chips import LANES
from ..primitives.core.copies import copy, evict, fill, number_lanes
from ..primitives.core.dtypes import WORD_INTEGERS, size_of
from ..primitives.core.operators import Op
from ..primitives.core.tiles import ceil_div, spans
from ..primitives.move.shuffles import copy_lanes, rotate
from ..primitives.move.transposes import transpose
from ..primitives.segment.segments import segmented_scan
from .cores import core_count, is_repeated, meet, share, this_core
from .indices import SKIP, gather_rows, load_indices, replace_outside, scatter_rows
from .passes import Watch, converted, only_if, tile
from .rows import pieces, strips
from .selection import sort
from .tensors import check_tensor, output, reshaped

_WIDEST = 1024  # columns of a strip
_BATCH_BYTES = 16  # a column. A gather from the table waits for every earlier scatter to it, so tiles go in batches.


@nki.jit
def index_add(table: Tile, indices: Tile, rows: Tile) -> Tile:
    """``table[indices[i]] += rows[i]`` for every i, in place. An index that names no row, as -1 does, is left out.

    Indices may repeat. Floats are summed in float32, and rounded once for each 262,144 indices. Integers wrap at 32
    bits. A row of the table that no index names keeps its bits.

    Args:
        table: Floats, int32 or uint32. Its rows lie along axis 0. A view with gaps must have two axes.
        indices: Integers, of any shape.
        rows: Of shape ``indices.shape + table.shape[1:]``. It has ``table``'s dtype, or both hold floats. It must not
            overlap ``table``.

    Returns:
        ``table``. Trn1's cores cannot wait for each other, so there only core 0 adds, and only it may read the result.

    Example:
        gradients = ops.index_add(gradients, token_ids, gradients_of_the_embedded)

    Cost: a ``sort`` of the indices, and then three times reading ``rows``, whatever the repeats. They count in whole
    128s, each of which takes at least 2 us. Two cores share the columns. Integers take about eight times as long, and
    so do floats if the sums meet an infinity or NaN. Scratch: under 160 KiB a lane, and 16 bytes of HBM an index.
    """
    _check(table, indices, rows)
    width = table.size // table.shape[0]
    matrix, flat = reshaped(table, (table.shape[0], width)), reshaped(indices, (indices.size,))
    rows = reshaped(rows, (indices.size, width))
    meet(table)  # the other core may still be reading it
    for some in spans(indices.size, MAX_SORTED):
        _add_rows(matrix, flat[some], rows[some])
    meet(table)
    return table


def _check(table: Tile, indices: Tile, rows: Tile) -> None:
    name = "ops.index_add"
    check_tensor(name, "table", table, FLOATS + WORD_INTEGERS)
    check_tensor(name, "indices", indices, INTEGERS)
    check_tensor(name, "rows", rows, FLOATS if table.dtype in FLOATS else (table.dtype,))
    shape = (*indices.shape, *table.shape[1:])
    assert tuple(rows.shape) == shape, f"{name}: rows must have shape {shape}, one for each index, got {rows.shape}"
    assert len(table.shape) == 2 or table.is_contiguous(), (
        f"{name}: table must be contiguous or have two axes, got shape {table.shape} with strides {table.strides}"
    )


class _Sorted(NamedTuple):
    """The indices in order, as int32 tiles with a column for each 128 of them, padded with -1."""

    keys: Tile
    sources: Tile  # where each index stood
    targets: Tile  # the last of equal keys, if it names a row, and else -1
    in_hbm: Tile  # the keys again, flat


# From each tile of rows in turn, to sums in which the last lane of a key has the sum of all that key's rows so far.
Sums = Callable[[_Sorted, Iterator[Tile]], Iterator[Tile]]


def _add_rows(table: Tile, indices: Tile, rows: Tile) -> None:
    order = _sorted(indices, table.shape[0])
    if is_repeated() and nl.program_id(0) == 1:
        return  # Trn1's cores repeat each other's work, but the rows may be added only once
    for strip in strips(range(table.shape[1]), _WIDEST * core_count()):
        _add_strip(table[:, strip], rows[:, strip], order)


def _sorted(indices: Tile, row_count: int) -> _Sorted:
    """Every index that names no row becomes ``row_count``, and so comes last."""
    count, shape = indices.size, (LANES, ceil_div(indices.size, LANES))
    words, unsorted = load_indices(indices, shape), output((count,), nl.uint16 if row_count < 2**16 else nl.int32)
    replace_outside(words, row_count, row_count)
    if this_core() == 0:
        store(unsorted, converted(words, unsorted.dtype))  # 16-bit keys sort faster
    meet(unsorted)
    in_order, sources = sort(unsorted)
    in_hbm = private((words.size,), nl.int32)
    store(in_hbm, load_indices(in_order, shape))
    keys, targets = _as_columns(in_order), tile(shape, nl.int32)
    copy(targets, keys)
    repeats = are_equal(keys, _as_columns(in_hbm[1:]), Scratch())
    nisa.tensor_copy_predicated(dst=targets, src=SKIP, predicate=repeats.view(nl.uint16))
    replace_outside(targets, row_count)
    return _Sorted(keys, _as_columns(sources), targets, in_hbm)


def _as_columns(flat: Tile) -> Tile:
    columns = tile((LANES, ceil_div(flat.size, LANES)), nl.int32)
    for some, part in zip(spans(columns.shape[1], LANES), spans(flat.size, LANES * LANES), strict=True):
        transpose(columns[:, some], load_indices(flat[part], (some.stop - some.start, LANES)), nisa.engine.tensor)
    return columns


def _add_strip(table: Tile, rows: Tile, order: _Sorted) -> None:
    """Floats are summed by matmuls, whose zeros spread NaN. So a row that comes out with a NaN is left for a scan."""
    own, left = share(table.shape[1], 16), order.targets
    columns = slice(own.start, own.stop)

    def by_scan() -> None:
        if own:
            for column, sums, old in _steps(table[:, columns], rows[:, columns], order, _scanned):
                combine(old, old, sums, nl.add, Scratch())
                scatter_rows(table[:, columns], old, left, column)

    if table.dtype not in FLOATS or is_repeated():  # a core that works alone may take no branch
        by_scan()
        return
    totals = Scratch().full(left.shape, 0.0)
    for column, sums, old in _steps(table[:, columns], rows[:, columns], order, _multiplied) if own else ():
        total = totals[:, column : column + 1]
        nisa.scalar_tensor_tensor(old, sums, nl.multiply, 1.0, nl.add, old, reduce_res=total)
        scatter_rows(table[:, columns], old, _skipping(order.targets[:, column : column + 1], total, nl.not_equal), 0)
    watch, left = Watch(infinities=False), _skipping(order.targets, totals, nl.equal)
    watch.look_at(totals)
    only_if(watch.flag(), by_scan)


def _skipping(targets: Tile, totals: Tile, comparison: Op) -> Tile:
    """With -1 wherever a total compares so with itself. Only NaN is not equal to itself."""
    result, is_skipped = tile(targets.shape, nl.int32), tile(targets.shape, nl.uint16)
    copy(result, targets)
    nisa.tensor_tensor(is_skipped, totals, totals, comparison, engine=VECTOR)
    nisa.tensor_copy_predicated(dst=result, src=SKIP, predicate=is_skipped)
    return result


def _steps(table: Tile, rows: Tile, order: _Sorted, summed: Sums) -> Iterator[tuple[int, Tile, Tile]]:
    """For each column of keys: its number, the sums of their rows so far, and their rows of the table."""
    columns, within = range(order.keys.shape[1]), tile(order.keys.shape, nl.int32)
    copy(within, order.keys)
    replace_outside(within, table.shape[0], 0)  # any row will do for a lane that is not stored

    def gathered(matrix: Tile, indices: Tile, column: int, is_full: bool = True) -> Tile:
        result = tile((LANES, matrix.shape[1]), matrix.dtype)
        if not is_full:
            fill(result, 0)
        gather_rows(result, matrix, indices, column)
        return result

    together = _BATCH_BYTES // max(size_of(table.dtype), size_of(rows.dtype))
    terms = (gathered(rows, order.sources, column, column < rows.shape[0] // LANES) for column in columns)
    sums = ahead(summed(order, ahead(terms, together)), 2)
    batches = ([gathered(table, within, column) for column in batch] for batch in pieces(columns, together))
    return zip(columns, sums, chain.from_iterable(ahead(batches, 1)), strict=True)


def _scanned(order: _Sorted, tiles: Iterator[Tile]) -> Iterator[Tile]:
    """Exact for integers, and an infinity or NaN stays with its key."""
    before, carry = tile(order.keys.shape, nl.int32), None
    rotate(before, order.keys, 1)
    for column, terms in enumerate(tiles):
        heads = tile((LANES, 1), nl.int32)
        sums = tile(terms.shape, nl.float32 if terms.dtype in FLOATS else terms.dtype)
        copy(heads, before[:, column : column + 1])
        if column:
            copy(heads[0:1], before[0:1, column - 1 : column])
        nisa.tensor_tensor(heads, heads, order.keys[:, column : column + 1], nl.bitwise_xor, engine=VECTOR)
        segmented_scan(sums, terms, heads, nl.add, initial=carry)
        carry = tile((1, terms.shape[1]), sums.dtype)
        copy_lanes(carry, sums, dst_start=0, src_start=LANES - 1, count=1)
        yield sums


def _multiplied(order: _Sorted, tiles: Iterator[Tile]) -> Iterator[Tile]:
    """One matmul adds the lanes of equal keys, and another the last lane of the tile before, where its key goes on."""
    is_last_lane, earlier = tile((LANES, 1)), None
    number_lanes(is_last_lane)
    nisa.tensor_scalar(is_last_lane, is_last_lane, nl.equal, LANES - 1.0, engine=VECTOR)

    def on_every_lane(some: slice) -> Tile:
        row = tile((LANES, LANES), nl.int32)
        dma(row, order.in_hbm[some].expand_dim(0).broadcast(0, LANES))
        return row

    def matches(row: Tile, column: int, weight: Tile | float, dtype: str) -> Tile:
        differences, matrix = tile(row.shape, nl.int32), tile(row.shape, dtype)
        nisa.tensor_scalar(differences, row, nl.bitwise_xor, order.keys[:, column : column + 1], engine=VECTOR)
        nisa.tensor_scalar(matrix, differences, nl.equal, 0.0, op1=nl.multiply, operand1=weight, engine=VECTOR)
        return matrix

    key_rows = ahead(map(on_every_lane, spans(order.in_hbm.size, LANES)), 8)
    for column, (row, terms) in enumerate(zip(key_rows, tiles, strict=True)):
        products = [(matches(row, column, 1.0, terms.dtype), terms)]
        if earlier is not None:
            products.append((matches(row, column - 1, is_last_lane, nl.float32), earlier))
        earlier = tile(terms.shape)
        for some in spans(terms.shape[1], BANK):
            sums = nl.ndarray((LANES, some.stop - some.start), dtype=nl.float32, buffer=nl.psum)
            for turn, (matrix, data) in enumerate(products):
                nisa.nc_matmul(sums, matrix, data[:, some], is_stationary_onezero=True, accumulate=turn > 0)
            evict(earlier[:, some], sums)
        yield earlier
