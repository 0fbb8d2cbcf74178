"""References for lanes that take different paths."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .lanes import Array, per_lane, taking_part
from .numbers import check_number

__all__ = ["branch", "where"]

Path = Callable[[Any], Array] | None


def where(predicate: Array, on_true: Array | float, on_false: Array | float) -> Array:
    """``np.where``, in the dtype of whichever side is an array."""
    arrays = [side for side in (on_true, on_false) if isinstance(side, np.ndarray)]
    if not arrays:
        return np.where(predicate != 0, on_true, on_false)
    like = arrays[0]
    check_number("on_true", on_true, like.dtype)
    check_number("on_false", on_false, like.dtype)
    return np.where(per_lane(predicate != 0, like), np.asarray(on_true, like.dtype), np.asarray(on_false, like.dtype))


@np.errstate(all="ignore")
def branch(src: Any, predicate: Array | Sequence[int], if_true: Path, if_false: Path) -> Array:
    """Here a path is a function from ``src`` to an array. One that a mask leaves empty may be ``None``."""
    results = [path(src) for path in (if_true, if_false) if path is not None]
    if not isinstance(predicate, np.ndarray):
        predicate = taking_part(len(results[0]), predicate)
    for role, path, taken in (("if_true", if_true, predicate != 0), ("if_false", if_false, predicate == 0)):
        if path is None and taken.any():
            raise ValueError(f"{role} is None, but some lane takes it")
    return where(predicate, results[0], results[-1])
