"""Each key's place among the equal keys of a sequence."""

import math

import nki.isa as nisa
import nki.language as nl

from ..chips import LANES
from ..primitives.core.tiles import ceil_div
from .checks import INTEGERS, check_output, check_same_shape, check_tile
from .histograms import check_counts
from .one_hot import Digits, digit_values, identity_matrix, one_hot
from .operators import GPSIMD, SCALAR, VECTOR, is_trn1
from .relayout import from_hbm, relayout, to_hbm
from .scratch import BANK, Alloc, Scratch, Tile
from .transfers import dma, matching_parts

WIDEST = 8192
# A count goes through a matmul as three fields of bits, each of which float16 holds exactly. The two lower fields are
# added to as one number, and have room for a whole tile of keys before they carry into the top one.
_FIELDS, _FIELD_BITS, _LOWER_BITS = 3, 11, 21
_BATCH = 32  # lanes of keys that are looked up together
_SHIFTS = 8  # that one instruction compares


def rank_by_key(rank: Tile, counts: Tile, keys: Tile, alloc: Alloc | None = None) -> None:
    """``rank[i]`` is ``counts[keys[i]]`` plus the number of earlier equal keys. Then the keys are added to ``counts``.

        keys     2  0  2 | -1  1  2      counts before   0 10 20
        rank    20  0 21 | -1 10 22      counts after    1 11 23

    A key that names no bin gets -1, and is not counted. If ``counts`` starts as the exclusive scan of the keys'
    histogram, ``rank`` is each key's place in a stable sort, over any number of tiles. Sums wrap at 32 bits.

    Args:
        rank: int32, with the shape of ``keys``.
        counts: As for ``histogram``.
        keys: Tile of integers, of at most 8,192 columns.
        alloc: Source of scratch: at most 40 KiB a lane, and two copies of each operand that is in PSUM.

    Example:
        block.rank_by_key(slots, next_free_slot, experts)

    Cost: for each lane, or each 128 keys of a wider one, three matmuls and about ``200 + bins / 7`` Vector cycles.
    Keys of over 128 columns pass through ``nl.private_hbm``, which takes 5 us. So do the counts, unless they have the
    fewest columns that hold their bins in 128 lanes.
    """
    name = "block.rank_by_key"
    check_tile(name, "keys", keys, INTEGERS, WIDEST)
    check_output(name, "rank", rank, (nl.int32,))
    check_same_shape(name, "rank", rank, "keys", keys)
    check_counts(name, counts)
    scratch = Scratch(alloc)
    is_wide = keys.shape[1] > LANES
    shape = (min(ceil_div(keys.size, LANES), LANES), LANES) if is_wide else (keys.shape[0], keys.shape[1])
    ranker = _Ranker(shape, counts, scratch)
    if is_wide:
        flat_keys, flat_ranks = to_hbm(keys, scratch), nl.ndarray((keys.size,), dtype=nl.int32, buffer=nl.private_hbm)
        some_keys, some_ranks = scratch.tile(shape, keys.dtype), scratch.tile(shape, nl.int32)
        for first in range(0, keys.size, some_keys.size):
            span = slice(first, min(first + some_keys.size, keys.size))
            parts = matching_parts(some_keys, flat_keys[span]), matching_parts(some_ranks, flat_ranks[span])
            for (_, source), (_, target) in zip(*parts, strict=True):
                part = slice(source.shape[0]), slice(source.shape[1])
                dma(some_keys[part], source)
                ranker.rank(some_ranks[part], some_keys[part])
                dma(target, some_ranks[part])
        from_hbm(rank, flat_ranks, scratch)
    else:
        ranker.rank(rank, keys)
    _join(ranker.lower, ranker.top, scratch.tile(ranker.top.shape, nl.int32))
    relayout(counts, ranker.lower, scratch)


def ranking_shape(bins: int) -> tuple[int, int]:
    """The layout of the bins that is the quickest to rank by. It may have a few to spare."""
    columns = ceil_div(bins, LANES)
    return ceil_div(bins, columns), columns


def ranking_width(count: int) -> int:
    """The quickest width for this many keys: ranking takes time for each lane, and for each pair of columns."""
    return max(min(round(5 * math.pow(count, 1 / 3)), count, LANES), ceil_div(count, LANES))


def _join(lower: Tile, top: Tile, spare: Tile) -> None:
    """Make ``lower`` the whole count. GpSimd could add it up at once, but is left free to issue DMAs by indices."""
    nisa.tensor_scalar(spare, lower, nl.right_shift, _LOWER_BITS, engine=VECTOR)
    nisa.tensor_scalar(lower, lower, nl.bitwise_and, 2**_LOWER_BITS - 1, engine=VECTOR)
    nisa.tensor_tensor(spare, spare, top, nl.add, engine=VECTOR)
    nisa.scalar_tensor_tensor(lower, spare, nl.left_shift, _LOWER_BITS, nl.bitwise_or, lower)


class _Ranker:
    """Ranks tiles of at most 128 columns, one after another.

    A key's rank is its bin's count at the end of its lane, less the equal keys from itself to that end. The first is
    looked up by matmuls, in a running sum of the lanes' histograms. The second is found by comparing all pairs.
    """

    def __init__(self, shape: tuple[int, int], counts: Tile, scratch: Scratch) -> None:
        (lanes, width), (high, low) = shape, ranking_shape(counts.size)
        self._scratch, self._bins, self._turn = scratch, counts.size, 0
        self._batch = batch = min(lanes, _BATCH, BANK // (_FIELDS * low))
        self._digits = Digits(shape, counts.size, low, scratch)
        self._identity = identity_matrix(max(shape), nl.float16, scratch)
        self._values = digit_values(width, max(high, low), 1, scratch)

        # These have a lane for each high digit.
        self.lower, self.top = scratch.full((high, low), 0, nl.int32), scratch.tile((high, low), nl.int32)
        self._is_not_first = scratch.full((high, low, batch), 1.0)
        nisa.memset(dst=self._is_not_first[:, :, 0:1], value=0.0, engine=GPSIMD)
        self._running = scratch.tile((high, 2, low, batch), nl.int32)
        self._table = scratch.tile((high, _FIELDS, low, batch), nl.float16)
        self._selectors = scratch.tile((high, batch, width + width % 2), nl.float16)
        # These hold the keys' tile transposed, so that a matmul runs over the keys of one lane.
        self._transposed = scratch.tile((width, 2, lanes), nl.float16)
        self._one_hots = [[scratch.tile((width, batch, n, 1), nl.float16) for n in (high, low)] for _ in range(2)]
        self._candidates = scratch.tile((width, batch, _FIELDS, low), nl.float16)
        self._found = scratch.tile((width, lanes, _FIELDS), nl.float16)
        # These lie as the keys do. Integers are compared as float16 where that holds them, since it may be faster.
        self._padded = scratch.tile((lanes, width + _SHIFTS), nl.float16 if counts.size <= 2048 else nl.int16)
        self._matches, self._match_totals = (scratch.tile((lanes, _SHIFTS, width), nl.float16) for _ in range(2))
        self._ranks, self._spare = scratch.tile(shape, nl.int32), scratch.tile(shape, nl.int32)
        self._is_outside = scratch.tile(shape, nl.uint16)

        relayout(self.lower, counts, scratch)
        nisa.tensor_scalar(self.top, self.lower, nl.right_shift, _LOWER_BITS, engine=VECTOR)
        nisa.tensor_scalar(self.lower, self.lower, nl.bitwise_and, 2**_LOWER_BITS - 1, engine=VECTOR)
        nisa.tensor_copy(dst=self._table[:, 2], src=self.top.expand_dim(2).broadcast(2, batch), engine=VECTOR)

    def rank(self, dst: Tile, keys: Tile) -> None:
        lanes, width = keys.shape
        part = slice(lanes), slice(width)
        self._digits.split(keys)
        clipped, transposed = self._digits.clipped[part], self._bank((width, 2, lanes))
        for i, digit in enumerate((self._digits.high, self._digits.low)):
            self._transpose(transposed[:, i], digit[part])
        nisa.memset(dst=self._padded[0:lanes, width:], value=-2, engine=VECTOR)
        nisa.tensor_copy(dst=self._padded[part], src=clipped, engine=VECTOR)
        nisa.tensor_copy(dst=self._transposed[0:width, :, 0:lanes], src=transposed, engine=VECTOR)

        # While the other engines work on a batch, the Vector Engine prepares the next, and compares some of the pairs.
        batches = [slice(first, min(first + self._batch, lanes)) for first in range(0, lanes, self._batch)]
        one_hots = (self._one_hot(batch, width, turn) for turn, batch in enumerate(batches))
        upcoming = next(one_hots)
        for turn, batch in enumerate(batches):
            highs, lows = upcoming
            self._add_histograms(highs, lows)
            rows = self._select_rows(highs)
            upcoming = next(one_hots, upcoming)
            for shift in range(0, width, _SHIFTS)[turn :: len(batches)]:
                self._compare_pairs(lanes, width, shift)
            candidates = self._candidates[0:width, 0 : rows.shape[1]]
            nisa.tensor_tensor(candidates, rows, lows.expand_dim(2).broadcast(2, _FIELDS), nl.multiply, engine=VECTOR)
            nisa.tensor_reduce(dst=self._found[0:width, batch], op=nl.add, data=candidates, axis=3)

        ranks, spare, is_outside = self._ranks[part], self._spare[part], self._is_outside[part]
        fields = self._bank((lanes, _FIELDS, width))
        for i in range(_FIELDS):
            self._transpose(fields[:, i], self._found[0:width, 0:lanes, i])
        by_key = self._match_totals[0:lanes, :, 0:width].permute((0, 2, 1))
        nisa.tensor_reduce(dst=spare, op=nl.add, data=by_key, axis=2)
        nisa.tensor_scalar(is_outside, clipped, nl.less, 0.0, engine=VECTOR)
        nisa.scalar_tensor_tensor(is_outside, clipped, nl.equal, float(self._bins), nl.add, is_outside)
        nisa.tensor_tensor(ranks, fields[:, 0], spare, nl.subtract, engine=VECTOR)
        nisa.scalar_tensor_tensor(ranks, fields[:, 1], nl.multiply, float(2**_FIELD_BITS), nl.add, ranks)
        _join(ranks, fields[:, 2], spare)
        nisa.tensor_copy_predicated(dst=ranks, src=-1, predicate=is_outside)
        nisa.tensor_copy(dst=dst, src=ranks, engine=VECTOR)

    def _one_hot(self, batch: slice, width: int, turn: int) -> list[Tile]:
        """The high and the low digits of a batch of lanes, each as ``(width, batch, the digit's values)``."""
        tiles = [each[0:width, 0 : batch.stop - batch.start] for each in self._one_hots[turn % 2]]
        for digit, tile in enumerate(tiles):
            one_hot(tile, self._transposed[0:width, digit, batch], self._values)
        return [tile[:, :, :, 0] for tile in tiles]

    def _add_histograms(self, highs: Tile, lows: Tile) -> None:
        """Add a batch of lanes to the counts. The table gets the counts as they are after each lane."""
        batch, both = highs.shape[1], self._running[:, :, :, 0 : highs.shape[1]]
        histograms, running = self._bank((*self.lower.shape, batch)), both[:, 0]
        for i in range(batch):
            nisa.nc_matmul(dst=histograms[:, :, i], stationary=highs[:, i], moving=lows[:, i], accumulate=False)
        nisa.tensor_tensor_scan(running, self._is_not_first[:, :, 0:batch], histograms, 0.0, nl.multiply, nl.add)
        nisa.tensor_tensor(running, running, self.lower.expand_dim(2).broadcast(2, batch), nl.add, engine=VECTOR)
        nisa.tensor_copy(dst=self.lower, src=running[:, :, batch - 1], engine=VECTOR)
        nisa.tensor_scalar(both[:, 1], running, nl.right_shift, _FIELD_BITS, engine=VECTOR)
        nisa.tensor_scalar(running, running, nl.bitwise_and, 2**_FIELD_BITS - 1, engine=VECTOR)
        nisa.tensor_copy(dst=self._table[:, 0:2, :, 0:batch], src=both, engine=VECTOR)

    def _select_rows(self, highs: Tile) -> Tile:
        """For each key, the lane of the table that its high digit names: ``(width, batch, field, low digit)``."""
        width, batch, _ = highs.shape
        # From Trn2 on, a transpose stays float16 in PSUM, and so can be copied out two elements at a time.
        dtype = nl.float32 if is_trn1() else nl.float16
        at_once = self._scratch.bank(0).view(dtype).shape[1] // self._selectors.shape[2]
        for first in range(0, batch, at_once):
            selectors = self._selectors[:, first : min(first + at_once, batch)]
            transposed = self._bank(selectors.shape, dtype)
            for i in range(selectors.shape[1]):
                nisa.nc_transpose(dst=transposed[:, i, 0:width], data=highs[:, first + i], engine=nisa.engine.tensor)
            if is_trn1():
                nisa.activation(dst=selectors, op=nl.copy, data=transposed)
            else:
                nisa.tensor_copy(dst=selectors.view(nl.uint32), src=transposed.view(nl.uint32), engine=SCALAR)
        rows = self._bank((width, batch, _FIELDS, self.lower.shape[1]))
        for i in range(batch):
            selector, table = self._selectors[:, i, 0:width], self._table[:, :, :, i]
            nisa.nc_matmul(dst=rows[:, i], stationary=selector, moving=table, accumulate=False)
        return rows

    def _compare_pairs(self, lanes: int, width: int, shift: int) -> None:
        """Compare each key with several others, from ``shift`` places later on, and add the matches to the totals."""
        padded, count = self._padded[0:lanes], width - shift
        matches, totals = self._matches[0:lanes, :, 0:count], self._match_totals[0:lanes, :, 0:count]
        own = padded[:, 0:count].expand_dim(1).broadcast(1, _SHIFTS)
        later = padded.ap([[padded.strides[0], lanes], [1, _SHIFTS], [1, count]], offset=shift)
        nisa.tensor_tensor(matches if shift else totals, own, later, nl.equal, engine=VECTOR)
        if shift:
            nisa.tensor_tensor(totals, totals, matches, nl.add, engine=VECTOR)

    def _transpose(self, dst: Tile, src: Tile) -> None:
        """By a plain matmul, which gives float32 on every target, and is exact for these small whole numbers."""
        lanes = src.shape[0]
        nisa.nc_matmul(dst=dst, stationary=src, moving=self._identity[0:lanes, 0:lanes], accumulate=False)

    def _bank(self, shape: tuple[int, ...], dtype: str = nl.float32) -> Tile:
        """The two banks take turns, so that one is filled while the other is read."""
        self._turn += 1
        bank = self._scratch.bank(self._turn % 2).view(dtype)
        return bank[0 : shape[0], 0 : math.prod(shape[1:])].reshape_dim(1, shape[1:])
