"""RMS normalisation with the hidden size on axis 0 and the tokens on axis 1, as in token generation."""

import numpy as np

from nkilib_ext import nisa, nki, nl

from .arguments import check_engine, check_matrix, check_shape
from .checking import Array, check, normal
from .tiling import Tile, along_rows, blocks, depth_for, output, prefetch, strips, tile
from .totals import Total


@nki.jit
def column_rmsnorm(x: Tile, gamma: Tile, eps: float = 1e-6, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """``x * gamma / sqrt(mean(x ** 2) + eps)``. x is ``(hidden, tokens)`` and gamma ``(hidden, 1)``."""
    check_matrix("column_rmsnorm", "x", x)
    check_shape("column_rmsnorm", "gamma", gamma, (x.shape[0], 1))
    is_number = not (eps is None or isinstance(eps, nl.NkiTensor) or isinstance(eps, str))
    assert is_number and eps >= 0, f"column_rmsnorm: eps must be a number from 0 up, got {eps!r}"
    check_engine("column_rmsnorm", engine)
    y = output(x.shape, x.dtype)
    for strip in strips([x, y]):
        depth = depth_for(strip[0])
        views = blocks(strip[0], depth)
        loads = prefetch(views)
        total = Total(nl.add, engine)
        for i in range(len(views)):
            squares = tile(views[i].shape)
            nisa.activation(dst=squares, op=nl.square, data=loads.get(i))
            total.add(squares)

        loads = prefetch(views)
        gammas = prefetch(blocks(gamma, depth), nl.float32)
        scale = tile((views[0].shape[0], views[0].shape[2]), nl.float32, nl.psum)
        total.finish(scale)
        nisa.tensor_scalar(dst=scale, data=scale, op0=nl.multiply, operand0=1.0 / x.shape[0], op1=nl.add, operand1=eps)
        nisa.activation(dst=scale, op=nl.rsqrt, data=scale)

        stores = blocks(strip[1], depth)
        for i in range(len(views)):
            block = loads.get(i)
            normalised = tile(block.shape)
            nisa.tensor_tensor(dst=normalised, data1=block, data2=along_rows(scale, block), op=nl.multiply)
            if block.shape[1] == 1:  # one factor a lane, which the idle Scalar Engine can apply
                nisa.activation(dst=block, op=nl.copy, data=normalised, scale=gammas.get(i)[:, 0, :])
            else:
                factors = gammas.get(i).broadcast(2, block.shape[2])
                nisa.tensor_tensor(dst=block, data1=normalised, data2=factors, op=nl.multiply)
            nisa.dma_copy(dst=stores[i], src=block)
    return y


def reference(x: Array, gamma: Array, eps: float = 1e-6) -> Array:
    wide = x.astype(np.float64)
    return np.asarray(wide * gamma.astype(np.float64) / np.sqrt(np.mean(wide**2, axis=0) + eps), x.dtype)


if __name__ == "__main__":
    check(column_rmsnorm, reference, normal(5000, 8), normal(5000, 1), 1e-6)
