"""Integers that are computed on the device: ``NkiScalar``, and the older ``VirtualRegister``.

Each is held by a tensor of one element in a memory of its own, so that instructions read and write it like any other
operand, and the profiler sees what waits for it.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..dtypes import SIZE, STORAGE
from ..errors import Rule, find_caller, not_modelled, refuse
from ..memory import Memory
from ..regions import REGISTERS, Allocation
from ..run import current
from .layout import Layout, RunTimeIndex
from .lowerings import LOWERINGS
from .python_values import hash_with_warning
from .tensor import NkiTensor

_ONE_ELEMENT = Layout((1,), (1,), 0, on_chip=False)
_TO_BRANCH = "branch with nl.if_else(condition, ...), and loop with nl.fori_loop or nl.while_loop"
_TO_COMPUTE = "compute with the operators of an NkiScalar, slice with nl.ds(start, size), and loop with nl.fori_loop"


def new_cell(dtype: str, value: int | None = None) -> NkiTensor:
    """A register, which is unwritten unless a value is given."""
    core, size = current(), SIZE[dtype]
    allocation = Allocation("", find_caller().site, REGISTERS, on_chip=False, lanes=1, lane_bytes=size)
    core.adopt(allocation)
    memory = Memory(1, size)
    if value is not None:
        memory.data.view(STORAGE[dtype])[0] = value
        memory.mark_all_clean()
    return NkiTensor(_ONE_ELEMENT, dtype, allocation, memory, core)


def fitting(role: str, value: object, dtype: str) -> int:
    """A Python int, checked against the dtype that it is to take."""
    if not isinstance(value, int | np.integer):
        refuse(Rule.ARGUMENT, f"{role} is {value!r}", "pass an int, or a scalar from nisa.scalar_load")
    limits = np.iinfo(STORAGE[dtype])
    if not limits.min <= int(value) <= limits.max:
        refuse(Rule.RANGE, f"{role} does not fit {dtype}", f"keep it from {limits.min} to {limits.max}")
    return int(value)


def _no_value(use: str, way_out: str) -> Callable[..., Any]:
    def scalar(self: "RunTimeInteger", *_: object, **__: object) -> NoReturn:
        refuse(Rule.PYTHON_VALUE, f"{use} needs the value of a run-time {type(self).__name__}", way_out)

    return scalar


class RunTimeInteger(RunTimeIndex):
    """What scalars and registers share: Python cannot see their values, though a person may."""

    __slots__ = ("_cell", "_engine")
    __array_ufunc__ = None  # a NumPy integer on the left leaves the operator to the scalar

    def __init__(self, cell: NkiTensor, engine: str | None = None) -> None:
        self._cell = cell
        self._engine = engine  # the one sequencer that holds it, or None if all do

    @property
    def dtype(self) -> str:
        return self._cell.dtype

    def __repr__(self) -> str:
        seen = self._cell._contents()
        return f"{type(self).__name__}({'--' if seen.undefined().item() else seen.values.item()}, dtype={self.dtype})"

    def _as_offset(self, on_chip: bool) -> NkiTensor:
        if self.dtype == "uint32" or (on_chip and self.dtype == "int64"):
            refuse(Rule.DTYPE, f"the offset is a scalar of {self.dtype}", "load it from an int32 tile")
        return self._cell

    __bool__ = _no_value("a Python condition", _TO_BRANCH)
    __int__ = __index__ = __float__ = _no_value("a Python number", _TO_COMPUTE)
    __array__ = _no_value("NumPy", "put it in a tile with nisa.scalar_store")


def _operator(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def scalar(self: "NkiScalar", other: object) -> Any:
        if other is None and name in ("equal", "not_equal"):
            return NotImplemented  # so `scalar == None` is False
        return LOWERINGS["combine_scalars"](*((other, self) if reflected else (self, other)), name)

    return scalar


def _undocumented(symbol: str, way_out: str) -> Callable[..., Any]:
    def scalar(*_: object) -> NoReturn:
        not_modelled(f"{symbol} on an NkiScalar", way_out)

    return scalar


class NkiScalar(RunTimeInteger):
    """One integer that is known only when the kernel runs. Its operators issue ``nisa.scalar_alu``."""

    __slots__ = ()
    __hash__ = hash_with_warning

    def __neg__(self) -> Any:
        return 0 - self

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")

    __floordiv__ = __rfloordiv__ = __truediv__ = __rtruediv__ = _undocumented(
        "division", "write nisa.scalar_alu(a, b, op=nl.divide), which rounds towards zero"
    )
    __mod__ = __rmod__ = _undocumented("%", "write nisa.scalar_alu(a, b, op=nl.fmod), which has the sign of a")
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __invert__ = _undocumented(
        "a bitwise operator", "combine conditions with * for 'and', and with + for 'or'"
    )
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _undocumented("a shift", "multiply or divide instead")


class VirtualRegister(RunTimeInteger):
    """A 32-bit register that instructions overwrite. It has no arithmetic."""

    __slots__ = ()
    __hash__ = hash_with_warning

    def __bool__(self) -> bool:
        """``while register:`` is an older spelling of ``while_loop``, which AWS's library still uses."""
        return bool(LOWERINGS["test_register"](self))

    def __eq__(self, other: object) -> Any:
        return NotImplemented if other is None else self.__add__(other)

    __add__ = _no_value("an operator", "use an NkiScalar from nisa.scalar_load, which has arithmetic")
    __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __floordiv__ = __mod__ = __neg__ = __add__
    __lt__ = __le__ = __gt__ = __ge__ = __add__


class LoopRegister(VirtualRegister):
    """The variable of ``nl.dynamic_range``, which cannot be written."""

    __slots__ = ()
