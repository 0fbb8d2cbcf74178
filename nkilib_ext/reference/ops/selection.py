"""References for sorting and selecting along the last axis."""

import numpy as np

from ..lanes import Array

__all__ = ["sort", "topk"]


@np.errstate(invalid="ignore")
def sort(x: Array, descending: bool = False) -> tuple[Array, Array]:
    """A stable sort, and the indices. A NaN becomes the infinity that comes last."""
    wide = x.astype(np.float64)
    wide[np.isnan(wide)] = -np.inf if descending else np.inf
    order = np.argsort(-wide if descending else wide, axis=-1, kind="stable")
    return np.take_along_axis(wide, order, axis=-1).astype(x.dtype), order.astype(np.int32)


def topk(x: Array, k: int) -> tuple[Array, Array]:
    """The first k of a stable descending sort, and their indices."""
    if not 1 <= k <= x.shape[-1]:
        raise ValueError(f"k must be from 1 to {x.shape[-1]}, got {k}")
    values, indices = sort(x, descending=True)
    return values[..., :k], indices[..., :k]
