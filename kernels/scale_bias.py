"""``x * scale + bias``, with one row of each for all tokens."""

import numpy as np

from nkilib_ext import nisa, nki, nl

from .arguments import check_engine, check_matrix, check_shape
from .checking import Array, check, normal
from .cores import splits_rows
from .tiling import LONG_BLOCK, Tile, along_rows, blocks, depth_for, on_every_lane, output, prefetch, strips, tile


@nki.jit
def scale_bias(x: Tile, scale: Tile, bias: Tile, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """x is ``(tokens, F)``; scale and bias are ``(1, F)``, and must be finite on the Tensor Engine."""
    check_matrix("scale_bias", "x", x)
    check_shape("scale_bias", "scale", scale, (1, x.shape[1]))
    check_shape("scale_bias", "bias", bias, (1, x.shape[1]))
    check_engine("scale_bias", engine)
    y = output(x.shape, x.dtype)
    for x_strip, scale_strip, bias_strip, y_strip in strips([x, scale, bias, y], splits_rows(x)):
        scales, biases = on_every_lane(scale_strip, engine), on_every_lane(bias_strip, engine)
        depth = depth_for(x_strip, LONG_BLOCK)
        for block, store in zip(prefetch(blocks(x_strip, depth)), blocks(y_strip, depth), strict=True):
            scaled = tile(block.shape)
            nisa.tensor_tensor(dst=scaled, data1=block, data2=along_rows(scales, block), op=nl.multiply)
            nisa.tensor_tensor(dst=block, data1=scaled, data2=along_rows(biases, block), op=nl.add)
            nisa.dma_copy(dst=store, src=block)
    return y


def reference(x: Array, scale: Array, bias: Array) -> Array:
    return np.asarray(x.astype(np.float64) * scale.astype(np.float64) + bias.astype(np.float64), x.dtype)


if __name__ == "__main__":
    check(scale_bias, reference, normal(300, 1100), normal(1, 1100), -normal(1, 1100))
