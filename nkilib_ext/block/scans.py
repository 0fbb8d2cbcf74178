"""Scans of a whole tile: along each lane, then across the lanes' totals, and then each lane takes its offset."""

import nki.isa as nisa
import nki.language as nl

from ..primitives.core.copies import convert, fill
from ..primitives.core.operators import Op
from ..primitives.core.overlap import check_overlaps
from .checks import FLOATS, check_column, check_output, check_same_shape, check_switch, check_tile
from .lanes import spread, transposed
from .operators import VECTOR, check_initial, combine, operator_for, partial_dtype, write_initial
from .rows import as_rows, scan_in_place
from .scratch import Alloc, Scratch, Tile

WIDEST = 8192
# The sum of a run of neighbours is the difference of two running sums, so a quarter of it is finite if they are.
SUM_SCALE = 0.25


def scan(
    dst: Tile,
    src: Tile,
    op: Op,
    exclusive: bool = False,
    initial: Tile | float | None = None,
    total: Tile | None = None,
    alloc: Alloc | None = None,
) -> None:
    """Give each element the combination of itself and all the elements before it.

        src     1  2 |  3  4 |  5  6      op=nl.add, initial=10
        dst    11 13 | 16 20 | 25 31
        total     31 |    31 | ...

    Floats are combined in float32 and rounded once. An infinity or NaN reaches no earlier result, and the sums of
    numbers that are not negative never decrease. A sum is formed at a quarter of its size, so it overflows only where
    a result does, and float32 terms below 2^-124 lose two bits. A product must stay in range within each lane.

    Args:
        dst: ``src``'s shape, and a dtype as for ``reduce``.
        src: ``(P, F)`` tile of up to 8,192 columns.
        op: As for ``reduce``.
        exclusive: Leave each element itself out, so that the first result is ``initial``, or ``op``'s identity.
        initial: A number or a column that comes before the first element.
        total: Column for the combination of ``initial`` and all the elements, which is the next tile's ``initial`` and
            may be this one's. It has any float dtype if ``dst`` has, or else ``dst``'s.
        alloc: Source of scratch: at most 8 KiB a lane, and 28 bytes for each column of ``src``.

    Example:
        block.scan(tile, tile, nl.add, initial=carry, total=carry)

    Cost: about 2 us, and 2.5 Vector cycles a column of floats. Integers take 5 us, and 8 cycles of GpSimd a column.
    """
    check_output("block.scan", "dst", dst)
    check_tile("block.scan", "src", src, widest=WIDEST)
    check_same_shape("block.scan", "dst", dst, "src", src)
    dtype = partial_dtype("block.scan", op, dst, src)
    exclusive = check_switch("block.scan", "exclusive", exclusive)
    check_initial("block.scan", initial, dst)
    if total is not None:
        check_column("block.scan", "total", total, FLOATS if dst.dtype in FLOATS else (dst.dtype,))
        check_overlaps("block.scan", {"dst": dst, "total": total}, {})
    scratch, (lanes, columns) = Scratch(alloc), src.shape
    scale = SUM_SCALE if op == nl.add and dtype == nl.float32 else 1.0

    # Both scans have a place in front, so that either can be read as exclusive.
    along, offsets = scratch.tile((lanes, 1 + columns), dtype), scratch.tile((1, 1 + lanes), dtype)
    fill(along[:, 0:1], operator_for(op, dtype).identity)
    write_initial(offsets[:, 0:1], operator_for(op, dtype).identity if initial is None else initial)
    if scale != 1 and initial is not None:
        nisa.tensor_scalar(offsets[:, 0:1], offsets[:, 0:1], nl.multiply, scale, engine=VECTOR)
    _scan_each_lane(along, src, op, scale, scratch)
    _scan_each_lane(offsets, transposed(along[:, columns:], scratch, 0), op, 1.0, scratch)
    offset = transposed(offsets[:, 0:lanes], scratch, 1)

    results = along[:, 0:columns] if exclusive else along[:, 1:]
    if dtype == nl.float32:
        nisa.tensor_scalar(dst, results, op, offset, op1=nl.multiply, operand1=1 / scale, engine=VECTOR)
    else:
        combine(results, offset.broadcast(1, columns), results, op, scratch)
        convert(dst, results)
    if total is not None:
        last = offsets[:, lanes:]
        if scale != 1:
            last = scratch.tile((1, 1))
            nisa.tensor_scalar(last, offsets[:, lanes:], nl.multiply, 1 / scale, engine=VECTOR)
        spread(total, last, scratch)


def _scan_each_lane(dst: Tile, src: Tile, op: Op, scale: float, scratch: Scratch) -> None:
    """``dst`` has one more column than ``src``. Its first holds what each lane starts from."""
    if dst.dtype == nl.float32:
        if src.shape[0] <= 64 and nl.is_sbuf(src.buffer):
            src = scratch.on_lane_zero(src)
        start = nisa.reduce_cmd.load_reduce
        nisa.tensor_scalar_cumulative(dst[:, 1:], src, nl.multiply, op, scale, imm1=dst[:, 0:1], reduce_cmd=start)
    else:
        convert(dst[:, 1:], src)
        scan_in_place(as_rows(dst), op, scratch)
