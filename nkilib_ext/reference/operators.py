"""Operators, as the references read them: their ufuncs and identities, and the dtypes that they work and end in."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .lanes import Array

Op = Callable[..., Any]
_OPERATORS = ("add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")


def ufunc_of(op: Op) -> np.ufunc:
    name = getattr(op, "__name__", None)
    if name not in _OPERATORS:
        raise ValueError(f"op must be one of {', '.join(_OPERATORS)}, from NumPy or nki.language, got {op!r}")
    ufunc: np.ufunc = getattr(np, name)
    return ufunc


def _is_integer(array: Array) -> bool:
    return array.dtype.kind in "iu"


def widened(array: Array) -> Array:
    """int64 wraps at 64 bits, which leaves the low 32 right."""
    return array.astype(np.int64 if _is_integer(array) else np.float64)


def identity_of(ufunc: np.ufunc, src: Array) -> Any:
    if ufunc not in (np.maximum, np.minimum):
        return ufunc.identity
    low, high = (np.iinfo(src.dtype).min, np.iinfo(src.dtype).max) if _is_integer(src) else (-np.inf, np.inf)
    return low if ufunc is np.maximum else high


def rounded(result: Array, ufunc: np.ufunc, src: Array, dtype: DTypeLike | None) -> Array:
    if dtype is None:
        widens = _is_integer(src) and src.itemsize < 4 and ufunc in (np.add, np.multiply)
        dtype = f"{src.dtype.kind}4" if widens else src.dtype
    return result.astype(dtype)


def held_by(dtype: DTypeLike, role: str, number: float) -> Array:
    """The number in this dtype. A float may be rounded, but not into an infinity or a NaN; an integer must fit."""
    with np.errstate(all="ignore"):
        held = np.asarray(number).astype(dtype)
    if held.dtype.kind in "iub" or np.isinf(float(number)):
        survives = held.item() == number
    else:
        survives = np.isfinite(float(held)) or np.isnan(float(number))
    if not survives:
        raise ValueError(f"{role} must be a number that {held.dtype} holds, got {number!r}")
    return held
