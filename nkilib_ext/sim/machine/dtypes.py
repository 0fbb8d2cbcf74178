"""NKI's dtypes, which are strings, with their NumPy storage and the engines' casts."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .errors import Rule, not_modelled, refuse

Array = NDArray[Any]

STORAGE: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.uint8),
    "int8": np.dtype(np.int8),
    "int16": np.dtype(np.int16),
    "int32": np.dtype(np.int32),
    "int64": np.dtype(np.int64),  # only for scalars: no engine computes on it
    "uint8": np.dtype(np.uint8),
    "uint16": np.dtype(np.uint16),
    "uint32": np.dtype(np.uint32),
    "float16": np.dtype(np.float16),
    "float32": np.dtype(np.float32),
    "tfloat32": np.dtype(np.float32),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float8_e4m3": np.dtype(ml_dtypes.float8_e4m3),
    "float8_e4m3fn": np.dtype(ml_dtypes.float8_e4m3fn),
    "float8_e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
OF_THE_ENGINES = tuple(name for name in STORAGE if name != "int64")
SIZE = {name: storage.itemsize for name, storage in STORAGE.items()}
INTEGERS = frozenset(name for name, storage in STORAGE.items() if storage.kind in "iu")
FLOATS = frozenset(STORAGE) - INTEGERS
UNSIGNED_OF_SIZE: dict[int, np.dtype[Any]] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_MX_FORMATS = ("float8_e5m2_x4", "float8_e4m3fn_x4", "float4_e2m1fn_x4", "float8_e8m0fnu")
_KEEPS_LARGE_NUMBERS = ContextVar("nki_keeps_large_numbers", default=False)


def checked_dtype(dtype: object) -> str:
    if isinstance(dtype, str):
        if dtype in STORAGE:
            return dtype
        if dtype in _MX_FORMATS:
            not_modelled(f"the MX format nl.{dtype}")
    refuse(Rule.DTYPE, f"dtype {dtype!r} is not one of nki.language's", "pass one such as nl.float32, or tile.dtype")


def to_float32(values: Array) -> Array:
    rounded = values.astype(np.float32, copy=False)
    if _KEEPS_LARGE_NUMBERS.get():
        return np.where(np.abs(rounded) >= 2**24, values.astype(np.float64), rounded)
    return rounded


@contextmanager
def keeping_large_numbers() -> Iterator[None]:
    """Makes ``to_float32`` round only below 2**24, and give float64, to show what rounding above it does."""
    token = _KEEPS_LARGE_NUMBERS.set(True)
    try:
        yield
    finally:
        _KEEPS_LARGE_NUMBERS.reset(token)


def cast(values: Array, dtype: str) -> Array:
    """Convert as the engines do: through float32, to nearest even, saturating at an integer's range."""
    if values.dtype.kind == "b":
        return values.astype(STORAGE[dtype])
    values = to_float32(values)
    if dtype == "bool":
        return np.not_equal(values, 0).astype(np.uint8)
    if dtype in INTEGERS:
        limits, whole = np.iinfo(STORAGE[dtype]), np.rint(values)
        if not limits.min <= float(whole.min()) <= float(whole.max()) <= limits.max:  # a NaN fails this too
            whole = np.clip(np.where(np.isnan(whole), 0, whole), limits.min, limits.max, dtype=np.float64)
        return np.asarray(whole.astype(STORAGE[dtype]))
    if dtype == "tfloat32":
        bits = values.astype(np.float32, copy=False).view(np.uint32)
        rounded = (bits + np.uint32(0xFFF) + ((bits >> 13) & 1)) & np.uint32(0xFFFFE000)
        return np.where(np.isnan(values), bits, rounded).view(np.float32)
    return values.astype(STORAGE[dtype], copy=False)
