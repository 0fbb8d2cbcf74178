"""The one step of a block function that crosses the lanes, with a single value from each.

From Trn2 on, the Tensor Engine transposes float32 exactly, and the next instruction can read the result in PSUM, which
saves the copy that a primitive would make. All else goes by the primitives' default engine.
"""

import nki.isa as nisa
import nki.language as nl

from ..chips import Feature
from ..primitives.core.copies import convert
from ..primitives.core.operators import Op
from ..primitives.core.prices import chip
from ..primitives.move.broadcasts import broadcast, broadcast_column
from ..primitives.move.transposes import transpose
from ..primitives.reduce.reductions import reduce
from .scratch import Scratch, Tile


def _goes_by_tensor_engine(src: Tile) -> bool:
    return src.dtype == nl.float32 and chip().has(Feature.EXACT_TRANSPOSE)


def transposed(src: Tile, scratch: Scratch, bank: int) -> Tile:
    """The transpose of up to 128 x 128 in scratch. It may be left in that bank of PSUM."""
    lanes, columns = src.shape
    if _goes_by_tensor_engine(src):
        result = scratch.bank(bank)[0:columns, 0:lanes]
        nisa.nc_transpose(dst=result, data=src, engine=nisa.engine.tensor)
    else:
        result = scratch.tile((columns, lanes), src.dtype)
        transpose(result, src, alloc=scratch.alloc)
    return result


def on_every_lane(column: Tile, lanes: int, scratch: Scratch, bank: int) -> Tile:
    """A column as a row on each of these lanes. It may be left in that bank of PSUM."""
    if _goes_by_tensor_engine(column):
        return transposed(column.broadcast(1, lanes), scratch, bank)
    rows = scratch.tile((lanes, column.shape[0]), column.dtype)
    broadcast_column(rows, column, alloc=scratch.alloc)
    return rows


def reduce_lanes(dst: Tile, column: Tile, op: Op, scratch: Scratch) -> None:
    """Combine the lanes of a column in scratch, and give the result to every lane of the caller's column."""
    if column.dtype == nl.float32:
        nisa.tensor_reduce(dst=dst, op=op, data=on_every_lane(column, dst.shape[0], scratch, 0), axis=1)
    else:
        total = scratch.tile((1, 1), dst.dtype)
        reduce(total, column, op, alloc=scratch.alloc)
        broadcast(dst, total, alloc=scratch.alloc)


def spread(dst: Tile, element: Tile, scratch: Scratch) -> None:
    """Give one element to every lane of the caller's column."""
    convert(dst, on_every_lane(element, dst.shape[0], scratch, 0))
