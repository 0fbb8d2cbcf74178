"""Elementwise arithmetic on the Vector and GpSimd engines."""

from typing import Any

import numpy as np

from ..machine.dtypes import INTEGERS, SIZE, STORAGE, UNSIGNED_OF_SIZE, Array, to_float32
from ..machine.errors import Rule, refuse
from ..machine.operand import Marks, Operand, first_marks, record
from ..machine.tensor import NkiTensor
from . import enums, rules
from .operators import ARITHMETIC, BITVEC, UNARY, VECTOR_ARITHMETIC, Function, operator_name

_WORDS = ("int32", "uint32")
_BINARY = (*ARITHMETIC, *BITVEC)
_WITH_SCALAR = (*_BINARY, *UNARY, "invert")


def _apply(op: str, left: Any, right: Any, reverse: bool) -> Array:
    if op in UNARY:
        return to_float32(UNARY[op](left))
    left, right = (right, left) if reverse else (left, right)
    return np.asarray(BITVEC[op](left, right)) if op in BITVEC else to_float32(ARITHMETIC[op](left, right))


def _check_bitvec(out: Operand, *inputs: Operand) -> None:
    for operand in (out, *inputs):
        rules.dtype_in(operand, INTEGERS)
        if SIZE[operand.dtype] != SIZE[out.dtype]:
            rules.same_dtype(out, operand)


def tensor_tensor(
    dst: NkiTensor,
    data1: NkiTensor,
    data2: NkiTensor,
    op: Function,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
) -> None:
    """``dst = op(data1, data2)``: in float32, on raw bits, or exactly on GpSimd when all is 32-bit integers in SBUF."""
    out, left, right = rules.tile("dst", dst, 4), rules.tile("data1", data1, 4), rules.tile("data2", data2, 4)
    operands = [out, left, right]
    rules.elementwise(out, left, right)
    rules.not_both_psum(left, right)
    rules.same_start([left, right])
    operator = operator_name("op", op, _BINARY, out.core.run.target.generation)
    words = out.dtype in _WORDS and all(each.dtype in _WORDS and each.buffer is rules.SBUF for each in operands)
    if operator in BITVEC:
        _check_bitvec(out, left, right)
        chosen = rules.pick_engine(engine, ("vector",), operands)
        out.write(BITVEC[operator](left.bits(), right.bits()).view(STORAGE[out.dtype]), _marks(left, right))
    else:
        offered = ("gpsimd",) if operator == "power" else ("gpsimd", "vector") if words else ("vector", "gpsimd")
        chosen = rules.pick_engine(engine, offered, operands)
        if words and chosen == "gpsimd" and operator != "power":
            rules.same_dtype(left, right)
            rules.same_dtype(out, left)
            exact = ARITHMETIC[operator](left.values(), right.values())
            out.write(exact.astype(STORAGE[out.dtype], copy=False), _marks(left, right))
        else:
            out.write_cast(ARITHMETIC[operator](left.floats(), right.floats()), _marks(left, right))
    record("tensor_tensor", chosen, [out], [left, right], op=operator)


def _marks(left: Operand, right: Operand) -> Marks:
    return first_marks([left.element_marks(), right.element_marks()])


def _bit_operand(role: str, operand: object, data: Operand, inputs: list[Operand]) -> tuple[Any, Marks]:
    unsigned = UNSIGNED_OF_SIZE[SIZE[data.dtype]]
    if isinstance(operand, NkiTensor):
        values = rules.column(role, operand, data)
        _check_bitvec(data, values)
        inputs.append(values)
        return values.bits(), values.element_marks()
    value = rules.number(role, operand)
    if not isinstance(value, int):
        refuse(Rule.DTYPE, f"{role} is the float {value}, but the operator is bitwise", "pass an int")
    return unsigned.type(value % (1 << 8 * unsigned.itemsize)), None


def _scalar_engines(operators: list[str], generation: int) -> tuple[str, ...]:
    if "power" in operators or "rsqrt" in operators:
        return ("gpsimd",)
    on_scalar = generation >= 3 and operators in (["multiply"], ["add"], ["multiply", "add"])
    return ("vector", "scalar") if on_scalar else ("vector",)


def _step(index: int, op: Function, operand: object, reverse: bool, generation: int) -> tuple[str, object, bool]:
    name = operator_name(f"op{index}", op, _WITH_SCALAR, generation)
    if (name in UNARY or name == "invert") and operand not in (None, 0):
        refuse(Rule.ARGUMENT, f"nl.{name} takes no operand, but operand{index} is {operand!r}", "pass None")
    if name in ("square", "relu") and generation < 4:
        refuse(Rule.ENGINE, f"nl.{name} exists here from Trn3 on", "use nisa.activation")
    return ("bitwise_xor", -1, False) if name == "invert" else (name, operand, reverse)


def tensor_scalar(
    dst: NkiTensor,
    data: NkiTensor,
    op0: Function,
    operand0: NkiTensor | float | None,
    reverse0: bool = False,
    op1: Function | None = None,
    operand1: NkiTensor | float | None = None,
    reverse1: bool = False,
    engine: enums.engine = enums.engine.unknown,
    name: str | None = None,
) -> None:
    """``dst = (data op0 operand0) op1 operand1``, where each operand is a constant or a column."""
    out, source = rules.tile("dst", dst, 4), rules.tile("data", data, 4)
    rules.elementwise(out, source)
    generation = out.core.run.target.generation
    steps = [_step(0, op0, operand0, reverse0, generation)]
    if op1 is not None:
        steps.append(_step(1, op1, operand1, reverse1, generation))
    elif operand1 is not None:
        refuse(Rule.ARGUMENT, "operand1 is given without op1", "pass both or neither")
    operators = [operator for operator, _, _ in steps]
    bitvec = operators[0] in BITVEC
    if (operators[-1] in BITVEC) != bitvec:
        refuse(Rule.ARGUMENT, f"{' and '.join(operators)} mix bitwise and arithmetic", "use two instructions")
    if bitvec:
        _check_bitvec(out, source)
    inputs, marks = [source], [source.element_marks()]
    result = source.bits() if bitvec else source.floats()
    for i, (operator, operand, reverse) in enumerate(steps):
        role = f"operand{i}"
        if operator in UNARY:
            value, mark = None, None
        elif bitvec:
            value, mark = _bit_operand(role, operand, source, inputs)
        else:
            value, mark = rules.per_lane(role, operand, source, inputs, ("float32",))
        result = _apply(operator, result, value, reverse)
        marks.append(mark)
    rules.same_start(inputs)
    chosen = rules.pick_engine(engine, _scalar_engines(operators, generation), [out, *inputs])
    if bitvec:
        out.write(result.view(STORAGE[out.dtype]), first_marks(marks))
    else:
        out.write_cast(result, first_marks(marks))
    record("tensor_scalar", chosen, [out], inputs, op=", ".join(operators))


def scalar_tensor_tensor(
    dst: NkiTensor,
    data: NkiTensor,
    op0: Function,
    operand0: NkiTensor | float,
    op1: Function,
    operand1: NkiTensor,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
) -> None:
    """``dst = (data op0 operand0) op1 operand1``, where operand0 is a constant or a column and operand1 a tile."""
    out, source, other = rules.tile("dst", dst, 3), rules.tile("data", data, 3), rules.tile("operand1", operand1, 3)
    rules.elementwise(out, source, other)
    rules.not_both_psum(source, other)
    first, second = _vector_operators(op0, op1, out)
    inputs = [source, other]
    value, mark = rules.per_lane("operand0", operand0, source, inputs, STORAGE)
    rules.same_start(inputs)
    result = _apply(second, _apply(first, source.floats(), value, reverse0), other.floats(), reverse1)
    out.write_cast(result, first_marks([_marks(source, other), mark]))
    record("scalar_tensor_tensor", "vector", [out], inputs, op=f"{first}, {second}")


def _vector_operators(op0: Function, op1: Function, out: Operand) -> list[str]:
    generation = out.core.run.target.generation
    return [operator_name(role, op, VECTOR_ARITHMETIC, generation) for role, op in (("op0", op0), ("op1", op1))]


def tensor_tensor_scan(
    dst: NkiTensor,
    data0: NkiTensor,
    data1: NkiTensor,
    initial: NkiTensor | float,
    op0: Function,
    op1: Function,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
) -> None:
    """Along each lane, ``state = op1(op0(data0[i], state), data1[i])``."""
    out, left, right = rules.tile("dst", dst, 3), rules.tile("data0", data0, 3), rules.tile("data1", data1, 3)
    rules.elementwise(out, left, right)
    rules.not_both_psum(left, right)
    first, second = _vector_operators(op0, op1, out)
    inputs = [left, right]
    start, mark = rules.per_lane("initial", initial, left, inputs, STORAGE)
    rules.same_start(inputs)
    state = np.broadcast_to(start, (out.lanes, 1))[:, 0]
    result = np.empty((out.count, out.lanes), np.float32)
    for i, (a, b) in enumerate(zip(left.floats().T, right.floats().T, strict=True)):
        result[i] = state = _apply(second, _apply(first, a, state, reverse0), b, reverse1)
    marks = first_marks([_marks(left, right), mark])
    out.write_cast(result.T, None if marks is None else np.minimum.accumulate(marks, axis=1))
    record("tensor_tensor_scan", "vector", [out], inputs, op=f"{first}, {second}")


def reciprocal(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> None:
    """``dst = 1 / data``, in float32."""
    out, source = rules.tile("dst", dst, 5), rules.tile("data", data, 5)
    rules.elementwise(out, source)
    out.write_cast(1 / source.floats(), source.element_marks())
    record("reciprocal", "vector", [out], [source])
