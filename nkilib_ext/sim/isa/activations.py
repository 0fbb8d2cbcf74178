"""The Scalar Engine."""

import numpy as np

from ..machine.dtypes import STORAGE, Array, to_float32
from ..machine.errors import Rule, refuse
from ..machine.operand import first_marks, record
from ..machine.tensor import NkiTensor
from . import enums, rules
from .accumulator import accumulate
from .operators import ACTIVATIONS, VALID_INPUTS, Function, operator_name

_BIAS_DTYPES = frozenset(STORAGE) - {"tfloat32"}


def activation(
    dst: NkiTensor,
    op: Function,
    data: NkiTensor,
    bias: NkiTensor | float | None = None,
    scale: NkiTensor | float = 1.0,
    reduce_op: Function | None = None,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.idle,
    name: str | None = None,
) -> None:
    """``dst = op(data * scale + bias)``, optionally summed along each lane."""
    out, source = rules.tile("dst", dst, 5), rules.tile("data", data, 5)
    rules.elementwise(out, source)
    run = out.core.run
    function = operator_name("op", op, ACTIVATIONS, run.target.generation)
    total = rules.accumulator_output(reduce_res, reduce_cmd, source)
    if reduce_op is not None or reduce_cmd in (enums.reduce_cmd.reduce, enums.reduce_cmd.reset_reduce):
        operator_name("reduce_op", reduce_op, ("add",), run.target.generation)
    inputs = [source]
    factor, mark = rules.per_lane("scale", scale, source, inputs, ("float32",))
    argument, marks = source.floats() * factor, [source.element_marks(), mark]
    if bias is not None:
        if run.target.generation == 2 and not isinstance(bias, NkiTensor):
            refuse(Rule.ENGINE, "a constant bias exists from Trn2 on", f"pass a ({source.lanes}, 1) tile")
        if run.target.generation == 2 and function == "reciprocal":
            refuse(Rule.ENGINE, "a reciprocal takes a bias from Trn2 on", "add it with nisa.tensor_scalar")
        offset, mark = rules.per_lane("bias", bias, source, inputs, _BIAS_DTYPES)
        argument += offset
        marks.append(mark)
    rules.same_start(inputs)
    result = to_float32(ACTIVATIONS[function](argument))
    # Outside its range a sine is far off, on AWS's simulator too. Of the others AWS says only that they may be.
    if function == "sin" or (run.hostile and function in VALID_INPUTS):
        result = np.where(_is_valid(function, argument), result, np.float32("nan"))
    out.write_cast(result, first_marks(marks))
    accumulate("scalar", reduce_cmd, result, first_marks(marks), source, total)
    sums = reduce_cmd in (enums.reduce_cmd.reduce, enums.reduce_cmd.reset_reduce)
    only_copies = function == "copy" and len(inputs) == 1 and scale == 1 and not bias and not sums
    outputs = [out, total] if total else [out]
    record("activation", "scalar", outputs, inputs, op=function, accumulates=sums, only_copies=only_copies)


def _is_valid(function: str, argument: Array) -> Array:
    low, high = VALID_INPUTS[function]
    argument = np.abs(argument) if function == "reciprocal" else argument
    return (low <= argument) & (argument <= high)


def activation_reduce(
    dst: NkiTensor,
    op: Function,
    data: NkiTensor,
    reduce_op: Function,
    reduce_res: NkiTensor,
    bias: NkiTensor | float | None = None,
    scale: NkiTensor | float = 1.0,
    name: str | None = None,
) -> None:
    """``activation`` with a fresh sum of each lane."""
    activation(dst, op, data, bias, scale, reduce_op, reduce_res, enums.reduce_cmd.reset_reduce)
