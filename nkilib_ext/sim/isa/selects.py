"""Instructions that choose between values, and ``iota``, whose pattern ``affine_select`` shares."""

import math
from collections.abc import Sequence

import numpy as np

from ..machine.dtypes import FLOATS, INTEGERS, STORAGE, Array, cast
from ..machine.errors import Rule, refuse
from ..machine.layout import whole
from ..machine.operand import Operand, chosen_marks, first_marks, record
from ..machine.tensor import NkiTensor
from . import enums, rules
from .accumulator import accumulate
from .copies import constant
from .operators import ARITHMETIC, COMPARISONS, Function, operator_name
from .symbols import equal, maximum

Pattern = Sequence[Sequence[int]]


def tensor_copy_predicated(
    dst: NkiTensor, src: NkiTensor | float, predicate: NkiTensor, reverse_pred: bool = False, name: str | None = None
) -> None:
    """Copy src where the predicate is nonzero; elsewhere dst keeps what it holds."""
    out, flags = rules.tile("dst", dst, 4), rules.tile("predicate", predicate, 4)
    rules.dtype_in(flags, ("uint8", "uint16", "uint32"))
    inputs = [flags]
    if isinstance(src, NkiTensor):
        source = rules.tile("src", src, 4)
        inputs.append(source)
        rules.same_dtype(out, source)
        rules.not_both_psum(source, flags)
        if reverse_pred:
            refuse(Rule.ARGUMENT, "reverse_pred needs a number as src", "invert the predicate with nisa.tensor_scalar")
    elif out.dtype in FLOATS and not isinstance(rules.number("src", src), float):
        refuse(Rule.DTYPE, f"src is the int {src}, but dst is {out.dtype}", f"write {float(src)}")
    rules.elementwise(out, *inputs)
    rules.same_start(inputs)
    chosen = (flags.values() != 0) != bool(reverse_pred)
    where = chosen.reshape(out.array.shape)
    doubt = flags.element_marks()
    if isinstance(src, NkiTensor):
        marks = source.marks()
        out.write(source.values()[chosen], None if marks is None else marks[chosen], where)
    else:
        out.write(constant("src", src, out.dtype), None, where)
    if doubt is not None:
        np.minimum(out.byte_marks(), doubt.reshape(*out.array.shape, 1), out=out.byte_marks())
    record("tensor_copy_predicated", "vector", [out], inputs, chosen=chosen)


def select_reduce(
    dst: NkiTensor,
    predicate: NkiTensor,
    on_true: NkiTensor,
    on_false: NkiTensor | float,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.idle,
    reduce_op: Function = maximum,
    reverse_pred: bool = False,
    name: str | None = None,
) -> None:
    """Choose between a tile and a constant or column, and optionally take each lane's maximum."""
    out, flags, data = (rules.tile(*each, 5) for each in (("dst", dst), ("predicate", predicate), ("on_true", on_true)))
    rules.dtype_in(flags, ("int8", "uint8", "int16", "uint16"))
    rules.dtype_in(data, set(STORAGE) - {"int32", "uint32", "tfloat32"})
    rules.not_both_psum(data, flags)
    rules.elementwise(out, flags, data)
    operator_name("reduce_op", reduce_op, ("maximum",), out.core.run.target.generation)
    inputs = [flags, data]
    other, other_marks = rules.per_lane("on_false", on_false, data, inputs, ("float32",))
    rules.same_start(inputs)
    total = rules.accumulator_output(reduce_res, reduce_cmd, data)
    chosen = (flags.values() != 0) != bool(reverse_pred)
    result = np.where(chosen, data.floats(), other)
    marks = first_marks([chosen_marks(chosen, data.element_marks(), other_marks), flags.element_marks()])
    out.write_cast(result, marks)
    accumulate("vector", reduce_cmd, result, marks, data, total)
    reduces = reduce_cmd in (enums.reduce_cmd.reduce, enums.reduce_cmd.reset_reduce)
    record("select_reduce", "vector", [out, total] if total else [out], inputs, chosen=chosen, accumulates=reduces)


def _affine(out: Operand, pattern: Pattern, offset: int, channel_multiplier: int) -> Array:
    if not 1 <= len(pattern) <= 4 or not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in pattern):
        refuse(Rule.ARGUMENT, f"pattern is {pattern!r}", "pass one to four [step, count] pairs")
    counts = [whole(count, "a count") for _, count in pattern]
    if math.prod(counts) != out.count or min(counts) < 1:
        refuse(Rule.SIZE, f"the counts {counts} do not cover {out}", f"make them multiply to {out.count}")
    values = whole(offset, "offset") + whole(channel_multiplier, "channel_multiplier") * np.arange(out.lanes)
    for step, count in pattern:
        values = values[..., None] + whole(step, "a step") * np.arange(count)
    return values.reshape(out.lanes, out.count).astype(np.int32)


def iota(
    dst: NkiTensor, pattern: Pattern, offset: int = 0, channel_multiplier: int = 0, name: str | None = None
) -> None:
    """Write ``offset + lane * channel_multiplier + sum(step * index)``."""
    out = rules.tile("dst", dst, 5, rules.SBUF)
    values = _affine(out, pattern, offset, channel_multiplier)
    out.write(values if out.dtype == "int32" else cast(values, out.dtype), None)
    record("iota", "gpsimd", [out], [])


def affine_select(
    dst: NkiTensor,
    pattern: Pattern,
    channel_multiplier: int,
    on_true_tile: NkiTensor,
    on_false_value: float,
    cmp_op: Function = equal,
    offset: int = 0,
    name: str | None = None,
) -> None:
    """Keep the tile where ``cmp_op(iota value, 0)`` holds, and write a constant elsewhere."""
    out, data = rules.tile("dst", dst, 3, rules.SBUF), rules.tile("on_true_tile", on_true_tile, 3, rules.SBUF)
    rules.elementwise(out, data)
    compare = ARITHMETIC[operator_name("cmp_op", cmp_op, COMPARISONS, out.core.run.target.generation)]
    chosen = compare(_affine(out, pattern, offset, channel_multiplier), 0)
    fill = cast(np.array([rules.number("on_false_value", on_false_value)], np.float32), out.dtype)
    exact = out.dtype == data.dtype and out.dtype in INTEGERS
    kept = data.values() if exact else cast(data.values(), out.dtype)
    out.write(np.where(chosen, kept, fill), chosen_marks(chosen, data.element_marks(), None))
    record("affine_select", "gpsimd", [out], [data], chosen=chosen)
