"""A softmax down each column, with the rows split between chips, as a vocabulary is under tensor parallelism.

Each chip reduces its own rows across the lanes, and a collective reduces between the chips: first for the maxima, and
then for the sums. A collective takes all the columns at once, so there are two however wide the input is.
"""

from collections.abc import Iterator
from typing import Any, Optional

import numpy as np

from nkilib_ext import broadcast, nisa, nki, nl, reduce

# isort: split
import nki.collectives as ncc
import nki.lnc as lnc

from .arguments import check_matrix
from .checking import Array, normal
from .tiling import STRIP, TILE_ROWS, Tile, along_rows, blocks, depth_for, output, prefetch, tile
from .transposes import is_trn1, pieces

_LOWEST_PEAK = -3.4028234663852886e38  # finite, so that there is never -inf minus -inf


@nki.jit
def sharded_softmax(x: Tile, replica_group: ncc.ReplicaGroup) -> Tile:
    """This rank's rows of the softmax over the rows of all the ranks in its list of ``replica_group``.

    Every rank passes the same shape, so pad a short shard with ``-inf``. That gives 0, even if its whole column is
    ``-inf``.
    """
    check_matrix("sharded_softmax", "x", x)
    assert isinstance(replica_group, ncc.ReplicaGroup), (
        f"sharded_softmax: replica_group must be like nki.collectives.ReplicaGroup([[0, 1]]), got {replica_group!r}"
    )
    y = output(x.shape, x.dtype)
    rows, columns = x.shape
    # Two cores split the rows, which keeps a DMA's runs long, and then issue each collective together.
    cores = nl.num_programs(0) if nl.program_ndim() > 0 else 1
    partner = 1 - nl.program_id(0) if cores > 1 and rows > 1 and not is_trn1() else None
    my_rows = slice(0, rows) if partner is None else pieces(0, rows, (rows + 1) // 2)[nl.program_id(0)]
    buffer = nl.shared_hbm if cores > 1 else nl.private_hbm
    my_peaks, peaks, my_totals, totals = (nl.ndarray((1, columns), nl.float32, buffer) for _ in range(4))
    strips = pieces(0, columns, STRIP)

    for strip in strips:
        store_reduced(my_peaks[:, strip], loaded(x[my_rows, strip]), nl.maximum, _LOWEST_PEAK, partner)
    ncc.all_reduce(srcs=[my_peaks], dsts=[peaks], replica_group=replica_group, op=nl.maximum)

    for strip in strips:
        store_reduced(my_totals[:, strip], exponentials(x[my_rows, strip], peaks[:, strip]), nl.add, 0.0, partner)
    ncc.all_reduce(srcs=[my_totals], dsts=[totals], replica_group=replica_group, op=nl.add)

    for strip in strips:
        store_scaled(y[my_rows, strip], exponentials(x[my_rows, strip], peaks[:, strip]), totals[:, strip])
    return y


def loaded(strip: Tile) -> Iterator[Tile]:
    views = blocks(strip, depth_for(strip))
    return map(prefetch(views).get, range(len(views)))


def exponentials(strip: Tile, peak_in_hbm: Tile) -> Iterator[Tile]:
    """``exp(x - peak)`` for each block of the strip."""
    loads, peak = loaded(strip), in_every_lane(peak_in_hbm)
    for block in loads:
        powers = tile(block.shape)
        nisa.tensor_tensor(dst=powers, data1=block, data2=along_rows(peak, block), op=nl.subtract)
        nisa.activation(dst=powers, op=nl.exp, data=powers)
        yield powers


def in_every_lane(row: Tile) -> Tile:
    result = tile((TILE_ROWS, row.shape[1]))
    broadcast(result, row)
    return result


def store_reduced(row: Tile, tiles: Iterator[Tile], op: Any, start: float, partner: Optional[int]) -> None:
    """Combine the blocks element by element, so that the lanes are crossed only once. The first is the largest."""
    first = next(tiles)
    partial = tile(first.shape)
    nisa.tensor_scalar(dst=partial, data=first, op0=op, operand0=start)
    for block in tiles:
        part = partial[0 : block.shape[0], 0 : block.shape[1]]
        nisa.tensor_tensor(dst=part, data1=part, data2=block, op=op)
    by_lane, result = tile((first.shape[0], row.shape[1])), tile(row.shape)
    nisa.tensor_reduce(dst=by_lane, op=op, data=partial.permute((0, 2, 1)), axis=2)
    reduce(result, by_lane, op)
    if partner is not None:
        mine, result = result, tile(row.shape)
        lnc.sendrecv_compute(mine, result, partner, partner, op)
    nisa.dma_copy(dst=row, src=result)


def store_scaled(y: Tile, tiles: Iterator[Tile], total_in_hbm: Tile) -> None:
    scale = in_every_lane(total_in_hbm)
    # Only a column of -inf sums to less than 1. No sum comes near 2**42, where this reciprocal's range ends.
    nisa.tensor_scalar(dst=scale, data=scale, op0=nl.maximum, operand0=1.0)
    nisa.activation(dst=scale, op=nl.reciprocal, data=scale)
    for powers, view in zip(tiles, blocks(y, depth_for(y)), strict=True):
        result = tile(view.shape, y.dtype)
        nisa.tensor_tensor(dst=result, data1=powers, data2=along_rows(scale, powers), op=nl.multiply)
        nisa.dma_copy(dst=view, src=result)


def reference(shards: list[Array]) -> list[Array]:
    """The result of each rank of one list."""
    x = np.stack(shards).astype(np.float64)
    powers = np.exp(x - np.nan_to_num(x.max(axis=(0, 1)), neginf=0))
    return list((powers / np.maximum(powers.sum(axis=(0, 1)), 1)).astype(shards[0].dtype))


if __name__ == "__main__":
    shards = list(np.where(normal(3, 1000, 64) > 1, -np.inf, 5 * normal(3, 1000, 64)))
    inputs: list[Any] = [((shard, ncc.ReplicaGroup([[0, 1, 2]])), {}) for shard in shards]
    got, wanted = nki.multi_rank_simulate(sharded_softmax, world_size=3, per_rank_inputs=inputs), reference(shards)
    np.testing.assert_allclose(got, wanted, rtol=2e-4, atol=1e-9)
    error = np.abs(np.subtract(got, wanted)).max()
    print(f"sharded_softmax on 3 ranks of {shards[0].shape}, simulated: matches NumPy, largest error {error:.2g}")
