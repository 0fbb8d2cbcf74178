"""The largest k of a few long rows, for nearly all data, with a check that says when it has failed.

1. A row is dealt round so many *buckets* that each should get less than one winner, and each gives its best eight.
2. One candidate of each lane is a *pivot*. The best pivot that has k candidates at or before it is the threshold.
3. The candidates that reach it are gathered in a shortlist, of somewhat more than k places, which is ranked.

The result is exact unless the shortlist overflows or stays short, or a bucket's eighth reaches it and so may hide a
ninth. Dealing spreads neighbours, and words break ties, so neither sorted nor constant nor masked rows do that.
"""

import math
from typing import NamedTuple

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ...primitives.core.copies import evict, fill
from ...primitives.core.scratch import with_scratch
from ...primitives.core.tensor_transposes import TensorTransposes
from ...primitives.core.tiles import ceil_div, spans, split
from ..checks import FLOATS
from ..operators import GPSIMD
from ..scratch import Tile
from ..transfers import dma
from .all_pairs import compare, on_every_lane, ranks_of, rows_at_once, store_by_rank
from .lane_search import EIGHT
from .transfers import interleaved_parts
from .words import Format, lift_worst, worst
from .workspace import Workspace, repeated
from .zeros import doubt_zeros

DEALT = 127  # lanes; a prime, so that large values with a period such as 128 still reach them all
_LONGEST = DEALT * 4096
_WINNERS_A_BUCKET = 0.7  # on average; then one bucket in a million has eight
_MOST_BUCKETS = 23  # in a lane, whose candidates must fit a bank of PSUM
_COUNTED = 2  # of each bucket, in choosing the threshold; those left out can only lengthen the shortlist, by about 7%
_BLOCKS_AT_ONCE = 4


class Sizes(NamedTuple):
    buckets: int  # in each lane; an odd number, for the same reason as the lanes
    columns: int  # of the shortlist, which has 128 lanes

    @classmethod
    def of(cls, k: int) -> "Sizes":
        buckets = min(math.ceil(k / (DEALT * _WINNERS_A_BUCKET)) | 1, _MOST_BUCKETS)
        # Neighbouring pivots are about two ranks apart for each bucket of a lane.
        return cls(buckets, ceil_div(math.ceil(1.07 * k) + 16 * buckets, LANES))


def can_shortlist(length: int, k: int) -> bool:
    return 4 * DEALT * Sizes.of(k).buckets <= length <= _LONGEST


def shortlisting_ns(rows: int, length: int, k: int) -> float:
    """Roughly, on Trn2."""
    buckets, columns = Sizes.of(k)
    listing = 2100 + 1000 * buckets + columns * (800 + 40 * buckets + 67 * columns)
    return 13500 + 600 * columns + rows * (listing + 3.5 * length / DEALT)


def shortlist_rows(values: Tile, indices: Tile, src: Tile, failed: Tile, signed: bool, work: Workspace) -> None:
    """The matrices are in HBM, and float32 holds every value. Sets the ``(1, 1)`` flag if any result may be wrong.

    ``signed`` says whether the sign of a zero matters.
    """
    k, form = values.shape[1], Format(src.dtype, descending=True)
    sizes = Sizes.of(k)
    for some in spans(src.shape[0], rows_at_once(sizes.columns)):
        with work.scope():
            words, empty = (
                work.tile((LANES, 2, some.stop - some.start, sizes.columns)),
                work.tile((LANES, some.stop - some.start)),
            )
            with work.scope():
                candidates = _candidates(src[some], sizes.buckets, form, failed if signed else None, work)
                _list(words, empty, candidates, _thresholds(candidates, k, work), k, failed, work)
            ranks = ranks_of(words, work)  # an empty place has words of 0, which come before any other
            work.pair(ranks, nl.subtract, repeated(empty, 2, sizes.columns), out=ranks)
            store_by_rank(values[some], indices[some], words, ranks, form, work)


def _candidates(src: Tile, buckets: int, form: Format, failed: Tile | None, work: Workspace) -> Tile:
    """``(lanes, 3, rows, 8 * buckets)``: two words, and room for a third. The best of every bucket come first."""
    rows, dtype = src.shape[0], src.dtype if src.dtype in FLOATS else nl.float32
    shape = (DEALT, rows, EIGHT * buckets)
    candidates = work.tile((DEALT, 3, *shape[1:]))
    firsts = work.iota((DEALT, rows * EIGHT, buckets), (1, 0, DEALT)).reshape(shape)
    best, places = work.tile(shape, dtype), work.tile(shape, nl.uint16)
    for row in range(rows):
        with work.scope():
            dealt = _deal(src[row], buckets, dtype, work)
            for bucket in range(buckets):
                nisa.max8(dst=best[:, row, bucket::buckets], src=dealt[:, :, bucket])
            for bucket in range(buckets):
                eight = best[:, row, bucket::buckets]
                nisa.nc_find_index8(dst=places[:, row, bucket::buckets], data=dealt[:, :, bucket], vals=eight)
            if failed is not None:
                doubt_zeros(failed, dealt.flatten_dims(1, 3), best[:, row], work)
    numbers = work.fused(places, nl.multiply, float(DEALT * buckets), nl.add, firsts, out=nl.uint32)
    form.encode([candidates[:, 0], candidates[:, 1]], best, numbers, work)
    return candidates


def _deal(row: Tile, buckets: int, dtype: str, work: Workspace) -> Tile:
    """Element i goes to bucket ``i % (127 * buckets)``, without NaN. Returns ``(lanes, pages, buckets, turns)``.

    A *turn* gives each bucket one element. It is loaded into one lane, and a page of turns is then transposed.
    """
    width = DEALT * buckets
    pages = ceil_div(row.size, LANES * width)
    turns = max(EIGHT, ceil_div(row.size, pages * width))
    loaded, dealt = work.tile((turns, pages, width), dtype), work.tile((DEALT, pages * buckets, turns), dtype)
    whole = row.size // (turns * width)
    for some in spans(whole, ceil_div(_BLOCKS_AT_ONCE, buckets)):
        in_hbm = row[some.start * turns * width : some.stop * turns * width].reshape_dim(0, (-1, turns, width))
        dma(loaded[:, some], in_hbm.permute((1, 0, 2)))
    if whole < pages:
        fill(loaded[:, whole:], worst(row.dtype, descending=True), GPSIMD)
        for on_chip, in_hbm in interleaved_parts(
            loaded[:, whole : whole + 1], row[whole * turns * width :].expand_dim(0)
        ):
            dma(on_chip, in_hbm)
    blocks = split(loaded.flatten_dims(1, 2), DEALT)
    transposes = with_scratch(work.alloc, lambda scratch: TensorTransposes(dtype, scratch))
    for some in spans(pages * buckets, max(_BLOCKS_AT_ONCE, ceil_div(pages * buckets, 2))):
        transposes.transpose(dealt[:, some], blocks[:, some])
        if row.dtype in FLOATS:
            lift_worst(dealt[:, some], dealt[:, some], -math.inf, work)
    return dealt.reshape_dim(1, (pages, buckets))


def _thresholds(candidates: Tile, k: int, work: Workspace) -> Tile:
    """The words of each row's threshold, on every lane, as ``(lanes, 2, rows)``."""
    rows, buckets = candidates.shape[2], candidates.shape[3] // EIGHT
    pivots, thresholds = _pivots(candidates[:, 0:2, :, 0:buckets], work), work.tile((DEALT, 2, rows))
    ones = work.full((DEALT, DEALT), 1.0, nl.bfloat16)
    for row in range(rows):
        with work.scope():
            everyone = on_every_lane(pivots[:, :, row : row + 1], DEALT, work)
            counts = work.next_bank()[0:DEALT, 0:DEALT]
            for column in range(_COUNTED * buckets):
                flags = work.tile((DEALT, DEALT), nl.bfloat16)
                compare(flags, everyone, nl.greater_equal, candidates[:, 0:2, row, column], work)
                nisa.nc_matmul(dst=counts, stationary=ones, moving=flags, accumulate=column > 0)
            excess = work.scalar(counts, nl.subtract, float(k), out=nl.int16).view(nl.uint16)  # a lack becomes huge
            least = work.reduce(excess, nl.minimum)
            for word in range(2):
                work.dot(excess, nl.equal, least, everyone[word], out=thresholds[:, word, row : row + 1])
    return thresholds


def _pivots(firsts: Tile, work: Workspace) -> Tile:
    """Each lane offers the best of another of its buckets, so that even in a sorted row the pivots are well spread."""
    _, _, rows, buckets = firsts.shape
    if buckets == 1:
        return firsts[:, :, :, 0]
    turns = work.iota((DEALT, buckets), (1, 1))
    is_offered = work.fused(work.quotients(turns, buckets), nl.multiply, float(buckets), nl.equal, turns)
    return work.reduce(work.pair(firsts, nl.multiply, repeated(repeated(is_offered, 1, rows), 1, 2)), nl.add)


def _list(words: Tile, empty: Tile, candidates: Tile, thresholds: Tile, k: int, failed: Tile, work: Workspace) -> None:
    """Write the shortlists, and how many places of each stay empty. Places count from 1."""
    _, _, rows, count = candidates.shape
    usable, room = count // EIGHT * (EIGHT - 1), LANES * words.shape[3]
    flags, counts = work.tile((DEALT, rows, count), nl.bfloat16), work.tile((DEALT, rows), nl.bfloat16)
    for row in range(rows):
        many = [candidates[:, word, row] for word in range(2)]
        compare(flags[:, row], many, nl.less_equal, thresholds[:, :, row], work, counts[:, row : row + 1])

    ones, earlier = work.full((DEALT, LANES), 1.0, nl.bfloat16), work.tile((DEALT, DEALT), nl.bfloat16)
    nisa.affine_select(earlier, [[1, DEALT]], -1, ones[:, 0:DEALT], 0.0, nl.greater_equal, offset=-1)
    before, sums = work.next_bank()[0:DEALT, 0:rows], work.next_bank()[:, 0 : rows + rows * (count - usable)]
    nisa.nc_matmul(dst=before, stationary=earlier, moving=counts, accumulate=False)
    nisa.nc_matmul(dst=sums[:, 0:rows], stationary=ones, moving=counts, accumulate=False)
    nisa.nc_matmul(dst=sums[:, rows:], stationary=ones, moving=flags[:, :, usable:], accumulate=False)
    starts, ends, totals = work.copy(before), work.pair(before, nl.add, counts), work.tile(sums.shape)
    evict(totals, sums)

    places = work.tile(flags.shape)
    for row in range(rows):
        work.running_sums(flags[:, row], starts[:, row : row + 1], out=places[:, row])
    work.pair(places, nl.multiply, flags, out=candidates[:, 2])
    _gather(words, candidates[:, :, :, 0:usable], starts, ends, work)

    listed, eighths, faults = totals[0:1, 0:rows], totals[0:1, rows:], work.tile((1, 3))
    for i, (numbers, op, bound) in enumerate(
        [(listed, nl.less, k), (listed, nl.greater, room), (eighths, nl.greater, 0)]
    ):
        nisa.tensor_scalar_reduce(work.tile(numbers.shape), numbers, op, float(bound), nl.maximum, faults[:, i : i + 1])
    work.pair(failed, nl.maximum, work.reduce(faults, nl.maximum), out=failed)
    work.scalar(totals[:, 0:rows], nl.multiply, -1.0, nl.add, float(room), out=empty)


def _gather(words: Tile, candidates: Tile, starts: Tile, ends: Tile, work: Workspace) -> None:
    """A matmul brings each place of a shortlist all the candidates of the lane that fills it, and it picks its own."""
    (_, _, rows, columns), count = words.shape, candidates.shape[3]
    along = work.iota((DEALT, LANES * columns), (0, 1), 1)
    down = work.iota((LANES, columns), (1, LANES), 1)
    for row in range(rows):
        with work.scope():
            is_later = work.scalar(along, nl.greater, starts[:, row : row + 1])
            fills = split(
                work.fused(along, nl.less_equal, ends[:, row : row + 1], nl.multiply, is_later, out=is_later), LANES
            )
            for some in spans(columns, _BLOCKS_AT_ONCE):
                with work.scope():
                    brought = work.tile((LANES, 3, some.stop - some.start, count))
                    for column in range(some.start, some.stop):
                        bank = split(work.next_bank()[:, 0 : 3 * count], count)
                        nisa.nc_matmul(
                            bank, fills[:, column], candidates[:, :, row], is_stationary_onezero=True, accumulate=False
                        )
                        evict(brought[:, :, column - some.start], bank)
                    is_own = work.pair(brought[:, 2], nl.equal, repeated(down[:, some], 2, count))
                    picked = work.pair(brought[:, 0:2], nl.multiply, repeated(is_own, 1, 2))
                    work.reduce(picked, nl.add, out=words[:, :, row, some])
