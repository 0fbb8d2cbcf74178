"""A softmax down each column, with the rows split between chips, as a vocabulary is under tensor parallelism.

Each chip reduces its own rows across the lanes, and a collective reduces between the chips: first for the maxima, and
then for the sums. A collective takes all the columns at once, so there are two however wide the input is.
"""

from typing import Any, Optional

import numpy as np

from nkilib_ext import nisa, nki, nl

# isort: split
import nki.collectives as ncc

from .arguments import check_matrix
from .checking import DEVICE_TOLERANCE, Array, normal
from .cores import core_count, splits_rows
from .softmax_steps import LOWEST, exponentials, invert_sums, store_scaled
from .tiling import Tile, blocks, depth_for, on_every_lane, output, prefetch, strips, tile
from .totals import Total


@nki.jit
def sharded_softmax(x: Tile, replica_group: ncc.ReplicaGroup) -> Tile:
    """This rank's rows of the softmax over the rows of all the ranks in its list of ``replica_group``.

    Every rank passes the same shape, so pad a short shard with ``-inf``. That gives 0, even if its whole column is
    ``-inf``. NaN or ``+inf`` makes its column NaN on every rank.
    """
    check_matrix("sharded_softmax", "x", x)
    assert isinstance(replica_group, ncc.ReplicaGroup), (
        f"sharded_softmax: replica_group must be like nki.collectives.ReplicaGroup([[0, 1]]), got {replica_group!r}"
    )
    y = output(x.shape, x.dtype)
    by_rows = splits_rows(x)

    my_peaks = row_for_collective(x.shape[1])
    for strip in strips([x, my_peaks], by_rows):
        largest = reduced(strip[0], nl.maximum, by_rows)
        nisa.tensor_scalar(dst=largest, data=largest, op0=nl.maximum, operand0=LOWEST)
        nisa.dma_copy(dst=strip[1], src=largest)
    peaks = over_all_ranks(my_peaks, nl.maximum, replica_group)

    my_sums = row_for_collective(x.shape[1])
    for strip in strips([x, peaks, my_sums], by_rows):
        nisa.dma_copy(dst=strip[2], src=reduced(strip[0], nl.add, by_rows, peak=on_every_lane(strip[1])))
    sums = over_all_ranks(my_sums, nl.add, replica_group)

    for strip in strips([x, peaks, sums, y], by_rows):
        loads = prefetch(blocks(strip[0], depth_for(strip[0])))
        stores = blocks(strip[3], depth_for(strip[0]))
        peak, scale = on_every_lane(strip[1]), on_every_lane(strip[2])
        invert_sums(scale)
        for i in range(len(stores)):
            store_scaled(stores[i], exponentials(loads.get(i), peak), scale)
    return y


def row_for_collective(columns: int) -> Tile:
    """Two cores issue each collective together, on memory that they share. AWS wants private memory for one core's."""
    return nl.ndarray((1, columns), dtype=nl.float32, buffer=nl.shared_hbm if core_count() > 1 else nl.private_hbm)


def over_all_ranks(mine: Tile, op: Any, replica_group: ncc.ReplicaGroup) -> Tile:
    result = row_for_collective(mine.shape[1])
    ncc.all_reduce(srcs=[mine], dsts=[result], replica_group=replica_group, op=op)
    return result


def reduced(strip: Tile, op: Any, by_rows: bool, peak: Optional[Tile] = None) -> Tile:
    """One row, over all of this chip's rows: of the entries, or given a peak, of ``exp(entry - peak)``."""
    loads = prefetch(blocks(strip, depth_for(strip)))
    total = Total(op, nisa.engine.unknown, by_rows=by_rows)
    for i in range(len(loads.views)):
        total.add(loads.get(i) if peak is None else exponentials(loads.get(i), peak))
    row = tile((1, strip.shape[1]))
    total.finish(row)
    return row


def reference(shards: list[Array]) -> list[Array]:
    """The result of each rank of one list."""
    x = np.stack(shards).astype(np.float64)
    powers = np.exp(x - np.nan_to_num(x.max(axis=(0, 1)), nan=np.nan, posinf=np.nan, neginf=0))
    return list((powers / np.maximum(powers.sum(axis=(0, 1)), 1)).astype(shards[0].dtype))


if __name__ == "__main__":
    shards = list(np.where(normal(3, 1000, 64) > 1, -np.inf, 5 * normal(3, 1000, 64)))
    inputs: list[Any] = [((shard, ncc.ReplicaGroup([[0, 1, 2]])), {}) for shard in shards]
    got, wanted = nki.multi_rank_simulate(sharded_softmax, world_size=3, per_rank_inputs=inputs), reference(shards)
    np.testing.assert_allclose(got, wanted, rtol=DEVICE_TOLERANCE, atol=1e-9)
    error = np.abs(np.subtract(got, wanted)).max()
    print(f"sharded_softmax on 3 ranks of {shards[0].shape}, simulated: matches NumPy, largest error {error:.2g}")
