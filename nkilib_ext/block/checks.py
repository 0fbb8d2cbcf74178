"""The checks that this layer shares. Each takes the public function's name, so that its message can give it."""

import nki.language as nl

from ..primitives.core import checks
from ..primitives.core.checks import check_range as check_range
from ..primitives.core.checks import check_switch as check_switch
from ..primitives.core.dtypes import BYTE_FLOATS, HALF_FLOATS
from ..primitives.core.dtypes import INTEGERS as INTEGERS
from ..primitives.core.overlap import check_overlaps
from .scratch import Tile

FLOATS = (nl.float32, *HALF_FLOATS)
NUMBERS = FLOATS + INTEGERS
ANY_DTYPE = (*NUMBERS, *BYTE_FLOATS, nl.tfloat32, nl.bool_)  # for flags, and for data that is only moved


def check_dtype(name: str, role: str, tensor: Tile, dtypes: tuple[str, ...]) -> None:
    assert tensor.dtype in dtypes, f"{name}: {role} must hold one of {', '.join(dtypes)}, got {tensor.dtype}"


def check_tile(name: str, role: str, tile: Tile, dtypes: tuple[str, ...] = NUMBERS, widest: int = 65535) -> None:
    """A (P, F) tile in SBUF or PSUM, on a legal start lane."""
    assert not isinstance(tile, nl.NkiTensor) or nl.is_on_chip(tile.buffer), (
        f"{name}: {role} must be in SBUF or PSUM, got a tensor in HBM. Use block.load, or a function of nkilib_ext.ops"
    )
    checks.check_tile(name, role, tile)
    assert len(tile.shape) == 2, f"{name}: {role} must have 2 axes, got shape {tile.shape}. Reshape it to (P, F)"
    check_dtype(name, role, tile, dtypes)
    assert tile.shape[1] <= widest, f"{name}: {role} may have at most {widest} columns, got shape {tile.shape}"


def check_output(name: str, role: str, tile: Tile, dtypes: tuple[str, ...] = NUMBERS, widest: int = 65535) -> None:
    check_tile(name, role, tile, dtypes, widest)
    check_overlaps(name, {role: tile}, {})


def check_column(name: str, role: str, tile: Tile, dtypes: tuple[str, ...] = NUMBERS) -> None:
    check_tile(name, role, tile, dtypes)
    assert tile.shape[1] == 1, f"{name}: {role} must be a column, of shape (P, 1), got {tile.shape}"


def check_same_shape(name: str, role: str, tensor: Tile, like_role: str, like: Tile) -> None:
    assert tuple(tensor.shape) == tuple(like.shape), (
        f"{name}: {role} must have {like_role}'s shape, {like.shape}, got {tensor.shape}"
    )


def check_constant(name: str, role: str, value: float, dtype: str) -> float:
    """A number that a tile of this dtype can be filled with, which is returned as ``memset`` wants it."""
    checks.check_constant(name, role, value, dtype)
    return int(value) if dtype in (*INTEGERS, nl.bool_) else float(value)
