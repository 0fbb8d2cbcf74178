"""References for counting, ranking and compacting the elements of a tile."""

import numpy as np

from ..lanes import Array
from ..numbers import check_number

__all__ = ["compact", "histogram", "rank_by_key"]


def histogram(counts: Array, keys: Array, accumulate: bool = False) -> Array:
    """The new counts. Without ``accumulate``, only the shape of the old ones matters."""
    keys = keys.astype(np.int64)
    found = np.bincount(keys[(keys >= 0) & (keys < counts.size)], minlength=counts.size).reshape(counts.shape)
    return (found + counts if accumulate else found).astype(np.int32)


def rank_by_key(counts: Array, keys: Array) -> tuple[Array, Array]:
    """The ranks, and the new counts."""
    running, ranks = counts.ravel().tolist(), []
    for key in keys.ravel().tolist():
        if 0 <= key < len(running):
            ranks.append(running[key])
            running[key] += 1
        else:
            ranks.append(-1)
    return np.reshape(ranks, keys.shape).astype(np.int32), np.reshape(running, counts.shape).astype(np.int32)


def compact(src: Array, predicate: Array, fill: float = 0) -> tuple[Array, Array]:
    """The flagged elements and then ``fill``, in src's shape, and their number."""
    check_number("fill", fill, src.dtype)
    kept, dst = src[predicate != 0], np.full(src.size, fill).astype(src.dtype)
    dst[: kept.size] = kept
    return dst.reshape(src.shape), np.array([[kept.size]], np.int32)
