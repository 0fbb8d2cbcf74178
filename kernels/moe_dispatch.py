"""A mixture-of-experts dispatch: a copy of each token's row for every expert that it chose, grouped by expert."""

import numpy as np

from nkilib_ext import nki, nl, ops, simulate

Tile = nl.NkiTensor


@nki.jit
def moe_dispatch(x: Tile, experts: Tile, expert_count: int) -> tuple[Tile, Tile, Tile]:
    """x is ``(tokens, hidden)``, and experts ``(tokens, k)``. Returns ``rows``, ``offsets`` and ``slots``.

    Expert e gets ``rows[offsets[e] : offsets[e + 1]]``, and ``rows[slots[t, j]]`` is ``x[t]``. An id that is no expert,
    such as -1 for padding, sorts after them all. ``ops.moe_combine`` brings the rows back.
    """
    rows, offsets, slots = ops.moe_dispatch(x, experts, expert_count)
    return rows, offsets, slots


def reference(x: np.ndarray, experts: np.ndarray, expert_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    keys = np.where((experts >= 0) & (experts < expert_count), experts, expert_count).ravel()
    order = np.argsort(keys, kind="stable")
    offsets = np.searchsorted(keys[order], np.arange(expert_count + 1))
    slots = np.argsort(order).reshape(experts.shape)
    return x[order // experts.shape[1]], offsets.astype(np.int32), slots.astype(np.int32)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, experts = rng.standard_normal((300, 256), np.float32), rng.integers(0, 256, (300, 4), np.int32)
    np.testing.assert_equal(simulate(moe_dispatch)(x, experts, 256), reference(x, experts, 256))
    print(f"moe_dispatch on {x.shape}, simulated: matches NumPy")
