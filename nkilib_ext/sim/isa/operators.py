"""What each ``op=`` means. An operator is known by the name of the ``nl`` function that stands for it."""

import math
from collections.abc import Callable, Collection, Hashable
from typing import Any, NoReturn

import numpy as np

from ...chips import Feature
from ..machine.dtypes import Array
from ..machine.errors import Rule, refuse
from ..machine.run import current
from . import rules

Function = Callable[..., Any]
OPERATOR_NAMES: dict[object, str] = {}  # filled as the nl functions are defined


def _shift(function: np.ufunc) -> Function:
    return lambda bits, by: np.where(by < 8 * bits.itemsize, function(bits, by), 0).astype(bits.dtype)


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _swish_slope(x: Array) -> Any:
    return _sigmoid(x) * (1 + x * (1 - _sigmoid(x)))


_erf = np.vectorize(math.erf, otypes=[np.float64])

BITVEC: dict[str, Function] = {
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "left_shift": _shift(np.left_shift),
    "right_shift": _shift(np.right_shift),  # of unsigned bits, so logical
}
ARITHMETIC: dict[str, Function] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "maximum": np.fmax,
    "minimum": np.fmin,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "power": np.power,
    "abs_max": lambda x, y: np.where(np.abs(x) > np.abs(y), x, y),
    "abs_min": lambda x, y: np.where(np.abs(x) < np.abs(y), x, y),
}
ACTIVATIONS: dict[str, Function] = {
    "copy": lambda x: x,
    "square": np.square,
    "sigmoid": _sigmoid,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "gelu_dx": lambda x: (1 + _erf(x / math.sqrt(2))) / 2 + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    "gelu_apprx_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "gelu_apprx_sigmoid": lambda x: x * _sigmoid(1.702 * x),
    "gelu_apprx_sigmoid_dx": lambda x: _swish_slope(1.702 * x),
    "silu": lambda x: x * _sigmoid(x),
    "silu_dx": _swish_slope,
    "tanh": np.tanh,
    "softplus": lambda x: np.logaddexp(x, 0),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "erf": _erf,
    "erf_dx": lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x),
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "arctan": np.arctan,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "reciprocal": np.reciprocal,
    "sign": np.sign,
    "abs": np.abs,
}
# Outside these ranges the Scalar Engine's result is invalid. Reciprocal's is of the magnitude.
VALID_INPUTS = {
    "log": (2.0**-64, 2.0**64),
    "sin": (-math.pi, math.pi),
    "arctan": (-math.pi / 2, math.pi / 2),
    "sqrt": (2.0**-116, 2.0**118),
    "rsqrt": (2.0**-87, 2.0**97),
    "reciprocal": (2.0**-42, 2.0**42),
}
UNARY = {name: ACTIVATIONS[name] for name in ("abs", "square", "relu", "rsqrt", "reciprocal")}
COMPARISONS = ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")
VECTOR_ARITHMETIC = tuple(name for name in ARITHMETIC if name != "power")
REDUCTIONS = ("add", "subtract", "multiply", "maximum", "minimum", "logical_and", "logical_or", "logical_xor")
BITVEC_REDUCTIONS = ("bitwise_and", "bitwise_or", "bitwise_xor")
_BY_MAGNITUDE = {"abs_max": np.argmax, "abs_min": np.argmin}
_KEEPING_NAN: dict[str, np.ufunc] = {"maximum": np.maximum, "minimum": np.minimum}


def operator_name(role: str, op: object, allowed: Collection[str]) -> str:
    name = OPERATOR_NAMES.get(op) if callable(op) and isinstance(op, Hashable) else None
    if name is None or name not in allowed:
        _refuse_operator(role, op, name, allowed)
    if name in ("abs_max", "abs_min"):
        rules.needs(Feature.ABSOLUTE_EXTREMES, "compare nl.abs of both sides instead")
    return name


def _refuse_operator(role: str, op: object, name: str | None, allowed: Collection[str]) -> NoReturn:
    spelling = op if isinstance(op, str) else getattr(op, "__name__", None)
    if spelling == "divide" and "multiply" in allowed:
        way_out = "use nl.multiply, with 1 / y for a number or nl.reciprocal(y) for a tile"
        refuse(Rule.ARGUMENT, f"{role} divides, which the hardware cannot", way_out)
    way_out = f"use nl.{spelling}" if spelling in allowed else f"use one of nl.{', nl.'.join(allowed)}"
    refuse(Rule.ARGUMENT, f"{role} is {f'nl.{name}' if name else repr(op)}", way_out)


def ignores_nan(shape: tuple[int, ...]) -> Array:
    """Where a maximum or minimum passes over a NaN in hostile mode.

    On a Trn3 a NaN was seen to lose a maximum (``gpsimd_topk.py`` in AWS's library), and by default it loses every
    maximum and minimum. But AWS promises nothing. So in hostile mode it loses only at every other place, as on a
    chessboard, and a kernel can count on neither answer.
    """
    return np.asarray(np.indices(shape).sum(axis=0) % 2 == 0)


def _unkind(keeping_nan: Array, without_nan: Callable[[], Array]) -> Array:
    if not np.isnan(keeping_nan).any():
        return keeping_nan
    return np.where(ignores_nan(keeping_nan.shape), without_nan(), keeping_nan)


def arithmetic(name: str) -> Function:
    """The function of an arithmetic operator in the current run."""
    function = ARITHMETIC[name]
    if name in _KEEPING_NAN and current().run.hostile:
        return lambda left, right: _unkind(_KEEPING_NAN[name](left, right), lambda: function(left, right))
    return function


def fold(name: str, values: Array, axis: int) -> Array:
    """Reduce one axis with an arithmetic or bitwise operator. The axis stays, with size 1.

    LaelaZorana's kernel grader saw ``tensor_reduce`` add from left to right on a Trn1. We assume so for every chip, and
    for the accumulators.
    """
    if name in _BY_MAGNITUDE:
        return np.take_along_axis(values, _BY_MAGNITUDE[name](np.abs(values), axis=axis, keepdims=True), axis)
    function = BITVEC.get(name) or ARITHMETIC[name]
    assert isinstance(function, np.ufunc)
    if name == "add":  # an engine adds from left to right, and NumPy's reduce in pairs
        return np.add.accumulate(values, axis=axis).take([-1], axis)
    result = np.asarray(function.reduce(values, axis=axis, keepdims=True)).astype(values.dtype, copy=False)
    if name in _KEEPING_NAN and current().run.hostile:
        return _unkind(_KEEPING_NAN[name].reduce(values, axis=axis, keepdims=True), lambda: result)
    return result
