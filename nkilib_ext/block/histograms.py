"""How often each key occurs in a tile."""

import math

import nki.isa as nisa
import nki.language as nl

from ..chips import LANES
from ..primitives.core.tiles import ceil_div
from .checks import INTEGERS, check_output, check_switch, check_tile
from .one_hot import MAX_BINS, Digits, digit_values, identity_matrix, one_hot
from .operators import GPSIMD, VECTOR
from .relayout import relayout
from .scratch import BANK, Alloc, Scratch, Tile

PIECE = 512  # columns that are counted in float32, which keeps the counts small enough for a matmul to move exactly
_ONE_HOT_ELEMENTS = 2048  # a lane, for both digits together
_MOST_COLUMNS = 256  # of the bins
_COMPARISONS_IN_A_RELAYOUT = 5000  # a lane, which take as long as the way through HBM


def histogram(counts: Tile, keys: Tile, accumulate: bool = False, alloc: Alloc | None = None) -> None:
    """``counts[b]`` is the number of keys that equal b. A key that names no bin is left out.

        keys     2 0 2 | -1 9 2      into 4 bins
        counts   1 0 | 3 0

    Args:
        counts: int32 tile with one element for each bin, in row-major order: at most 16,384, and 4096 to a lane.
        keys: Tile of integers, of any width.
        accumulate: Add to what ``counts`` holds, which carries a histogram from tile to tile. Sums wrap at 32 bits.
        alloc: Source of scratch: at most 20 KiB a lane, and two copies of ``counts`` if that is in PSUM.

    Example:
        block.histogram(load_of_each_expert, experts, accumulate=not is_first)

    Cost: about ``sqrt(bins)`` Vector cycles a column of keys, and up to 3 us more unless ``counts`` is square. Bins
    of a slow shape are counted in a better one, and pass through ``nl.private_hbm``.
    """
    name = "block.histogram"
    check_counts(name, counts)
    check_tile(name, "keys", keys, INTEGERS)
    accumulate = check_switch(name, "accumulate", accumulate)
    scratch = Scratch(alloc)
    counter = _Counter(keys.shape, counts, scratch)
    found, more = scratch.tile(counter.shape, nl.int32), scratch.tile(counter.shape, nl.int32)
    for first in range(0, keys.shape[1], PIECE):
        counter.count(more if first else found, keys[:, first : min(first + PIECE, keys.shape[1])])
        if first:
            add_counts(found, more)
    if accumulate:
        relayout(more, counts, scratch)
        add_counts(found, more)
    relayout(counts, found, scratch)


def check_counts(name: str, counts: Tile) -> None:
    check_output(name, "counts", counts, (nl.int32,), widest=4096)
    assert counts.size <= MAX_BINS, f"{name}: counts may have at most {MAX_BINS} bins, got shape {counts.shape}"


def add_counts(dst: Tile, more: Tile) -> None:
    """GpSimd alone adds integers beyond 2^24 exactly."""
    nisa.tensor_tensor(dst=dst, data1=dst, data2=more, op=nl.add, engine=GPSIMD)


def histogram_shape(bins: int) -> tuple[int, int]:
    """The layout of the bins that is the quickest to count into. It may have a few to spare."""
    lanes = min(math.isqrt(bins - 1) + 1, LANES // 2)
    return lanes, ceil_div(bins, lanes)


class _Counter:
    """Counts a piece of a tile of keys.

    A matmul takes a group of columns at once, and so pairs the high digits of each column with the low digits of every
    other. Only a column's products with itself are counts, and those are picked out at the end.
    """

    def __init__(self, keys_shape: tuple[int, ...], counts: Tile, scratch: Scratch) -> None:
        bins, (high, low) = counts.size, counts.shape
        extra_comparisons = (high + low - sum(histogram_shape(bins))) * keys_shape[1]
        if low > _MOST_COLUMNS or extra_comparisons > _COMPARISONS_IN_A_RELAYOUT:
            high, low = histogram_shape(bins)
        self.shape = high, low
        self._group = group = min(LANES // high // 2 * 2, BANK // low, 8) or 1
        lanes, groups = keys_shape[0], ceil_div(min(keys_shape[1], PIECE), group)
        self._step = step = min(groups, _ONE_HOT_ELEMENTS // ((high + low) * group))
        self._digits = Digits((lanes, groups * group), bins, low, scratch)
        self._values = digit_values(lanes, max(high, low), group, scratch)
        # Two pairs, so that the Vector Engine fills one while the Tensor Engine reads the other.
        self._one_hots = [[scratch.tile((lanes, step, n, group), nl.float16) for n in self.shape] for _ in range(2)]
        self._identity = identity_matrix(high * group, nl.float32, scratch)
        self._products = scratch.tile((high * group, low * group))
        self._scratch = scratch

    def count(self, dst: Tile, keys: Tile) -> None:
        (high, low), group, digits = self.shape, self._group, self._digits
        groups = ceil_div(keys.shape[1], group)
        if keys.shape[1] % group:
            for each in (digits.high, digits.low):
                nisa.memset(dst=each[:, keys.shape[1] : groups * group], value=-1.0, engine=VECTOR)
        digits.split(keys)
        products = self._scratch.bank(0)[0 : high * group, 0 : low * group]
        for turn, first in enumerate(range(0, groups, self._step)):
            count = min(self._step, groups - first)
            highs, lows = (each[:, 0:count] for each in self._one_hots[turn % 2])
            one_hot(highs, digits.high[:, first * group : (first + count) * group], self._values)
            one_hot(lows, digits.low[:, first * group : (first + count) * group], self._values)
            for i in range(count):
                nisa.nc_matmul(dst=products, stationary=highs[:, i], moving=lows[:, i], accumulate=first + i > 0)
        nisa.tensor_copy(dst=self._products, src=products, engine=VECTOR)
        sums = self._scratch.bank(1)[0:high, 0:low]
        for j in range(group):
            picks, column = self._identity[:, j::group], self._products[:, j::group]
            nisa.nc_matmul(dst=sums, stationary=picks, moving=column, is_stationary_onezero=True, accumulate=j > 0)
        nisa.tensor_copy(dst=dst, src=sums, engine=VECTOR)
