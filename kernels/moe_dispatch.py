"""A mixture-of-experts dispatch: a copy of each token's row for every expert that it chose, grouped by expert.

It is a counting sort. The first pass gives each choice its rank among the choices of the same expert. The second adds
where that expert starts, and sends the rows there.
"""

from numbers import Integral

import numpy as np

from nkilib_ext import broadcast, exclusive_scan, nisa, nki, nl

from .arguments import check_matrix
from .checking import Array, check, normal
from .tiling import TILE_ROWS, Tile, blocks, load, output, tile

_MOST_EXPERTS = 128
_MOST_CHOICES = 2**24  # they are counted in float32
_CHOICES_A_LANE = 32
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
    is_whole = isinstance(expert_count, Integral) and not isinstance(expert_count, bool)
    assert is_whole and 1 <= expert_count <= _MOST_EXPERTS, (
        f"moe_dispatch: expert_count must be an int from 1 to {_MOST_EXPERTS}, got {expert_count!r}"
    )
    expert_count = int(expert_count)
    rows = output((tokens * k, hidden), x.dtype)
    offsets = output((expert_count + 1,), nl.int32)
    slots = output((tokens, k), nl.int32)

    ranks, counts = _rank_choices(experts, expert_count)
    starts = tile((TILE_ROWS, expert_count + 1))
    nisa.memset(dst=starts[0:1, 0:1], value=0.0)
    nisa.tensor_scalar_cumulative(dst=starts[0:1, 1:], src=counts[:, 0:expert_count], op0=nl.add, op1=nl.add, imm0=0.0)
    nisa.dma_copy(dst=offsets.reshape((1, expert_count + 1)), src=starts[0:1])
    broadcast(starts, starts)

    # Every core has ranked all the choices, and now moves its share of the tokens.
    cores = nl.num_programs(0) if nl.program_ndim() > 0 else 1
    core = nl.program_id(0) if nl.program_ndim() > 0 else 0
    last = tokens * (core + 1) // cores
    for first in range(tokens * core // cores, last, TILE_ROWS):
        end = min(first + TILE_ROWS, last)
        keys = _load_keys(experts[first:end], expert_count, nl.uint32)
        places = _add_entries(load(ranks[first:end]), starts[0 : end - first], keys)
        nisa.dma_copy(dst=slots[first:end], src=places)
        for left in range(0, hidden, _ROW_PIECE):
            right = min(left + _ROW_PIECE, hidden)
            piece = load(x[first:end, left:right])
            for j in range(k):
                nisa.dma_copy(dst=rows[:, left:right].vector_select(0, places[:, j : j + 1]), src=piece)
    return rows, offsets, slots


def _load_keys(ids: Tile, expert_count: int, dtype: str) -> Tile:
    """The ids, with ``expert_count`` for any that is no expert. Read without its sign, a negative id is a large one."""
    keys = tile(ids.shape, dtype)
    nisa.tensor_scalar(dst=keys, data=load(ids).view(nl.uint32), op0=nl.minimum, operand0=float(expert_count))
    return keys


def _add_entries(ranks: Tile, table: Tile, keys: Tile) -> Tile:
    """``ranks + table[keys]`` within each lane, as int32."""
    entries, sums = tile(keys.shape), tile(keys.shape, nl.int32)
    nisa.nc_n_gather(dst=entries, data=table, indices=keys)
    nisa.tensor_tensor(dst=sums, data1=ranks, data2=entries, op=nl.add)
    return sums


def _rank_choices(experts: Tile, expert_count: int) -> tuple[Tile, Tile]:
    """For each choice, in HBM, how many earlier ones have its key; and in one lane, how many have each key in all."""
    ranks = nl.ndarray(experts.shape, dtype=nl.int32, buffer=nl.private_hbm)
    every_key = tile((TILE_ROWS, expert_count + 1))
    nisa.iota(dst=every_key, pattern=[[1, expert_count + 1]])
    counts = tile((1, expert_count + 1))
    nisa.memset(dst=counts, value=0.0)
    id_runs = blocks(experts.reshape((experts.size, 1)), _CHOICES_A_LANE)
    rank_runs = blocks(ranks.reshape((experts.size, 1)), _CHOICES_A_LANE)
    for i in range(len(id_runs)):
        keys = _load_keys(id_runs[i][:, :, 0], expert_count, nl.float32)
        lanes, run = keys.shape
        indices = tile(keys.shape, nl.uint32)
        nisa.tensor_copy(dst=indices, src=keys)

        # Each lane walks its own run of choices, and tallies the keys that it has seen.
        in_lane, seen = tile(keys.shape), tile((lanes, expert_count + 1))
        nisa.memset(dst=seen, value=0.0)
        for j in range(run):
            nisa.nc_n_gather(dst=in_lane[:, j : j + 1], data=seen, indices=indices[:, j : j + 1])
            earlier, seen = seen, tile(seen.shape)
            nisa.scalar_tensor_tensor(
                dst=seen,
                data=every_key[0:lanes],
                op0=nl.equal,
                operand0=keys[:, j : j + 1],
                op1=nl.add,
                operand1=earlier,
            )

        # A scan of the tallies says what the lanes before it have seen.
        before = tile(seen.shape)
        exclusive_scan(before, seen, nl.add, initial=counts)
        nisa.dma_copy(dst=rank_runs[i][:, :, 0], src=_add_entries(in_lane, before, indices))
        nisa.tensor_tensor(dst=seen, data1=seen, data2=before, op=nl.add)
        broadcast(counts, seen, lane=lanes - 1)
    return ranks, counts


def reference(x: Array, experts: Array, expert_count: int) -> tuple[Array, Array, Array]:
    keys = np.where((experts >= 0) & (experts < expert_count), experts, expert_count).ravel()
    order = np.argsort(keys, kind="stable")
    offsets = np.searchsorted(keys[order], np.arange(expert_count + 1))
    slots = np.argsort(order).reshape(experts.shape)
    return x[order // experts.shape[1]], offsets.astype(np.int32), slots.astype(np.int32)


if __name__ == "__main__":
    check(moe_dispatch, reference, normal(300, 256), np.argsort(normal(300, 64))[:, :4].astype(np.int32), 64)
