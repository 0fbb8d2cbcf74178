"""Reductions along each lane, and GpSimd's across them."""

import math
from collections.abc import Sequence

import numpy as np

from ...chips import Feature
from ...prices import Kind
from ..machine.dtypes import INTEGERS, Array
from ..machine.errors import Rule, not_modelled, refuse
from ..machine.tensors.layout import Shape, whole
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import BLOCKS, DOWN_COLUMNS
from . import enums, rules
from .declarations import Reads, Writes
from .definition import instruction
from .operators import BITVEC, BITVEC_REDUCTIONS, REDUCTIONS, Function, fold, operator_name
from .outcome import Outcome
from .rules import SBUF

Axis = int | Sequence[int]


def trailing_axes(axis: Axis, shape: Shape) -> int:
    """The first of the axes to be reduced, which must be the last free ones."""
    axes = sorted(whole(each, "axis") for each in (axis if isinstance(axis, Sequence) else [axis]))
    if not axes or axes[0] < 1 or axes != list(range(axes[0], len(shape))):
        way_out = "name the last free axes, counting from 0; reduce across lanes with nkilib_ext.reduce"
        refuse(Rule.ARGUMENT, f"axis {axis} of shape {shape} cannot be reduced", way_out)
    return axes[0]


def _reduced(dst: Operand, data: Operand, operator: str, shape: Shape, *, axis: int, scale: float = 1) -> Array:
    """Reduce one axis of data, seen as ``shape``, and scale the result."""
    if operator in BITVEC:
        rules.dtype_in(data, INTEGERS)
        rules.same_dtype(dst, data)
        return fold(operator, data.values().reshape(shape), axis)
    result = fold(operator, data.floats().reshape(shape), axis)
    return dst.cast(result if scale == 1 else result * np.float32(scale))


@instruction(
    dst=Writes(rank=5, indirect_on=("vector",)),
    data=Reads(BLOCKS, rank=5, lanes_of="dst", indirect_on=("vector",)),
    engine="vector",
    cost=Kind.REDUCE,
    arithmetic=True,
)
def tensor_reduce(
    dst: Operand,
    op: Function,
    data: Operand,
    axis: Axis,
    negate: bool = False,
    keepdims: bool = False,
    name: str | None = None,
    *,
    engine: enums.engine = enums.engine.unknown,
) -> Outcome:
    """Reduce the last free axes of each lane.

    We assume that GpSimd has every operator that the Vector Engine has.
    """
    operator = operator_name("op", op, (*REDUCTIONS, *BITVEC_REDUCTIONS))
    kept = math.prod(data.shape[1 : trailing_axes(axis, data.shape)])
    if dst.count != kept:
        refuse(Rule.SIZE, f"reducing axis {axis} of {data} does not give {dst}", f"give dst {kept} element(s) a lane")
    chosen = rules.pick_engine(engine, ("vector", "gpsimd") if rules.has(Feature.GPSIMD_REDUCTION) else ("vector",))
    if negate and (operator in BITVEC or chosen == "gpsimd"):
        refuse(Rule.ARGUMENT, "negate goes only with arithmetic operators, on the Vector Engine", "leave it out")
    if chosen == "gpsimd" and operator not in BITVEC and data.dtype in ("int32", "uint32"):
        not_modelled("an arithmetic reduction of 32-bit integers on GpSimd")  # it may be exact, or in float32
    values = _reduced(dst, data, operator, (data.lanes, kept, -1), axis=2, scale=-1 if negate else 1)
    return Outcome(values, (operator,), chosen)


@instruction(
    dst=Writes(rank=5, buffers=[SBUF]),
    data=Reads(DOWN_COLUMNS, rank=5, buffers=[SBUF]),
    engine="gpsimd",
    cost=Kind.PARTITION_REDUCE,
    arithmetic=True,
)
def tensor_partition_reduce(dst: Operand, op: Function, data: Operand, name: str | None = None) -> Outcome:
    """Reduce all lanes into one."""
    operator = operator_name("op", op, ("add", "average", "maximum", "bitwise_or", "bitwise_and", "bitwise_xor"))
    rules.same_count(dst, data)
    if dst.lanes != 1:
        refuse(Rule.SIZE, f"{dst} must be one lane", "pass dst[0:1]")
    combine, scale = ("add", 1 / data.lanes) if operator == "average" else (operator, 1)
    return Outcome(_reduced(dst, data, combine, (data.lanes, data.count), axis=0, scale=scale), (operator,))
