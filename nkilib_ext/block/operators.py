"""The operators of reductions and scans, applied exactly to tiles of any dtype."""

import math
from collections.abc import Callable
from typing import Any

import nki.isa as nisa
import nki.language as nl

from .checks import FLOATS, check_column, check_constant
from .scratch import Scratch, Tile

Op = Callable[..., Any]
WORDS = (nl.int32, nl.uint32)  # the integers that float32 cannot hold
HALVES = (nl.bfloat16, nl.float16)
VECTOR, SCALAR, GPSIMD = nisa.engine.vector, nisa.engine.scalar, nisa.engine.gpsimd


def is_trn1() -> bool:
    return bool(nisa.get_nc_version() == nisa.nc_version.gen2)


def accumulates(op: Op) -> bool:
    return op in (nl.add, nl.multiply)


def is_bitwise(op: Op) -> bool:
    return op in (nl.bitwise_and, nl.bitwise_or, nl.bitwise_xor)


def partial_dtype(name: str, op: Op, dst: Tile, src: Tile) -> str:
    """Check that ``op`` suits both tiles, and return the dtype of its partial results."""
    assert accumulates(op) or is_bitwise(op) or op in (nl.maximum, nl.minimum), (
        f"{name}: op must be nl.add, multiply, maximum, minimum, bitwise_and, bitwise_or or bitwise_xor, got {op!r}"
    )
    assert (dst.dtype in FLOATS) == (src.dtype in FLOATS), (
        f"{name}: integers and floats do not mix, got dst {dst.dtype} and src {src.dtype}. "
        f"Convert with nisa.tensor_copy"
    )
    if src.dtype in FLOATS:
        assert not is_bitwise(op), f"{name}: a bitwise op needs integers, got {src.dtype}. Reinterpret with .view"
        return nl.float32
    if accumulates(op):
        assert dst.dtype in WORDS, f"{name}: a sum or product of integers needs an int32 or uint32 dst, got {dst.dtype}"
        return src.dtype if src.dtype in WORDS else nl.int32
    assert dst.dtype == src.dtype, f"{name}: dst must have src's dtype, {src.dtype}, for this op, got {dst.dtype}"
    return src.dtype


def identity(op: Op, dtype: str) -> float:
    lowest, highest = -math.inf, math.inf
    if dtype not in FLOATS:
        values = 2 ** int(dtype.lstrip("uint"))
        lowest, highest = (0, values - 1) if dtype.startswith("u") else (-values // 2, values // 2 - 1)
    if op in (nl.maximum, nl.minimum):
        return lowest if op == nl.maximum else highest
    return 1 if op == nl.multiply else (-1 if lowest else highest) if op == nl.bitwise_and else 0


def fill(dst: Tile, value: float) -> None:
    if dst.dtype in WORDS:  # NKI's integers are signed
        dst, value = dst.view(nl.int32), (int(value) + 2**31) % 2**32 - 2**31
    nisa.memset(dst=dst, value=float(value) if dst.dtype in FLOATS else value, engine=VECTOR)


def convert(dst: Tile, src: Tile) -> None:
    """A copy that wraps between int32 and uint32, where the engines would saturate."""
    if dst.dtype != src.dtype and dst.dtype in WORDS and src.dtype in WORDS:
        dst, src = (dst, src.view(dst.dtype)) if src.strides[-1] == 1 else (dst.view(src.dtype), src)
    nisa.tensor_copy(dst=dst, src=src, engine=VECTOR)


def combine(dst: Tile, left: Tile, right: Tile, op: Op, scratch: Scratch) -> None:
    """``dst = left op right``. 32-bit integers, which must all be of one dtype and in SBUF, are exact."""
    if dst.dtype not in WORDS or is_bitwise(op):
        nisa.tensor_tensor(dst=dst, data1=left, data2=right, op=op, engine=VECTOR)
    elif accumulates(op) or not is_trn1():
        nisa.tensor_tensor(dst=dst, data1=left, data2=right, op=op, engine=GPSIMD)
    else:
        flat = (dst.shape[0], math.prod(dst.shape[1:]))
        rounded, wrapped = scratch.tile(flat), scratch.tile(flat, dst.dtype)
        left_wins = rounded.view(dst.dtype)
        nisa.tensor_tensor(dst=wrapped, data1=left, data2=right, op=nl.subtract, engine=GPSIMD)
        nisa.tensor_tensor(dst=rounded, data1=left, data2=right, op=nl.subtract, engine=VECTOR)
        wins = nl.less if op == nl.maximum else nl.greater
        nisa.scalar_tensor_tensor(left_wins, rounded, nl.multiply, -1024.0, wins, wrapped.view(nl.int32))
        nisa.tensor_tensor(dst=wrapped, data1=wrapped, data2=left_wins, op=nl.multiply, engine=GPSIMD)
        nisa.tensor_tensor(dst=dst, data1=right, data2=wrapped, op=nl.add, engine=GPSIMD)


def check_initial(name: str, initial: Tile | float | None, dst: Tile) -> None:
    if isinstance(initial, nl.NkiTensor):
        check_column(name, "initial", initial, FLOATS if dst.dtype in FLOATS else (dst.dtype,))
    elif initial is not None:
        check_constant(name, "initial", initial, dst.dtype)


def write_initial(dst: Tile, initial: Tile | float) -> None:
    """Into one element. Every lane of a column has the value, so the first will do."""
    if isinstance(initial, nl.NkiTensor):
        convert(dst, initial[0:1])
    else:
        fill(dst, initial)
