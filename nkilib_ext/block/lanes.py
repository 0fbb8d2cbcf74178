"""The one step of a block function that crosses the lanes, with a single value from each."""

import nki.isa as nisa
import nki.language as nl

from ..chips import LANES, QUADRANT
from .operators import VECTOR, Op, convert, is_trn1
from .rows import as_rows, fold
from .scratch import Scratch, Tile


def transposed(src: Tile, scratch: Scratch, bank: int) -> Tile:
    """The transpose of up to 128 x 128. One of floats may be left in that bank of PSUM."""
    lanes, columns = src.shape
    if src.dtype == nl.float32 and not is_trn1():
        result = scratch.bank(bank)[0:columns, 0:lanes]
        nisa.nc_transpose(dst=result, data=src, engine=nisa.engine.tensor)
        return result
    result = scratch.tile((columns, lanes), src.dtype)
    for lane in range(0, lanes, QUADRANT):
        for column in range(0, columns, QUADRANT):
            down, across = slice(lane, min(lanes, lane + QUADRANT)), slice(column, min(columns, column + QUADRANT))
            nisa.nc_transpose(dst=result[across, down], data=src[down, across], engine=VECTOR)
    return result


def reduce_lanes(dst: Tile, column: Tile, op: Op, scratch: Scratch) -> None:
    """Combine the lanes of a column in scratch, and give the result to every lane of the caller's column."""
    lanes = dst.shape[0]
    if column.dtype == nl.float32 and not is_trn1():
        # The transpose of a repeated column gives every lane all of it.
        nisa.tensor_reduce(dst=dst, op=op, data=transposed(column.broadcast(1, lanes), scratch, 0), axis=1)
        return
    total = scratch.tile((1, 1), column.dtype)
    fold(total, as_rows(transposed(column, scratch, 0)), op, scratch)
    spread(dst, total, scratch)


def spread(dst: Tile, element: Tile, scratch: Scratch) -> None:
    """Give one element to every lane of the caller's column."""
    repeated = element.broadcast(1, LANES)
    if element.dtype != nl.float32 or is_trn1():
        repeated = scratch.tile((1, LANES), element.dtype)
        convert(repeated, element.broadcast(1, LANES))
    convert(dst, transposed(repeated[:, 0 : dst.shape[0]], scratch, 0))
