"""Prefix sums down each column.

Each lane takes a run of neighbouring rows. One scan across the lanes, of the runs' totals, then serves the whole block.
"""

from typing import Optional

import numpy as np

from nkilib_ext import copy_lanes, exclusive_scan, nisa, nki, nl

from .arguments import KERNEL_FLOATS, check_engine, check_matrix
from .checking import Array, check, normal
from .tiling import Tile, blocks, output, prefetch, strips, tile

_RUN = 32  # rows a lane: at most 128 KiB


@nki.jit
def column_cumsum(x: Tile, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """Floats are carried in float32, and int32 exactly. The Tensor Engine takes finite floats only."""
    check_matrix("column_cumsum", "x", x, KERNEL_FLOATS + (nl.int32,))
    check_engine("column_cumsum", engine)
    assert engine != nisa.engine.tensor or x.dtype in KERNEL_FLOATS, (
        f"column_cumsum: the Tensor Engine takes floats only, got {x.dtype}. Leave engine out"
    )
    y = output(x.shape, x.dtype)
    for strip in strips([x, y]):
        views = blocks(strip[0], _RUN)
        stores = blocks(strip[1], _RUN)
        carry = None
        for i in range(len(views)):
            last = scan_block(stores[i], views[i], carry, engine)
            if i + 1 < len(views):
                carry = tile((1, last.shape[1]), last.dtype)
                copy_lanes(carry, last, dst_start=0, src_start=last.shape[0] - 1, count=1)
    return y


def scan_block(y: Tile, x: Tile, carry: Optional[Tile], engine: nisa.engine) -> Tile:
    """Returns the last prefix of each lane's run."""
    rows = []
    for row in range(x.shape[1]):
        rows.append(x[:, row, :])
    loads = prefetch(rows)
    totals = loads.get(0)
    for row in range(1, len(rows)):
        totals = plus(totals, loads.get(row))
    running = sums_like(totals)
    exclusive_scan(running, totals, nl.add, initial=carry, engine=engine)
    for row in range(len(rows)):
        running = plus(running, loads.get(row))
        result = running
        if x.dtype in KERNEL_FLOATS:
            result = loads.get(row)
            nisa.activation(dst=result, op=nl.copy, data=running)
        nisa.dma_copy(dst=y[:, row, :], src=result)
    return running


def sums_like(rows: Tile) -> Tile:
    """Float sums are twice as fast in PSUM. Integer sums are exact only in SBUF."""
    return tile(rows.shape, nl.float32, nl.psum) if rows.dtype in KERNEL_FLOATS else tile(rows.shape, nl.int32)


def plus(sums: Tile, rows: Tile) -> Tile:
    result = sums_like(rows)
    nisa.tensor_tensor(dst=result, data1=rows, data2=sums, op=nl.add)
    return result


def reference(x: Array) -> Array:
    return np.cumsum(x.astype(np.int64 if x.dtype == np.int32 else np.float64), axis=0).astype(x.dtype)


if __name__ == "__main__":
    check(column_cumsum, reference, normal(1000, 40))
