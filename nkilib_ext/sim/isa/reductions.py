"""Reductions along each lane, and GpSimd's across them."""

import math
from collections.abc import Sequence

import numpy as np

from ..machine.dtypes import INTEGERS, Array
from ..machine.errors import Rule, refuse
from ..machine.layout import Shape, whole
from ..machine.operand import Operand, record
from ..machine.tensor import NkiTensor
from . import rules
from .operators import ARITHMETIC, BITVEC, BITVEC_REDUCTIONS, REDUCTIONS, Function, operator_name

Axis = int | Sequence[int]


def trailing_axes(axis: Axis, shape: Shape) -> int:
    """The first of the axes to be reduced, which must be the last free ones."""
    axes = sorted(whole(each, "axis") for each in (axis if isinstance(axis, Sequence) else [axis]))
    if not axes or axes[0] < 1 or axes != list(range(axes[0], len(shape))):
        way_out = "name the last free axes, counting from 0; reduce across lanes with nkilib_ext.reduce"
        refuse(Rule.ARGUMENT, f"axis {axis} of shape {shape} cannot be reduced", way_out)
    return axes[0]


def _reduce(out: Operand, source: Operand, operator: str, shape: Shape, axis: int, scale: float) -> None:
    marks = source.element_marks()
    if marks is not None:
        marks = marks.reshape(shape).min(axis=axis).reshape(out.lanes, out.count, 1)
    if operator in BITVEC:
        rules.dtype_in(source, INTEGERS)
        rules.same_dtype(out, source)
        out.write(_fold(BITVEC[operator], source.values().reshape(shape), axis), marks)
    else:
        result = _fold(ARITHMETIC[operator], source.floats().reshape(shape), axis)
        out.write_cast(result if scale == 1 else result * np.float32(scale), marks)


def _fold(function: Function, values: Array, axis: int) -> Array:
    assert isinstance(function, np.ufunc)
    return np.asarray(function.reduce(values, axis=axis, keepdims=True)).astype(values.dtype, copy=False)


def tensor_reduce(
    dst: NkiTensor,
    op: Function,
    data: NkiTensor,
    axis: Axis,
    negate: bool = False,
    keepdims: bool = False,
    name: str | None = None,
) -> None:
    """Reduce the last free axes of each lane."""
    out, source = rules.tile("dst", dst, 5), rules.tile("data", data, 5)
    operator = operator_name("op", op, (*REDUCTIONS, *BITVEC_REDUCTIONS), out.core.run.target.generation)
    rules.same_lanes(out, source)
    kept = math.prod(source.shape[1 : trailing_axes(axis, source.shape)])
    if out.count != kept:
        refuse(Rule.SIZE, f"reducing axis {axis} of {source} does not give {out}", f"give dst {kept} element(s) a lane")
    if negate and operator in BITVEC:
        refuse(Rule.ARGUMENT, "negate goes with arithmetic operators only", "leave it out")
    _reduce(out, source, operator, (source.lanes, kept, -1), 2, -1 if negate else 1)
    record("tensor_reduce", "vector", [out], [source], op=operator)


def tensor_partition_reduce(dst: NkiTensor, op: Function, data: NkiTensor, name: str | None = None) -> None:
    """Reduce all lanes into one."""
    out, source = rules.tile("dst", dst, 5, rules.SBUF), rules.tile("data", data, 5, rules.SBUF)
    offered = ("add", "average", "maximum", "bitwise_or", "bitwise_and")
    operator = operator_name("op", op, offered, out.core.run.target.generation)
    rules.same_count(out, source)
    if out.lanes != 1:
        refuse(Rule.SIZE, f"{out} must be one lane", "pass dst[0:1]")
    shape = (source.lanes, source.count)
    if operator == "average":
        _reduce(out, source, "add", shape, 0, 1 / source.lanes)
    else:
        _reduce(out, source, operator, shape, 0, 1)
    record("tensor_partition_reduce", "gpsimd", [out], [source], op=operator)
