"""The checks that the kernels make before their first instruction."""

from typing import Any

from nkilib_ext import nisa, nl

KERNEL_FLOATS = (nl.float32, nl.bfloat16, nl.float16)
FLOATS = KERNEL_FLOATS  # for programs written against 0.1.0


def check_matrix(kernel: str, role: str, tensor: Any, dtypes: tuple[str, ...] = KERNEL_FLOATS) -> None:
    assert isinstance(tensor, nl.NkiTensor), f"{kernel}: {role} must be an array, got {tensor!r}"
    assert len(tensor.shape) == 2, f"{kernel}: {role} must have two axes, got shape {tensor.shape}"
    assert tensor.dtype in dtypes, f"{kernel}: {role} must be one of {dtypes}, got {tensor.dtype}"


def check_shape(kernel: str, role: str, tensor: Any, shape: tuple[int, int]) -> None:
    check_matrix(kernel, role, tensor)
    assert tuple(tensor.shape) == shape, f"{kernel}: {role} must have shape {shape}, got {tensor.shape}"


def is_number(value: Any) -> bool:
    """By exclusion, because NumPy's scalars count too, and device code cannot name their types."""
    is_sequence = isinstance(value, str) or isinstance(value, tuple) or isinstance(value, list)
    return not (value is None or is_sequence or isinstance(value, nl.NkiTensor))


def check_count(kernel: str, role: str, value: Any, most: int) -> None:
    is_whole = is_number(value) and not isinstance(value, bool) and not isinstance(value, float)
    assert is_whole and 1 <= value <= most and value == int(value), (
        f"{kernel}: {role} must be an int from 1 to {most}, got {value!r}"
    )


def check_engine(kernel: str, engine: Any) -> None:
    offered = (nisa.engine.unknown, nisa.engine.vector, nisa.engine.tensor)
    assert engine in offered, f"{kernel}: engine must be nisa.engine.unknown, vector or tensor, got {engine!r}"
