"""Elementwise functions that return a new SBUF tile."""

import math

from ..isa import arithmetic, enums, rules, symbols
from ..isa.activations import activation
from ..isa.copies import constant, tensor_copy
from ..isa.large_integers import WORDS
from ..isa.operators import OPERATOR_NAMES, Function
from ..isa.selects import tensor_copy_predicated
from ..machine.dtypes import FLOATS, INTEGERS, SIZE
from ..machine.errors import Rule, find_caller, refuse
from ..machine.tensors.allocator import ndarray
from ..machine.tensors.lowerings import lowering
from ..machine.tensors.python_values import QUOTIENT, REMAINDER
from ..machine.tensors.tensor import NkiTensor
from .shapes import checked_tile

Value = NkiTensor | float


def _tile_like(x: NkiTensor, dtype: str | None) -> NkiTensor:
    return ndarray(checked_tile("x", x).shape, dtype or x.dtype)


def _in_own_tile(x: NkiTensor) -> NkiTensor:
    """The same values where a new tile of their height would lie, so that one instruction can read both."""
    return x if x._allocation.lanes == x.shape[0] and not x._allocation.placed else symbols.copy(x)


def _common_dtype(x: NkiTensor, y: Value) -> str:
    """AWS's promotion: a float wins over an integer, and then the wider type."""
    if not isinstance(y, NkiTensor):
        return x.dtype
    return max((x.dtype, y.dtype), key=lambda dtype: (dtype in FLOATS, SIZE[dtype]))


def _is_column_of(x: Value, y: Value) -> bool:
    if not isinstance(x, NkiTensor):
        return True
    return isinstance(y, NkiTensor) and math.prod(x.shape[1:]) == 1 < math.prod(y.shape[1:])


def _check_shapes(data: NkiTensor, other: NkiTensor) -> None:
    if data.shape[0] != other.shape[0] or not (data.size == other.size or _is_column_of(other, data)):
        way_out = "slice both alike, or repeat the axes of size 1 with nl.broadcast_to(tile, shape)"
        refuse(Rule.SIZE, f"the shapes {data.shape} and {other.shape} differ", way_out)


@lowering
def binary(op: Function, x: Value, y: Value, dtype: str | None) -> NkiTensor:
    """Two tiles meet in ``tensor_tensor``; a tile and a number or a column, in ``tensor_scalar``."""
    for role, value in (("x", x), ("y", y)):
        if isinstance(value, NkiTensor):
            checked_tile(role, value)
    reverse = _is_column_of(x, y)
    data, other = (y, x) if reverse else (x, y)
    if not isinstance(data, NkiTensor):
        refuse(Rule.ARGUMENT, f"neither {x!r} nor {y!r} is a tile", "use Python's own operators on numbers")
    if isinstance(other, NkiTensor):
        _check_shapes(data, other)
    result = _tile_like(data, dtype or _common_dtype(data, other))
    if isinstance(other, NkiTensor) and not _is_column_of(other, data):
        arithmetic.tensor_tensor(result, data, other, op)
        return result
    if op is symbols.power:
        refuse(
            Rule.ARGUMENT,
            "AWS supports it only between two tiles of one shape",
            "make both tiles, as in nl.power(x, nl.full(x.shape, y, x.dtype))",
        )
    arithmetic.tensor_scalar(result, data, op, other, reverse)
    return result


@lowering
def plus(x: Value, y: Value) -> NkiTensor:
    """``x + y``."""
    return symbols.add(x, y)


@lowering
def activate(op: Function, x: NkiTensor, dtype: str | None) -> NkiTensor:
    result = _tile_like(x, dtype)
    # AWS's nl.copy passes through float32. The functions that are built on it here need not.
    if op is symbols.copy and x.dtype == result.dtype in WORDS and find_caller().nki_function == "copy":
        activation(result, op, x)
    elif op is symbols.copy:
        tensor_copy(result, x)
    elif op is symbols.log1p:
        activation(result, op, x, engine=enums.engine.gpsimd)
    elif op is symbols.rsqrt:
        arithmetic.tensor_scalar(result, x, op, None)
    else:
        activation(result, op, _within_a_turn(x) if op is symbols.sin else x)
    return result


def _within_a_turn(x: NkiTensor) -> NkiTensor:
    """The Scalar Engine's sine is valid only from -pi to pi.

    The reduction is in float32, so the angle is off by about one last place of ``x``.
    """
    x = _in_own_tile(x)
    turns = symbols.copy(symbols.multiply(x, 1 / math.tau, "int32"), "float32")
    arithmetic.scalar_tensor_tensor(turns, turns, symbols.multiply, -math.tau, symbols.add, x)
    arithmetic.tensor_scalar(turns, turns, symbols.maximum, -math.pi, op1=symbols.minimum, operand1=math.pi)
    arithmetic.scalar_tensor_tensor(turns, x, symbols.multiply, 0.0, symbols.add, turns)  # the clamp drops a NaN
    return turns


def divide(x: Value, y: Value, dtype: str | None = None) -> NkiTensor:
    """In AWS's API reference, but its release notes list it as unsupported."""
    refuse(Rule.ARGUMENT, "the hardware cannot divide", f"write {QUOTIENT}")


def mod(x: Value, y: Value, dtype: str | None = None) -> NkiTensor:
    """Like ``divide``, it does not compile."""
    refuse(Rule.ARGUMENT, "the hardware has no remainder", f"write {REMAINDER}")


def fmod(x: Value, y: Value, dtype: str | None = None) -> NkiTensor:
    """Like ``divide``, it does not compile."""
    refuse(Rule.ARGUMENT, "the hardware has no remainder", f"write {REMAINDER.replace('floor', 'trunc')}")


def negative(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    return symbols.multiply(x, -1.0, dtype)


def logical_not(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    return symbols.equal(x, 0.0, dtype)


def invert(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    return symbols.bitwise_xor(x, -1, dtype)


OPERATOR_NAMES[invert] = "invert"


def cos(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    return symbols.sin(symbols.add(x, math.pi / 2, "float32"), dtype or x.dtype)


def tan(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    return symbols.multiply(symbols.sin(x, "float32"), symbols.reciprocal(cos(x, "float32")), dtype or x.dtype)


def _rounded(x: NkiTensor, overshoots: Function, correct: Function, dtype: str | None) -> NkiTensor:
    """Round to nearest through int32, then step back where that went the wrong way."""
    x = _in_own_tile(x)
    nearest = symbols.copy(symbols.copy(x, "int32"), "float32")
    rounded = correct(nearest, overshoots(nearest, x, "float32"))
    already_whole = symbols.logical_xor(symbols.less(symbols.abs(x, "float32"), 2.0**23), 1.0)
    return where(already_whole, x, rounded, dtype or x.dtype)


def floor(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    return _rounded(x, symbols.greater, symbols.subtract, dtype)


def ceil(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    return _rounded(x, symbols.less, symbols.add, dtype)


def trunc(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
    return where(symbols.less(x, 0.0), ceil(x, dtype), floor(x, dtype))


def where(condition: NkiTensor, x: Value, y: Value, dtype: str | None = None) -> NkiTensor:
    tiles = [each for each in (x, y) if isinstance(each, NkiTensor)]
    result = _tile_like(condition, dtype or (_common_dtype(tiles[0], tiles[-1]) if tiles else "float32"))
    flags = symbols.not_equal(condition, 0.0, "uint8")
    result[...] = y
    if isinstance(x, NkiTensor):
        x = _in_own_tile(x) if x.dtype == result.dtype else symbols.copy(x, result.dtype)
    elif result.dtype in INTEGERS:
        x = constant("x", x, result.dtype).item()  # the instruction would drop the bits that do not fit
    else:
        x = float(rules.number("x", x))
    tensor_copy_predicated(result, x, flags)
    return result
