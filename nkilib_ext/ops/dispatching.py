"""The first half of a mixture-of-experts layer: sending each token's row to its experts."""

from collections.abc import Iterator
from itertools import islice

import nki
import nki.language as nl

from ..block.checks import ANY_DTYPE, INTEGERS, check_range
from ..block.scratch import Scratch, Tile
from ..block.transfers import ahead, dma
from ..chips import LANES
from .cores import meet, share
from .indices import scatter_rows
from .rows import RowTile, cut, cuts_for, row_tiles, strips
from .slots import RANKED_TOGETHER, slots_of_tiles
from .tensors import check_matrix, check_result, output, reshaped

MAX_EXPERTS = 1024
_WIDEST = 2048  # elements of a lane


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

    Cost: reading ``x`` and writing ``rows``, but at least 0.7 us for each 128 rows. Before that come the slots of the
    first few thousand choices, in 3 to 20 us; the others are ranked while rows move. Scratch: under 128 KiB a lane, and
    4 bytes of HBM a choice.
    """
    name = "ops.moe_dispatch"
    check_matrix(name, "x", x, ANY_DTYPE)
    check_choices(name, "experts", experts)
    (tokens, hidden), k = x.shape, experts.shape[1]
    assert experts.shape[0] == tokens, f"{name}: experts must have x's {tokens} rows, got shape {experts.shape}"
    expert_count = check_range(name, "expert_count", expert_count, 1, MAX_EXPERTS)
    check_result(name, "rows", tokens * k, hidden)
    rows, slots = output((tokens * k, hidden), x.dtype), output((tokens, k), nl.int32)
    offsets = output((expert_count + 1,), nl.int32)

    choices, own = reshaped(experts, (experts.size,)), share(tokens)
    cuts = cuts_for(own, x)
    x, cut_rows = cut(x, cuts), cut(rows, cuts)
    tiles = row_tiles(own, min(_WIDEST // hidden, RANKED_TOGETHER // (2 * LANES * k)), cuts)
    all_targets = slots_of_tiles(slots.reshape(choices.shape), offsets, choices, tiles, k)
    sources = ahead(_loaded(x, tiles), 6)
    for tile, targets in zip(tiles, all_targets, strict=True):
        tile.follow_cuts(targets)
        for strip, source in islice(sources, len(strips(range(x.shape[1]), _WIDEST))):
            for choice in range(tile.depth * k):
                scatter_rows(cut_rows[:, strip], source[:, choice // k], targets, choice)
    meet(rows, offsets, slots)
    return rows, offsets, slots


def _loaded(x: Tile, tiles: list[RowTile]) -> Iterator[tuple[slice, Tile]]:
    for tile in tiles:
        for strip in strips(range(x.shape[1]), _WIDEST):
            source = Scratch().tile((tile.lanes, tile.depth, strip.stop - strip.start), x.dtype)
            for on_chip, in_hbm in tile.parts(source, x[:, strip]):
                dma(on_chip, in_hbm)
            yield strip, source


def check_choices(name: str, role: str, tensor: Tile) -> None:
    check_matrix(name, role, tensor, INTEGERS)
    assert tensor.shape[1] <= MAX_EXPERTS, (
        f"{name}: a token may choose at most {MAX_EXPERTS} experts, got {role} of shape {tensor.shape}"
    )
