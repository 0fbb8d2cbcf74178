"""A mixture-of-experts dispatch: a copy of each token's row for every expert that it chose, grouped by expert.

It is a counting sort. The first pass gives each choice its rank among the choices of the same expert. The second adds
where that expert starts, and sends the rows there.
"""

import numpy as np

from nkilib_ext import broadcast, exclusive_scan, nisa, nki, nl

from .arguments import check_count, check_matrix
from .checking import Array, check, normal
from .lookups import looked_up, one_hot, pick
from .tiling import (
    TILE_ROWS,
    Loads,
    Tile,
    along_rows,
    blocks,
    output,
    own_row_tiles,
    padded_for_dma,
    pieces,
    prefetch,
    tile,
)
from .totals import fold_rows

_MOST_EXPERTS = 128
_MOST_CHOICES = 2**24  # they are counted in float32
_CHOICES_A_LANE = 32  # so that bfloat16 holds a lane's tallies exactly
_ROW_PIECE = 4096  # columns in one DMA


@nki.jit
def moe_dispatch(x: Tile, experts: Tile, expert_count: int) -> tuple[Tile, Tile, Tile]:
    """x is ``(tokens, hidden)``, and experts ``(tokens, k)`` int32. Returns ``rows``, ``offsets`` and ``slots``.

    ``rows`` is ``(tokens * k, hidden)``. Expert e gets ``rows[offsets[e] : offsets[e + 1]]``, in the order of the
    tokens, so ``offsets`` has ``expert_count + 1`` entries. ``slots`` has the shape of ``experts``, and
    ``rows[slots[t, j]]`` is ``x[t]``, bit for bit. Both are int32. A token that names an expert twice gets two rows.

    An id that is no expert, such as -1 for padding, sorts after them all: its slot is ``offsets[-1]`` or more.
    """
    check_matrix("moe_dispatch", "x", x)
    check_matrix("moe_dispatch", "experts", experts, (nl.int32,))
    tokens, hidden = x.shape
    k = experts.shape[1]
    assert experts.shape[0] == tokens, f"moe_dispatch: experts must have x's {tokens} rows, got shape {experts.shape}"
    assert k <= _MOST_EXPERTS, f"moe_dispatch: a token may choose at most {_MOST_EXPERTS} experts, got {k}"
    assert tokens * k <= _MOST_CHOICES, f"moe_dispatch: experts may hold at most 2**24 choices, got {tokens * k}"
    check_count("moe_dispatch", "expert_count", expert_count, _MOST_EXPERTS)
    expert_count = int(expert_count)
    rows = output((tokens * k, hidden), x.dtype)
    offsets = output((expert_count + 1,), nl.int32)
    slots = output((tokens, k), nl.int32)

    # Every core ranks all the choices, and moves its share of the tokens. Its first rows load during the ranking.
    id_runs = prefetch(runs_of(experts))
    sources = iter(prefetch([view for some in own_row_tiles(x) for view in pieces(some, 1, _ROW_PIECE)]))
    ranks = nl.ndarray(experts.shape, dtype=nl.float32, buffer=nl.private_hbm)
    counts = rank_choices(runs_of(ranks), id_runs, expert_count)

    starts = tile(counts.shape)
    nisa.memset(dst=starts[:, 0:1], value=0.0)
    nisa.tensor_scalar_cumulative(dst=starts[:, 1:], src=counts[:, 0:expert_count], op0=nl.add, op1=nl.add, imm0=0.0)
    nisa.dma_copy(dst=offsets.reshape((1, expert_count + 1)), src=starts[0:1])

    my_ids, my_ranks = prefetch(own_row_tiles(experts)), prefetch(own_row_tiles(ranks))
    for ids, rank, my_slots in zip(my_ids, my_ranks, own_row_tiles(slots), strict=True):
        places = tile(ids.shape, nl.int32)
        nisa.tensor_tensor(dst=places, data1=rank, data2=looked_up(starts, keys_of(ids, expert_count)), op=nl.add)
        nisa.dma_copy(dst=my_slots, src=places)
        places = padded_for_dma(places, filler=-1)  # the DMAs skip those lanes
        for columns in pieces(rows, 1, _ROW_PIECE):
            source = padded_for_dma(next(sources), filler=0)
            for j in range(k):
                targets = columns.vector_select(0, places[:, j : j + 1])
                nisa.dma_copy(dst=targets, src=source, oob_mode=nisa.oob_mode.skip)
    return rows, offsets, slots


def runs_of(matrix: Tile) -> list[Tile]:
    """All the choices in order, as views with a run of neighbours in each lane."""
    return [block[:, :, 0] for block in blocks(matrix.reshape((matrix.size, 1)), _CHOICES_A_LANE)]


def keys_of(ids: Tile, expert_count: int) -> Tile:
    """The ids, with ``expert_count`` for any that is no expert. Arithmetic would round a large id, so it is split."""
    low, high, keys = tile(ids.shape, nl.uint32), tile(ids.shape, nl.uint32), tile(ids.shape, nl.bfloat16)
    nisa.tensor_scalar(dst=low, data=ids.view(nl.uint32), op0=nl.bitwise_and, operand0=255)
    nisa.tensor_scalar(dst=high, data=ids.view(nl.uint32), op0=nl.right_shift, operand0=8)
    nisa.scalar_tensor_tensor(dst=keys, data=high, op0=nl.multiply, operand0=256.0, op1=nl.maximum, operand1=low)
    nisa.tensor_scalar(dst=keys, data=keys, op0=nl.minimum, operand0=float(expert_count))
    return keys


def ranks_in_lane(keys: Tile) -> Tile:
    """How many earlier keys of the same lane equal each."""
    lanes, run = keys.shape
    pairs, ranks = tile((lanes, run, run), nl.bfloat16), tile(keys.shape)
    nisa.tensor_tensor(
        dst=pairs, data1=keys.expand_dim(2).broadcast(2, run), data2=along_rows(keys, pairs), op=nl.equal
    )
    nisa.affine_select(pairs, [[1, run], [-1, run]], 0, pairs, 0.0, nl.greater_equal, offset=-1)
    nisa.tensor_reduce(dst=ranks, op=nl.add, data=pairs, axis=2)
    return ranks


def rank_choices(rank_runs: list[Tile], id_runs: Loads, expert_count: int) -> Tile:
    """Store for each choice how many earlier ones have its key. Returns, in every lane, how many have each key."""
    counts = tile((TILE_ROWS, expert_count + 1))
    nisa.memset(dst=counts, value=0.0)
    for ids, rank_run in zip(id_runs, rank_runs, strict=True):
        keys, lanes = keys_of(ids, expert_count), ids.shape[0]
        flags = one_hot(keys, expert_count + 1)
        seen = fold_rows(flags, nl.add)

        # A scan says what the lanes before have seen. The tallies are small whole numbers, which a matmul adds exactly.
        before, after, ranks = tile(seen.shape), tile(seen.shape), tile(keys.shape)
        exclusive_scan(before, seen, nl.add, engine=nisa.engine.tensor)
        in_lane = ranks_in_lane(keys)
        nisa.tensor_tensor(dst=before, data1=before, data2=counts[0:lanes], op=nl.add)
        pick(ranks, before, flags)
        nisa.tensor_tensor(dst=ranks, data1=ranks, data2=in_lane, op=nl.add)
        nisa.dma_copy(dst=rank_run, src=ranks)
        nisa.tensor_tensor(dst=after, data1=before, data2=seen, op=nl.add)
        broadcast(counts, after, lane=lanes - 1)
    return counts


def reference(x: Array, experts: Array, expert_count: int) -> tuple[Array, Array, Array]:
    keys = np.where((experts >= 0) & (experts < expert_count), experts, expert_count).ravel()
    order = np.argsort(keys, kind="stable")
    offsets = np.searchsorted(keys[order], np.arange(expert_count + 1))
    slots = np.argsort(order).reshape(experts.shape)
    return x[order // experts.shape[1]], offsets.astype(np.int32), slots.astype(np.int32)


if __name__ == "__main__":
    check(moe_dispatch, reference, normal(300, 256), np.argsort(normal(300, 64))[:, :4].astype(np.int32), 64)
