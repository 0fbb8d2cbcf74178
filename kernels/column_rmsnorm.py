"""RMS normalisation with the hidden size on axis 0 and the tokens on axis 1, as in token generation."""

from itertools import tee
from numbers import Real

import numpy as np

from nkilib_ext import nisa, nki, nl, simulate
from nkilib_ext.tiling import Tile, along_rows, check_engine, check_matrix, float32_operand, output, strips, tile

KEPT_BLOCKS = 8  # of float32, or twice as many of 16 bits: 64 KiB a lane. A longer strip is read twice instead.
FEW_ROWS = 8  # in a lane of a block


@nki.jit
def column_rmsnorm(x: Tile, gamma: Tile, eps: float = 1e-6, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """``x * gamma / sqrt(mean(x ** 2) + eps)``. x is ``(hidden, tokens)`` and gamma ``(hidden, 1)``.

    The mean must fit float32, which it does for entries up to 1e19. If eps is 0, their RMS must be 1e-15 or more.
    """
    check_matrix("column_rmsnorm", "x", x)
    check_matrix("column_rmsnorm", "gamma", gamma, (x.shape[0], 1))
    is_number = isinstance(eps, Real) and not isinstance(eps, bool)
    assert is_number and eps >= 0, f"column_rmsnorm: eps must be a number from 0 up, got {eps!r}"
    check_engine("column_rmsnorm", engine)
    y = output(x.shape, x.dtype)
    for strip in strips(x):
        mean, scale = tile(strip.shape), float32_operand(strip.shape)
        blocks, again = tee(strip.loads(x))
        strip.reduce(mean, (share_of_mean(block, x.shape[0]) for block in blocks), nl.add, engine)
        fits = len(strip.blocks(x)) <= KEPT_BLOCKS * (1 if x.dtype == nl.float32 else 2)
        work = zip(again if fits else strip.loads(x), strip.loads(gamma, nl.float32), strip.blocks(y), strict=True)

        # GpSimd takes the root. The Scalar Engine's takes nothing above 2^97, and may be half a percent off.
        nisa.tensor_scalar(dst=mean, data=mean, op0=nl.add, operand0=eps)
        nisa.tensor_scalar(dst=mean, data=mean, op0=nl.rsqrt, operand0=0.0, engine=nisa.engine.gpsimd)
        nisa.tensor_copy(dst=scale, src=mean, engine=nisa.engine.vector)
        for block, weights, store in work:
            normalise(block, scale, weights)
            nisa.dma_copy(dst=store, src=block)
    return y


def share_of_mean(block: Tile, count: int) -> Tile:
    """Each square, divided by the count before it is added. The sum of the squares themselves could overflow."""
    terms = tile(block.shape)
    nisa.activation(dst=terms, op=nl.square, data=block, scale=count**-0.5)
    return terms


def normalise(block: Tile, scale: Tile, gamma: Tile) -> None:
    lanes, rows, columns = block.shape
    if rows <= FEW_ROWS:  # an instruction takes one gamma a lane for free, so each row needs only one pass
        for i in range(rows):
            row = block[:, i, :]
            nisa.scalar_tensor_tensor(
                dst=row, data=row, op0=nl.multiply, operand0=gamma[:, i, :], op1=nl.multiply, operand1=scale[0:lanes]
            )
    else:
        weighted = tile(block.shape)
        nisa.tensor_tensor(dst=weighted, data1=block, data2=gamma.broadcast(2, columns), op=nl.multiply)
        nisa.tensor_tensor(dst=block, data1=weighted, data2=along_rows(scale, block), op=nl.multiply)


def reference(x: np.ndarray, gamma: np.ndarray, eps: float = 1e-6) -> np.ndarray:
    wide = x.astype(np.float64)
    return np.asarray(wide * gamma.astype(np.float64) / np.sqrt(np.mean(wide**2, axis=0) + eps), x.dtype)


if __name__ == "__main__":
    normal = np.random.default_rng(0).standard_normal
    x, gamma = normal((5000, 8), np.float32), normal((5000, 1), np.float32)
    np.testing.assert_allclose(simulate(column_rmsnorm)(x, gamma), reference(x, gamma), rtol=2e-4, atol=1e-4)
    print(f"column_rmsnorm on {x.shape}, simulated: matches NumPy")
