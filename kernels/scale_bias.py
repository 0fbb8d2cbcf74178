"""``x * scale + bias``, with one row of each for all tokens."""

import numpy as np

from nkilib_ext import broadcast, nisa, nki, nl, simulate
from nkilib_ext.tiling import Tile, along_rows, check_engine, check_matrix, float32_operand, load, output, strips, tile


@nki.jit
def scale_bias(x: Tile, scale: Tile, bias: Tile, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """x is ``(tokens, F)``; scale and bias are ``(1, F)``, and must be finite on the Tensor Engine."""
    check_matrix("scale_bias", "x", x)
    check_matrix("scale_bias", "scale", scale, (1, x.shape[1]))
    check_matrix("scale_bias", "bias", bias, (1, x.shape[1]))
    check_engine("scale_bias", engine)
    y = output(x.shape, x.dtype)
    for strip in strips(x):
        scales, biases = float32_operand(strip.shape), float32_operand(strip.shape)
        for every_lane, row in ((scales, scale[:, strip.columns]), (biases, bias[:, strip.columns])):
            broadcast(every_lane, row if row.dtype == nl.float32 else load(row, nl.float32), engine=engine)
        for block, store in zip(strip.loads(x), strip.blocks(y), strict=True):
            scaled = tile(block.shape)
            nisa.tensor_tensor(dst=scaled, data1=block, data2=along_rows(scales, block), op=nl.multiply)
            nisa.tensor_tensor(dst=block, data1=scaled, data2=along_rows(biases, block), op=nl.add)
            nisa.dma_copy(dst=store, src=block)
    return y


def reference(x: np.ndarray, scale: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return np.asarray(x.astype(np.float64) * scale.astype(np.float64) + bias.astype(np.float64), x.dtype)


if __name__ == "__main__":
    normal = np.random.default_rng(0).standard_normal
    x, scale, bias = (normal((rows, 1100), np.float32) for rows in (300, 1, 1))
    np.testing.assert_allclose(simulate(scale_bias)(x, scale, bias), reference(x, scale, bias), rtol=2e-4, atol=1e-4)
    print(f"scale_bias on {x.shape}, simulated: matches NumPy")
