"""The checks of arguments that primitives share. Each takes the name of the public function, for its message."""

from numbers import Integral, Real
from typing import SupportsFloat, SupportsInt, TypeGuard

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from .dtypes import FLOATS, finite_range, holds_float
from .overlap import check_overlaps
from .tiles import Tile, first_lane, legal_starts


def is_whole(value: object) -> TypeGuard[SupportsInt]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: object) -> TypeGuard[SupportsFloat]:
    """NumPy's scalars count, and so do those of ml_dtypes, which Python does not know for numbers."""
    return (isinstance(value, Real) and not isinstance(value, bool)) or type(value).__module__ == "ml_dtypes"


def check_whole(name: str, role: str, value: object) -> int:
    assert is_whole(value), f"{name}: {role} must be an integer known at trace time, got {value!r}"
    return int(value)


def check_range(name: str, role: str, value: object, low: int, high: int) -> int:
    number = check_whole(name, role, value)
    assert low <= number <= high, f"{name}: {role} must be from {low} to {high}, got {number}"
    return number


def check_switch(name: str, role: str, value: object) -> bool:
    is_scalar = is_number(value) or type(value).__name__ in ("bool", "bool_")  # Python's or NumPy's
    assert is_scalar and value in (0, 1), f"{name}: {role} must be True or False, got {value!r}"
    return bool(value)


def check_constant(name: str, role: str, value: object, dtype: str) -> None:
    """A number that a tile of this dtype can be filled with."""
    if dtype == nl.bool_:
        check_switch(name, f"{role}, for a bool tile,", value)
        return
    assert is_number(value), f"{name}: {role} must be a number known at trace time, got {value!r}"
    lowest, highest = finite_range(dtype)
    if dtype in FLOATS:
        assert holds_float(dtype, int(value) if is_whole(value) else float(value)), (
            f"{name}: {role} must be a number that {dtype} holds, got {value!r}. Its lowest is {lowest!r} and its "
            f"highest {highest!r}: pass one of those, or an infinity if the dtype has one"
        )
    else:
        assert is_whole(value) and lowest <= int(value) <= highest, (
            f"{name}: {role} must be an integer that {dtype} holds, got {value!r}"
        )


def check_engine(name: str, engine: object, *others: nisa.engine) -> None:
    """``others`` are the engines that the function has routes on, besides the default and the Vector Engine."""
    allowed = (nisa.engine.unknown, nisa.engine.vector, *others)
    assert isinstance(engine, nisa.engine) and engine in allowed, (
        f"{name}: engine must be nisa.engine.{', '.join(each.name for each in allowed[:-1])} or {allowed[-1].name}, "
        f"got {engine!r}"
    )


def check_float_engine(name: str, engine: object, dtype: str) -> None:
    """For a function whose route on the Tensor Engine takes only floats."""
    check_engine(name, engine, nisa.engine.tensor)
    assert engine != nisa.engine.tensor or dtype in FLOATS, (
        f"{name}: the Tensor Engine's route takes floats only, got {dtype}. Leave engine out for the exact route"
    )


def check_tile(name: str, role: str, tile: object) -> None:
    assert isinstance(tile, Tile), f"{name}: {role} must be a tile, got {tile!r}"
    assert nl.is_on_chip(tile.buffer), (
        f"{name}: {role} must be in SBUF or PSUM, got a tensor in HBM. Move it with nisa.dma_copy"
    )
    lanes = tile.shape[0]
    assert 2 <= len(tile.shape) <= 4 and lanes <= LANES, (
        f"{name}: {role} must have 2 to 4 axes and at most {LANES} lanes, got shape {tile.shape}"
    )
    assert tile.is_indirect() or first_lane(tile) in legal_starts(lanes), (
        f"{name}: a view of {lanes} lane(s) must start on one of lanes {list(legal_starts(lanes))}, got {role} on lane "
        f"{first_lane(tile)}. Pass the whole tile; copy_lanes and broadcast reach any lane of it"
    )


def check_columns(name: str, role: str, tile: Tile, like_role: str, like: Tile) -> None:
    assert tuple(tile.shape[1:]) == tuple(like.shape[1:]), (
        f"{name}: {role} and {like_role} must have the same free shape, got {tile.shape} and {like.shape}"
    )


def check_lanes(name: str, role: str, tile: Tile, lanes: int, why: str) -> None:
    assert tile.shape[0] == lanes, f"{name}: {role} must have {lanes} lane(s), {why}, got shape {tile.shape}"


def check_same_dtype(name: str, role: str, tile: Tile, like_role: str, like: Tile) -> None:
    assert tile.dtype == like.dtype, (
        f"{name}: {role} must have {like_role}'s dtype, {like.dtype}, got {tile.dtype}. Convert with nisa.tensor_copy"
    )


def check_per_lane(name: str, role: str, tile: Tile, like_role: str, like: Tile) -> None:
    """A tile, such as one of flags, with an element for each of ``like``'s, or one for each of its lanes."""
    check_tile(name, role, tile)
    assert tuple(tile.shape) in (tuple(like.shape), (like.shape[0], 1)), (
        f"{name}: {role} must have {like_role}'s shape {like.shape}, or {(like.shape[0], 1)}, got {tile.shape}"
    )


def check_pair(name: str, dst: Tile, src: Tile) -> None:
    """Two tiles with the same columns."""
    check_tile(name, "dst", dst)
    check_tile(name, "src", src)
    check_columns(name, "dst", dst, "src", src)
    check_overlaps(name, {"dst": dst}, {"src": src})


def check_move(name: str, dst: Tile, src: Tile) -> None:
    check_pair(name, dst, src)
    check_same_dtype(name, "dst", dst, "src", src)


def check_same_tile(name: str, dst: Tile, src: Tile) -> None:
    check_move(name, dst, src)
    check_lanes(name, "dst", dst, src.shape[0], "as src has")


def check_initial(name: str, initial: object, dst: Tile, src_role: str, src: Tile) -> None:
    """What a scan starts from: a number, a tile of one lane, or ``None``."""
    if isinstance(initial, Tile):
        check_tile(name, "initial", initial)
        check_lanes(name, "initial", initial, 1, "with a start for each column")
        check_columns(name, "initial", initial, src_role, src)
        assert initial.dtype in (FLOATS if dst.dtype in FLOATS else (dst.dtype, src.dtype)), (
            f"{name}: initial must hold floats if {src_role} does, else have dst's or {src_role}'s dtype, "
            f"got {initial.dtype}"
        )
        check_overlaps(name, {"dst": dst}, {"initial": initial})
    elif initial is not None:
        check_constant(name, "initial", initial, dst.dtype)
