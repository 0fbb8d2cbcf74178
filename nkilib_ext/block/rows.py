"""Reductions and scans that stay within each lane.

They take a view ``(lanes, groups, rows, columns)`` and work down its rows, so one form serves any axis of a tensor,
and a tile as ``(P, 1, F, 1)``. Their tiles lie in SBUF and start on lane 0.
"""

import nki.isa as nisa
import nki.language as nl

from ..primitives.core.copies import convert
from ..primitives.core.dtypes import HALF_FLOATS, WORD_INTEGERS
from ..primitives.core.operators import Op
from .checks import FLOATS
from .operators import combine, operator_for
from .scratch import Scratch, Tile

_FEWEST_TO_HALVE = 384  # elements a lane; below this a halving saves less than another instruction costs
_FEWEST_COLUMNS = 4  # from here on a reduction would read with a stride of 16 bytes, which may be slow


def as_rows(tile: Tile) -> Tile:
    """A ``(P, F)`` tile, as one group of F rows."""
    return tile.expand_dim(1).expand_dim(3)


def fold(dst: Tile, src: Tile, op: Op, scratch: Scratch) -> None:
    """Reduce the rows. ``dst`` has an element for each group and column, and for a sum of integers is of 32 bits."""
    lanes, groups, rows, columns = src.shape
    accumulates, is_extreme, is_temporary = op in (nl.add, nl.multiply), op in (nl.maximum, nl.minimum), False
    if src.dtype not in FLOATS + WORD_INTEGERS and accumulates and not _is_exact_in_float32(src, op):
        widened = scratch.tile(src.shape, dst.dtype)
        convert(widened, src)
        src, is_temporary = widened, True
    dtype = nl.float32 if src.dtype in FLOATS and accumulates else src.dtype
    while rows > 1 and _should_halve(src, dtype, op):
        half, is_odd = divmod(rows, 2)
        if rows == 2:
            combine(dst, src[:, :, 0:1], src[:, :, 1:2], op, scratch)
            return
        # A maximum may take the middle row twice. A sum adds the last row afterwards.
        kept = half if not is_extreme else half + is_odd
        second = half if kept == half else rows - kept
        halved = (
            src[:, :, 0:kept] if is_temporary and kept == half else scratch.tile((lanes, groups, kept, columns), dtype)
        )
        combine(halved, src[:, :, 0:kept], src[:, :, second : second + kept], op, scratch)
        if is_odd and kept == half:
            combine(halved[:, :, 0:1], halved[:, :, 0:1], src[:, :, rows - 1 : rows], op, scratch)
        src, rows, is_temporary = halved, kept, True
    if rows == 1:
        convert(dst, src)
    else:
        nisa.tensor_reduce(dst=dst, op=op, data=src.permute((0, 1, 3, 2)), axis=3)


def _is_exact_in_float32(src: Tile, op: Op) -> bool:
    """Whether the sums of these small integers stay within 2^24."""
    return op == nl.add and src.shape[2] <= (256 if src.dtype in (nl.int16, nl.uint16) else 65536)


def _should_halve(src: Tile, dtype: str, op: Op) -> bool:
    """``tensor_reduce`` computes in float32, and has no fast mode for 16-bit floats as ``tensor_tensor`` has."""
    _, groups, rows, columns = src.shape
    if dtype in WORD_INTEGERS:
        return not operator_for(op, dtype).is_bitwise
    gains = dtype in HALF_FLOATS or columns >= _FEWEST_COLUMNS or rows == 2
    return src.dtype in FLOATS and gains and groups * rows * columns >= _FEWEST_TO_HALVE


def scan_in_place(tile: Tile, op: Op, scratch: Scratch) -> None:
    """An inclusive scan of the rows by Brent and Kung's tree. Unlike a scan instruction, it is exact for integers."""
    rows = tile.shape[2]
    distances = [1 << level for level in range(rows.bit_length() - 1)]
    steps = [(2 * distance - 1, distance) for distance in distances]
    steps += [(3 * distance - 1, distance) for distance in reversed(distances)]
    for first, distance in steps:
        if first < rows:
            later = tile.slice(2, first, rows, 2 * distance)
            combine(later, tile.slice(2, first - distance, rows - distance, 2 * distance), later, op, scratch)
