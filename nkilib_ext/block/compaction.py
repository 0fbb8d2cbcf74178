"""Stream compaction: the flagged elements of a tile, in order, without gaps.

Think of the result as a tile whose width is a power of two. A prefix sum of the flags gives each element its place
there. First a butterfly network takes every element to the right column, within its own lane. A lane's elements then
belong to at most two neighbouring lanes of the result, and two matmuls by ones and zeros take them there.
"""

import nki.isa as nisa
import nki.language as nl

from ..chips import LANES
from ..primitives.core.dtypes import size_of
from .checks import ANY_DTYPE, check_column, check_constant, check_output, check_same_shape, check_tile
from .operators import VECTOR
from .relayout import relayout
from .scratch import BANK, Alloc, Scratch, Tile

WIDEST = 2048  # so that float16 holds a lane's count exactly


def compact(dst: Tile, count: Tile, src: Tile, predicate: Tile, fill: float = 0, alloc: Alloc | None = None) -> None:
    """``dst`` gets the flagged elements of ``src``, in order and bit for bit, and then ``fill``.

        src         5 6 7 | 8 9 4      fill=0
        predicate   0 1 0 | 1 1 1
        dst         6 8 9 | 4 0 0      count=4

    Args:
        dst: ``src``'s shape and dtype.
        count: int32 column, which gets the number of flagged elements.
        src: Tile of any dtype, of at most 2048 columns.
        predicate: Flags of any dtype, with ``src``'s shape. Nonzero is true.
        fill: What the rest of ``dst`` gets.
        alloc: Source of scratch: at most 8 KiB a lane, and 32 bytes for each column of ``src``.

    Example:
        block.compact(survivors, how_many, token_ids, predicate=is_above_threshold, fill=-1)

    Cost: about ``2 * log2(F) + 14`` Vector cycles a column, for 32-bit data. The width F counts as the next power of
    two, and any other width passes through ``nl.private_hbm``, which takes 3 us.
    """
    name = "block.compact"
    check_tile(name, "src", src, ANY_DTYPE, WIDEST)
    check_output(name, "dst", dst, (src.dtype,))
    check_same_shape(name, "dst", dst, "src", src)
    check_column(name, "count", count, (nl.int32,))
    check_tile(name, "predicate", predicate, ANY_DTYPE)
    check_same_shape(name, "predicate", predicate, "src", src)
    fill = check_constant(name, "fill", fill, dst.dtype)

    scratch = Scratch(alloc)
    lanes, columns = src.shape
    shape = (lanes, 1 << (columns - 1).bit_length())
    flags, data = scratch.tile(shape, nl.uint16), scratch.tile(shape, src.dtype)
    if columns < shape[1]:
        nisa.memset(dst=flags[:, columns:], value=0, engine=VECTOR)
    places = _Places(shape, scratch)
    nisa.tensor_scalar_reduce(flags[:, 0:columns], predicate, nl.not_equal, 0.0, nl.add, places.in_lane)
    places.find()
    # The elements that are not flagged become zeros, which add nothing where lanes are merged.
    nisa.tensor_copy(dst=data[:, 0:columns], src=src, engine=VECTOR)
    words = data.view(unsigned_like(data.dtype))
    nisa.tensor_copy_predicated(dst=words, src=0, predicate=flags, reverse_pred=True)

    routed, spare = _to_columns(words, flags, places, scratch)
    _to_lanes(spare, routed, places, scratch)
    result = spare.view(dst.dtype)
    places.flag_unused(flags)
    nisa.tensor_copy_predicated(dst=result, src=fill, predicate=flags)
    relayout(dst, result, scratch)
    nisa.tensor_copy(dst=count, src=places.total[0 : count.shape[0]], engine=VECTOR)


def unsigned_like(dtype: str) -> str:
    return {1: nl.uint8, 2: nl.uint16, 4: nl.uint32}[size_of(dtype)]


class _Places:
    """Where in the result each lane's flagged elements start, given ``in_lane``, their number."""

    def __init__(self, shape: tuple[int, int], scratch: Scratch) -> None:
        self._scratch, (lanes, self._width) = scratch, shape
        self.in_lane, self.total = scratch.tile((lanes, 1), nl.float16), scratch.tile((LANES, 1))
        start = scratch.tile((lanes, 2))
        self._start, self.first_lane, self.first_column = start, start[:, 0:1], start[:, 1:2]
        self.column_ids = scratch.tile((lanes, max(shape)), nl.float16)
        nisa.iota(dst=self.column_ids, pattern=[[1, max(shape)]])

    def find(self) -> None:
        scratch, lanes = self._scratch, self.in_lane.shape[0]
        ones, earlier = scratch.full((lanes, LANES), 1.0, nl.float16), scratch.tile((lanes, lanes), nl.float16)
        nisa.affine_select(earlier, [[1, lanes]], -1, ones[:, 0:lanes], 0.0, nl.greater_equal, offset=-1)
        before, total = scratch.bank(0)[0:lanes, 0:1], scratch.bank(1)[:, 0:1]
        nisa.nc_matmul(dst=before, stationary=earlier, moving=self.in_lane, accumulate=False)
        nisa.nc_matmul(dst=total, stationary=ones, moving=self.in_lane, accumulate=False)
        offset, parts = scratch.tile((lanes, 1), nl.int32), scratch.tile((lanes, 2), nl.int32)
        nisa.tensor_copy(dst=offset, src=before, engine=VECTOR)
        nisa.tensor_scalar(parts[:, 0:1], offset, nl.right_shift, self._width.bit_length() - 1, engine=VECTOR)
        nisa.tensor_scalar(parts[:, 1:2], offset, nl.bitwise_and, self._width - 1, engine=VECTOR)
        nisa.tensor_copy(dst=self._start, src=parts, engine=VECTOR)
        nisa.tensor_copy(dst=self.total, src=total, engine=VECTOR)

    def flag_unused(self, flags: Tile) -> None:
        """The places of the result from the total on."""
        lanes, width = flags.shape
        used = self._scratch.tile((lanes, 1))
        nisa.iota(dst=used, pattern=[[0, 1]], channel_multiplier=-width)
        nisa.tensor_tensor(dst=used, data1=used, data2=self.total[0:lanes], op=nl.add, engine=VECTOR)
        nisa.tensor_scalar(flags, self.column_ids[:, 0:width], nl.greater_equal, used, engine=VECTOR)


def _to_columns(words: Tile, flags: Tile, places: _Places, scratch: Scratch) -> tuple[Tile, Tile]:
    """Take each flagged element to its place modulo the width. Returns the result, and a tile like it that is free.

    Each stage merges pairs of blocks, within which the elements already lie at their places modulo the block's size.
    An element of the second block has the first such place from where the first block's places end. That fixes which
    half it belongs in, and the element opposite it belongs in the other. So no two ever meet.
    """
    lanes, width = words.shape
    ends, spare = scratch.tile(words.shape, nl.uint16), scratch.tile(words.shape, words.dtype)
    nisa.tensor_tensor_scan(ends, flags, flags, places.first_column, nl.add, nl.maximum)  # the maximum changes nothing
    countdown, swaps = (scratch.tile((lanes, max(width // 2, 1)), nl.uint16) for _ in range(2))
    nisa.iota(dst=countdown, pattern=[[-1, countdown.shape[1]]], offset=width - 1)
    for stage in range(width.bit_length() - 1):
        size = 1 << stage
        pairs = width // (2 * size)
        middles = ends[:, size - 1 :: 2 * size].expand_dim(2).broadcast(2, size)
        swap = swaps.reshape_dim(1, (pairs, size))
        nisa.tensor_tensor(swap, middles, countdown[:, 0:size].expand_dim(1).broadcast(1, pairs), nl.add, VECTOR)
        nisa.tensor_copy(dst=spare, src=words, engine=VECTOR)
        nisa.tensor_scalar(swaps, swaps, nl.bitwise_and, size, engine=VECTOR)
        before, after = (each.reshape_dim(1, (pairs, 2, size)) for each in (words, spare))
        for half in (0, 1):
            nisa.tensor_copy_predicated(dst=after[:, :, half], src=before[:, :, 1 - half], predicate=swap)
        words, spare = spare, words
    return words, spare


def _to_lanes(dst: Tile, words: Tile, places: _Places, scratch: Scratch) -> None:
    """A lane's columns from its first one on go to its first lane of the result, and those before it to the next.

    The data travels as bytes in bfloat16, so every product and sum is exact, and none is an infinity or a NaN.
    """
    lanes, width = words.shape
    sources, targets = (each.view(nl.uint8).reshape_dim(1, (width, -1)) for each in (words, dst))
    size = sources.shape[2]
    step = min(width, BANK // size)
    sides = []
    for wraps, compare in enumerate((nl.greater_equal, nl.less)):
        moves = scratch.tile((lanes, lanes), nl.bfloat16)
        lane_ids = places.column_ids[:, 0:lanes]
        nisa.tensor_scalar(moves, lane_ids, nl.subtract, places.first_lane, False, nl.equal, wraps, engine=VECTOR)
        sides.append((moves, compare, scratch.tile((lanes, step, size), nl.bfloat16)))
    for turn, first in enumerate(range(0, width, step)):
        piece = slice(first, first + step)
        merged = scratch.bank(turn % 2)[0:lanes, 0 : step * size].reshape_dim(1, (step, size))
        columns = places.column_ids[:, piece].expand_dim(2).broadcast(2, size)
        for wraps, (moves, compare, chosen) in enumerate(sides):
            nisa.scalar_tensor_tensor(chosen, columns, compare, places.first_column, nl.multiply, sources[:, piece])
            nisa.nc_matmul(dst=merged, stationary=moves, moving=chosen, accumulate=bool(wraps))
        nisa.activation(dst=targets[:, piece], op=nl.copy, data=merged)
