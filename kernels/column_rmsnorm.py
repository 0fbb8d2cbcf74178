"""RMS normalisation with the hidden size on axis 0 and the tokens on axis 1, as in token generation."""

import math

import numpy as np

from nkilib_ext import nisa, nki, nl

from .arguments import check_engine, check_matrix, check_shape, is_number_within
from .checking import Array, check, normal
from .cores import own_rows, splits_rows
from .tiling import LONG_BLOCK, Tile, along_rows, blocks, depth_for, float32_operand, output, prefetch, strips, tile
from .totals import Total

_KEPT_BYTES = 65536  # of a strip, in a lane. A longer strip is read twice instead.
_FEW_ROWS = 8  # in a lane of a block


@nki.jit
def column_rmsnorm(x: Tile, gamma: Tile, eps: float = 1e-6, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """``x * gamma / sqrt(mean(x ** 2) + eps)``. x is ``(hidden, tokens)`` and gamma ``(hidden, 1)``.

    The mean must fit float32, which it does for entries up to 1e19. If eps is 0, their RMS must be 1e-15 or more.
    """
    check_matrix("column_rmsnorm", "x", x)
    check_shape("column_rmsnorm", "gamma", gamma, (x.shape[0], 1))
    assert is_number_within(eps, 0, math.inf), f"column_rmsnorm: eps must be a number from 0 up, got {eps!r}"
    check_engine("column_rmsnorm", engine)
    y = output(x.shape, x.dtype)
    by_rows = splits_rows(x)
    for x_strip, y_strip in strips([x, y], by_rows):
        depth = depth_for(x_strip, LONG_BLOCK)
        views = blocks(x_strip, depth)
        loads = prefetch(views)
        mean = Total(nl.add, engine, by_rows=by_rows)
        for block in loads:
            terms = tile(block.shape)  # of the mean. The sum of the squares themselves could overflow.
            nisa.activation(dst=terms, op=nl.square, data=block, scale=x.shape[0] ** -0.5)
            mean.add(terms)

        if len(views) * LONG_BLOCK * (4 if x.dtype == nl.float32 else 2) > _KEPT_BYTES:
            loads = prefetch(views)
        gammas = prefetch(blocks(own_rows(gamma) if by_rows else gamma, depth), nl.float32)
        scale = inverse_root(mean, (views[0].shape[0], views[0].shape[2]), eps)
        for block, weights, store in zip(loads, gammas, blocks(y_strip, depth), strict=True):
            normalise(block, scale, weights)
            nisa.dma_copy(dst=store, src=block)
    return y


def inverse_root(mean: Total, shape: tuple[int, int], eps: float) -> Tile:
    """By GpSimd. The Scalar Engine's ``rsqrt`` takes nothing above 2^97, and may be half a percent off."""
    row = tile(shape)
    mean.finish(row)
    nisa.tensor_scalar(dst=row, data=row, op0=nl.add, operand0=eps)
    nisa.tensor_scalar(dst=row, data=row, op0=nl.rsqrt, operand0=0.0, engine=nisa.engine.gpsimd)
    scale = float32_operand(shape)  # GpSimd cannot write PSUM
    nisa.tensor_copy(dst=scale, src=row, engine=nisa.engine.vector)
    return scale


def normalise(block: Tile, scale: Tile, gamma: Tile) -> None:
    lanes, rows, columns = block.shape
    if rows <= _FEW_ROWS:  # an instruction takes one gamma a lane for free, so each row needs only one pass
        for i in range(rows):
            row = block[:, i, :]
            nisa.scalar_tensor_tensor(
                dst=row, data=row, op0=nl.multiply, operand0=gamma[:, i, :], op1=nl.multiply, operand1=scale[0:lanes]
            )
    else:
        weighted = tile(block.shape)
        nisa.tensor_tensor(dst=weighted, data1=block, data2=gamma.broadcast(2, columns), op=nl.multiply)
        nisa.tensor_tensor(dst=block, data1=weighted, data2=along_rows(scale, block), op=nl.multiply)


def reference(x: Array, gamma: Array, eps: float = 1e-6) -> Array:
    wide = x.astype(np.float64)
    return np.asarray(wide * gamma.astype(np.float64) / np.sqrt(np.mean(wide**2, axis=0) + eps), x.dtype)


if __name__ == "__main__":
    check(column_rmsnorm, reference, normal(5000, 8), normal(5000, 1), 1e-6)
