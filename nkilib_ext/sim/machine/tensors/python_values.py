"""What Python's operators and NumPy's functions do with a tile.

Python runs while the kernel is traced, before any tile has values. Left alone it would answer ``tile == 0`` with False
and ``if tile:`` with True, whatever the data. So each such use is refused, with a way out, or warned about where it has
a harmless meaning too.
"""

import numbers
from collections.abc import Callable
from typing import Any, NoReturn

import ml_dtypes
import numpy as np

from ..errors import Rule, not_modelled, refuse, warn
from .lowerings import LOWERINGS

_NUMBERS = (numbers.Number, np.generic, np.ndarray, ml_dtypes.bfloat16)
_TO_BRANCH = "to branch, copy one flag to a (1, 1) int32 tile, and use nl.if_else(nisa.scalar_load(flag), ...)"
_TO_LOOK = "to look at its values while debugging, use nkilib_ext.peek(tile)"


def _holds_numbers(value: object) -> bool:
    return any(map(_holds_numbers, value)) if isinstance(value, list | tuple) else isinstance(value, _NUMBERS)


def _no_values(use: str, way_out: str) -> NoReturn:
    refuse(Rule.PYTHON_VALUE, f"{use} needs a tile's values", way_out)


def _refused(use: str, way_out: str) -> Callable[..., Any]:
    def tile(*_: object, **__: object) -> NoReturn:
        _no_values(use, way_out)

    return tile


def _comparison(symbol: str, function: str) -> Callable[..., Any]:
    return _refused(symbol, f"write nl.{function}(x, y) for a tile of flags; {_TO_BRANCH}")


def _operator(symbol: str, function: str, spelling: str | None = None) -> Callable[..., Any]:
    """An operator that AWS's pages do not give to tiles."""

    def operate(*_: object) -> NoReturn:
        not_modelled(f"{symbol} on a tile (use nl.{function})", f"write {spelling or f'nl.{function}(x, y)'}")

    return operate


QUOTIENT = "nl.multiply(x, nl.reciprocal(y)), or nl.multiply(x, 1 / y) if y is a number"
_ROUNDS_DOWN = "; for positive whole numbers, add 0.5 to x inside nl.floor, or an exact multiple may round down"
FLOORED_QUOTIENT = (
    "nl.floor(nl.multiply(x, nl.reciprocal(y))), or nl.floor(nl.multiply(x, 1 / y)) if y is a number" + _ROUNDS_DOWN
)
REMAINDER = "nl.subtract(x, nl.multiply(nl.floor(nl.multiply(x, nl.reciprocal(y))), y)) for two tiles" + _ROUNDS_DOWN


def hash_with_warning(value: object) -> int:
    """A set or a dictionary compares hashes first, so ``tile in {0, 1}`` is False without ever reaching ``==``."""
    problem = "a set or dictionary looks up the object, not its values, and NKI takes only strings as keys"
    warn(Rule.PYTHON_VALUE, problem, "use a string as the key, or compare values with nl.equal(x, y)")
    return object.__hash__(value)


class _Sameness:
    """What ``==`` gives for two tiles. It can be tested, as ``tile in tiles`` does, but it is no operand."""

    def __init__(self, answer: bool) -> None:
        self._answer = answer

    def __bool__(self) -> bool:
        problem = "== and `in` tell only whether two tiles are the same object, not whether their values are equal"
        warn(Rule.PYTHON_VALUE, problem, "write `x is y` for that, or nl.equal(x, y) to compare the values")
        return self._answer

    def __repr__(self) -> str:
        return "the result of == or != on two tiles (compare their values with nl.equal or nl.not_equal)"


class NoPythonValue:
    """The operators of a tile."""

    __slots__ = ()
    __hash__ = hash_with_warning
    __array_priority__ = 1000.0  # a NumPy scalar on the left leaves the operator to the tile

    def _compared(self, other: object, *, equal: bool) -> Any:
        if isinstance(other, NoPythonValue):
            return _Sameness((self is other) == equal)
        if _holds_numbers(other):
            symbol, function = ("==", "equal") if equal else ("!=", "not_equal")
            _comparison(symbol, function)()
        return NotImplemented  # so `tile == None` is False, as the older front end needs

    def __eq__(self, other: object) -> Any:
        return self._compared(other, equal=True)

    def __ne__(self, other: object) -> Any:
        return self._compared(other, equal=False)

    def __bool__(self) -> bool:
        way_out = f"test an optional tensor with `is not None`; {_TO_BRANCH}"
        warn(Rule.PYTHON_VALUE, "a tile counts as true whatever it holds", way_out)
        return True

    def __add__(self, other: Any) -> Any:
        """AWS's own example adds tiles with +, which its API reference does not list."""
        return LOWERINGS["plus"](self, other)

    def __iadd__(self, other: Any) -> Any:
        problem = "+= makes a new tile here, so other views keep the old values, and AWS does not say what it does"
        warn(Rule.PYTHON_VALUE, problem, "write x[...] = nl.add(x, y) to add in place, or x = nl.add(x, y)")
        return self + other

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
            return getattr(self, function.__name__)
        _no_values(f"np.{function.__name__}", f"compute with the functions of nki.language; {_TO_LOOK}")

    __radd__ = __add__
    __sub__ = __rsub__ = _operator("-", "subtract")
    __mul__ = __rmul__ = _operator("*", "multiply")
    __truediv__ = __rtruediv__ = _operator("/", "multiply", QUOTIENT)
    __floordiv__ = __rfloordiv__ = _operator("//", "floor", FLOORED_QUOTIENT)
    __mod__ = __rmod__ = _operator("%", "floor", REMAINDER)
    __pow__ = __rpow__ = _operator("**", "power", "nl.power(x, y) for two tiles, or nl.square(x)")
    __matmul__ = _operator("@", "matmul", "nl.matmul(nl.copy(nl.transpose(x)), y, transpose_x=True)")
    __and__ = __rand__ = _operator("&", "bitwise_and")
    __or__ = __ror__ = _operator("|", "bitwise_or")
    __xor__ = __rxor__ = _operator("^", "bitwise_xor")
    __lshift__ = __rlshift__ = _operator("<<", "left_shift")
    __rshift__ = __rrshift__ = _operator(">>", "right_shift")
    __neg__ = _operator("-", "negative", "nl.negative(x)")
    __invert__ = _operator("~", "invert", "nl.invert(x)")
    __abs__ = _operator("abs()", "abs", "nl.abs(x)")

    __lt__, __le__ = _comparison("<", "less"), _comparison("<=", "less_equal")
    __gt__, __ge__ = _comparison(">", "greater"), _comparison(">=", "greater_equal")
    __int__ = __index__ = _refused("a Python int", f"for a run-time integer, use nisa.scalar_load(tile); {_TO_LOOK}")
    __float__ = __round__ = _refused("a Python number", f"compute with the functions of nki.language; {_TO_LOOK}")
    __contains__ = _refused("`in`", "write nl.max(nl.equal(x, y), 1) for a flag in each lane")
    __iter__ = _refused("iteration", "loop over range(tile.shape[0]) or another axis, and slice")
    __array__ = _refused("NumPy", f"compute with the functions of nki.language; {_TO_LOOK}")
