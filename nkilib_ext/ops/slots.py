"""Where each of a token's choices goes: its place in a stable sort by expert. Ids that name no expert come last.

Both ways store the offsets and the slots, and give the slots of one tile of tokens after another, for a DMA to follow.
They issue their first loads at once, so that those do not wait behind the tokens' rows.
"""

from collections.abc import Iterator
from itertools import pairwise

import nki.isa as nisa
import nki.language as nl

from .. import block
from ..block.histograms import PIECE, add_counts
from ..block.operators import VECTOR
from ..block.ranks import ranking_shape, ranking_width
from ..block.scratch import Scratch, Tile, private
from ..block.transfers import ahead
from ..chips import LANES
from ..primitives.core.tiles import ceil_div, spans
from .cores import core_count, exchange, this_core
from .indices import EXACT_IN_FLOAT32, load_indices, replace_outside
from .rows import RowTile, pieces

RANKED_TOGETHER = 4096  # choices
_MOST_COMPARED = 1600  # choices; for more, a counting sort is quicker than comparing all pairs


def slots_of_tiles(slots: Tile, offsets: Tile, choices: Tile, tiles: list[RowTile], k: int) -> Iterator[Tile]:
    """``slots`` and ``choices`` are flat, and the tiles are this core's. Run the iterator to its end."""
    return (_by_pairs if choices.size <= _MOST_COMPARED else _by_counting)(slots, offsets, choices, tiles, k)


def _by_counting(slots: Tile, offsets: Tile, choices: Tile, tiles: list[RowTile], k: int) -> Iterator[Tile]:
    batches, expert_count = _batches(tiles, k), offsets.size - 1
    runs = [range(batch[0].rows.start * k, batch[-1].rows.stop * k) for batch in batches]
    key_tiles = ahead((_keys(choices, run, ranking_width(len(run)), expert_count) for run in runs), 1)
    next_slots = _first_slots(offsets, choices, range(runs[0].start, runs[-1].stop) if runs else range(0))

    def in_turn() -> Iterator[Tile]:
        for batch, run, ranks in zip(batches, runs, ahead(_ranked(key_tiles, next_slots), 1), strict=True):
            yield from _for_tiles(slots, ranks, run, batch, k)

    return in_turn()


def _for_tiles(slots: Tile, ranks: Tile, run: range, tiles: list[RowTile], k: int) -> list[Tile]:
    """Store a run of the slots, and load them again as its tiles need them."""
    kept = private((len(run),), nl.int32)  # Trn1's cores both write all the slots, so neither may read those back
    for each in (kept, slots[run.start : run.stop]):
        block.store(each, ranks)
    first = tiles[0].rows.start
    return [
        RowTile(range(each.rows.start - first, each.rows.stop - first), each.cuts).indices(kept, k) for each in tiles
    ]


def _batches(tiles: list[RowTile], k: int) -> list[list[RowTile]]:
    """Each is ranked while the rows of the one before it move. Nothing hides the first, so that one is smaller."""
    together = max(1, RANKED_TOGETHER // (len(tiles[0].rows) * k)) if tiles else 1
    firsts = [0, *range((together + 1) // 2, len(tiles), together), len(tiles)]
    return [tiles[first:end] for first, end in pairwise(firsts) if first < end]


def _by_pairs(slots: Tile, offsets: Tile, choices: Tile, tiles: list[RowTile], k: int) -> Iterator[Tile]:
    """A slot or an offset is the number of choices before it."""
    scratch, count, last_key = Scratch(), choices.size, float(offsets.size - 1)

    def in_order(ids: Tile, first: int, step: int) -> Tile:
        """Numbers that rise with the key, and then with the place."""
        numbers, places = scratch.tile(ids.shape), scratch.tile(ids.shape)
        nisa.iota(dst=places, pattern=[[1, ids.shape[1]]], offset=first, channel_multiplier=step)
        words = ids.view(nl.uint32)
        nisa.tensor_scalar(numbers, words, nl.minimum, last_key, op1=nl.multiply, operand1=float(count), engine=VECTOR)
        nisa.tensor_tensor(numbers, numbers, places, nl.add, engine=VECTOR)
        return numbers

    def own_numbers(run: range, shape: tuple[int, int]) -> Tile:
        return in_order(load_indices(choices[run.start : run.stop], shape), run.start, shape[1])

    runs = [range(tile.rows.start * k, tile.rows.stop * k) for tile in tiles]
    shapes = [(t.lanes, t.depth * k) if t.cuts == 1 else (LANES, ceil_div(len(t.rows) * k, LANES)) for t in tiles]
    own = list(map(own_numbers, runs, shapes))
    everyone = in_order(load_indices(choices.expand_dim(0).broadcast(0, LANES), (LANES, count)), 0, 0)

    def in_turn() -> Iterator[Tile]:
        for tile, run, numbers in zip(tiles, runs, own, strict=True):
            ranks = _counts_below(numbers, everyone, len(run))
            if tile.cuts == 1:
                block.store(slots[run.start : run.stop], ranks)
            yield ranks if tile.cuts == 1 else _for_tiles(slots, ranks, run, [tile], k)[0]
        if this_core() == 0:
            firsts = scratch.tile((LANES, ceil_div(offsets.size, LANES)))
            nisa.iota(dst=firsts, pattern=[[count, firsts.shape[1]]], channel_multiplier=count * firsts.shape[1])
            block.store(offsets, _counts_below(firsts, everyone, offsets.size))

    return in_turn()


def _counts_below(numbers: Tile, everyone: Tile, used: int) -> Tile:
    """How many in its lane of ``everyone`` lie below each of the first few whole numbers. For the others, all do.

    So a DMA skips those, as the row after the last. The Scalar Engine takes every other column, by summing signs.
    """
    scratch, (lanes, width), count = Scratch(), numbers.shape, everyone.shape[1]
    between, counts = scratch.tile(numbers.shape), scratch.tile(numbers.shape, nl.int32)
    nisa.tensor_scalar(between, numbers, nl.subtract, 0.5, engine=VECTOR)
    if used < numbers.size:
        nisa.affine_select(between, [[-1, width]], -width, between, EXACT_IN_FLOAT32, nl.greater_equal, offset=used - 1)
    for column in spans(width, 1):
        unused, total = scratch.tile((lanes, count), nl.bfloat16), scratch.tile((lanes, 1))
        if column.start % 2:
            nisa.activation_reduce(unused, nl.sign, everyone[0:lanes], nl.add, total, between[:, column], -1.0)
            nisa.activation(counts[:, column], nl.relu, total, bias=scratch.full((lanes, 1), count / 2), scale=0.5)
        else:
            nisa.tensor_scalar_reduce(unused, everyone[0:lanes], nl.less, between[:, column], nl.add, total)
            nisa.tensor_copy(dst=counts[:, column], src=total, engine=VECTOR)
    return counts


def _ranked(key_tiles: Iterator[Tile], next_slots: Tile) -> Iterator[Tile]:
    for keys in key_tiles:
        block.rank_by_key(keys, next_slots, keys)
        yield keys


def _keys(choices: Tile, span: range, width: int, expert_count: int) -> Tile:
    """A tile of the choices, with ``expert_count`` for each that is no expert, and -1 after the last."""
    keys = load_indices(choices[span.start : span.stop], (ceil_div(len(span), width), width))
    replace_outside(keys, expert_count, expert_count)
    if len(span) < keys.size:
        nisa.affine_select(keys, [[-1, width]], -width, keys, -1, nl.greater_equal, offset=len(span) - 1)
    return keys


def _first_slots(offsets: Tile, choices: Tile, own: range) -> Tile:
    """Store the offsets. Returns for each key the slot of this core's first choice of it."""
    scratch, shape = Scratch(), ranking_shape(offsets.size)
    counts, starts = scratch.full(shape, 0, nl.int32), scratch.tile(shape, nl.int32)
    for turn, span in enumerate(pieces(own, LANES * PIECE)):
        keys = _keys(choices, span, ceil_div(len(span), LANES), offsets.size - 1)
        block.histogram(counts, keys, accumulate=turn > 0)
    if core_count() == 2:
        theirs = exchange(counts)
        add_counts(counts, theirs)
    sums = scratch.tile(shape, nl.float32 if choices.size <= EXACT_IN_FLOAT32 else nl.int32)  # floats scan faster
    nisa.tensor_copy(dst=sums, src=counts, engine=VECTOR)
    block.scan(sums, sums, nl.add, exclusive=True)
    nisa.tensor_copy(dst=starts, src=sums, engine=VECTOR)
    if this_core() == 0:
        block.store(offsets, starts)
    else:
        add_counts(starts, theirs)
    return starts
