"""References for the primitives that compute across lanes. Floats are combined in float64 and rounded at the end."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import as_numpy
from .lanes import Array, Mask, elements_taking_part, flags_like, groups_of
from .numbers import check_number
from .operators import Op, identity_of, result_dtype, rounded, ufunc_of, widened

__all__ = [
    "Total",
    "all_reduce",
    "ballot",
    "exclusive_scan",
    "inclusive_scan",
    "reduce",
    "vote_all",
    "vote_any",
]


@np.errstate(all="ignore")
def reduce(src: Array, op: Op, width: int | None = None, mask: Mask = None, dtype: DTypeLike | None = None) -> Array:
    """One lane for each group. ``dtype`` defaults to src's, or to 32 bits for sums and products of integers."""
    ufunc = ufunc_of(op)
    pairs = zip(groups_of(widened(src), width), groups_of(elements_taking_part(src, mask), width), strict=True)
    results = [ufunc.reduce(group, axis=0, initial=identity_of(ufunc, src), where=members) for group, members in pairs]
    return rounded(np.stack(results), ufunc, src, dtype)


def all_reduce(
    src: Array, op: Op, width: int | None = None, mask: Mask = None, dtype: DTypeLike | None = None
) -> Array:
    """``reduce``, repeated for every lane of each group."""
    return np.repeat(reduce(src, op, width, mask, dtype), width or len(src), axis=0)[: len(src)]


class Total:
    """Its ``finish(dtype=None)`` gives one lane: ``reduce`` of the lanes of all that ``add`` was given.

    To combine the rows of a ``(P, R, F)`` tile too, add it as ``(P * R, F)``.
    """

    def __init__(self, op: Op) -> None:
        self._op = op
        self._tiles: list[Array] = []

    def add(self, tile: Array) -> None:
        self._tiles.append(as_numpy(tile).copy())

    def finish(self, dtype: DTypeLike | None = None) -> Array:
        return reduce(np.concatenate(self._tiles), self._op, dtype=dtype)


@np.errstate(all="ignore")
def _scan(
    src: Array, op: Op, width: int | None, reverse: bool, initial: Any, dtype: DTypeLike | None, kept: slice
) -> Array:
    ufunc, values = ufunc_of(op), widened(src)
    check_number("initial", initial, result_dtype(ufunc, src, dtype))
    first = np.empty_like(values[:1])
    first[...] = identity_of(ufunc, src) if initial is None else initial
    order = slice(None, None, -1 if reverse else 1)
    scans = [ufunc.accumulate(np.concatenate([first, group[order]]))[kept][order] for group in groups_of(values, width)]
    return rounded(np.concatenate(scans), ufunc, src, dtype)


def inclusive_scan(
    src: Array,
    op: Op,
    width: int | None = None,
    reverse: bool = False,
    initial: Array | float | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """``op.accumulate`` in each group, starting from ``initial``."""
    return _scan(src, op, width, reverse, initial, dtype, slice(1, None))


def exclusive_scan(
    src: Array,
    op: Op,
    width: int | None = None,
    reverse: bool = False,
    initial: Array | float | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """``inclusive_scan`` without each lane's own value."""
    return _scan(src, op, width, reverse, initial, dtype, slice(None, -1))


def vote_any(predicate: Array, width: int | None = None, mask: Mask = None) -> Array:
    """1 or 0, in the predicate's dtype."""
    votes = predicate != 0
    if isinstance(mask, np.ndarray) and mask.ndim > 1 and mask.size > votes.size:
        votes = flags_like(votes, mask)
    return all_reduce(votes.astype(np.uint8), np.bitwise_or, width, mask, predicate.dtype)


def vote_all(predicate: Array, width: int | None = None, mask: Mask = None) -> Array:
    """1 or 0, in the predicate's dtype."""
    return np.asarray(vote_any(predicate == 0, width, mask) == 0, predicate.dtype)


def ballot(predicate: Array) -> Array:
    """Each quadrant's predicates as the bits of a uint32."""
    result = np.zeros(predicate.shape, np.uint32)
    for bits, quadrant in zip(groups_of(result, 32), groups_of(predicate, 32), strict=True):
        for lane, row in enumerate(quadrant):
            bits += (row != 0) * np.uint32(2**lane)
    return result
