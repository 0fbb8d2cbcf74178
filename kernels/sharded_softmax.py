"""A softmax down each column, with the rows split between chips, as a vocabulary is under tensor parallelism.

Each chip reduces its own rows across the lanes, and a collective reduces between the chips: first for the maxima, and
then for the sums. A collective takes all the columns at once, so there are two however wide the input is.
"""

from typing import Any

import numpy as np

from nkilib_ext import broadcast, nisa, nki, nl
from nkilib_ext.tiling import Strip, Tile, along_rows, check_matrix, float32_operand, output, strips, tile

# isort: split
import nki.collectives as ncc

LOWEST = -3.4028234663852886e38  # of float32. A peak is raised to this, so that -inf is never taken from -inf.
NEVER_ZERO = 2.0**-40  # a column of -inf sums to 0, and any other to at least 1, which this leaves as it is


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
    work = strips(x, block_size=1024)
    my_peaks, peaks, my_sums, sums = (row_for_collective(x.shape[1]) for _ in range(4))

    for strip in work:
        row = tile((1, strip.shape[1]))
        strip.reduce(row, strip.loads(x), nl.maximum)
        nisa.tensor_scalar(dst=row, data=row, op0=nl.maximum, operand0=LOWEST)
        nisa.dma_copy(dst=my_peaks[:, strip.columns], src=row)
    ncc.all_reduce(srcs=[my_peaks], dsts=[peaks], replica_group=replica_group, op=nl.maximum)

    for strip in work:
        row, peak = tile((1, strip.shape[1])), on_every_lane(peaks, strip)
        strip.reduce(row, (exponentials(block, peak) for block in strip.loads(x)), nl.add)
        nisa.dma_copy(dst=my_sums[:, strip.columns], src=row)
    ncc.all_reduce(srcs=[my_sums], dsts=[sums], replica_group=replica_group, op=nl.add)

    for strip in work:
        blocks, peak, scale = strip.loads(x), on_every_lane(peaks, strip), on_every_lane(sums, strip)
        nisa.tensor_scalar(dst=scale, data=scale, op0=nl.add, operand0=NEVER_ZERO)
        nisa.activation(dst=scale, op=nl.reciprocal, data=scale)
        for block, store in zip(blocks, strip.blocks(y), strict=True):
            nisa.tensor_tensor(block, exponentials(block, peak), along_rows(scale, block), nl.multiply)
            nisa.dma_copy(dst=store, src=block)
    return y


def row_for_collective(columns: int) -> Tile:
    """Two cores issue each collective together, on memory that they share. AWS wants private memory for one core's."""
    has_two_cores = nl.program_ndim() > 0 and nl.num_programs(0) > 1
    return nl.ndarray((1, columns), dtype=nl.float32, buffer=nl.shared_hbm if has_two_cores else nl.private_hbm)


def on_every_lane(row: Tile, strip: Strip) -> Tile:
    rows = float32_operand(strip.shape)
    broadcast(rows, row[:, strip.columns])
    return rows


def exponentials(block: Tile, peak: Tile) -> Tile:
    powers = tile(block.shape)
    nisa.tensor_tensor(dst=powers, data1=block, data2=along_rows(peak, block), op=nl.subtract)
    nisa.activation(dst=powers, op=nl.exp, data=powers)
    return powers


def reference(shards: list[np.ndarray]) -> list[np.ndarray]:
    """The result of each rank of one list."""
    x = np.stack(shards).astype(np.float64)
    powers = np.exp(x - np.nan_to_num(x.max(axis=(0, 1)), nan=np.nan, posinf=np.nan, neginf=0))
    return list((powers / np.maximum(powers.sum(axis=(0, 1)), 1)).astype(shards[0].dtype))


if __name__ == "__main__":
    normal = np.random.default_rng(0).standard_normal
    shards = list(np.where(normal((3, 1000, 64)) > 1, -np.inf, 5 * normal((3, 1000, 64), np.float32)))
    inputs: list[Any] = [((shard, ncc.ReplicaGroup([[0, 1, 2]])), {}) for shard in shards]
    results = nki.multi_rank_simulate(sharded_softmax, world_size=3, per_rank_inputs=inputs)
    np.testing.assert_allclose(results, reference(shards), rtol=2e-4, atol=1e-9)
    print(f"sharded_softmax on 3 ranks of {shards[0].shape}, simulated: matches NumPy")
