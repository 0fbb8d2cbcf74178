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


def result_dtype(ufunc: np.ufunc, src: Array, dtype: DTypeLike | None) -> DTypeLike:
    if dtype is not None:
        return dtype
    widens = _is_integer(src) and src.itemsize < 4 and ufunc in (np.add, np.multiply)
    return f"{src.dtype.kind}4" if widens else src.dtype


def rounded(result: Array, ufunc: np.ufunc, src: Array, dtype: DTypeLike | None) -> Array:
    return result.astype(result_dtype(ufunc, src, dtype))
