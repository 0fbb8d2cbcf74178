"""References for reducing and scanning a whole tile. Floats are combined in float64 and rounded at the end."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..lanes import Array
from ..numbers import check_number
from ..operators import Op, identity_of, result_dtype, rounded, ufunc_of, widened

__all__ = ["argmax", "argmin", "logsumexp", "reduce", "scan"]


@np.errstate(all="ignore")
def _running(src: Array, op: Op, initial: Any, dtype: DTypeLike | None) -> Array:
    """``initial``, and then its combination with each prefix, not yet rounded."""
    ufunc, values = ufunc_of(op), widened(src).reshape(-1)
    check_number("initial", initial, result_dtype(ufunc, src, dtype))
    first = identity_of(ufunc, src) if initial is None else np.ravel(initial)[0]
    return np.asarray(ufunc.accumulate(np.concatenate([np.array([first]).astype(values.dtype), values])))


@np.errstate(all="ignore")
def reduce(src: Array, op: Op, initial: Array | float | None = None, dtype: DTypeLike | None = None) -> Array:
    """``dtype`` defaults to src's, or to 32 bits for sums and products of integers."""
    return rounded(_running(src, op, initial, dtype)[-1:, None], ufunc_of(op), src, dtype)


@np.errstate(all="ignore")
def scan(
    src: Array, op: Op, exclusive: bool = False, initial: Array | float | None = None, dtype: DTypeLike | None = None
) -> tuple[Array, Array]:
    """``op.accumulate`` in row-major order, and the total, which for floats is float32."""
    running = _running(src, op, initial, dtype)
    results = rounded((running[:-1] if exclusive else running[1:]).reshape(src.shape), ufunc_of(op), src, dtype)
    return results, running[-1:, None].astype(results.dtype if results.dtype.kind in "iu" else np.float32)


@np.errstate(all="ignore")
def _first_extreme(src: Array, sign: int, dtype: DTypeLike | None) -> tuple[Array, Array]:
    keys = sign * src.astype(np.float64).reshape(-1, 1)
    keys[np.isnan(keys)] = -np.inf
    index = keys.argmax()
    return (sign * keys[index : index + 1]).astype(src.dtype if dtype is None else dtype), np.full(
        (1, 1), index, np.int32
    )


def argmax(src: Array, dtype: DTypeLike | None = None) -> tuple[Array, Array]:
    """The maximum, with NaN as ``-inf``, and its first index as int32."""
    return _first_extreme(src, 1, dtype)


def argmin(src: Array, dtype: DTypeLike | None = None) -> tuple[Array, Array]:
    """The minimum, with NaN as ``+inf``, and its first index as int32."""
    return _first_extreme(src, -1, dtype)


@np.errstate(all="ignore")
def logsumexp(src: Array, initial: Array | float | None = None, dtype: DTypeLike | None = None) -> Array:
    """``np.logaddexp`` over all the elements."""
    first = -np.inf if initial is None else float(np.ravel(initial)[0])
    total = np.logaddexp.reduce(src.astype(np.float64), axis=None, keepdims=True, initial=first)
    return np.asarray(total).astype(src.dtype if dtype is None else dtype)
