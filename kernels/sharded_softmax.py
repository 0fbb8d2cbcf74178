"""A softmax down each column, with the rows split between chips, as a vocabulary is under tensor parallelism.

Each chip reduces its own rows across the lanes, and a collective reduces between the chips: first for the maxima, and
then for the sums. A collective takes all the columns at once, so there are two however wide the input is.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nkilib_ext import broadcast, nisa, nki, nl

# isort: split
import nki.collectives as ncc

from .arguments import check_matrix
from .checking import DEVICE_TOLERANCE, Array, normal
from .cores import core_count, splits_rows
from .tiling import TILE_ROWS, Tile, along_rows, blocks, depth_for, output, prefetch, strips, tile
from .totals import Total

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
    # Two cores issue each collective together, on memory that they share. AWS wants private memory for one core's.
    buffer = nl.shared_hbm if core_count() > 1 else nl.private_hbm
    my_peaks, peaks, my_totals, totals = (nl.ndarray((1, x.shape[1]), nl.float32, buffer) for _ in range(4))
    by_rows = splits_rows(x)

    for strip, my_peak in strips([x, my_peaks], by_rows):
        largest = reduced(loaded(strip), nl.maximum, by_rows)
        nisa.tensor_scalar(dst=largest, data=largest, op0=nl.maximum, operand0=_LOWEST_PEAK)
        nisa.dma_copy(dst=my_peak, src=largest)
    ncc.all_reduce(srcs=[my_peaks], dsts=[peaks], replica_group=replica_group, op=nl.maximum)

    for strip, peak, my_total in strips([x, peaks, my_totals], by_rows):
        nisa.dma_copy(dst=my_total, src=reduced(exponentials(strip, peak), nl.add, by_rows))
    ncc.all_reduce(srcs=[my_totals], dsts=[totals], replica_group=replica_group, op=nl.add)

    for strip, peak, total, results in strips([x, peaks, totals, y], by_rows):
        store_scaled(results, exponentials(strip, peak), total)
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


def reduced(tiles: Iterator[Tile], op: Any, by_rows: bool) -> Tile:
    """One row, over all of this chip's rows."""
    total = Total(op, nisa.engine.unknown, by_rows)
    for block in tiles:
        total.add(block)
    row = tile((1, block.shape[2]))
    total.finish(row)
    return row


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
    np.testing.assert_allclose(got, wanted, rtol=DEVICE_TOLERANCE, atol=1e-9)
    error = np.abs(np.subtract(got, wanted)).max()
    print(f"sharded_softmax on 3 ranks of {shards[0].shape}, simulated: matches NumPy, largest error {error:.2g}")
