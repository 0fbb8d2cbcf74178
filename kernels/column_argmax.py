"""The largest entry of each column and its row: greedy sampling, with the vocabulary on axis 0.

Each lane finds the best of its own rows, and the lanes are crossed only at the end. A row travels as its *rank*, the
number of rows from it to the end, so that a maximum picks the first of several and 0 is no row at all. AWS does not say
what a maximum does with NaN, so none ever sees one. Nor does it say which of two zeros a maximum returns, so the
value is taken from the row that won.
"""

import math
from dataclasses import dataclass

import numpy as np

from nkilib_ext import all_reduce, broadcast, nisa, nki, nl, reduce

from .arguments import check_engine, check_matrix
from .checking import Array, check, normal
from .cores import from_other_core, share_start, splits_rows, this_core
from .tiling import (
    STRIP,
    Tile,
    along_rows,
    blocks,
    depth_for,
    load,
    output,
    padded_for_dma,
    prefetch,
    strips,
    tile,
    without_nan,
)
from .totals import fold_rows
from .transposes import transposed_exactly

_MAX_ROWS = 16777216  # ranks are float32, which holds them exactly up to here
_SEARCHED_COLUMNS = 4  # up to so many, each column gets instructions of its own
_FETCHED_COLUMNS = 32  # up to so many, it is cheaper to load the winners again than to keep track of their bits
_SEARCHED_BLOCK = 4096  # elements a lane


@dataclass
class Best(nl.NKIObject):
    """The best entry that each lane has seen in each column."""

    values: Tile
    ranks: Tile


@nki.jit
def column_argmax(x: Tile, engine: nisa.engine = nisa.engine.unknown) -> tuple[Tile, Tile]:
    """Returns ``(1, F)`` values and int32 rows; the first row wins a tie, and gives a zero its sign.

    NaN counts as ``-inf``.
    """
    check_matrix("column_argmax", "x", x)
    assert x.shape[0] <= _MAX_ROWS, f"column_argmax: x may have at most {_MAX_ROWS} rows, got {x.shape[0]}"
    check_engine("column_argmax", engine)
    values = output((1, x.shape[1]), x.dtype)
    indices = output((1, x.shape[1]), nl.int32)
    by_rows = splits_rows(x)
    for x_strip, value_strip, index_strip in strips([x, values, indices], by_rows):
        first_row = share_start(x.shape[0], this_core()) if by_rows else 0
        best = best_in_each_lane(x_strip, first_rank=x.shape[0] - first_row)
        if by_rows:
            keep_better(best, Best(from_other_core(best.values), from_other_core(best.ranks)))
        if first_row > 0:
            break  # core 0 finishes the job
        is_narrow = x_strip.shape[1] <= _FETCHED_COLUMNS
        peak, first = tile(best.values.shape), tile(index_strip.shape if is_narrow else best.ranks.shape)
        highest(peak, best.values, engine)
        highest(first, ranks_where_equal(best.ranks, best.values, peak), engine)
        rows = tile(index_strip.shape, nl.int32)
        nisa.tensor_scalar(dst=rows, data=first[0:1], op0=nl.subtract, operand0=float(x.shape[0]), reverse0=True)
        nisa.dma_copy(dst=index_strip, src=rows)
        if is_narrow:
            winners = fetched(x if by_rows else x_strip, rows)
        else:
            winners = tile(value_strip.shape, x.dtype)
            highest(winners, values_where_equal(best.values, best.ranks, first), engine)
        nisa.dma_copy(dst=value_strip, src=winners)
    return values, indices


def fetched(strip: Tile, rows: Tile) -> Tile:
    """Each column's entry in the row that it names. Lane i loads the row of column i, so they lie on the diagonal."""
    columns = strip.shape[1]
    wanted = rows if columns == 1 else padded_for_dma(transposed_exactly(rows), filler=0)
    entries = tile((wanted.shape[0], columns), strip.dtype)
    nisa.dma_copy(dst=entries, src=strip.vector_select(0, wanted))
    entries = without_nan(entries[0:columns], strip.dtype)
    if columns == 1:
        return entries
    nisa.affine_select(entries, [[-1, columns]], 1, entries, -math.inf, nl.equal)
    diagonal = tile((columns, 1))
    nisa.tensor_reduce(dst=diagonal, op=nl.maximum, data=entries, axis=1)
    return transposed_exactly(diagonal)


def best_in_each_lane(strip: Tile, first_rank: int) -> Best:
    """``first_rank`` is that of the strip's first row."""
    is_narrow = strip.shape[1] <= _SEARCHED_COLUMNS
    views = blocks(strip, depth_for(strip, _SEARCHED_BLOCK if is_narrow else STRIP))
    found = []
    rows_done = 0
    while views:
        lanes, depth, _ = views[0].shape
        if is_narrow and depth >= 8:  # a search needs eight
            count = 1
            found.append(search_columns(load(views[0]), first_rank - rows_done))
        else:
            count = (strip.shape[0] - rows_done) // (lanes * depth)  # all the blocks of this shape
            found.append(compare_blocks(views[0:count], first_rank - rows_done))
        if rows_done > 0:
            keep_better(found[0], found.pop())
        rows_done += count * lanes * depth
        views = views[count:]
    return found[0]


def search_columns(block: Tile, first_rank: int) -> Best:
    """For each column in turn: replace NaN while taking each lane's maximum, and then find where that is."""
    lanes, depth, columns = block.shape
    best = Best(tile((lanes, columns), block.dtype), tile((lanes, columns)))
    lane_ranks = tile((lanes, 1))
    nisa.iota(dst=lane_ranks, pattern=[[0, 1]], offset=first_rank, channel_multiplier=-depth)
    is_number = tile(block.shape, nl.uint16)
    nisa.tensor_scalar(dst=is_number, data=block, op0=nl.greater_equal, operand0=-math.inf)
    for i in range(columns):
        column = tile((lanes, depth), block.dtype)
        peak = best.values[:, i : i + 1]
        nisa.select_reduce(
            dst=column,
            predicate=is_number[:, :, i],
            on_true=block[:, :, i],
            on_false=-math.inf,
            reduce_res=peak,
            reduce_cmd=nisa.reduce_cmd.reset_reduce,
        )
        places = tile((lanes, 8), nl.uint16)
        nisa.nc_find_index8(dst=places, data=column, vals=peak.broadcast(1, 8))
        nisa.tensor_scalar(
            dst=best.ranks[:, i : i + 1], data=places[:, 0:1], op0=nl.subtract, operand0=lane_ranks, reverse0=True
        )
    return best


def compare_blocks(views: list[Tile], first_rank: int) -> Best:
    """For each place in these blocks of one shape, keep the largest entry and the number of its block."""
    loads = prefetch(views)
    lanes, depth, columns = views[0].shape
    values = tile((lanes, depth, columns), views[0].dtype)
    owners = tile(values.shape, nl.uint16 if len(views) <= 65536 else nl.float32)
    nisa.memset(dst=values, value=-math.inf)
    nisa.memset(dst=owners, value=0)
    for i, block in enumerate(loads):
        is_better = tile(values.shape, nl.uint16)
        nisa.tensor_tensor(dst=is_better, data1=block, data2=values, op=nl.greater)  # false for NaN
        nisa.tensor_copy_predicated(dst=values, src=block, predicate=is_better)
        if i > 0:  # a maximum of 16-bit numbers takes half as long as a second predicated copy
            claims = tile(values.shape, owners.dtype)
            nisa.activation(dst=claims, op=nl.copy, data=is_better, scale=float(i))
            nisa.tensor_tensor(dst=owners, data1=owners, data2=claims, op=nl.maximum)

    ranks = tile(values.shape)
    nisa.iota(dst=ranks, pattern=[[-1, depth], [0, columns]], offset=first_rank, channel_multiplier=-depth)
    nisa.scalar_tensor_tensor(
        dst=ranks, data=owners, op0=nl.multiply, operand0=float(-lanes * depth), op1=nl.add, operand1=ranks
    )
    if depth == 1:
        return Best(values[:, 0], ranks[:, 0])
    peaks = fold_rows(values, nl.maximum)
    firsts = fold_rows(ranks_where_equal(ranks, values, along_rows(peaks, values)), nl.maximum)
    if columns > _FETCHED_COLUMNS:
        peaks = fold_rows(values_where_equal(values, ranks, along_rows(firsts, ranks)), nl.maximum)
    return Best(peaks, firsts)


def keep_better(best: Best, later: Best) -> None:
    """``later`` comes from later rows, so it loses a tie."""
    lanes = later.values.shape[0]
    is_better = tile(later.values.shape, nl.uint16)
    nisa.tensor_tensor(dst=is_better, data1=later.values, data2=best.values[0:lanes], op=nl.greater)
    nisa.tensor_copy_predicated(dst=best.values[0:lanes], src=later.values, predicate=is_better)
    nisa.tensor_copy_predicated(dst=best.ranks[0:lanes], src=later.ranks, predicate=is_better)


def ranks_where_equal(ranks: Tile, values: Tile, peaks: Tile) -> Tile:
    kept = tile(ranks.shape)
    if ranks.size == ranks.shape[0] and peaks.dtype == nl.float32:  # one peak a lane, so one instruction does both
        nisa.scalar_tensor_tensor(dst=kept, data=values, op0=nl.equal, operand0=peaks, op1=nl.multiply, operand1=ranks)
    else:
        is_equal = tile(values.shape, nl.uint16)
        nisa.tensor_tensor(dst=is_equal, data1=values, data2=peaks, op=nl.equal)
        nisa.tensor_tensor(dst=kept, data1=ranks, data2=is_equal, op=nl.multiply)
    return kept


def values_where_equal(values: Tile, ranks: Tile, firsts: Tile) -> Tile:
    """With ``-inf`` for all the others, so that a maximum meets no tie."""
    is_first, kept = tile(ranks.shape, nl.uint16), tile(values.shape, values.dtype)
    nisa.tensor_tensor(dst=is_first, data1=ranks, data2=firsts, op=nl.equal)
    nisa.select_reduce(dst=kept, predicate=is_first, on_true=values, on_false=-math.inf)
    return kept


def highest(dst: Tile, src: Tile, engine: nisa.engine) -> None:
    """Each column's maximum, in every lane of dst."""
    if src.shape[1] > _SEARCHED_COLUMNS and dst.shape[0] == 1:
        reduce(dst, src, nl.maximum, engine=engine)
    elif src.shape[1] > _SEARCHED_COLUMNS:
        all_reduce(dst, src, nl.maximum, engine=engine)
    else:  # GpSimd is slow for each column, but needs one instruction, and works while the Vector Engine searches
        nisa.tensor_partition_reduce(dst=dst[0:1], op=nl.maximum, data=src)
        if dst.shape[0] > 1:
            broadcast(dst, dst[0:1])


def reference(x: Array) -> tuple[Array, Array]:
    x = np.where(np.isnan(x), x.dtype.type(-np.inf), x)
    rows = np.argmax(x.astype(np.float64), axis=0, keepdims=True)
    return np.take_along_axis(x, rows, axis=0), rows.astype(np.int32)


if __name__ == "__main__":
    check(column_argmax, reference, normal(150000, 4))
