"""References for segments and recurrences: a loop over the lanes, in float64 or in 64-bit integers."""

import numpy as np
from numpy.typing import DTypeLike

from .lanes import Array, flags_like, per_lane
from .numbers import check_number
from .operators import Op, identity_of, result_dtype, rounded, ufunc_of, widened

__all__ = ["linear_scan", "segmented_all_reduce", "segmented_scan"]


@np.errstate(all="ignore")
def segmented_scan(
    src: Array,
    heads: Array,
    op: Op,
    exclusive: bool = False,
    reverse: bool = False,
    initial: Array | float | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """A running result that starts from ``initial``, and goes back to ``op``'s identity between two segments."""
    ufunc, values, is_head = ufunc_of(op), widened(src), flags_like(heads, src)
    check_number("initial", initial, result_dtype(ufunc, src, dtype))
    identity = np.full_like(values[0], identity_of(ufunc, src))
    running = identity if initial is None else np.full_like(values[:1], initial)[0]
    result = np.empty_like(values)
    for lane in reversed(range(len(src))) if reverse else range(len(src)):
        before = running if reverse else np.where(is_head[lane], identity, running)
        after = ufunc(before, values[lane])
        result[lane] = before if exclusive else after
        running = np.where(is_head[lane], identity, after) if reverse else after
    return rounded(result, ufunc, src, dtype)


def segmented_all_reduce(src: Array, heads: Array, op: Op, dtype: DTypeLike | None = None) -> Array:
    """For every lane, what ``segmented_scan`` gives the last lane of its segment."""
    result, is_head = segmented_scan(src, heads, op, dtype=dtype), flags_like(heads, src)
    for lane in reversed(range(len(src) - 1)):
        result[lane] = np.where(is_head[lane + 1], result[lane], result[lane + 1])
    return result


@np.errstate(all="ignore")
def linear_scan(
    a: Array, b: Array, initial: Array | float | None = None, reverse: bool = False, dtype: DTypeLike | None = None
) -> Array:
    """``state = a[i] * state + b[i]`` for each lane in turn. ``a`` is broadcast, and ``dtype`` defaults to b's."""
    check_number("initial", initial, np.float64 if b.itemsize > 4 else np.float32)
    factors = np.broadcast_to(a if a.ndim == b.ndim else per_lane(a, b), b.shape).astype(np.float64)
    result = b.astype(np.float64)
    state = np.full_like(result[:1], 0 if initial is None else initial)[0]
    for lane in reversed(range(len(b))) if reverse else range(len(b)):
        result[lane] = state = factors[lane] * state + result[lane]
    return result.astype(b.dtype if dtype is None else dtype)
