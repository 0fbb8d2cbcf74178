"""References for counting keys and listing flags."""

import numpy as np

from ..lanes import Array

__all__ = ["bincount", "nonzero"]


def bincount(keys: Array, bins: int) -> Array:
    """How often each of 0 to ``bins - 1`` occurs."""
    keys = keys.astype(np.int64)
    return np.bincount(keys[(keys >= 0) & (keys < bins)], minlength=bins).astype(np.int32)


def nonzero(flags: Array) -> tuple[Array, Array]:
    """The flat indices of the flags that are set, followed by -1, and their number."""
    found = np.flatnonzero(flags != 0)
    indices = np.pad(found, (0, flags.size - found.size), constant_values=-1)
    return indices.astype(np.int32), np.array([found.size], np.int32)
