"""Tiles of indices, and the DMAs that follow them.

A DMA moves one row for each lane, and skips a lane whose index is -1 or the number of rows. It gets no other index
outside the tensor, since AWS does not say that a huge one cannot wrap round to a row.
"""

import nki.isa as nisa
import nki.language as nl

from ..block.compaction import unsigned_like
from ..block.operators import VECTOR
from ..block.scratch import Scratch, Tile
from ..block.transfers import dma, matching_parts
from ..chips import GROUP
from ..primitives.core.tiles import round_up

SKIP = -1
EXACT_IN_FLOAT32 = 2**24


def dma_lanes(count: int) -> int:
    """The lanes for this many indices. AWS's kernels give a DMA by indices whole groups of 16."""
    return round_up(count, GROUP)


def load_indices(src: Tile, shape: tuple[int, int]) -> Tile:
    """Integers of any dtype as int32, followed by -1. A huge uint32 turns negative, and so names nothing."""
    tile = Scratch().tile(shape, nl.int32)
    load_padded(tile.view(nl.uint32) if src.dtype == nl.uint32 else tile, src, 0xFFFFFFFF)
    return tile


def load_padded(dst: Tile, src: Tile, bits: int) -> None:
    """As ``block.load`` for any dtype, with the padding given by its bits. A src of several axes must fill lanes."""
    if src.size < dst.size:
        nisa.memset(dst=dst.view(unsigned_like(dst.dtype)), value=bits, engine=VECTOR)
    parts = matching_parts(dst, src) if len(src.shape) == 1 else [(dst[0 : src.size // dst.shape[1]], src)]
    for on_chip, in_hbm in parts:
        dma(on_chip, in_hbm)


def replace_outside(indices: Tile, count: int, value: int = SKIP) -> None:
    """Replace each index outside ``range(count)``. Seen without its sign, a negative one is too large."""
    scratch, words = Scratch(), indices.view(nl.uint32)
    is_outside = scratch.tile(indices.shape, nl.uint16)
    if count <= EXACT_IN_FLOAT32:
        nisa.tensor_scalar(is_outside, words, nl.greater_equal, float(count), engine=VECTOR)
    else:  # float32 would round the indices near the end, so their halves are compared
        high, low = (scratch.tile(indices.shape, nl.uint32) for _ in range(2))
        room = scratch.tile(indices.shape)
        nisa.tensor_scalar(high, words, nl.right_shift, 16, engine=VECTOR)
        nisa.tensor_scalar(low, words, nl.bitwise_and, 0xFFFF, engine=VECTOR)
        nisa.tensor_scalar(room, high, nl.subtract, float(count >> 16), False, nl.multiply, -65536.0, engine=VECTOR)
        nisa.scalar_tensor_tensor(is_outside, low, nl.subtract, float(count & 0xFFFF), nl.greater_equal, room)
    nisa.tensor_copy_predicated(dst=indices, src=value, predicate=is_outside)


def gather_rows(dst: Tile, matrix: Tile, indices: Tile, column: int) -> None:
    """``dst[p] = matrix[indices[p, column]]``."""
    rows = matrix.vector_select(0, indices[:, column : column + 1])
    nisa.dma_copy(dst=dst, src=rows, oob_mode=nisa.oob_mode.skip)


def scatter_rows(matrix: Tile, src: Tile, indices: Tile, column: int) -> None:
    """``matrix[indices[p, column]] = src[p]``. No row may be named twice."""
    rows = matrix.vector_select(0, indices[:, column : column + 1])
    nisa.dma_copy(dst=rows, src=src, oob_mode=nisa.oob_mode.skip)
