"""Elementwise arithmetic on the Vector and GpSimd engines."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ...chips import Feature
from ...prices import Kind
from ..machine.dtypes import FLOATS, INTEGERS, SIZE, STORAGE, UNSIGNED_OF_SIZE, Array, to_float32
from ..machine.errors import Rule, find_caller, refuse
from ..machine.run import warn_or_refuse
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import ELEMENTWISE, PREFIX, WHOLE_LANE
from ..machine.trace.work import Cost
from . import enums, rules
from .accumulator import Accumulation, checked_command
from .declarations import Reads, Writes
from .definition import instruction
from .large_integers import WORDS
from .matmul import spread_by_zeros
from .operators import ARITHMETIC, BITVEC, COMPARISONS, UNARY, VECTOR_ARITHMETIC, Function, arithmetic, operator_name
from .outcome import Outcome
from .symbols import add

_BINARY = (*ARITHMETIC, *BITVEC)
_ON_VECTOR = (*VECTOR_ARITHMETIC, *BITVEC)
_WITH_SCALAR = (*_BINARY, *UNARY, "invert")
_GATING = ("segmented_scan", "segmented_all_reduce")  # their scans multiply by zero to leave lanes out
# An operand that is a constant, or one value for each lane of `data`.
PER_LANE = Reads(ELEMENTWISE, rank=5, lanes_of="data", count=1, number=True)
_PER_LANE_OR_NONE = Reads(ELEMENTWISE, rank=5, lanes_of="data", count=1, number=True, optional=True)


def floats_of(operand: Operand | float) -> Any:
    """A tile or a constant, as float32."""
    return operand.floats() if isinstance(operand, Operand) else to_float32(np.array(operand, np.float64))


def apply(operator: str, left: Any, right: Any, reverse: bool = False) -> Array:
    if operator in UNARY:
        return to_float32(UNARY[operator](left))
    left, right = (right, left) if reverse else (left, right)
    if operator in BITVEC:
        return np.asarray(BITVEC[operator](left, right))
    return to_float32(arithmetic(operator)(left, right))


def _in_order(operator: str, reverse: bool) -> Function:
    function = arithmetic(operator)
    return (lambda left, right: function(right, left)) if reverse else function


def _check_bitvec(dst: Operand, *inputs: Operand) -> None:
    for operand in (dst, *inputs):
        rules.dtype_in(operand, INTEGERS)
        if SIZE[operand.dtype] != SIZE[dst.dtype]:
            rules.same_dtype(dst, operand)


@instruction(
    dst=Writes(rank=4, indirect_on=("vector", "gpsimd")),
    data1=Reads(ELEMENTWISE, rank=4, like="dst", indirect_on=("vector", "gpsimd")),
    data2=Reads(ELEMENTWISE, rank=4, like="dst"),
    not_both_in_psum=("data1", "data2"),
    engine="vector",
    cost=Kind.TENSOR_TENSOR,
    arithmetic=True,
)
def tensor_tensor(
    dst: Operand,
    data1: Operand,
    data2: Operand,
    op: Function,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
) -> Outcome:
    """``dst = op(data1, data2)``: in float32, on raw bits, or exactly on GpSimd when all is 32-bit integers in SBUF."""
    operator = operator_name("op", op, _BINARY)
    if operator in BITVEC:
        _check_bitvec(dst, data1, data2)
        bits = BITVEC[operator](data1.bits(), data2.bits())
        return Outcome(bits.view(STORAGE[dst.dtype]), (operator,), rules.pick_engine(engine, ("vector",)))
    operands = dst, data1, data2
    words = dst.dtype in WORDS and all(each.dtype in WORDS and each.buffer is rules.SBUF for each in operands)
    offered = ("gpsimd",) if operator == "power" else ("gpsimd", "vector") if words else ("vector", "gpsimd")
    chosen = rules.pick_engine(engine, offered)
    if words and chosen == "gpsimd" and operator != "power":
        rules.same_dtype(data1, data2)
        rules.same_dtype(dst, data1)
        if operator not in ("maximum", "minimum", *COMPARISONS) or rules.has(Feature.EXACT_WORD_COMPARISON):
            exact = np.asarray(ARITHMETIC[operator](data1.values(), data2.values()))
            return Outcome(exact.astype(STORAGE[dst.dtype], copy=False), (operator,), chosen)
    return Outcome(dst.cast(arithmetic(operator)(data1.floats(), data2.floats())), (operator,), chosen)


class Stage(NamedTuple):
    """One operator of a ``tensor_scalar``, with its operand."""

    operator: str
    role: str
    operand: Operand | float | None
    reverse: bool

    def value(self, data: Operand) -> Any:
        """The operand as the operator takes it: float32, or bits as wide as those of ``data``."""
        operand = self.operand
        if self.operator in UNARY:
            return None
        if not isinstance(operand, Operand):
            operand = rules.number(self.role, operand)
        if self.operator in BITVEC:
            return self._bits(operand, data)
        if isinstance(operand, Operand) and operand.dtype != "float32":
            rules.dtype_in(operand, FLOATS if operand.dtype in FLOATS else ("float32",))
            warn_or_refuse(Rule.DTYPE, f"{self.role} is {operand.dtype}", "use float32")
        return floats_of(operand)

    def _bits(self, operand: Operand | float, data: Operand) -> Any:
        if isinstance(operand, Operand):
            _check_bitvec(data, operand)
            return operand.bits()
        if not isinstance(operand, int):
            refuse(Rule.DTYPE, f"{self.role} is the float {operand}, but the operator is bitwise", "pass an int")
        unsigned = UNSIGNED_OF_SIZE[SIZE[data.dtype]]
        return unsigned.type(operand % (1 << 8 * unsigned.itemsize))


def scalar_step(
    index: int, op: object, operand: Operand | float | None, reverse: bool, allowed: Collection[str] = _WITH_SCALAR
) -> Stage:
    operator, role = operator_name(f"op{index}", op, allowed), f"operand{index}"
    if (operator in UNARY or operator == "invert") and operand not in (None, 0):
        refuse(Rule.ARGUMENT, f"nl.{operator} takes no operand, but {role} is given", "pass None")
    if operator in ("square", "relu"):
        rules.needs(Feature.VECTOR_SQUARE_AND_RELU, "use nisa.activation")
    if operator == "invert":
        return Stage("bitwise_xor", role, -1, reverse=False)
    return Stage(operator, role, operand, reverse)


def _are_bitvec(operators: tuple[str, ...]) -> bool:
    bitvec = operators[0] in BITVEC
    if (operators[-1] in BITVEC) != bitvec:
        refuse(Rule.ARGUMENT, f"{' and '.join(operators)} mix bitwise and arithmetic", "use two instructions")
    return bitvec


_AS_ACTIVATION = Cost(Kind.ACTIVATION)


def _scalar_engines(operators: tuple[str, ...]) -> tuple[str, ...]:
    if "power" in operators or "rsqrt" in operators:
        return ("gpsimd",)
    linear = operators in (("multiply",), ("add",), ("multiply", "add"))
    return ("vector", "scalar") if linear and rules.has(Feature.SCALAR_ENGINE_COPY) else ("vector",)


@instruction(
    dst=Writes(rank=4, indirect_on=("vector", "scalar", "gpsimd")),
    data=Reads(ELEMENTWISE, rank=4, like="dst", indirect_on=("vector", "scalar", "gpsimd")),
    operand0=_PER_LANE_OR_NONE,
    operand1=_PER_LANE_OR_NONE,
    engine="vector",
    cost=Kind.TENSOR_SCALAR,
    arithmetic=True,
)
def tensor_scalar(
    dst: Operand,
    data: Operand,
    op0: Function,
    operand0: Operand | float | None,
    reverse0: bool = False,
    op1: Function | None = None,
    operand1: Operand | float | None = None,
    reverse1: bool = False,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
) -> Outcome:
    """``dst = (data op0 operand0) op1 operand1``, where each operand is a constant or a column."""
    steps = [scalar_step(0, op0, operand0, reverse0)]
    if op1 is not None:
        steps.append(scalar_step(1, op1, operand1, reverse1))
    elif operand1 is not None:
        refuse(Rule.ARGUMENT, "operand1 is given without op1", "pass both or neither")
    operators = tuple([step.operator for step in steps])
    bitvec = _are_bitvec(operators)
    if "power" in operators:
        problem = "AWS supports nl.power only between two tiles"
        warn_or_refuse(Rule.ARGUMENT, problem, "fill a tile with the other side, and use nisa.tensor_tensor")
    if bitvec:
        _check_bitvec(dst, data)
    result = data.bits() if bitvec else data.floats()
    for step in steps:
        result = apply(step.operator, result, step.value(data), step.reverse)
    values = result.view(STORAGE[dst.dtype]) if bitvec else dst.cast(result)
    if engine is enums.engine.gpsimd and operators == ("multiply", "add"):  # it has been seen to run on a Trn2
        warn_or_refuse(Rule.ENGINE, "AWS does not list a product and a sum for GpSimd here", "leave engine out")
        return Outcome(values, operators, "gpsimd")
    offered = _scalar_engines(operators)
    if engine is enums.engine.unknown and "scalar" in offered and data.dtype in FLOATS and dst.dtype in FLOATS:
        # Profiles show the compiler making this an activation, even when the Scalar Engine is the busiest.
        return Outcome(values, operators, "scalar", cost=_AS_ACTIVATION)
    return Outcome(values, operators, rules.pick_engine(engine, offered))


@instruction(
    dst=Writes(rank=3),
    reduce_res=Writes(rank=5, lanes_of="data", count=1, optional=True),
    data=Reads(ELEMENTWISE, rank=3, like="dst"),
    operand1=Reads(ELEMENTWISE, rank=3, like="dst"),
    operand0=PER_LANE,
    not_both_in_psum=("data", "operand1"),
    engine="vector",
    cost=Kind.SCALAR_TENSOR_TENSOR,
    arithmetic=True,
)
def scalar_tensor_tensor(
    dst: Operand,
    data: Operand,
    op0: Function,
    operand0: Operand | float,
    op1: Function,
    operand1: Operand,
    reverse0: bool = False,
    reverse1: bool = False,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.reset_reduce,
    reduce_op: Function = add,
    reduce_res: Operand | None = None,
    name: str | None = None,
) -> Outcome:
    """``dst = (data op0 operand0) op1 operand1``, where operand0 is a constant or a column and operand1 a tile.

    With arithmetic operators, each lane is also summed in the engine's registers.
    """
    operators = first, second = operator_name("op0", op0, _ON_VECTOR), operator_name("op1", op1, _ON_VECTOR)
    command = checked_command(reduce_cmd, (enums.reduce_cmd.reset_reduce, enums.reduce_cmd.reduce))
    operator_name("reduce_op", reduce_op, ("add",))
    if _are_bitvec(operators):
        if reduce_res is not None or command is enums.reduce_cmd.reduce:
            refuse(Rule.ARGUMENT, "bitwise results cannot be summed here", "reduce them with nisa.tensor_reduce")
        _check_bitvec(dst, data, operand1)
        bits = apply(first, data.bits(), Stage(first, "operand0", operand0, reverse0).value(data), reverse0)
        return Outcome(apply(second, bits, operand1.bits(), reverse1).view(STORAGE[dst.dtype]), operators)
    result = apply(second, apply(first, data.floats(), floats_of(operand0), reverse0), operand1.floats(), reverse1)
    sums = Accumulation("vector", "add", command, result, data, reduce_res, by_default=True)
    return Outcome(dst.cast(result), operators, accumulation=sums)


@instruction(
    dst=Writes(rank=3),
    data0=Reads(PREFIX, rank=3, like="dst"),
    data1=Reads(PREFIX, rank=3, like="dst"),
    initial=Reads(WHOLE_LANE, rank=5, lanes_of="data0", count=1, number=True),
    not_both_in_psum=("data0", "data1"),
    engine="vector",
    cost=Kind.SCAN,
    arithmetic=True,
)
def tensor_tensor_scan(
    dst: Operand,
    data0: Operand,
    data1: Operand,
    initial: Operand | float,
    op0: Function,
    op1: Function,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
) -> Outcome:
    """Along each lane, ``state = op1(op0(data0[i], state), data1[i])``."""
    first, second = operator_name("op0", op0, VECTOR_ARITHMETIC), operator_name("op1", op1, VECTOR_ARITHMETIC)
    start = np.broadcast_to(floats_of(initial), (dst.lanes, 1))[:, 0]
    inner, outer = _in_order(first, reverse0), _in_order(second, reverse1)
    result, tainted = _scanned(data0.floats(), data1.floats(), start, inner, outer), None
    if "multiply" in (first, second) and np.isnan(result).any() and find_caller().library_function in _GATING:
        inner, outer = (_gate if each == "multiply" else op for each, op in ((first, inner), (second, outer)))
        tainted = spread_by_zeros(dst, result, _scanned(data0.floats(), data1.floats(), start, inner, outer))
    return Outcome(dst.cast(result), (first, second), tainted=tainted)


def _scanned(data0: Array, data1: Array, state: Array, inner: Function, outer: Function) -> Array:
    result = np.empty(data0.shape[::-1], state.dtype)
    rounded = np.asarray if state.dtype == np.float32 else to_float32  # see keeping_large_numbers
    for a, b, column in zip(data0.T.copy(), data1.T.copy(), result, strict=True):
        column[:] = state = rounded(outer(rounded(inner(a, state)), b))
    return result.T


def _gate(left: Array, right: Array) -> Array:
    """A product in which zero shuts out even an infinity or a NaN."""
    return np.where((left == 0) | (right == 0), 0, left * right)


@instruction(
    dst=Writes(rank=5),
    data=Reads(ELEMENTWISE, rank=5, like="dst"),
    engine="vector",
    cost=Kind.RECIPROCAL,
    arithmetic=True,
)
def reciprocal(dst: Operand, data: Operand, name: str | None = None) -> Outcome:
    """``dst = 1 / data``, in float32."""
    return Outcome(dst.cast(1 / data.floats()))
