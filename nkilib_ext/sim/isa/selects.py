"""Instructions that choose between values, and ``iota``, whose pattern ``affine_select`` shares."""

import math
from collections.abc import Sequence

import numpy as np

from ...chips import Feature
from ...prices import Kind
from ..machine.dtypes import FLOATS, INTEGERS, STORAGE, Array
from ..machine.errors import Rule, refuse
from ..machine.regions import REGISTERS
from ..machine.tensors.layout import whole
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import CONTROL, Chosen, Flow
from . import enums, rules
from .accumulator import WITHOUT_LOAD, Accumulation, checked_command
from .arithmetic import floats_of
from .copies import constant
from .declarations import Reads, Writes
from .definition import instruction
from .operators import ARITHMETIC, COMPARISONS, Function, operator_name
from .outcome import Outcome
from .rules import SBUF
from .symbols import equal, maximum

Pattern = Sequence[Sequence[int]]
_FLOAT32_MIN = float(np.finfo(np.float32).min)
_RANGE_COMPARISONS = tuple(name for name in COMPARISONS if name != "not_equal")
_BOUND = Reads(CONTROL, rank=5, lanes_of="on_true_tile", count=1, dtypes=("float32",))


def _chosen_flows(chosen: Array, operand: Operand | float) -> dict[Operand, Flow]:
    return {operand: Chosen(chosen)} if isinstance(operand, Operand) else {}


@instruction(
    dst=Writes(rank=4, indirect_on=("vector",)),
    predicate=Reads(CONTROL, rank=4, like="dst", dtypes=("uint8", "uint16", "uint32"), indirect_on=("vector",)),
    src=Reads(Chosen, rank=4, like="dst", dtype_of="dst", number=True, moved=True),
    not_both_in_psum=("src", "predicate"),
    engine="vector",
    cost=Kind.PREDICATED_COPY,
    arithmetic=False,
)
def tensor_copy_predicated(
    dst: Operand, src: Operand | float, predicate: Operand, reverse_pred: bool = False, name: str | None = None
) -> Outcome:
    """Copy src where the predicate is nonzero; elsewhere dst keeps what it holds."""
    if isinstance(src, Operand) and reverse_pred:
        refuse(Rule.ARGUMENT, "reverse_pred needs a number as src", "invert the predicate with nisa.tensor_scalar")
    if isinstance(src, int) and dst.dtype in FLOATS:
        refuse(Rule.DTYPE, f"src is the int {src}, but dst is {dst.dtype}", f"write {src}.0")
    chosen = predicate.values() == 0 if reverse_pred else predicate.values() != 0
    if isinstance(src, int) and dst.dtype != "bool":  # AWS: the low bits are kept
        values = np.array([src % 2**32]).astype(STORAGE[dst.dtype])
    else:
        values = src.array if isinstance(src, Operand) else constant("src", src, dst.dtype)
    return Outcome(values, flows=_chosen_flows(chosen, src), written=chosen)


@instruction(
    dst=Writes(rank=3),
    reduce_res=Writes(rank=5, lanes_of="on_true", count=1, dtypes=FLOATS, optional=True),
    predicate=Reads(CONTROL, rank=3, like="dst", dtypes=("int8", "uint8", "int16", "uint16")),
    on_true=Reads(Chosen, rank=3, like="dst", dtypes=set(STORAGE) - {"int32", "uint32", "tfloat32"}),
    on_false=Reads(Chosen, rank=5, lanes_of="on_true", count=1, dtypes=("float32",), number=True),
    not_both_in_psum=("on_true", "predicate"),
    engine="vector",
    cost=Kind.SELECT,
    arithmetic=False,
)
def select_reduce(
    dst: Operand,
    predicate: Operand,
    on_true: Operand,
    on_false: Operand | float,
    reduce_res: Operand | None = None,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.idle,
    reduce_op: Function = maximum,
    reverse_pred: bool = False,
    name: str | None = None,
) -> Outcome:
    """Choose between a tile and a constant or column, and optionally take each lane's maximum."""
    operator = operator_name("reduce_op", reduce_op, ("maximum",))
    chosen = (predicate.values() != 0) != bool(reverse_pred)
    result = np.where(chosen, on_true.floats(), floats_of(on_false))
    maxima = Accumulation("vector", operator, checked_command(reduce_cmd, WITHOUT_LOAD), result, on_true, reduce_res)
    flows = _chosen_flows(chosen, on_true) | _chosen_flows(~chosen, on_false)
    return Outcome(dst.cast(result), flows=flows, accumulation=maxima)


@instruction(
    dst=Writes(rank=3),
    reduce_res=Writes(rank=5, lanes_of="on_true_tile", count=1, dtypes=FLOATS, optional=True),
    on_true_tile=Reads(Chosen, rank=3, like="dst", dtypes=FLOATS),
    bound0=_BOUND,
    bound1=_BOUND,
    engine="vector",
    cost=Kind.SELECT,
    arithmetic=False,
)
def range_select(
    dst: Operand,
    on_true_tile: Operand,
    comp_op0: Function,
    comp_op1: Function,
    bound0: Operand,
    bound1: Operand,
    reduce_cmd: enums.reduce_cmd = enums.reduce_cmd.reset_reduce,
    reduce_res: Operand | None = None,
    reduce_op: Function = maximum,
    range_start: int = 0,
    on_false_value: float = _FLOAT32_MIN,
    name: str | None = None,
) -> Outcome:
    """Keep the elements whose index passes both of its lane's bounds, and take each lane's maximum.

    The others become the lowest finite float32, which is -inf in a narrower dtype.
    """
    rules.needs(Feature.RANGE_SELECT, "compare a nisa.iota with the bounds, and use nisa.select_reduce")
    first = operator_name("comp_op0", comp_op0, _RANGE_COMPARISONS)
    second = operator_name("comp_op1", comp_op1, _RANGE_COMPARISONS)
    operator, command = operator_name("reduce_op", reduce_op, ("maximum",)), checked_command(reduce_cmd, WITHOUT_LOAD)
    fill = np.float32(rules.number("on_false_value", on_false_value))
    if fill != _FLOAT32_MIN:
        problem = f"on_false_value is {on_false_value}, but the hardware can only write {_FLOAT32_MIN:.8g}"
        refuse(Rule.ARGUMENT, problem, "leave it out, or use nisa.select_reduce")
    start = whole(range_start, "range_start")
    if max(-start, start + dst.count - 1) > 2**24:
        problem = f"the indices from range_start {start} pass 2**24, beyond which float32 rounds them"
        refuse(Rule.RANGE, problem, "subtract range_start from the bounds instead")
    indices = np.arange(start, start + dst.count).astype(np.float32)
    chosen = ARITHMETIC[first](indices, bound0.floats()) & ARITHMETIC[second](indices, bound1.floats())
    result = np.where(chosen, on_true_tile.floats(), fill)
    maxima = Accumulation("vector", operator, command, result, on_true_tile, reduce_res)
    return Outcome(dst.cast(result), (first, second), flows={on_true_tile: Chosen(chosen)}, accumulation=maxima)


def _affine(dst: Operand, pattern: Pattern, offset: Operand | int, channel_multiplier: int) -> Array:
    pairs = isinstance(pattern, Sequence) and all(isinstance(pair, Sequence) and len(pair) == 2 for pair in pattern)
    if not pairs or not 1 <= len(pattern) <= 4:
        refuse(Rule.ARGUMENT, f"pattern is {pattern!r}", "pass one to four [step, count] pairs")
    counts = [whole(count, "a count") for _, count in pattern]
    if math.prod(counts) != dst.count or min(counts) < 1:
        refuse(Rule.SIZE, f"the counts {counts} do not cover {dst}", f"make them multiply to {dst.count}")
    start = offset.array.item() if isinstance(offset, Operand) else offset
    values = _word(start, "offset") + _word(channel_multiplier, "channel_multiplier") * np.arange(dst.lanes)
    for step, count in pattern:
        values = values[..., None] + _word(step, "a step") * np.arange(count)
    return values.reshape(dst.lanes, dst.count).astype(np.int32)


def _word(value: object, what: str) -> int:
    number = whole(value, what)
    if not -(2**31) <= number < 2**32:
        refuse(Rule.RANGE, f"{what} is {number}, which does not fit 32 bits", "pass a smaller number")
    return number


# The pages call the offset an int32, and the release notes of NKI 0.4 add that it may be in a register.
_OFFSET = Reads(CONTROL, rank=None, buffers=[REGISTERS], number=True, must_be_written=True)


@instruction(dst=Writes(rank=5, buffers=[SBUF]), offset=_OFFSET, engine="gpsimd", cost=Kind.IOTA, arithmetic=False)
def iota(
    dst: Operand, pattern: Pattern, offset: Operand | int = 0, channel_multiplier: int = 0, name: str | None = None
) -> Outcome:
    """Write ``offset + lane * channel_multiplier + sum(step * index)``."""
    values = _affine(dst, pattern, offset, channel_multiplier)
    return Outcome(values if dst.dtype == "int32" else dst.cast(values))


@instruction(
    dst=Writes(rank=3, buffers=[SBUF]),
    on_true_tile=Reads(Chosen, rank=3, buffers=[SBUF], like="dst"),
    offset=_OFFSET,
    engine="gpsimd",
    cost=Kind.AFFINE_SELECT,
    arithmetic=False,
)
def affine_select(
    dst: Operand,
    pattern: Pattern,
    channel_multiplier: int,
    on_true_tile: Operand,
    on_false_value: float,
    cmp_op: Function = equal,
    offset: Operand | int = 0,
    name: str | None = None,
) -> Outcome:
    """Keep the tile where ``cmp_op(iota value, 0)`` holds, and write a constant elsewhere."""
    compare = ARITHMETIC[operator_name("cmp_op", cmp_op, COMPARISONS)]
    chosen = compare(_affine(dst, pattern, offset, channel_multiplier), 0)
    fill = dst.cast(np.array([rules.number("on_false_value", on_false_value)], np.float64))
    exact = dst.dtype == on_true_tile.dtype and dst.dtype in INTEGERS
    kept = on_true_tile.values() if exact else dst.cast(on_true_tile.values())
    return Outcome(np.where(chosen, kept, fill), flows={on_true_tile: Chosen(chosen)})
