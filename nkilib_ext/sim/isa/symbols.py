"""The ``nl`` functions that double as operators: ``nl.add`` is both ``op=nl.add`` and ``nl.add(x, y)``."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from ..machine.errors import not_modelled
from ..machine.tensors.lowerings import LOWERINGS
from ..machine.tensors.tensor import NkiTensor
from .operators import OPERATOR_NAMES

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Binary(Protocol):
    def __call__(self, x: NkiTensor | float, y: NkiTensor | float, dtype: str | None = None) -> NkiTensor: ...


class Unary(Protocol):
    def __call__(self, x: NkiTensor, dtype: str | None = None) -> NkiTensor: ...


def named(name: str, function: _Function) -> _Function:
    """Give a generated function its NKI name, in tracebacks and errors too."""
    function.__name__ = function.__qualname__ = name
    function.__code__ = function.__code__.replace(co_name=name)
    OPERATOR_NAMES[function] = name
    return function


def _binary(name: str) -> Binary:
    def function(x: NkiTensor | float, y: NkiTensor | float, dtype: str | None = None) -> NkiTensor:
        result: NkiTensor = LOWERINGS["binary"](function, x, y, dtype)
        return result

    return named(name, function)


def _activation(name: str) -> Unary:
    def function(x: NkiTensor, dtype: str | None = None) -> NkiTensor:
        result: NkiTensor = LOWERINGS["activate"](function, x, dtype)
        return result

    return named(name, function)


def _operator_only(name: str) -> Callable[..., Any]:
    return named(name, lambda *_: not_modelled(f"calling nl.{name}"))


add, subtract, multiply, power = map(_binary, ("add", "subtract", "multiply", "power"))
maximum, minimum, abs_max, abs_min = map(_binary, ("maximum", "minimum", "abs_max", "abs_min"))
equal, not_equal, less, less_equal = map(_binary, ("equal", "not_equal", "less", "less_equal"))
greater, greater_equal = map(_binary, ("greater", "greater_equal"))
logical_and, logical_or, logical_xor = map(_binary, ("logical_and", "logical_or", "logical_xor"))
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ("bitwise_and", "bitwise_or", "bitwise_xor"))
left_shift, right_shift = map(_binary, ("left_shift", "right_shift"))

copy, abs, sign, square, reciprocal = map(_activation, ("copy", "abs", "sign", "square", "reciprocal"))
exp, log, sqrt, rsqrt, sin, arctan, tanh = map(_activation, ("exp", "log", "sqrt", "rsqrt", "sin", "arctan", "tanh"))
relu, sigmoid, softplus, mish, erf, erf_dx = map(_activation, ("relu", "sigmoid", "softplus", "mish", "erf", "erf_dx"))
silu, silu_dx, gelu, gelu_dx = map(_activation, ("silu", "silu_dx", "gelu", "gelu_dx"))
gelu_apprx_tanh, gelu_apprx_sigmoid = map(_activation, ("gelu_apprx_tanh", "gelu_apprx_sigmoid"))
gelu_apprx_sigmoid_dx, log1p = map(_activation, ("gelu_apprx_sigmoid_dx", "log1p"))

average, prelu, bypass = map(_operator_only, ("average", "prelu", "bypass"))
