"""References for moving a sequence between a tile and HBM."""

import numpy as np
from numpy.typing import DTypeLike

from ..lanes import Array
from ..numbers import check_number

__all__ = ["load", "store"]


def load(src: Array, shape: tuple[int, int], fill: float = 0, dtype: DTypeLike | None = None) -> Array:
    """A tile of this shape that holds src's elements in order, and then ``fill``."""
    dtype = src.dtype if dtype is None else dtype
    check_number("fill", fill, dtype)
    tile = np.full(shape, fill).astype(dtype)
    tile.reshape(-1)[: src.size] = src.reshape(-1)
    return tile


def store(src: Array, length: int, dtype: DTypeLike | None = None) -> Array:
    """The first ``length`` elements of the tile."""
    if not 1 <= length <= src.size:
        raise ValueError(f"length must be from 1 to {src.size}, got {length}")
    return src.reshape(-1)[:length].astype(src.dtype if dtype is None else dtype)
