"""A softmax down each column, with the rows split between chips, as a vocabulary is under tensor parallelism.

Each chip reduces its own rows across the lanes, and a collective reduces between the chips: first for the maxima, and
then for the sums. A collective takes all the columns at once, so there are two however wide the input is.
"""

from typing import Any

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
    for x_strip, my_peak in strips([x, my_peaks], by_rows):
        largest = reduced(x_strip, nl.maximum, by_rows)
        nisa.tensor_scalar(dst=largest, data=largest, op0=nl.maximum, operand0=LOWEST)
        nisa.dma_copy(dst=my_peak, src=largest)
    peaks = over_all_ranks(my_peaks, nl.maximum, replica_group)

    my_sums = row_for_collective(x.shape[1])
    for x_strip, peak, my_sum in strips([x, peaks, my_sums], by_rows):
        nisa.dma_copy(dst=my_sum, src=reduced(x_strip, nl.add, by_rows, peak=on_every_lane(peak)))
    sums = over_all_ranks(my_sums, nl.add, replica_group)

    for x_strip, peak_strip, sum_strip, y_strip in strips([x, peaks, sums, y], by_rows):
        depth = depth_for(x_strip)
        loads = prefetch(blocks(x_strip, depth))
        peak, scale = on_every_lane(peak_strip), on_every_lane(sum_strip)
        invert_sums(scale)
        for block, store in zip(loads, blocks(y_strip, depth), strict=True):
            store_scaled(store, exponentials(block, peak), scale)
    return y


def row_for_collective(columns: int) -> Tile:
    """Two cores issue each collective together, on memory that they share. AWS wants private memory for one core's."""
    return nl.ndarray((1, columns), dtype=nl.float32, buffer=nl.shared_hbm if core_count() > 1 else nl.private_hbm)


def over_all_ranks(mine: Tile, op: Any, replica_group: ncc.ReplicaGroup) -> Tile:
    result = row_for_collective(mine.shape[1])
    ncc.all_reduce(srcs=[mine], dsts=[result], replica_group=replica_group, op=op)
    return result


def reduced(strip: Tile, op: Any, by_rows: bool, peak: Tile | None = None) -> Tile:
    """One row, over all of this chip's rows: of the entries, or given a peak, of ``exp(entry - peak)``."""
    total = Total(op, nisa.engine.unknown, by_rows=by_rows)
    for block in prefetch(blocks(strip, depth_for(strip))):
        total.add(block if peak is None else exponentials(block, peak))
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
