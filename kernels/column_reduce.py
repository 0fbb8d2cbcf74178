"""The sum, maximum or minimum of each column."""

from typing import Any

import numpy as np

from nkilib_ext import nisa, nki, nl

from .arguments import check_engine, check_matrix
from .checking import Array, check, normal
from .cores import splits_rows, this_core
from .tiling import Tile, blocks, depth_for, output, prefetch, strips, tile
from .totals import Total


@nki.jit
def column_reduce(x: Tile, op: Any, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """Returns ``(1, F)`` in x's dtype.

    An infinity or NaN stays in its column. On the Tensor Engine, a sum with an infinity in it may be NaN.
    """
    check_matrix("column_reduce", "x", x)
    assert op in (nl.add, nl.maximum, nl.minimum), f"column_reduce: op must be nl.add, maximum or minimum, got {op!r}"
    check_engine("column_reduce", engine)
    y = output((1, x.shape[1]), x.dtype)
    by_rows = splits_rows(x)
    for x_strip, y_strip in strips([x, y], by_rows):
        total = Total(op, engine, by_rows=by_rows)
        for block in prefetch(blocks(x_strip, depth_for(x_strip))):
            total.add(block)
        row = tile(y_strip.shape, x.dtype)
        total.finish(row)
        if not by_rows or this_core() == 0:
            nisa.dma_copy(dst=y_strip, src=row)
    return y


def reference(x: Array, op: Any) -> Array:
    return np.asarray(getattr(np, op.__name__).reduce(x.astype(np.float64), axis=0, keepdims=True), x.dtype)


if __name__ == "__main__":
    check(column_reduce, reference, normal(1000, 300), nl.add)
