"""Activation functions: on the Scalar Engine, or a few of them on GpSimd.

We assume that Trn2's GpSimd has the functions that NKI 0.7 lists for Trn3, except ``nl.log1p``.
"""

import itertools

import numpy as np

from ...chips import Feature
from ...prices import Kind
from ..machine.dtypes import FLOATS, STORAGE, Array, to_float32
from ..machine.errors import Rule, refuse, warn
from ..machine.tensors.operand import Operand
from ..machine.tensors.tensor import NkiTensor
from ..machine.trace.flows import ELEMENTWISE
from . import enums, rules
from .accumulator import REDUCING, WITHOUT_LOAD, Accumulation, checked_command
from .arithmetic import apply, floats_of
from .declarations import Reads, Writes
from .definition import instruction
from .operators import ACTIVATIONS, VALID_INPUTS, Function, operator_name
from .outcome import Outcome

_BIAS_DTYPES = frozenset(STORAGE) - {"tfloat32"}
_SMALLEST_NORMAL = 2.0**-126
_ON_GPSIMD = ("exp", "log", "log1p", "rsqrt", "sigmoid", "silu", "softplus", "sqrt")
_FUNCTIONS = (*ACTIVATIONS, "prelu", "bypass")
# For each first operator of activate2, the second ones that can follow it.
_SECOND_OPERATORS = {
    "multiply": ("add", "subtract", "bypass"),
    **dict.fromkeys(("add", "subtract", "bypass"), ("bypass",)),
}
_IMMEDIATE = Reads(ELEMENTWISE, rank=5, lanes_of="data", count=1, number=True, optional=True)
_TOTAL = Writes(rank=5, lanes_of="data", count=1, dtypes=FLOATS, optional=True)


@instruction(
    dst=Writes(rank=4, indirect_on=("scalar",)),
    reduce_res=_TOTAL,
    data=Reads(ELEMENTWISE, rank=4, like="dst", indirect_on=("scalar",)),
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
    engine: enums.engine = enums.engine.scalar,
    name: str | None = None,
) -> Outcome:
    """``dst = op(data * scale + bias)``, optionally summed along each lane."""
    function, command = operator_name("op", op, _FUNCTIONS), checked_command(reduce_cmd, WITHOUT_LOAD)
    if function not in ACTIVATIONS:
        refuse(Rule.ARGUMENT, f"nl.{function} belongs to nisa.activate2", "use that, or nl.relu or nl.copy here")
    chosen = _checked_engine(engine, function, command, reduce_res)
    if bias is not None:
        _check_bias(function, bias, data)
    result = _activate(function, _scaled(data, scale, bias, chosen), chosen, data)
    sums = Accumulation("scalar", "add", command, result, data, reduce_res)
    if reduce_op is not None or sums.adds:
        operator_name("reduce_op", reduce_op, ("add",))
    only_copies = function == "copy" and scale == 1 and not bias and not sums.adds
    return Outcome(dst.cast(result), (function,), chosen, accumulation=sums, arithmetic=not only_copies)


def _scaled(data: Operand, scale: Operand | float, bias: Operand | float | None, engine: str) -> Array:
    """``data * scale + bias``. The Scalar Engine rounds that once, and flushes a subnormal product to zero.

    trnsci saw both on a Trn2 (github.com/trnsci/trnsci, "Trainium arithmetic"). We assume so for a scale of 1 too.
    """
    fuses = engine == "scalar" and bias is not None and scale != 1
    product = np.multiply(data.floats(), floats_of(scale), dtype=np.float64 if fuses else None)
    if engine == "scalar":
        product *= np.abs(product) >= _SMALLEST_NORMAL
    if bias is not None:
        product += floats_of(bias)
    return to_float32(product)


def _checked_engine(engine: object, function: str, command: enums.reduce_cmd, total: Operand | None) -> str:
    chosen = rules.member("engine", engine, enums.engine).name
    if chosen not in ("scalar", "gpsimd"):
        refuse(Rule.ENGINE, f"an activation cannot take engine.{chosen}", "use nisa.engine.scalar or gpsimd")
    if function == "log1p":
        rules.needs(Feature.LOG1P, "use nl.log with a bias of 1")
        if chosen != "gpsimd":
            refuse(Rule.ENGINE, "only GpSimd has nl.log1p", "pass engine=nisa.engine.gpsimd")
    if chosen == "gpsimd":
        rules.needs(Feature.GPSIMD_ACTIVATION, "use the Scalar Engine")
        if function not in _ON_GPSIMD:
            refuse(Rule.ENGINE, f"GpSimd has only nl.{', nl.'.join(_ON_GPSIMD)}", "use the Scalar Engine")
        if command is not enums.reduce_cmd.idle or total is not None:
            refuse(Rule.ENGINE, "GpSimd has no accumulator", "use the Scalar Engine, or reduce with nisa.tensor_reduce")
    return chosen


def _check_bias(function: str, bias: Operand | float, data: Operand) -> None:
    if not isinstance(bias, Operand):
        rules.needs(Feature.CONSTANT_BIAS, f"pass a ({data.lanes}, 1) tile")
    if function == "reciprocal":
        rules.needs(Feature.BIAS_WITH_ANY_FUNCTION, "add it with nisa.tensor_scalar")
    if function == "copy" and not rules.has(Feature.BIAS_WITH_ANY_FUNCTION):  # aws-neuron/aws-neuron-sdk#1296
        problem = "nl.copy with a bias is known to give wrong results on this chip"
        refuse(Rule.DIFFERS_ON_DEVICE, problem, "scale and add with nisa.tensor_scalar")


def _activate(function: str, argument: Array, engine: str, data: Operand) -> Array:
    """Overwrites ``argument`` where it can, since a second large array costs more in page faults than the function."""
    invalid = _check_range(function, argument, data) if engine == "scalar" and function in VALID_INPUTS else None
    compute = ACTIVATIONS[function]
    result = to_float32(compute(argument, out=argument) if isinstance(compute, np.ufunc) else compute(argument))
    return result if invalid is None else np.where(invalid, np.float32("nan"), result)


def _check_range(function: str, argument: Array, data: Operand) -> Array | None:
    """Judge the inputs outside the function's valid range. In hostile mode, returns where they are."""
    low, high = VALID_INPUTS[function]
    bounded = np.abs(argument) if function == "reciprocal" else argument
    invalid = (bounded < low) | (bounded > high)
    if not invalid.any():
        return None
    outside = argument[invalid & data.defined()]
    if outside.size:
        problem = f"nl.{function} gets {outside[0]:.6g}, but is valid only from {low:.3g} to {high:.3g} on this engine"
        way_out = "clamp the input to that range with nisa.tensor_scalar"
        if function == "sin":  # it is known to be far off there; of the others AWS says only that they may be
            refuse(Rule.DIFFERS_ON_DEVICE, problem, "use nl.sin, which first takes off whole turns")
        if not data.core.run.hostile:
            warn(Rule.DIFFERS_ON_DEVICE, problem, way_out)
    return np.asarray(invalid) if data.core.run.hostile else None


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


@instruction(
    dst=Writes(rank=3, indirect_on=("scalar",)),
    reduce_res=_TOTAL,
    data=Reads(ELEMENTWISE, rank=3, like="dst", indirect_on=("scalar",)),
    imm0=_IMMEDIATE,
    imm1=_IMMEDIATE,
    relu_param=_IMMEDIATE,
    engine="scalar",
    cost=Kind.ACTIVATION,
    arithmetic=True,
)
def activate2(
    dst: Operand,
    op: Function,
    data: Operand,
    imm0: Operand | float | None,
    imm1: Operand | float | None,
    op0: Function,
    op1: Function,
    relu_param: Operand | float = 0.0,
    reverse0: bool = False,
    reverse1: bool = False,
    reduce_op: Function | None = None,
    reduce_res: Operand | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.idle,
    engine: enums.engine = enums.engine.scalar,
    name: str | None = None,
) -> Outcome:
    """``dst = op((data op0 imm0) op1 imm1)``, optionally reduced along each lane."""
    rules.needs(Feature.ACTIVATE2, "use nisa.activation")
    function = operator_name("op", op, _FUNCTIONS).replace("bypass", "copy")
    first = operator_name("op0", op0, _SECOND_OPERATORS)
    second = operator_name(f"op1 after nl.{first}", op1, _SECOND_OPERATORS[first])
    command = checked_command(reduce_cmd, WITHOUT_LOAD)
    chosen = _checked_engine(engine, function, command, reduce_res)
    for one, other in itertools.pairwise(each for each in (imm0, imm1, relu_param) if isinstance(each, Operand)):
        rules.same_dtype(one, other)
    argument = _stage(0, first, data.floats(), imm0, reverse=reverse0)
    argument = _stage(1, second, argument, imm1, reverse=reverse1)
    if function == "prelu":
        result = np.where(argument < 0, argument * _immediate("relu_param", relu_param), argument)
    else:
        result = _activate(function, argument, chosen, data)
    operator = "add"
    if reduce_op is not None or command in REDUCING:
        operator = operator_name("reduce_op", reduce_op, ("add", "maximum", "minimum", "abs_max", "abs_min"))
    totals = Accumulation("scalar", operator, command, result, data, reduce_res)
    return Outcome(dst.cast(result), (function,), chosen, accumulation=totals)


def _immediate(role: str, value: Operand | float | None) -> Array:
    return np.asarray(floats_of(value if isinstance(value, Operand) else rules.number(role, value)))


def _stage(index: int, operator: str, values: Array, immediate: Operand | float | None, *, reverse: bool) -> Array:
    if operator != "bypass":
        return apply(operator, values, _immediate(f"imm{index}", immediate), reverse)
    if reverse:
        refuse(Rule.ARGUMENT, f"reverse{index} is set, but op{index} is nl.bypass", "leave it out")
    return values.copy()  # the reduction reads them after dst, which may be data, is written
