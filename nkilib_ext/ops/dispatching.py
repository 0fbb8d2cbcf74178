"""The first half of a mixture-of-experts layer: sending each token's row to its experts."""

from collections.abc import Iterator
from itertools import islice, pairwise

import nki
import nki.isa as nisa
import nki.language as nl

from .. import block
from ..block.checks import ANY_DTYPE, INTEGERS, check_range
from ..block.histograms import PIECE, add_counts
from ..block.operators import VECTOR
from ..block.ranks import ranking_shape, ranking_width
from ..block.scratch import Scratch, Tile
from ..block.transfers import dma
from ..chips import LANES
from ..primitives.core.tiles import ceil_div, spans
from .cores import core_count, exchange, meet, share, shares, this_core
from .indices import EXACT_IN_FLOAT32, load_indices, replace_outside, scatter_rows
from .rows import RowTile, ahead, cut, cuts_for, pieces, row_tiles, strips
from .tensors import MAX_ELEMENTS, check_tensor, output, private, reshaped

MAX_EXPERTS = 1024
_WIDEST = 2048  # elements of a lane
_RANKED_TOGETHER = 4096  # choices
_MOST_COMPARISONS = 10000  # a lane, which take as long as a counting sort takes to start


@nki.jit
def moe_dispatch(x: Tile, experts: Tile, expert_count: int) -> tuple[Tile, Tile, Tile]:
    """A copy of each token's row for every expert that it chose, grouped by expert.

    Expert e gets ``rows[offsets[e] : offsets[e + 1]]``, in the order of the tokens, and ``rows[slots[t, j]]`` is
    ``x[t]``, bit for bit. A token that names an expert twice gets two rows. An id that names no expert, such as -1 for
    padding, sorts after them all: its slot is ``offsets[-1]`` or more.

    Args:
        x: ``(tokens, hidden)``, of any dtype.
        experts: ``(tokens, k)`` integers, with k up to 1024.
        expert_count: 1 to 1024.

    Returns:
        ``rows``, of shape ``(tokens * k, hidden)``; ``offsets``, of shape ``(expert_count + 1,)``; and ``slots``, with
        the shape of ``experts``. The last two are int32.

    Example:
        rows, offsets, slots = ops.moe_dispatch(x, experts, 256)

    Cost: reading ``x`` and writing ``rows``, but at least 0.7 us for each 128 rows. Before that come a histogram of the
    choices and the ranks of the first few thousand; the others are ranked while rows move.
    """
    name = "ops.moe_dispatch"
    check_matrix(name, "x", x, ANY_DTYPE)
    check_choices(name, "experts", experts)
    (tokens, hidden), k = x.shape, experts.shape[1]
    assert experts.shape[0] == tokens, f"{name}: experts must have x's {tokens} rows, got shape {experts.shape}"
    expert_count = check_range(name, "expert_count", expert_count, 1, MAX_EXPERTS)
    assert x.size * k <= MAX_ELEMENTS, (
        f"{name}: rows may have at most {MAX_ELEMENTS} elements, got {tokens * k} rows of {hidden}"
    )
    rows, slots = output((tokens * k, hidden), x.dtype), output((tokens, k), nl.int32)
    offsets = output((expert_count + 1,), nl.int32)

    # This is a stable sort, with one more key for all that is no expert.
    choices, own = reshaped(experts, (experts.size,)), share(tokens)
    cuts = cuts_for(own, x)
    x, cut_rows = cut(x, cuts), cut(rows, cuts)
    tiles = row_tiles(own, min(_WIDEST // hidden, _RANKED_TOGETHER // (2 * LANES * k)), cuts)
    is_few = choices.size * ceil_div(len(shares(tokens)[0]) * k, LANES) <= _MOST_COMPARISONS
    batches = [tiles] if is_few and tiles else _batches(tiles, k)
    runs = [range(batch[0].rows.start * k, batch[-1].rows.stop * k) for batch in batches]
    if is_few:
        ranked = iter([_ranked_by_pairs(offsets, choices, span) for span in runs])
    else:
        next_slots = _first_slots(offsets, choices, range(own.start * k, own.stop * k))
        key_tiles = ahead((_keys(choices, span, ranking_width(len(span)), expert_count) for span in runs), 1)
        ranked = _ranked(key_tiles, next_slots)
    sources = ahead(_loaded(x, tiles), 6)
    kept = private(choices.shape, nl.int32)  # Trn1's cores both write all the slots, so neither may read those back
    for batch, span, ranks in zip(batches, runs, ahead(ranked, 1), strict=True):
        for each in (kept, slots.reshape(choices.shape)):
            block.store(each[span.start : span.stop], ranks)
        for tile, targets in [(tile, tile.indices(kept, k)) for tile in batch]:
            tile.follow_cuts(targets)
            for strip, source in islice(sources, len(strips(range(x.shape[1]), _WIDEST))):
                for choice in range(tile.depth * k):
                    scatter_rows(cut_rows[:, strip], source[:, choice // k], targets, choice)
    meet(rows, offsets, slots)
    return rows, offsets, slots


def _batches(tiles: list[RowTile], k: int) -> list[list[RowTile]]:
    """Each is ranked while the rows of the one before it move. Nothing hides the first, so that one is smaller."""
    together = max(1, _RANKED_TOGETHER // (len(tiles[0].rows) * k)) if tiles else 1
    firsts = [0, *range((together + 1) // 2, len(tiles), together), len(tiles)]
    return [tiles[first:end] for first, end in pairwise(firsts) if first < end]


def _ranked_by_pairs(offsets: Tile, choices: Tile, own: range) -> Tile:
    """The slots of a few choices, and the offsets too. Each is the number of choices that sort before some number."""
    scratch, count, last_key = Scratch(), choices.size, float(offsets.size - 1)

    def in_order(ids: Tile, first: int, step: int) -> Tile:
        """Numbers that rise with the key, and then with the place."""
        numbers, places = scratch.tile(ids.shape), scratch.tile(ids.shape)
        nisa.iota(dst=places, pattern=[[1, ids.shape[1]]], offset=first, channel_multiplier=step)
        words = ids.view(nl.uint32)
        nisa.tensor_scalar(numbers, words, nl.minimum, last_key, op1=nl.multiply, operand1=float(count), engine=VECTOR)
        nisa.tensor_tensor(numbers, numbers, places, nl.add, engine=VECTOR)
        return numbers

    def counts_before(numbers: Tile) -> Tile:
        """The Scalar Engine takes half of the columns. It sums signs, which are 1 before a number and else -1."""
        columns, half = spans(numbers.shape[1], 1), ceil_div(numbers.shape[1], 2)
        between, totals = scratch.tile(numbers.shape), [scratch.tile((LANES, 1)) for _ in columns]
        nisa.tensor_scalar(between, numbers, nl.subtract, 0.5, engine=VECTOR)
        for column, total in zip(columns, totals, strict=True):
            unused = scratch.tile(everyone.shape, nl.bfloat16)
            if column.start < half:
                nisa.tensor_scalar_reduce(unused, everyone, nl.less, between[:, column], nl.add, total)
            else:
                nisa.activation_reduce(unused, nl.sign, everyone, nl.add, total, bias=between[:, column], scale=-1.0)
        counts = scratch.tile(numbers.shape, nl.int32)
        for column, total in zip(columns, totals, strict=True):
            scale, shift = (1.0, 0.0) if column.start < half else (0.5, count / 2)
            nisa.tensor_scalar(counts[:, column], total, nl.multiply, scale, op1=nl.add, operand1=shift, engine=VECTOR)
        return counts

    everyone = in_order(load_indices(choices.expand_dim(0).broadcast(0, LANES), (LANES, count)), 0, 0)
    width = ceil_div(len(own), LANES)
    slots = counts_before(in_order(load_indices(choices[own.start : own.stop], (LANES, width)), own.start, width))
    if this_core() == 0:
        firsts = scratch.tile((LANES, ceil_div(offsets.size, LANES)))
        nisa.iota(dst=firsts, pattern=[[count, firsts.shape[1]]], channel_multiplier=count * firsts.shape[1])
        block.store(offsets, counts_before(firsts))
    return slots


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


def _loaded(x: Tile, tiles: list[RowTile]) -> Iterator[tuple[slice, Tile]]:
    for tile in tiles:
        for strip in strips(range(x.shape[1]), _WIDEST):
            source = Scratch().tile((tile.lanes, tile.depth, strip.stop - strip.start), x.dtype)
            for on_chip, in_hbm in tile.parts(source, x[:, strip]):
                dma(on_chip, in_hbm)
            yield strip, source


def check_matrix(name: str, role: str, tensor: Tile, dtypes: tuple[str, ...]) -> None:
    check_tensor(name, role, tensor, dtypes)
    assert len(tensor.shape) == 2, f"{name}: {role} must have two axes, got shape {tensor.shape}"


def check_choices(name: str, role: str, tensor: Tile) -> None:
    check_matrix(name, role, tensor, INTEGERS)
    assert tensor.shape[1] <= MAX_EXPERTS, (
        f"{name}: a token may choose at most {MAX_EXPERTS} experts, got {role} of shape {tensor.shape}"
    )
