"""A stable softmax down each column, as decode attention needs."""

import numpy as np

from nkilib_ext import nisa, nki, nl

from .arguments import check_engine, check_matrix
from .checking import Array, check, normal
from .tiling import Tile, along_rows, blocks, depth_for, output, prefetch, strips, tile
from .totals import Total

LOWEST = -3.4028234663852886e38
_RESIDENT_BLOCKS = 32  # 128 KiB a lane. A longer strip is read three times instead.


@nki.jit
def column_softmax(x: Tile, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """An entry of ``-inf`` gives 0, even if its whole column is ``-inf``."""
    check_matrix("column_softmax", "x", x)
    check_engine("column_softmax", engine)
    assert engine != nisa.engine.tensor or nisa.get_nc_version() != nisa.nc_version.gen2, (
        "column_softmax: Trn1's Tensor Engine turns -inf into NaN, got engine=nisa.engine.tensor. Leave engine out"
    )
    y = output(x.shape, x.dtype)
    for strip in strips([x, y]):
        views = blocks(strip[0], depth_for(strip[0]))
        stores = blocks(strip[1], depth_for(strip[0]))
        resident = len(views) <= _RESIDENT_BLOCKS
        row_shape = (views[0].shape[0], views[0].shape[2])

        loads = prefetch(views)
        maximum = Total(nl.maximum, engine)
        for i in range(len(views)):
            maximum.add(loads.get(i))
        peak = tile(row_shape, nl.float32, nl.psum)
        maximum.finish(peak)
        nisa.tensor_scalar(dst=peak, data=peak, op0=nl.maximum, operand0=LOWEST)  # never -inf minus -inf

        loads = loads if resident else prefetch(views)
        total = Total(nl.add, engine)
        powers = []
        for i in range(len(views) + 1):  # the sum runs a block behind, so that it never waits for the Scalar Engine
            if i < len(views):
                powers.append(exponentials(loads.get(i), peak))
            if i > 0:
                total.add(powers[i - 1])
        scale = tile(row_shape, nl.float32, nl.psum)
        total.finish(scale)
        nisa.tensor_scalar(dst=scale, data=scale, op0=nl.maximum, operand0=1.0)  # only a column of -inf sums to less
        nisa.activation(dst=scale, op=nl.reciprocal, data=scale)

        loads = loads if resident else prefetch(views)
        for i in range(len(views) + 1):
            if i < len(views) and not resident:
                powers[i] = exponentials(loads.get(i), peak)
            if i > 0:
                block = tile(views[i - 1].shape, x.dtype)
                nisa.tensor_tensor(dst=block, data1=powers[i - 1], data2=along_rows(scale, block), op=nl.multiply)
                nisa.dma_copy(dst=stores[i - 1], src=block)
    return y


def exponentials(block: Tile, peak: Tile) -> Tile:
    result = tile(block.shape)
    nisa.tensor_tensor(dst=result, data1=block, data2=along_rows(peak, block), op=nl.subtract)
    nisa.activation(dst=result, op=nl.exp, data=result)
    return result


def reference(x: Array) -> Array:
    wide = x.astype(np.float64)
    powers = np.exp(wide - np.nan_to_num(wide.max(axis=0), neginf=0))
    return np.asarray(powers / np.maximum(powers.sum(axis=0), 1), x.dtype)


if __name__ == "__main__":
    check(column_softmax, reference, np.where(normal(1000, 64) > 1, -np.inf, 5 * normal(1000, 64)))
