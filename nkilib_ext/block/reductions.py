"""Reductions of a whole tile. Each works along the lanes first, and then crosses them once."""

import nki.isa as nisa
import nki.language as nl

from ..primitives.core.operators import Op
from .checks import FLOATS, check_column, check_tile
from .lanes import reduce_lanes
from .operators import check_initial, combine, partial_dtype, write_initial
from .rows import as_rows, fold
from .scratch import Alloc, Scratch, Tile

WIDEST = 16384


def reduce(dst: Tile, src: Tile, op: Op, initial: Tile | float | None = None, alloc: Alloc | None = None) -> None:
    """Combine all the elements of a tile.

        src   1 2 | 3 4 | 5 6      op=nl.add, initial=100
        dst   121 | 121 | ...

    Floats are combined in float32, a lane at a time, and rounded once. So a sum or a product may overflow if that of
    some run of neighbours does. AWS does not define a maximum or minimum with NaN, nor do we.

    Args:
        dst: Column. For floats, any float dtype; for a sum or product of integers, int32 or uint32, which wraps;
            otherwise ``src``'s dtype.
        src: ``(P, F)`` tile of up to 16,384 columns.
        op: ``nl.add``, ``multiply``, ``maximum``, ``minimum``, ``bitwise_and``, ``bitwise_or`` or ``bitwise_xor``.
        initial: A number or a column to combine with them. Pass ``dst`` to carry a result from tile to tile.
        alloc: Source of scratch: at most 4 KiB a lane, and 16 bytes for each column of ``src``.

    Example:
        block.reduce(total, squares, nl.add, initial=total)

    Cost: about 1 us, and for each column half a Vector cycle for a sum of floats or a 16-bit maximum, or else one.
    32-bit integers take 2.5 cycles of GpSimd.
    """
    check_column("block.reduce", "dst", dst)
    check_tile("block.reduce", "src", src, widest=WIDEST)
    dtype = partial_dtype("block.reduce", op, dst, src)
    check_initial("block.reduce", initial, dst)
    scratch = Scratch(alloc)
    by_lane = scratch.tile((src.shape[0], 1), dtype)
    if op == nl.add and src.dtype in FLOATS:
        sum_each_lane(by_lane, scratch.on_lane_zero(src), scratch)
    else:
        fold(by_lane, as_rows(scratch.on_lane_zero(src)), op, scratch)
    if initial is not None:
        start = scratch.tile((1, 1), dtype)
        write_initial(start, initial)
        combine(by_lane[0:1], start, by_lane[0:1], op, scratch)
    reduce_lanes(dst, by_lane, op, scratch)


def sum_each_lane(dst: Tile, src: Tile, scratch: Scratch) -> None:
    """The float32 sums of a ``(P, F)`` tile of floats. One instruction adds pairs of neighbours and sums those."""
    lanes, columns = src.shape
    if columns < 256:
        nisa.tensor_reduce(dst=dst, op=nl.add, data=src, axis=1)
        return
    even, odd = src[:, 0 : columns - 1 : 2], src[:, 1:columns:2]
    unused = scratch.tile((lanes, columns // 2))
    nisa.scalar_tensor_tensor(unused, even, nl.multiply, 1.0, nl.add, odd, reduce_res=dst)
    if columns % 2:
        combine(dst, dst, src[:, columns - 1 :], nl.add, scratch)
