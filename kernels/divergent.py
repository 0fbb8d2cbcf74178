"""``x * 2`` where ``x > 0``, else ``-x * 2 + 1``: the worked example of lane-slot use.

Both paths issue for every lane. The negative one is three instructions on purpose, where ``tensor_scalar`` could do it
in one, so that the profiler shows what a long path costs the lanes that do not take it.
"""

import numpy as np

from nkilib_ext import branch, nisa, nki, nl, simulate
from nkilib_ext.tiling import Tile, check_matrix, output, strips, tile


@nki.jit
def divergent(x: Tile) -> Tile:
    check_matrix("divergent", "x", x)
    y = output(x.shape, x.dtype)
    for strip in strips(x, block_size=1024):
        for block, store in zip(strip.loads(x), strip.blocks(y), strict=True):
            positive = tile(block.shape, x.dtype)
            nisa.tensor_scalar(dst=positive, data=block, op0=nl.greater, operand0=0.0)
            branch(block, block, positive, if_true=positive_path, if_false=negative_path)
            nisa.dma_copy(dst=store, src=block)
    return y


def positive_path(dst: Tile, src: Tile) -> None:
    nisa.tensor_scalar(dst=dst, data=src, op0=nl.multiply, operand0=2.0)


def negative_path(dst: Tile, src: Tile) -> None:
    nisa.tensor_scalar(dst=dst, data=src, op0=nl.multiply, operand0=-1.0)
    nisa.tensor_scalar(dst=dst, data=dst, op0=nl.multiply, operand0=2.0)
    nisa.tensor_scalar(dst=dst, data=dst, op0=nl.add, operand0=1.0)


def reference(x: np.ndarray) -> np.ndarray:
    wide = x.astype(np.float64)
    return np.where(wide > 0, wide * 2, -wide * 2 + 1).astype(x.dtype)


if __name__ == "__main__":
    normal = np.random.default_rng(0).standard_normal
    x = normal((300, 50), np.float32)
    np.testing.assert_allclose(simulate(divergent)(x), reference(x), rtol=2e-4, atol=1e-4)
    print(f"divergent on {x.shape}, simulated: matches NumPy")
