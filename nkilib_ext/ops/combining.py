"""The second half of a mixture-of-experts layer: bringing the experts' rows back to their tokens."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import nki
import nki.isa as nisa
import nki.language as nl

from ..block.checks import FLOATS, check_same_shape
from ..block.operators import GPSIMD, VECTOR
from ..block.scratch import Scratch, Tile
from ..block.transfers import ahead, dma
from ..chips import LANES
from ..primitives.core.dtypes import size_of
from ..primitives.core.tiles import ceil_div
from .cores import meet, share
from .dispatching import check_choices
from .indices import SKIP, gather_rows, load_padded, replace_outside
from .rows import RowTile, cut, cuts_for, row_tiles, strips
from .tensors import check_matrix, check_result, check_tensor, output, reshaped

_WIDEST = 2048  # columns of a strip
_CHOICES_A_LANE = 512  # whose slots and weights are loaded together


@nki.jit
def moe_combine(rows: Tile, slots: Tile, weights: Tile) -> Tile:
    """``y[t]`` is the sum over j of ``weights[t, j] * rows[slots[t, j]]``, taken in float32 and rounded once.

    A weight of 0 adds nothing, even if its row holds NaN. Nor does a slot that names no row, whatever its weight. The
    rows of ``moe_dispatch`` for ids that name no expert are rows all the same, so give those a weight of 0. A product
    below 2^-126 may count as 0.

    Args:
        rows: ``(any, hidden)`` floats: what the experts made of the rows of ``moe_dispatch``.
        slots: ``(tokens, k)`` integers, with k up to 1024.
        weights: Floats, with the shape of ``slots``.

    Returns:
        ``(tokens, hidden)``, with the dtype of ``rows``.

    Example:
        y = ops.moe_combine(expert_outputs, slots, router_weights)

    Cost: reading the rows, or about one Vector cycle for each 128 of their elements if that is more, and at least 0.7
    us for each 128 rows. As in ``take``, a few tokens are slow if ``hidden`` is odd. Scratch: under 128 KiB a lane.
    """
    name = "ops.moe_combine"
    check_matrix(name, "rows", rows, FLOATS)
    check_choices(name, "slots", slots)
    check_tensor(name, "weights", weights, FLOATS)
    check_same_shape(name, "weights", weights, "slots", slots)
    (tokens, k), hidden = slots.shape, rows.shape[1]
    check_result(name, "the result", tokens, hidden)
    y = output((tokens, hidden), rows.dtype)
    terms = ahead(_terms(y, rows, reshaped(slots, (slots.size,)), reshaped(weights, (slots.size,)), k), 8)
    for in_hbm, total in ahead(_sums(terms, k), 1):
        dma(in_hbm, total)
    meet(y)
    return y


class _Term(NamedTuple):
    """One choice of up to 128 tokens, for a strip of columns."""

    target: Tile  # those tokens' part of the result
    rows: Tile
    weights: Tile


def _terms(y: Tile, rows: Tile, slots: Tile, weights: Tile, k: int) -> Iterator[_Term]:
    scratch, own, row_count = Scratch(), share(y.shape[0]), rows.shape[0]
    cuts = cuts_for(own, rows)
    y, rows, tiles = cut(y, cuts), cut(rows, cuts), row_tiles(own, _CHOICES_A_LANE // k, cuts)
    columns = strips(range(rows.shape[1]), _WIDEST)
    # The Scalar Engine has time to spare for clearing tiles, and is quickest with whole words.
    zeros = scratch.full((LANES, ceil_div(columns[0].stop * size_of(rows.dtype), 4)), 0.0)
    choices = ahead((_choices(tile, slots, weights, k, row_count) for tile in tiles), 1)
    for tile, (sources, factors) in zip(tiles, choices, strict=True):
        for i, strip, j in product(range(tile.depth), columns, range(k)):
            target, choice = y[tile.span.start + i : tile.span.stop : tile.depth, strip], i * k + j
            cleared = scratch.tile((tile.lanes, zeros.shape[1]))
            nisa.activation(dst=cleared, op=nl.copy, data=zeros[0 : tile.lanes])
            gathered = cleared.view(rows.dtype)[:, 0 : target.shape[1]]
            gather_rows(gathered, rows[:, strip], sources, choice)
            yield _Term(target, gathered[0 : target.shape[0]], factors[0 : target.shape[0], choice : choice + 1])


def _choices(tile: RowTile, slots: Tile, weights: Tile, k: int, row_count: int) -> tuple[Tile, Tile]:
    """A tile's slots and weights. A term that adds nothing gets no row, which leaves zeros, and a weight of 0."""
    scratch, sources = Scratch(), tile.indices(slots, k)
    factors, is_void = scratch.tile(sources.shape), scratch.tile(sources.shape, nl.uint16)
    load_padded(factors, tile.entries(weights, k), 0)
    replace_outside(sources, row_count)
    tile.follow_cuts(sources)
    nisa.tensor_scalar(is_void, factors, nl.equal, 0.0, engine=VECTOR)
    nisa.scalar_tensor_tensor(is_void, sources, nl.less, 0.0, nl.add, is_void)
    nisa.tensor_copy_predicated(dst=sources, src=SKIP, predicate=is_void)
    nisa.tensor_copy_predicated(dst=factors, src=0.0, predicate=is_void)
    return sources, factors


def _sums(terms: Iterator[_Term], k: int) -> Iterator[tuple[Tile, Tile]]:
    """Each target with the sum of its k terms. The Vector Engine sets the pace, so others take the first two."""
    scratch = Scratch()
    for turn, (target, rows, weights) in enumerate(terms):
        if turn % k == 0:
            total, result = scratch.tile(rows.shape), scratch.tile(rows.shape, target.dtype)
        dst = result if turn % k == k - 1 else total
        if turn % k == 0:
            nisa.activation(dst=dst, op=nl.copy, data=rows, scale=weights)
        elif turn % k == 1 and k > 4:
            second = scratch.tile(rows.shape)
            nisa.activation(dst=second, op=nl.copy, data=rows, scale=weights)
            nisa.tensor_tensor(dst, total, second, nl.add, engine=GPSIMD)
        else:
            nisa.scalar_tensor_tensor(dst, rows, nl.multiply, weights, nl.add, total)
        if dst is result:
            yield target, result
