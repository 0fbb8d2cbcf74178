"""The checks that the kernels make before their first instruction."""

from numbers import Integral, Real
from typing import Any

from nkilib_ext import nisa, nl

KERNEL_FLOATS = (nl.float32, nl.bfloat16, nl.float16)


def check_matrix(kernel: str, role: str, tensor: Any, dtypes: tuple[str, ...] = KERNEL_FLOATS) -> None:
    assert isinstance(tensor, nl.NkiTensor), f"{kernel}: {role} must be an array, got {tensor!r}"
    assert len(tensor.shape) == 2, f"{kernel}: {role} must have two axes, got shape {tensor.shape}"
    assert tensor.dtype in dtypes, f"{kernel}: {role} must be one of {dtypes}, got {tensor.dtype}"


def check_shape(kernel: str, role: str, tensor: Any, shape: tuple[int, int]) -> None:
    check_matrix(kernel, role, tensor)
    assert tuple(tensor.shape) == shape, f"{kernel}: {role} must have shape {shape}, got {tensor.shape}"


def is_number_within(value: Any, least: float, most: float) -> bool:
    """NumPy's scalars are numbers too, and a bool is none."""
    return isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most


def check_count(kernel: str, role: str, value: Any, most: int) -> None:
    is_in_range = isinstance(value, Integral) and is_number_within(value, 1, most)
    assert is_in_range, f"{kernel}: {role} must be an int from 1 to {most}, got {value!r}"


def check_engine(kernel: str, engine: Any) -> None:
    offered = (nisa.engine.unknown, nisa.engine.vector, nisa.engine.tensor)
    assert engine in offered, f"{kernel}: engine must be nisa.engine.unknown, vector or tensor, got {engine!r}"
