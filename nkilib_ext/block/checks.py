"""The checks that this layer shares. Each takes the public function's name, so that its message can give it."""

import math
from numbers import Integral, Real

import nki.language as nl

from ..chips import LANES, QUADRANT
from .scratch import Tile

FLOATS = (nl.float32, nl.bfloat16, nl.float16)
INTEGERS = (nl.int32, nl.uint32, nl.int16, nl.uint16, nl.int8, nl.uint8)
NUMBERS = FLOATS + INTEGERS
# For flags, and for data that is only moved.
ANY_DTYPE = (*NUMBERS, nl.tfloat32, nl.float8_e4m3, nl.float8_e4m3fn, nl.float8_e5m2, nl.bool_)
_LARGEST = {nl.float16: 65504, nl.float8_e5m2: 57344, nl.float8_e4m3: 240, nl.float8_e4m3fn: 448}


def check_dtype(name: str, role: str, tensor: Tile, dtypes: tuple[str, ...]) -> None:
    assert tensor.dtype in dtypes, f"{name}: {role} must hold one of {', '.join(dtypes)}, got {tensor.dtype}"


def check_tile(name: str, role: str, tile: object, dtypes: tuple[str, ...] = NUMBERS, widest: int = 65535) -> None:
    """A (P, F) tile in SBUF or PSUM, on a legal start lane."""
    assert isinstance(tile, nl.NkiTensor), f"{name}: {role} must be a tile, got {tile!r}"
    assert nl.is_on_chip(tile.buffer), (
        f"{name}: {role} must be in SBUF or PSUM, got a tensor in HBM. Use block.load, or a function of nkilib_ext.ops"
    )
    assert len(tile.shape) == 2, f"{name}: {role} must have 2 axes, got shape {tile.shape}. Reshape it to (P, F)"
    check_dtype(name, role, tile, dtypes)
    assert tile.shape[1] <= widest, f"{name}: {role} may have at most {widest} columns, got shape {tile.shape}"
    if not tile.is_indirect():
        lanes, start = tile.shape[0], tile.offset // tile.strides[0]
        starts = range(0, LANES, QUADRANT if lanes <= QUADRANT else 64 if lanes <= 64 else LANES)
        assert start in starts, (
            f"{name}: a view of {lanes} lane(s) must start on one of lanes {list(starts)}, got {role} on lane {start}"
        )


def check_output(name: str, role: str, tile: Tile, dtypes: tuple[str, ...] = NUMBERS, widest: int = 65535) -> None:
    check_tile(name, role, tile, dtypes, widest)
    assert tile.strides[1] != 0 or tile.shape[1] == 1, (
        f"{name}: {role} must not repeat its elements, got strides {tile.strides} for shape {tile.shape}"
    )


def check_column(name: str, role: str, tile: Tile, dtypes: tuple[str, ...] = NUMBERS) -> None:
    check_tile(name, role, tile, dtypes)
    assert tile.shape[1] == 1, f"{name}: {role} must be a column, of shape (P, 1), got {tile.shape}"


def check_same_shape(name: str, role: str, tensor: Tile, like_role: str, like: Tile) -> None:
    assert tuple(tensor.shape) == tuple(like.shape), (
        f"{name}: {role} must have {like_role}'s shape, {like.shape}, got {tensor.shape}"
    )


def check_range(name: str, role: str, value: object, low: int, high: int) -> int:
    """An integer from ``low`` to ``high``, which is returned as Python's."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    assert is_integer, f"{name}: {role} must be an integer known at trace time, got {value!r}"
    assert isinstance(value, Integral)
    assert low <= int(value) <= high, f"{name}: {role} must be from {low} to {high}, got {value}"
    return int(value)


def check_switch(name: str, role: str, value: object) -> bool:
    assert not isinstance(value, nl.NkiTensor), f"{name}: {role} must be known at trace time, got a tensor"
    assert value in (False, True), f"{name}: {role} must be True or False, got {value!r}"
    return bool(value)


def check_constant(name: str, role: str, value: object, dtype: str) -> float:
    """A number that a tile of this dtype can be filled with, which is returned as ``memset`` wants it."""
    if dtype == nl.bool_:
        return int(check_switch(name, role, value))
    if dtype not in INTEGERS:
        assert isinstance(value, Real), f"{name}: {role} must be a number known at trace time, got {value!r}"
        too_large = math.isfinite(value) and float(value) > _LARGEST.get(dtype, 3.38e38)
        assert not too_large, f"{name}: {role} must be a number that {dtype} holds, got {value!r}"
        return float(value)
    bits = int(dtype.lstrip("uint"))
    low = 0 if dtype.startswith("u") else -(2 ** (bits - 1))
    return check_range(name, role, value, low, low + 2**bits - 1)
