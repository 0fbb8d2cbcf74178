"""Prefix sums down each column.

Each lane takes a run of neighbouring rows. One scan across the lanes, of the runs' totals, then serves the whole block.
"""

import functools

import numpy as np

from nkilib_ext import copy_lanes, exclusive_scan, nisa, nki, nl, reduce

from .arguments import KERNEL_FLOATS, check_engine, check_matrix
from .checking import Array, check, normal
from .cores import from_other_core, splits_rows, this_core
from .tiling import TILE_ROWS, Tile, blocks, copy_aside, depth_for, float32_operand, load, output, pieces, strips, tile
from .totals import add_by_matmul

_RUN = 32  # rows a lane: at most 128 KiB


@nki.jit
def column_cumsum(x: Tile, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """Floats are carried in float32, and int32 exactly. The Tensor Engine takes finite floats only.

    Float sums are rounded along a tree, so they can fall by a last place even where no entry is negative.
    """
    check_matrix("column_cumsum", "x", x, (*KERNEL_FLOATS, nl.int32))
    check_engine("column_cumsum", engine)
    assert engine != nisa.engine.tensor or x.dtype in KERNEL_FLOATS, (
        f"column_cumsum: the Tensor Engine takes floats only, got {x.dtype}. Leave engine out"
    )
    y = output(x.shape, x.dtype)
    identity = nl.shared_identity_matrix(TILE_ROWS, dtype=x.dtype) if engine == nisa.engine.tensor else None
    if splits_rows(x):
        scan_in_turns(blocks(y, _RUN), blocks(x, _RUN), identity, engine)
        return y
    for x_strip, y_strip in strips([x, y]):
        views = blocks(x_strip, _RUN)
        carry = None
        for i, (view, store) in enumerate(zip(views, blocks(y_strip, _RUN), strict=True)):
            parts = load_parts(view)
            last = scan_block(store, parts, run_totals(parts, identity), carry, engine)
            if i + 1 < len(views):
                carry = tile((1, last.shape[1]), last.dtype)
                copy_lanes(carry, last, dst_start=0, src_start=last.shape[0] - 1, count=1)
    return y


def scan_in_turns(stores: list[Tile], views: list[Tile], identity: Tile | None, engine: nisa.engine) -> None:
    """Two cores each take one block of a pair, and tell each other its sum."""
    core = this_core()
    carry = None
    for i in range(core, len(views), 2):
        parts = load_parts(views[i])
        totals = run_totals(parts, identity)
        starts: list[Tile | None] = [carry]  # of core 0's block, of core 1's, and of the next pair
        if core == 1 or i + 1 < len(views):
            own_sum = sums_like(totals[0:1])
            reduce(own_sum, totals, nl.add, engine=engine)
            other_sum = from_other_core(own_sum)
            for block_sum in [own_sum, other_sum] if core == 0 else [other_sum, own_sum]:
                carry = block_sum if carry is None else plus(carry, block_sum)
                starts.append(carry)
        scan_block(stores[i], parts, totals, starts[core], engine)


def load_parts(block: Tile) -> list[Tile]:
    """The block in parts, each with so many of a lane's rows that it is worth a DMA."""
    return [load(view) for view in pieces(block, 1, depth_for(block[:, 0, :]))]


def run_totals(parts: list[Tile], identity: Tile | None) -> Tile:
    """The sum of each lane's run. Given an identity, the Tensor Engine adds, and leaves the Vector Engine free."""
    rows = [part[:, i, :] for part in parts for i in range(part.shape[1])]
    if identity is None:
        return functools.reduce(plus, rows)
    lanes = rows[0].shape[0]
    totals = tile(rows[0].shape, nl.float32, nl.psum)
    for i, row in enumerate(rows):
        add_by_matmul(totals, identity[0:lanes, 0:lanes], row, is_first=i == 0)
    return totals


def scan_block(y: Tile, parts: list[Tile], totals: Tile, carry: Tile | None, engine: nisa.engine) -> Tile:
    """Overwrites the parts with their prefixes, and stores them. Returns the last prefix of each lane's run."""
    running = sums_like(totals)
    exclusive_scan(running, totals, nl.add, initial=carry, engine=engine)
    first = 0
    for part in parts:
        for i in range(part.shape[1]):
            running = plus(running, part[:, i, :])
            copy_aside(part[:, i, :], running)
        nisa.dma_copy(dst=y[:, first : first + part.shape[1], :], src=part)
        first += part.shape[1]
    return running


def sums_like(rows: Tile) -> Tile:
    """Integer sums are exact only in SBUF."""
    return float32_operand(rows.shape) if rows.dtype in KERNEL_FLOATS else tile(rows.shape, nl.int32)


def plus(sums: Tile, rows: Tile) -> Tile:
    result = sums_like(rows)
    nisa.tensor_tensor(dst=result, data1=rows, data2=sums, op=nl.add)
    return result


def reference(x: Array) -> Array:
    return np.cumsum(x.astype(np.int64 if x.dtype == np.int32 else np.float64), axis=0).astype(x.dtype)


if __name__ == "__main__":
    check(column_cumsum, reference, normal(1000, 40))
