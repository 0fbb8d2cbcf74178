"""A mixture-of-experts dispatch: a copy of each token's row for every expert that it chose, grouped by expert.

It is a counting sort. The first pass gives each choice its rank among the choices of the same expert. The second adds
where that expert starts, and sends the rows there.
"""

import numpy as np

from nkilib_ext import broadcast, exclusive_scan, nisa, nki, nl

from .arguments import check_count, check_matrix
from .checking import Array, check, normal
from .tiling import TILE_ROWS, Loads, Tile, blocks, output, own_row_tiles, padded_for_dma, pieces, prefetch, tile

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
    views = []
    for tokens_in_lanes in own_row_tiles(x):
        views.extend(pieces(tokens_in_lanes, 1, _ROW_PIECE))
    sources = prefetch(views)
    ranks = nl.ndarray(experts.shape, dtype=nl.int32, buffer=nl.private_hbm)
    counts = rank_choices(runs_of(ranks), id_runs, expert_count)

    starts = tile(counts.shape)
    nisa.memset(dst=starts[:, 0:1], value=0.0)
    nisa.tensor_scalar_cumulative(dst=starts[:, 1:], src=counts[:, 0:expert_count], op0=nl.add, op1=nl.add, imm0=0.0)
    nisa.dma_copy(dst=offsets.reshape((1, expert_count + 1)), src=starts[0:1])

    my_ids, my_ranks = prefetch(own_row_tiles(experts)), prefetch(own_row_tiles(ranks))
    my_slots = own_row_tiles(slots)
    sent = 0
    for i in range(len(my_slots)):
        places = add_entries(my_ranks.get(i), starts, keys_of(my_ids.get(i), expert_count, nl.uint32))
        nisa.dma_copy(dst=my_slots[i], src=places)
        places = padded_for_dma(places, filler=-1)  # the DMAs skip those lanes
        for columns in pieces(rows, 1, _ROW_PIECE):
            source = padded_for_dma(sources.get(sent), filler=0)
            for j in range(k):
                targets = columns.vector_select(0, places[:, j : j + 1])
                nisa.dma_copy(dst=targets, src=source, oob_mode=nisa.oob_mode.skip)
            sent += 1
    return rows, offsets, slots


def runs_of(matrix: Tile) -> list[Tile]:
    """All the choices in order, as views with a run of neighbours in each lane."""
    views = []
    for block in blocks(matrix.reshape((matrix.size, 1)), _CHOICES_A_LANE):
        views.append(block[:, :, 0])
    return views


def keys_of(ids: Tile, expert_count: int, dtype: str) -> Tile:
    """The ids, with ``expert_count`` for any that is no expert. Read without its sign, a negative id is a large one."""
    keys = tile(ids.shape, dtype)
    nisa.tensor_scalar(dst=keys, data=ids.view(nl.uint32), op0=nl.minimum, operand0=float(expert_count))
    return keys


def add_entries(ranks: Tile, table: Tile, keys: Tile) -> Tile:
    """``ranks + table[keys]`` within each lane, as int32."""
    entries, sums = tile(keys.shape), tile(keys.shape, nl.int32)
    nisa.nc_n_gather(dst=entries, data=table[0 : keys.shape[0]], indices=keys)
    nisa.tensor_tensor(dst=sums, data1=ranks, data2=entries, op=nl.add)
    return sums


def rank_choices(rank_runs: list[Tile], id_runs: Loads, expert_count: int) -> Tile:
    """Store for each choice how many earlier ones have its key. Returns, in every lane, how many have each key."""
    every_key, counts = tile((TILE_ROWS, expert_count + 1)), tile((TILE_ROWS, expert_count + 1))
    nisa.iota(dst=every_key, pattern=[[1, expert_count + 1]])
    nisa.memset(dst=counts, value=0.0)
    for i in range(len(rank_runs)):
        keys = keys_of(id_runs.get(i), expert_count, nl.float32)
        indices = keys_of(id_runs.get(i), expert_count, nl.uint32)
        lanes, run = keys.shape

        # Each lane walks its own run of choices, and tallies the keys that it has seen.
        in_lane, seen = tile(keys.shape, nl.bfloat16), tile((lanes, expert_count + 1), nl.bfloat16)
        nisa.memset(dst=seen, value=0.0)
        for j in range(run):
            nisa.nc_n_gather(dst=in_lane[:, j : j + 1], data=seen, indices=indices[:, j : j + 1])
            key, earlier = keys[:, j : j + 1], seen
            seen = tile(earlier.shape, nl.bfloat16)
            nisa.scalar_tensor_tensor(
                dst=seen, data=every_key[0:lanes], op0=nl.equal, operand0=key, op1=nl.add, operand1=earlier
            )

        # A scan says what the lanes before have seen. The tallies are small whole numbers, which a matmul adds exactly.
        before, after = tile(seen.shape), tile(seen.shape)
        exclusive_scan(before, seen, nl.add, engine=nisa.engine.tensor)
        nisa.tensor_tensor(dst=before, data1=before, data2=counts[0:lanes], op=nl.add)
        nisa.dma_copy(dst=rank_runs[i], src=add_entries(in_lane, before, indices))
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
