"""References for selecting and sorting. NaN counts as the worst value, and is returned as that infinity."""

import numpy as np
from numpy.typing import DTypeLike

from .lanes import Array, Mask, elements_taking_part, groups_of

__all__ = ["argmax", "argmin", "sort", "topk"]


def _worst(src: Array, descending: bool) -> float:
    """The value that comes last."""
    if src.dtype.kind in "iu":
        return np.iinfo(src.dtype).min if descending else np.iinfo(src.dtype).max
    return -np.inf if descending else np.inf


@np.errstate(all="ignore")
def _ranked(
    src: Array, descending: bool, width: int | None, mask: Mask, k: int | None, dtype: DTypeLike | None
) -> tuple[Array, Array]:
    """The first k of each group, best first. Lanes outside the mask come after all others, with the worst value."""
    taking = elements_taking_part(src, mask)
    is_whole = src.dtype.kind in "iu"
    values: Array = src if is_whole else src.astype(np.float64)
    values = np.where(taking & ~np.isnan(values), values, _worst(src, descending))
    reversed_values = ~values if is_whole else -values  # negating the lowest integer would overflow
    keys = reversed_values if descending else values
    firsts = []
    for group in groups_of(np.arange(len(src)), width):
        order = np.lexsort((keys[group], ~taking[group]), axis=0)
        firsts.append(group[order[:k]])
    lanes = np.concatenate(firsts)
    chosen = np.take_along_axis(values, lanes, axis=0)
    return chosen.astype(src.dtype if dtype is None else dtype), lanes.astype(np.int32)


def _check_every_group_has_a_lane(src: Array, width: int | None, mask: Mask) -> None:
    """A list of lanes must name one of each group. Flags need not, since the primitive cannot see them."""
    if mask is None or (isinstance(mask, np.ndarray) and mask.ndim > 1):
        return
    if not all(group.any() for group in groups_of(elements_taking_part(src, mask), width)):
        raise ValueError("every group needs a lane in mask")


def argmax(
    src: Array, width: int | None = None, mask: Mask = None, dtype: DTypeLike | None = None
) -> tuple[Array, Array]:
    """Each group's maximum, and its first lane as int32."""
    _check_every_group_has_a_lane(src, width, mask)
    return _ranked(src, descending=True, width=width, mask=mask, k=1, dtype=dtype)


def argmin(
    src: Array, width: int | None = None, mask: Mask = None, dtype: DTypeLike | None = None
) -> tuple[Array, Array]:
    """Each group's minimum, and its first lane as int32."""
    _check_every_group_has_a_lane(src, width, mask)
    return _ranked(src, descending=False, width=width, mask=mask, k=1, dtype=dtype)


def topk(src: Array, k: int, dtype: DTypeLike | None = None) -> tuple[Array, Array]:
    """The first k of a stable descending sort, and their lanes as int32."""
    if not 1 <= k <= len(src):
        raise ValueError(f"k must be from 1 to {len(src)}, got {k}")
    return _ranked(src, descending=True, width=None, mask=None, k=k, dtype=dtype)


def sort(
    src: Array, descending: bool = False, width: int | None = None, dtype: DTypeLike | None = None
) -> tuple[Array, Array]:
    """A stable sort of each group, and the lanes that the values came from as int32."""
    return _ranked(src, descending, width, mask=None, k=None, dtype=dtype)
