"""Prefix sums down each column."""

import numpy as np

from nkilib_ext import nisa, nki, nl, ops, simulate
from nkilib_ext.tiling import Tile, check_engine, check_matrix


@nki.jit
def column_cumsum(x: Tile, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """Floats are carried in float32, and int32 exactly.

    The op chooses its own engines, so every ``engine`` gives the same. Float sums are not rounded in order, so they
    can fall slightly even where no entry is negative.
    """
    check_matrix("column_cumsum", "x", x, dtypes=(nl.float32, nl.bfloat16, nl.float16, nl.int32))
    check_engine("column_cumsum", engine)
    sums: Tile = ops.cumsum(x, axis=0)
    return sums


def reference(x: np.ndarray) -> np.ndarray:
    return np.cumsum(x.astype(np.int64 if x.dtype == np.int32 else np.float64), axis=0).astype(x.dtype)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((1000, 40), np.float32)
    np.testing.assert_allclose(simulate(column_cumsum)(x), reference(x), atol=1e-4)
    print(f"column_cumsum on {x.shape}, simulated: matches NumPy")
