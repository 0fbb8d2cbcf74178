"""The checks that primitives share. ``assert`` is the only way that NKI has to report misuse.

Each takes the name of the public function, so that its message can say who was called.
"""

from typing import Any

import nki.isa as nisa
import nki.language as nl

from .core.dtypes import FLOATS, HALF_FLOATS, INTEGERS, SIGNED, WORD_INTEGERS, holds_float, signed_maximum
from .core.operators import Operator, accumulates, is_bitwise, is_extreme, operator_in
from .core.tiles import first_row
from .core.types import LANES, Tile, legal_starts

_OUTPUT_ROLES = ("dst", "dst_lane", "rank", "count")  # the names that the primitives give to tiles that they write


def is_whole(value: Any) -> bool:
    if isinstance(value, int):
        return not isinstance(value, bool)
    return _is_numpy(value, "numpy.int") or _is_numpy(value, "numpy.uint")


def is_number(value: Any) -> bool:
    return isinstance(value, float) or is_whole(value) or _is_numpy(value, "float")


def _is_numpy(value: Any, kind: str) -> bool:
    """Device code cannot import NumPy, yet its scalars are what a host program often has at hand."""
    return not is_sequence(value) and kind in f"{value.__class__}"


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple) or isinstance(value, list)


def check_whole(name: str, role: str, value: Any) -> int:
    assert is_whole(value), f"{name}: {role} must be an integer known at trace time, got {value!r}"
    return int(value)


def check_range(name: str, role: str, value: Any, low: int, high: int) -> int:
    number = check_whole(name, role, value)
    assert low <= number <= high, f"{name}: {role} must be from {low} to {high}, got {number}"
    return number


def check_switch(name: str, role: str, value: Any) -> None:
    is_numpy_flag = _is_numpy(value, "numpy.bool") or (_is_numpy(value, "numpy.ndarray") and value.size == 1)
    is_switch = (isinstance(value, bool) or is_number(value) or is_numpy_flag) and value in (0, 1)
    assert is_switch, f"{name}: {role} must be True or False, got {value!r}"


def check_tile(name: str, role: str, tile: Any) -> None:
    assert isinstance(tile, nl.NkiTensor), f"{name}: {role} must be a tile, got {tile!r}"
    assert nl.is_on_chip(tile.buffer), (
        f"{name}: {role} must be in SBUF or PSUM, got a tensor in HBM. Move it with nisa.dma_copy"
    )
    lanes = tile.shape[0]
    assert 2 <= len(tile.shape) <= 4 and lanes <= LANES, (
        f"{name}: {role} must have 2 to 4 axes and at most {LANES} lanes, got shape {tile.shape}"
    )
    assert tile.is_indirect() or first_row(tile) in legal_starts(lanes), (
        f"{name}: a view of {lanes} lane(s) must start on one of lanes {legal_starts(lanes)}, got {role} on lane "
        f"{first_row(tile)}. Pass the whole tile; copy_lanes and broadcast reach any lane of it"
    )
    if role in _OUTPUT_ROLES:
        for axis in range(1, len(tile.shape)):
            assert tile.strides[axis] != 0 or tile.shape[axis] == 1, (
                f"{name}: {role} must not repeat its elements, got strides {tile.strides} for shape {tile.shape}"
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


def check_pair(name: str, dst: Tile, src: Tile) -> None:
    check_tile(name, "dst", dst)
    check_tile(name, "src", src)
    check_columns(name, "dst", dst, "src", src)


def check_move(name: str, dst: Tile, src: Tile) -> None:
    check_pair(name, dst, src)
    check_same_dtype(name, "dst", dst, "src", src)


def check_same_tile(name: str, dst: Tile, src: Tile) -> None:
    check_move(name, dst, src)
    check_lanes(name, "dst", dst, src.shape[0], "as src has")


def check_predicate(name: str, dst: Tile, predicate: Tile) -> None:
    check_tile(name, "dst", dst)
    check_per_lane(name, "predicate", predicate, "dst", dst)


def check_per_lane(name: str, role: str, tile: Tile, like_role: str, like: Tile) -> None:
    """A tile, such as one of flags, with an element for each of ``like``'s, or one for each of its lanes."""
    check_tile(name, role, tile)
    assert tuple(tile.shape) in (tuple(like.shape), (like.shape[0], 1)), (
        f"{name}: {role} must have {like_role}'s shape {like.shape}, or {(like.shape[0], 1)}, got {tile.shape}"
    )


def check_initial(name: str, initial: Any, dst: Tile, src_role: str, src: Tile) -> None:
    """What a scan starts from: a number, a tile of one lane, or ``None``."""
    if isinstance(initial, nl.NkiTensor):
        check_tile(name, "initial", initial)
        check_lanes(name, "initial", initial, 1, "with a start for each column")
        check_columns(name, "initial", initial, src_role, src)
        assert initial.dtype in (FLOATS if dst.dtype in FLOATS else (dst.dtype, src.dtype)), (
            f"{name}: initial must hold floats if {src_role} does, else have dst's or {src_role}'s dtype, "
            f"got {initial.dtype}"
        )
    elif initial is not None:
        check_constant(name, "initial", initial, dst.dtype)


def check_constant(name: str, role: str, value: Any, dtype: str) -> None:
    """A number that a tile of this dtype can be filled with."""
    if dtype == nl.bool_:
        assert value in (0, 1), f"{name}: {role} must be 0 or 1 for a bool tile, got {value!r}"
        return
    assert is_number(value), f"{name}: {role} must be a number known at trace time, got {value!r}"
    if dtype in FLOATS:
        number = int(value) if is_whole(value) else float(value)  # a narrow NumPy float cannot hold the limits
        assert holds_float(dtype, number), (
            f"{name}: {role} must be a number that {dtype} holds, got {value!r}. "
            "Pass a smaller one, or an infinity if the dtype has one"
        )
        return
    fits = is_whole(value)
    if fits and dtype in SIGNED:
        fits = -signed_maximum(dtype) - 1 <= value <= signed_maximum(dtype)
    elif fits:  # halved, because uint32's largest is no integer of the compiler's
        fits = value >= 0 and value // 2 <= signed_maximum(dtype)
    assert fits, f"{name}: {role} must be an integer that {dtype} holds, got {value!r}"


def check_engine(name: str, engine: Any, dtype: str) -> None:
    """For a primitive whose route on the Tensor Engine takes only floats."""
    check_engine_or_tensor(name, engine)
    assert engine != nisa.engine.tensor or dtype in FLOATS, (
        f"{name}: the Tensor Engine's route takes floats only, got {dtype}. Leave engine out for the exact route"
    )


def check_engine_or_tensor(name: str, engine: Any) -> None:
    assert engine == nisa.engine.unknown or engine == nisa.engine.vector or engine == nisa.engine.tensor, (
        f"{name}: engine must be nisa.engine.unknown, vector or tensor, got {engine!r}"
    )


def check_engine_or_dma(name: str, engine: Any) -> None:
    """For the moves of neighbouring lanes, whose other route is a DMA."""
    assert engine == nisa.engine.unknown or engine == nisa.engine.vector or engine == nisa.engine.dma, (
        f"{name}: engine must be nisa.engine.unknown, vector or dma, got {engine!r}"
    )


def make_operator(name: str, op: Any, dst_dtype: str, src_dtype: str) -> Operator:
    """Check that ``op`` suits both dtypes, and choose the dtype of its partial results."""
    assert accumulates(op) or is_extreme(op) or is_bitwise(op), (
        f"{name}: op must be nl.add, multiply, maximum, minimum, bitwise_and, bitwise_or or bitwise_xor, got {op!r}"
    )
    assert src_dtype in FLOATS + INTEGERS, f"{name}: src must hold floats or integers, got {src_dtype}"
    assert (dst_dtype in FLOATS) == (src_dtype in FLOATS), (
        f"{name}: integers and floats do not mix, got dst {dst_dtype} and src {src_dtype}. "
        f"Convert with nisa.tensor_copy"
    )
    dtype = src_dtype
    if src_dtype in FLOATS:
        assert not is_bitwise(op), f"{name}: a bitwise op needs integers, got {src_dtype}. Reinterpret with .view"
        if accumulates(op) or src_dtype not in HALF_FLOATS or dst_dtype != src_dtype:
            dtype = nl.float32
    elif accumulates(op):
        assert dst_dtype in WORD_INTEGERS, (
            f"{name}: a sum or product of integers needs an int32 or uint32 dst, got {dst_dtype}"
        )
        dtype = src_dtype if src_dtype in WORD_INTEGERS else nl.int32
    else:
        assert dst_dtype == src_dtype, f"{name}: dst must have src's dtype, {src_dtype}, for this op, got {dst_dtype}"
    return operator_in(op, dtype)
