"""References for reductions and running sums along an axis. Floats are combined in float64 and rounded at the end."""

import numpy as np

from ..lanes import Array
from ..operators import rounded, widened

__all__ = ["argmax", "argmin", "cumsum", "logsumexp", "max", "mean_var", "min", "sum"]


@np.errstate(all="ignore")
def sum(x: Array, axis: int | None = None) -> Array:
    """Integers are summed in 32 bits."""
    return rounded(widened(x).sum(axis, keepdims=True), np.add, x, None)


@np.errstate(all="ignore")
def cumsum(x: Array, axis: int | None = None) -> Array:
    """Integers are summed in 32 bits."""
    return rounded(widened(x).cumsum(axis), np.add, x, None)


@np.errstate(all="ignore")
def max(x: Array, axis: int | None = None) -> Array:
    """NaN if any element is."""
    return np.asarray(widened(x).max(axis, keepdims=True)).astype(x.dtype)


@np.errstate(all="ignore")
def min(x: Array, axis: int | None = None) -> Array:
    """NaN if any element is."""
    return np.asarray(widened(x).min(axis, keepdims=True)).astype(x.dtype)


@np.errstate(all="ignore")
def argmax(x: Array, axis: int | None = None) -> Array:
    """The first index, with NaN as ``-inf``."""
    values = x.astype(np.float64)
    return np.asarray(np.argmax(np.where(np.isnan(values), -np.inf, values), axis, keepdims=True), np.int32)


@np.errstate(all="ignore")
def argmin(x: Array, axis: int | None = None) -> Array:
    """The first index, with NaN as ``+inf``."""
    return argmax(-x.astype(np.float64), axis)


@np.errstate(all="ignore")
def logsumexp(x: Array, axis: int | None = None) -> Array:
    """``np.logaddexp`` over the axis."""
    return np.asarray(np.logaddexp.reduce(x.astype(np.float64), axis, keepdims=True)).astype(x.dtype)


@np.errstate(all="ignore")
def mean_var(x: Array, axis: int | None = None) -> tuple[Array, Array]:
    """Both in float32."""
    values = x.astype(np.float64)
    mean, variance = values.mean(axis, keepdims=True), values.var(axis, keepdims=True)
    return np.asarray(mean, np.float32), np.asarray(variance, np.float32)
