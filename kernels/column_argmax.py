"""The largest entry of each column and its row: greedy sampling, with the vocabulary on axis 0."""

import math

import numpy as np

from nkilib_ext import block, nisa, nki, nl, ops, simulate, transpose
from nkilib_ext.tiling import Tile, ahead, check_engine, check_matrix, load, output, strips, tile

ONE_TILE = 128 * 2048  # elements


@nki.jit
def column_argmax(x: Tile, engine: nisa.engine = nisa.engine.unknown) -> tuple[Tile, Tile]:
    """Returns ``(1, F)`` values and int32 rows. The first row wins a tie, and NaN counts as ``-inf``.

    The op chooses its own engines, so every ``engine`` gives the same.
    """
    check_matrix("column_argmax", "x", x)
    check_engine("column_argmax", engine)
    if x.shape[1] == 1 and x.size <= ONE_TILE:
        return of_one_tile(x)
    rows, values = ops.argmax(x, axis=0), output((1, x.shape[1]), x.dtype)
    spans = [strip.columns for strip in strips(values, width=128)]
    wanted = ahead((load(rows[:, span]) for span in spans), 8)
    fetched = ahead((fetch(x[:, span], each) for span, each in zip(spans, wanted, strict=True)), 4)
    for span, entries in zip(spans, fetched, strict=True):
        nisa.dma_copy(dst=values[:, span], src=diagonal(entries))
    return values, rows


def of_one_tile(x: Tile) -> tuple[Tile, Tile]:
    """The block layer gives the value with its index, so nothing has to be fetched afterwards."""
    entries, best, index = tile((128, math.ceil(x.size / 128)), x.dtype), tile((1, 1), x.dtype), tile((1, 1), nl.int32)
    value, row = output((1, 1), x.dtype), output((1, 1), nl.int32)
    block.load(entries, x.reshape((x.size,)), fill=-math.inf)
    block.argmax(best, index, entries)
    nisa.dma_copy(dst=value, src=best)
    nisa.dma_copy(dst=row, src=index)
    return value, row


def engine_for(count: int) -> nisa.engine:
    return nisa.engine.tensor if count > 32 else nisa.engine.vector  # which has no way through PSUM to wait for


def fetch(x: Tile, rows: Tile) -> Tile:
    """Lane i loads the row that won column i. AWS wants one lane for that, or a multiple of 16."""
    count = x.shape[1]
    lanes = 1 if count == 1 else math.ceil(count / 16) * 16
    wanted, entries = tile((lanes, 1), nl.int32), tile((lanes, count), x.dtype)
    nisa.memset(dst=wanted, value=0)
    transpose(wanted[0:count], rows, engine=engine_for(count))
    nisa.dma_copy(dst=entries, src=x.vector_select(0, wanted))
    return entries[0:count]


def diagonal(entries: Tile) -> Tile:
    """As a row, with ``-inf`` for NaN."""
    count = entries.shape[0]
    is_number, column, row = (
        tile(entries.shape, nl.uint16),
        tile((count, 1), entries.dtype),
        tile((1, count), entries.dtype),
    )
    nisa.affine_select(entries, [[-1, count]], 1, entries, -math.inf, nl.equal)
    nisa.tensor_tensor(dst=is_number, data1=entries, data2=entries, op=nl.equal)
    nisa.select_reduce(tile(entries.shape), is_number, entries, -math.inf, column, nisa.reduce_cmd.reset_reduce)
    transpose(row, column, engine=engine_for(count))
    return row


def reference(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x = np.where(np.isnan(x), x.dtype.type(-np.inf), x)
    rows = np.argmax(x.astype(np.float64), axis=0, keepdims=True)
    return np.take_along_axis(x, rows, axis=0), rows.astype(np.int32)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((150_000, 4), np.float32)
    np.testing.assert_equal(simulate(column_argmax)(x), reference(x))
    print(f"column_argmax on {x.shape}, simulated: matches NumPy")
