"""What an instruction asks of its engine: all that its price depends on, whatever the target."""

from typing import NamedTuple

from ...chips import GROUP, LANES, QUADRANT
from ...prices import Form, Kind
from ...sim.machine.dtypes import SIZE
from ...sim.machine.trace.events import Event, MemoryRegion, Region

_HALF_FLOATS = frozenset(("bfloat16", "float16"))
_FEWEST_TENSOR_CYCLES = 64
_WIDE_STRIDE = 16  # bytes; from here on, no two elements come in one access to SBUF
# How many of an instruction's inputs are streamed. Any others are (P, 1) operands.
_STREAMED_INPUTS = {
    Kind.TENSOR_SCALAR: 1,
    Kind.ACTIVATION: 1,
    Kind.EXPONENTIAL: 1,
    Kind.SCALAR_TENSOR_TENSOR: 2,
    Kind.SCAN: 2,
}


class Demand(NamedTuple):
    kind: Kind
    engine: str
    elements: int
    forms: tuple[Form, ...] = ()  # that describe its operands, the most particular first
    sure_forms: tuple[Form, ...] = ()  # the same, without those that nobody has measured or promised for such operands
    lane_operands: int = 0
    reads_out: bool = False  # it also writes the sums that its engine has kept
    wide_strides: bool = False
    function: str | None = None  # of an activation on the Scalar Engine
    quadrants: tuple[int, int] | None = None  # that a Vector transpose reads and writes
    tile: tuple[int, int, int, int] | None = None  # as in Cost
    sbuf_streams: int = 0  # how many of its inputs are streamed from SBUF
    in_psum: bool = False  # whether any operand is
    columns: int | None = None  # of a matmul that may take longer to load its stationary operand than to stream them


def demand_of(event: Event) -> Demand:
    kind, engine = event.cost.kind, event.engine
    if kind in (Kind.REGISTER, Kind.BARRIER):
        return Demand(kind, engine, elements=0)
    if engine == "tensor":
        return _tensor_engine_demand(event)
    operands = event.outputs + event.inputs
    forms, sure = _forms(event)
    function = event.operators[0] if kind is Kind.ACTIVATION and engine == "scalar" and event.operators else None
    lane_operands = max(0, len(event.inputs) - _STREAMED_INPUTS.get(kind, len(event.inputs)))
    if function is not None and any(each.role != "bias" for each in event.inputs[1:]):
        lane_operands = 2  # with a column to scale by, the compiler has the engine fetch a second one, needed or not
    quadrants = None
    if kind is Kind.TRANSPOSE:
        quadrants = event.inputs[0].start_lane // QUADRANT, event.outputs[0].start_lane // QUADRANT
    return Demand(
        kind=kind,
        engine=engine,
        elements=_elements(event),
        forms=forms,
        sure_forms=forms if sure else (),
        lane_operands=lane_operands,
        reads_out=len(event.outputs) > 1 and kind not in (Kind.SEARCH, Kind.TOPK),
        wide_strides=any(map(_has_wide_stride, operands)),
        function=function,
        quadrants=quadrants,
        sbuf_streams=sum([not _in_psum(each) for each in event.inputs[: _STREAMED_INPUTS.get(kind)]]),
        in_psum=any(map(_in_psum, operands)),
    )


def _elements(event: Event) -> int:
    if event.cost.kind is Kind.GATHER:  # it first takes in all of its data, four times as fast as it looks anything up
        return event.outputs[0].elements + event.inputs[0].elements // 4
    if event.cost.kind is Kind.TOPK:  # four cycles for each element of a lane, and one for each result
        return 4 * -(-event.cost.searched // GROUP) + event.outputs[0].elements
    return max([region.elements for region in event.outputs + event.inputs])


def _tensor_engine_demand(event: Event) -> Demand:
    out, data, cost = event.outputs[0], event.inputs[0], event.cost
    forms: tuple[Form, ...] = ()
    sure_forms = forms
    if any(each.dtype == "float32" for each in event.inputs[:2]):
        short = cost.kind is Kind.MATMUL and data.lanes <= LANES // 2
        forms = sure_forms = (Form.FLOAT32_SHORT, Form.FLOAT32) if short else (Form.FLOAT32,)
        if cost.onezero:  # AWS says that the hint can halve the time, but not when it does
            forms = (Form.FLOAT32_SHORT_ONEZERO, Form.FLOAT32_ONEZERO) if short else (Form.FLOAT32_ONEZERO,)
    elements = max(min(_FEWEST_TENSOR_CYCLES, out.lanes), out.elements)
    # A stride was measured to slow a matmul's moving operand, and not to slow a transpose.
    wide_strides = cost.kind is Kind.MATMUL and any(map(_has_wide_stride, event.inputs[1:2]))
    demand = Demand(cost.kind, "tensor", elements, forms, sure_forms, wide_strides=wide_strides, tile=cost.tile)
    return demand._replace(columns=out.elements) if cost.kind is Kind.MATMUL and not forms else demand


def _forms(event: Event) -> tuple[tuple[Form, ...], bool]:
    """The forms that describe the operands, and whether it is sure that their prices apply."""
    kind, out, inputs = event.cost.kind, event.outputs[0], event.inputs
    if event.engine == "gpsimd":
        return (Form.FLOAT32,) if out.dtype == "float32" else (), True
    if kind in (Kind.COPY, Kind.TENSOR_SCALAR) and not event.accumulates:  # AWS gives sums no fast mode
        return _copy_forms(event)
    forms = [Form.PSUM] if any(map(_in_psum, inputs)) else []
    sure = True
    if kind is Kind.TENSOR_TENSOR and not forms and all(SIZE[each.dtype] == 2 for each in (out, *inputs)):
        forms.append(Form.HALF)
        sure = _is_usual((out, *inputs)) and all(map(_contiguous, (out, *inputs)))
    if kind is Kind.PREDICATED_COPY and len(inputs) == 1:
        forms.append(Form.NUMBER)
    if _is_paired(event):
        forms.append(Form.PAIRED)
    return tuple(forms), sure


def _copy_forms(event: Event) -> tuple[tuple[Form, ...], bool]:
    out, source = operands = event.outputs[0], event.inputs[0]
    in_psum = _in_psum(out) + _in_psum(source)
    halves = SIZE[out.dtype] == SIZE[source.dtype] == 2
    contiguous = _contiguous(out) and _contiguous(source)
    if in_psum:
        forms = (Form.PSUM,) if _in_psum(source) else ()
        if halves and contiguous and in_psum == 1:
            return (Form.HALF_INDIRECT, *forms), _is_usual(operands)
        return forms, True
    if any(map(_has_wide_stride, operands)):
        return (), True
    sure = _is_usual(operands) and (halves or contiguous)
    if halves:
        return (Form.HALF if contiguous else Form.HALF_INDIRECT,), sure
    if SIZE[source.dtype] == 2 and SIZE[out.dtype] == 4:
        return (Form.WIDENING, Form.SBUF), sure
    return (Form.SBUF,), sure


def _is_usual(operands: tuple[Region, ...]) -> bool:
    """The fast forms were measured on floats that stay in their lanes."""
    lane = operands[0].start_lane
    return all(each.start_lane == lane and (each.dtype in _HALF_FLOATS or each.dtype == "float32") for each in operands)


def _is_paired(event: Event) -> bool:
    """Whether Trn1 takes two 16-bit elements at a time."""
    kind, out, operators = event.cost.kind, event.outputs[0], event.operators
    if kind is Kind.MEMSET:
        return event.cost.zero and out.dtype in _HALF_FLOATS
    streamed = [each for each in event.inputs if each.elements >= out.elements]
    if out.dtype != "bfloat16" or any(each.dtype != "bfloat16" for each in streamed):
        return False
    if kind is Kind.TENSOR_TENSOR:
        return operators[0] in ("add", "subtract", "multiply") and all(map(_contiguous, (out, *streamed)))
    if kind is Kind.SCALAR_TENSOR_TENSOR:
        return operators == ("subtract", "multiply") and out.elements % 2 == 0
    return kind is Kind.REDUCE and operators[0] in ("add", "maximum")


def _in_psum(region: Region) -> bool:
    return region.allocation.buffer is MemoryRegion.psum


def _innermost_stride(region: Region) -> int:
    """In bytes."""
    for size, stride in zip(region.shape[::-1], region.strides[::-1], strict=True):
        if size > 1:
            return stride
    return SIZE[region.dtype]


def _has_wide_stride(region: Region) -> bool:
    return abs(_innermost_stride(region)) >= _WIDE_STRIDE


def _contiguous(region: Region) -> bool:
    return _innermost_stride(region) == SIZE[region.dtype]
