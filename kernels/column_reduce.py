"""The sum, maximum or minimum of each column."""

from typing import Any

import numpy as np

from nkilib_ext import nisa, nki, nl, ops, simulate
from nkilib_ext.tiling import Tile, check_engine, check_matrix


@nki.jit
def column_reduce(x: Tile, op: Any, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """Returns ``(1, F)`` in x's dtype. The ops choose their own engines, so every ``engine`` gives the same."""
    check_matrix("column_reduce", "x", x)
    assert op in (nl.add, nl.maximum, nl.minimum), f"column_reduce: op must be nl.add, maximum or minimum, got {op!r}"
    check_engine("column_reduce", engine)
    row: Tile = (ops.sum if op is nl.add else ops.max if op is nl.maximum else ops.min)(x, axis=0)
    return row


def reference(x: np.ndarray, op: Any) -> np.ndarray:
    return np.asarray(getattr(np, op.__name__).reduce(x.astype(np.float64), axis=0, keepdims=True), x.dtype)


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((1000, 300), np.float32)
    np.testing.assert_allclose(simulate(column_reduce)(x, nl.add), reference(x, nl.add), atol=1e-4)
    print(f"column_reduce on {x.shape}, simulated: matches NumPy")
