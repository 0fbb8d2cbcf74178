"""A stable softmax down each column, as decode attention needs."""

from collections.abc import Iterable
from itertools import tee

import numpy as np

from nkilib_ext import nisa, nki, nl, simulate
from nkilib_ext.tiling import (
    Strip,
    Tile,
    ahead,
    along_rows,
    check_engine,
    check_matrix,
    float32_operand,
    output,
    strips,
    tile,
)

LOWEST = -3.4028234663852886e38  # of float32. A peak is raised to this, so that -inf is never taken from -inf.
NEVER_ZERO = 2.0**-40  # a column of -inf sums to 0, and any other to at least 1, which this leaves as it is
KEPT_BLOCKS = 16  # of exponentials: 128 KiB a lane. A strip that does not fit is read three times instead.


@nki.jit
def column_softmax(x: Tile, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """An entry of ``-inf`` gives 0, even if its whole column is ``-inf``. NaN or ``+inf`` makes its column NaN."""
    check_matrix("column_softmax", "x", x)
    check_engine("column_softmax", engine)
    y = output(x.shape, x.dtype)
    work = strips(x, width=512)  # narrow, since nothing can follow the maximum until a whole strip has arrived
    room = KEPT_BLOCKS if len(work) == 1 else KEPT_BLOCKS // 2
    surveys = ahead((survey(x, strip, room, engine) for strip in work), 1)  # one is stored while the next one waits
    for strip, (powers, scale) in zip(work, surveys, strict=True):
        for block, store in zip(ahead(powers, 1), strip.blocks(y), strict=True):
            shares = tile(block.shape, x.dtype)
            nisa.tensor_tensor(dst=shares, data1=block, data2=along_rows(scale, block), op=nl.multiply)
            nisa.dma_copy(dst=store, src=shares)
    return y


def survey(x: Tile, strip: Strip, room: int, engine: nisa.engine) -> tuple[Iterable[Tile], Tile]:
    """Each block's ``exp(x - peak)``, and the inverse of each column's sum of those."""
    fits = len(strip.blocks(x)) <= room
    peak, scale = float32_operand(strip.shape), float32_operand(strip.shape)
    blocks, again = tee(strip.loads(x))
    strip.reduce(peak, blocks, nl.maximum, engine)
    nisa.tensor_scalar(dst=peak, data=peak, op0=nl.maximum, operand0=LOWEST)
    powers, kept = tee(exponentials(block, peak) for block in (again if fits else strip.loads(x)))
    strip.reduce(scale, ahead(powers, 1), nl.add, engine)  # a block behind, so as not to wait for the Scalar Engine
    nisa.tensor_scalar(dst=scale, data=scale, op0=nl.add, operand0=NEVER_ZERO)
    nisa.activation(dst=scale, op=nl.reciprocal, data=scale)
    return kept if fits else (exponentials(block, peak) for block in strip.loads(x)), scale


def exponentials(block: Tile, peak: Tile) -> Tile:
    powers = tile(block.shape)
    nisa.tensor_tensor(dst=powers, data1=block, data2=along_rows(peak, block), op=nl.subtract)
    nisa.activation(dst=powers, op=nl.exp, data=powers)
    return powers


def reference(x: np.ndarray) -> np.ndarray:
    wide = x.astype(np.float64)
    peak = wide.max(axis=0)
    powers = np.exp(wide - np.select([peak == -np.inf, peak == np.inf], [0, np.nan], peak))
    return np.asarray(powers / np.maximum(powers.sum(axis=0), 1), x.dtype)


if __name__ == "__main__":
    normal = np.random.default_rng(0).standard_normal
    x = np.where(normal((1000, 64)) > 1, -np.inf, 5 * normal((1000, 64), np.float32))
    np.testing.assert_allclose(simulate(column_softmax)(x), reference(x), rtol=2e-4, atol=1e-4)
    print(f"column_softmax on {x.shape}, simulated: matches NumPy")
