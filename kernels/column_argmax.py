"""The largest entry of each column and its row: greedy sampling, with the vocabulary on axis 0."""

import numpy as np

from nkilib_ext import all_reduce, nisa, nki, nl, reduce, where

from .arguments import check_engine, check_matrix
from .checking import Array, check, normal
from .tiling import Tile, along_rows, blocks, depth_for, output, prefetch, strips, tile

_MAX_ROWS = 16777216  # row numbers travel as float32, which holds them exactly up to here


@nki.jit
def column_argmax(x: Tile, engine: nisa.engine = nisa.engine.unknown) -> tuple[Tile, Tile]:
    """Returns ``(1, F)`` values and int32 rows; the first row wins a tie. NaN counts as ``-inf``."""
    check_matrix("column_argmax", "x", x)
    assert x.shape[0] <= _MAX_ROWS, f"column_argmax: x may have at most {_MAX_ROWS} rows, got {x.shape[0]}"
    check_engine("column_argmax", engine)
    values = output((1, x.shape[1]), x.dtype)
    indices = output((1, x.shape[1]), nl.int32)
    for strip in strips([x, values, indices]):
        best, best_rows = best_in_each_slot(blocks(strip[0], depth_for(strip[0])))
        by_lane = tile((best.shape[0], best.shape[2]))
        nisa.tensor_reduce(dst=by_lane, op=nl.maximum, data=best.permute((0, 2, 1)), axis=2)
        peak = tile(by_lane.shape, x.dtype)
        all_reduce(peak, by_lane, nl.maximum, engine=engine)
        nisa.dma_copy(dst=strip[1], src=peak[0:1])

        # Of the slots that hold the peak, the lowest row wins, which need not be in the lowest lane.
        holds_peak = tile(best.shape, nl.uint8)
        nisa.tensor_tensor(dst=holds_peak, data1=best, data2=along_rows(peak, best), op=nl.equal)
        where(best_rows, holds_peak, best_rows, x.shape[0] - 1)
        nisa.tensor_reduce(dst=by_lane, op=nl.minimum, data=best_rows.permute((0, 2, 1)), axis=2)
        first = tile(strip[2].shape)
        reduce(first, by_lane, nl.minimum, engine=engine)
        nisa.dma_copy(dst=strip[2], src=first)
    return values, indices


def best_in_each_slot(views: list[Tile]) -> tuple[Tile, Tile]:
    """For each place in a block, the largest value that any block had there, and its row. No lane is crossed."""
    loads = prefetch(views)
    best = without_nan(loads.get(0))
    best_rows = row_numbers(best, 0)
    first = 0
    for i in range(1, len(views)):
        first += views[i - 1].shape[0] * views[i - 1].shape[1]
        block = without_nan(loads.get(i))
        lanes, depth, _ = block.shape
        better = tile(block.shape, nl.uint16)
        nisa.tensor_tensor(dst=better, data1=block, data2=best[0:lanes, 0:depth], op=nl.greater)
        nisa.tensor_tensor(dst=best[0:lanes, 0:depth], data1=block, data2=best[0:lanes, 0:depth], op=nl.maximum)
        nisa.tensor_copy_predicated(dst=best_rows[0:lanes, 0:depth], src=row_numbers(block, first), predicate=better)
    return best, best_rows


def without_nan(block: Tile) -> Tile:
    """Write -inf over each NaN, because AWS does not say what a maximum does with one."""
    is_number = tile(block.shape, nl.uint16)
    nisa.tensor_scalar(dst=is_number, data=block, op0=nl.greater_equal, operand0=float("-inf"))
    nisa.tensor_copy_predicated(dst=block, src=float("-inf"), predicate=is_number, reverse_pred=True)
    return block


def row_numbers(block: Tile, first: int) -> Tile:
    _, depth, columns = block.shape
    numbers = tile(block.shape)
    nisa.iota(dst=numbers, pattern=[[1, depth], [0, columns]], offset=first, channel_multiplier=depth)
    return numbers


def reference(x: Array) -> tuple[Array, Array]:
    x = np.where(np.isnan(x), -np.inf, x).astype(x.dtype)
    rows = np.argmax(x.astype(np.float64), axis=0, keepdims=True)
    return np.take_along_axis(x, rows, axis=0), rows.astype(np.int32)


if __name__ == "__main__":
    check(column_argmax, reference, normal(150000, 4))
