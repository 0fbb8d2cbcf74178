"""The Scalar Engine."""

import numpy as np

from ..machine.dtypes import FLOATS, STORAGE, Array, to_float32
from ..machine.errors import Rule, warn
from ..machine.flows import ELEMENTWISE
from ..machine.operand import Operand
from ..machine.targets import Feature
from ..machine.tensor import NkiTensor
from ..machine.work import Kind
from . import enums, rules
from .accumulator import Accumulation, plain_command
from .arithmetic import floats_of
from .declarations import Reads, Writes
from .definition import Outcome, instruction
from .operators import ACTIVATIONS, VALID_INPUTS, Function, operator_name

_BIAS_DTYPES = frozenset(STORAGE) - {"tfloat32"}


@instruction(
    dst=Writes(rank=5),
    reduce_res=Writes(rank=5, lanes_of="data", count=1, dtypes=FLOATS, optional=True),
    data=Reads(ELEMENTWISE, rank=5, like="dst"),
    scale=Reads(ELEMENTWISE, rank=5, lanes_of="data", count=1, dtypes=("float32",), number=True),
    bias=Reads(ELEMENTWISE, rank=5, lanes_of="data", count=1, dtypes=_BIAS_DTYPES, number=True, optional=True),
    engine="scalar",
    cost=Kind.ACTIVATION,
    arithmetic=True,
)
def activation(
    dst: Operand,
    op: Function,
    data: Operand,
    bias: Operand | float | None = None,
    scale: Operand | float = 1.0,
    reduce_op: Function | None = None,
    reduce_res: Operand | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.idle,
    name: str | None = None,
) -> Outcome:
    """``dst = op(data * scale + bias)``, optionally summed along each lane."""
    function = operator_name("op", op, ACTIVATIONS)
    argument = data.floats() * floats_of(scale)
    if bias is not None:
        _check_bias(function, bias, data)
        argument += floats_of(bias)
    result = activate(function, argument, hostile=data.core.run.hostile)
    sums = Accumulation("scalar", "add", plain_command(reduce_cmd), result, data, reduce_res)
    if reduce_op is not None or sums.adds:
        operator_name("reduce_op", reduce_op, ("add",))
    only_copies = function == "copy" and scale == 1 and not bias and not sums.adds
    return Outcome(dst.cast(result), (function,), accumulation=sums, arithmetic=not only_copies)


def _check_bias(function: str, bias: Operand | float, data: Operand) -> None:
    if not isinstance(bias, Operand):
        rules.needs(Feature.CONSTANT_BIAS, f"pass a ({data.lanes}, 1) tile")
    if function == "reciprocal":
        rules.needs(Feature.BIAS_WITH_ANY_FUNCTION, "add it with nisa.tensor_scalar")
    if function == "copy" and not rules.has(Feature.BIAS_WITH_ANY_FUNCTION):
        problem = "nl.copy with a bias is known to give wrong results on this chip"
        warn(Rule.DIFFERS_ON_DEVICE, problem, "scale and add with nisa.tensor_scalar")


def activate(function: str, argument: Array, *, hostile: bool) -> Array:
    result = to_float32(ACTIVATIONS[function](argument))
    # Outside its range a sine is far off, on AWS's simulator too. Of the others AWS says only that they may be.
    if function == "sin" or (hostile and function in VALID_INPUTS):
        low, high = VALID_INPUTS[function]
        bounded = np.abs(argument) if function == "reciprocal" else argument
        result = np.where((low <= bounded) & (bounded <= high), result, np.float32("nan"))
    return result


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
