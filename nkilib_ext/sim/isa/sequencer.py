"""What the engines' sequencers do with single integers. Kernels reach these through ``language/scalars.py``."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...prices import Kind
from ..machine.dtypes import INTEGERS, STORAGE, Array
from ..machine.errors import Rule, not_modelled, refuse
from ..machine.regions import REGISTERS
from ..machine.tensors.layout import whole
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import CONTROL, ELEMENTWISE
from ..machine.trace.work import Cost
from .declarations import SBUF_OR_HBM, Reads, Writes
from .definition import instruction
from .outcome import Outcome

_IN_A_REGISTER: dict[str, Any] = {"rank": None, "buffers": [REGISTERS], "takes_int64": True}
_IN_MEMORY: dict[str, Any] = {**_IN_A_REGISTER, "buffers": SBUF_OR_HBM}


def _quotient(a: int, b: int) -> int:
    if b == 0:
        refuse(Rule.RANGE, "the divisor is 0, and AWS does not say what that gives", "guard it with nl.if_else")
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _quotient,
    "fmod": lambda a, b: a - b * _quotient(a, b),
    "maximum": max,
    "minimum": min,
}
COMPARISONS: dict[str, Callable[[int, int], int]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
OPERATIONS = ARITHMETIC | COMPARISONS


def _value(operand: Operand | int) -> int:
    return int(operand.array.item()) if isinstance(operand, Operand) else whole(operand, "an operand")


def _wrapped(value: int, dtype: str) -> Array:
    return np.array([value % 2**64], np.uint64).astype(STORAGE[dtype])


def _check_one_integer(operand: Operand) -> None:
    if operand.lanes * operand.count != 1:
        refuse(Rule.SIZE, f"{operand} must be one element", "slice it, as in tile[0:1, 0:1]")
    if operand.dtype not in INTEGERS:  # AWS does not say whether a float is converted or its bits are kept
        not_modelled(f"moving {operand.dtype} through a register", "convert it with nisa.tensor_copy")


@instruction(
    dst=Writes(**_IN_A_REGISTER),
    src=Reads(ELEMENTWISE, **_IN_MEMORY, must_be_written=True),
    engine="sync",
    cost=Kind.REGISTER,
    arithmetic=False,
)
def scalar_load(dst: Operand, src: Operand) -> Outcome:
    _check_one_integer(src)
    return Outcome(_wrapped(_value(src), dst.dtype))


@instruction(
    dst=Writes(**_IN_MEMORY),
    value=Reads(ELEMENTWISE, **_IN_A_REGISTER, must_be_written=True),
    engine="sync",
    cost=Kind.REGISTER,
    arithmetic=False,
)
def scalar_store(dst: Operand, value: Operand) -> Outcome:
    _check_one_integer(dst)
    stored = _wrapped(_value(value), dst.dtype)
    if stored.itemsize < value.array.itemsize and stored.item() != _value(value):
        problem = f"{_value(value)} does not fit {dst.dtype}, and AWS does not say what is stored then"
        refuse(Rule.RANGE, problem, "store into an int32 tile")
    return Outcome(stored)


@instruction(
    dst=Writes(**_IN_A_REGISTER),
    data1=Reads(ELEMENTWISE, **_IN_A_REGISTER, must_be_written=True, number=True),
    data2=Reads(ELEMENTWISE, **_IN_A_REGISTER, must_be_written=True, number=True),
    engine="sync",
    cost=Kind.REGISTER,
    arithmetic=False,  # it computes, but not on the lanes
)
def scalar_alu(dst: Operand, data1: Operand | int, data2: Operand | int, op: str) -> Outcome:
    if not isinstance(op, str) or op not in OPERATIONS:
        refuse(Rule.ARGUMENT, f"op is {op!r}", f"use one of {', '.join(OPERATIONS)}")
    return Outcome(_wrapped(OPERATIONS[op](_value(data1), _value(data2)), dst.dtype), operators=(op,))


@instruction(
    condition=Reads(CONTROL, **_IN_A_REGISTER, must_be_written=True, number=True),
    bound=Reads(CONTROL, **_IN_A_REGISTER, must_be_written=True, number=True),
    engine="sync",
    cost=Kind.REGISTER,
    arithmetic=False,
)
def branch(condition: Operand | int, bound: Operand | int = 0) -> Outcome:
    """Every sequencer compares two integers and jumps. Gives their values to the loop or branch that issued it."""
    return Outcome(None, cost=Cost(Kind.REGISTER, branches=True), returns=(_value(condition), _value(bound)))
