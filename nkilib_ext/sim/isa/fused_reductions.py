"""Vector Engine instructions that compute on each element, and reduce the results in the engine's registers."""

import numpy as np

from ...chips import Feature
from ...prices import Kind
from ..machine.dtypes import FLOATS, STORAGE, Array
from ..machine.errors import Rule, refuse
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import ELEMENTWISE, INTO_REGISTERS, PREFIX, WHOLE_LANE
from . import enums, rules
from .accumulator import REDUCING, Accumulation, check_initial, checked_command
from .arithmetic import apply, floats_of, scalar_step
from .declarations import Reads, Writes
from .definition import instruction
from .operators import ARITHMETIC, UNARY, VECTOR_ARITHMETIC, Function, arithmetic, operator_name
from .outcome import Outcome

_FLOAT32 = ("float32",)
_ANY = frozenset(STORAGE)
_CUMULATIVE_DTYPES = _ANY - {"int32", "uint32", "tfloat32"}
_REDUCTIONS = ("add", "multiply", "maximum", "minimum")


@instruction(
    dst=Writes(rank=4, indirect_on=("vector",)),
    reduce_res=Writes(rank=5, lanes_of="data", count=1, optional=True),
    data=Reads(ELEMENTWISE, rank=4, like="dst", indirect_on=("vector",)),
    operand0=Reads(ELEMENTWISE, rank=5, lanes_of="data", count=1, number=True, optional=True),
    reduce_init=Reads(INTO_REGISTERS, rank=5, lanes_of="data", count=1, dtypes=_FLOAT32, number=True, optional=True),
    engine="vector",
    cost=Kind.TENSOR_SCALAR,
    arithmetic=True,
)
def tensor_scalar_reduce(
    dst: Operand,
    data: Operand,
    op0: Function,
    operand0: Operand | float | None,
    reduce_op: Function,
    reduce_res: Operand | None = None,
    reverse0: bool = False,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.reset_reduce,
    reduce_init: Operand | float | None = None,
    reduce_res_negate: bool = False,
    name: str | None = None,
) -> Outcome:
    """``dst = data op0 operand0``, and ``reduce_res`` is the reduction of each lane of that."""
    if reverse0:
        refuse(Rule.ARGUMENT, "AWS does not support reverse0 here", "use nisa.tensor_scalar, then nisa.tensor_reduce")
    step = scalar_step(0, op0, operand0, reverse=False, allowed=(*ARITHMETIC, *UNARY))
    operator, command = operator_name("reduce_op", reduce_op, _REDUCTIONS), checked_command(reduce_cmd, REDUCING)
    check_initial("reduce_init", reduce_init, command)
    result = apply(step.operator, data.floats(), step.value(data))
    totals = Accumulation(
        "vector", operator, command, result, data, reduce_res, initial=reduce_init, negate=reduce_res_negate
    )
    return Outcome(dst.cast(result), (step.operator,), accumulation=totals)


@instruction(
    dst=Writes(rank=4, dtypes=_CUMULATIVE_DTYPES, indirect_on=("vector",)),
    src=Reads(PREFIX, rank=4, like="dst", dtypes=_CUMULATIVE_DTYPES, indirect_on=("vector",)),
    imm0=Reads(WHOLE_LANE, rank=5, lanes_of="src", count=1, dtypes=_FLOAT32, number=True),
    imm1=Reads(WHOLE_LANE, rank=5, lanes_of="src", count=1, dtypes=_FLOAT32, number=True, optional=True),
    engine="vector",
    cost=Kind.SCAN,
    arithmetic=True,
)
def tensor_scalar_cumulative(
    dst: Operand,
    src: Operand,
    op0: Function,
    op1: Function,
    imm0: Operand | float,
    imm1: Operand | float | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.reset_reduce,
    name: str | None = None,
) -> Outcome:
    """Along each lane, ``dst[i] = state = op1(op0(src[i], imm0), state)``. The state is the engine's register."""
    first = operator_name("op0", op0, VECTOR_ARITHMETIC)
    second, command = operator_name("op1", op1, (*_REDUCTIONS, "subtract")), checked_command(reduce_cmd, REDUCING)
    initial = imm1 if command is enums.reduce_cmd.load_reduce else None  # AWS's pseudocode ignores it otherwise
    check_initial("imm1", initial, command)
    terms = apply(first, src.floats(), floats_of(imm0))
    scan = Accumulation("vector", second, command, terms, src, initial=initial, scanned_into=dst)
    states = _running(second, terms, scan.start())
    return Outcome(dst.cast(states), (first, second), accumulation=scan._replace(results=states))


def _running(operator: str, terms: Array, state: Array) -> Array:
    """The state after each term. The term is the operator's left side, which matters to a subtraction."""
    combine = arithmetic(operator)
    if isinstance(combine, np.ufunc) and operator != "subtract":
        return np.asarray(combine.accumulate(np.column_stack([state, terms]), axis=1)[:, 1:])
    states = np.empty_like(terms)
    for i, term in enumerate(terms.T):
        states[:, i] = state = combine(term, state)
    return states


@instruction(
    dst=Writes(rank=4, dtypes=_ANY - {"uint32"}, indirect_on=("vector",)),
    reduce_res=Writes(rank=5, lanes_of="src", count=1, dtypes=FLOATS, optional=True),
    src=Reads(ELEMENTWISE, rank=4, like="dst", dtypes=_ANY - {"tfloat32"}, indirect_on=("vector",)),
    max_value=Reads(ELEMENTWISE, rank=5, lanes_of="src", count=1, dtypes=_FLOAT32, number=True),
    reduce_init=Reads(INTO_REGISTERS, rank=5, lanes_of="src", count=1, dtypes=_FLOAT32, number=True),
    engine="vector",
    cost=Kind.EXPONENTIAL,
    arithmetic=True,
)
def exponential(
    dst: Operand,
    src: Operand,
    max_value: Operand | float = 0.0,
    reduce_res: Operand | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.idle,
    reduce_init: Operand | float = 0.0,
    name: str | None = None,
) -> Outcome:
    """``dst = exp(src - max_value)``, optionally summed along each lane."""
    rules.needs(Feature.VECTOR_EXPONENTIAL, "use nisa.activation with op=nl.exp, and the negated maximum as bias")
    command = checked_command(reduce_cmd, (enums.reduce_cmd.idle, *REDUCING))
    initial = None if reduce_init == 0 and command is not enums.reduce_cmd.load_reduce else reduce_init
    check_initial("reduce_init", initial, command)
    result = np.exp(src.floats() - floats_of(max_value))
    sums = Accumulation("vector", "add", command, result, src, reduce_res, initial=initial)
    return Outcome(dst.cast(result), ("exp",), accumulation=sums)
