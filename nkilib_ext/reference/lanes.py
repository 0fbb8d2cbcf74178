"""Groups and masks, as the references read them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..arrays import as_numpy, is_array

Array = NDArray[Any]
Mask = Sequence[int] | Array | None  # lanes, or flags: an array of two or more axes
P = ParamSpec("P")
Result = TypeVar("Result")


def with_plain_arguments(twin: Callable[P, Result]) -> Callable[P, Result]:
    """Give the twin NumPy's arrays, and Python's integers: sums of an ``np.int8`` would wrap below 128 lanes."""

    def plain(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(plain, value))
        if is_array(value):
            return as_numpy(value)
        return int(value) if isinstance(value, np.integer) else value

    @functools.wraps(twin)
    def call(*args: P.args, **kwargs: P.kwargs) -> Result:
        function: Callable[..., Result] = twin
        return function(*map(plain, args), **{name: plain(value) for name, value in kwargs.items()})

    return call


def groups_of(array: Array, width: int | None) -> list[Array]:
    if width is not None and width < 1:
        raise ValueError(f"width must be 1 or more, got {width}")
    step = width or len(array)
    return [array[start : start + step] for start in range(0, len(array), step)]


def taking_part(lanes: int, mask: Mask) -> Array:
    """One bool for each lane."""
    if isinstance(mask, int | np.integer):
        raise TypeError(f"mask must be a tuple of lanes, got the integer {mask}: convert it with lane_mask(bits)")
    if mask is not None and len(set(mask)) < len(mask):
        raise ValueError(f"mask must name each lane once, got {mask}: it lists lanes, and not a flag for each")
    return np.ones(lanes, bool) if mask is None else np.isin(np.arange(lanes), list(mask))


def per_lane(flags: Array, like: Array) -> Array:
    """A vector or a column, shaped to broadcast along the free axes of ``like``; anything else as it is."""
    return flags.reshape(-1, *[1] * (like.ndim - 1)) if flags.size == len(like) else flags


def flags_like(flags: Array, like: Array) -> Array:
    """One bool for each element of ``like``, from flags for each element or for each lane."""
    return np.broadcast_to(per_lane(np.asarray(flags) != 0, like), like.shape)


def elements_taking_part(like: Array, mask: Mask) -> Array:
    """One bool for each element of ``like``, from either kind of mask."""
    if isinstance(mask, np.ndarray) and mask.ndim > 1:
        return flags_like(mask, like)
    return flags_like(taking_part(len(like), mask), like)
