"""Stores the results of an instruction, with the marks of uninitialised data that its inputs pass on to them."""

from typing import NamedTuple

import numpy as np

from ..machine.checks.races import Races
from ..machine.dtypes import Array
from ..machine.errors import Rule, find_caller, refuse, warn
from ..machine.memory import CLEAN
from ..machine.regions import MemoryRegion
from ..machine.run import warn_or_refuse
from ..machine.tensors.indirect_operands import share_bytes
from ..machine.tensors.operand import Marks, Operand, by_element, earliest
from ..machine.trace.flows import WHOLE_LANE, Flow
from .nan_trap import NanTrap
from .outcome import Outcome

_VISIT_ONCE = "write to a view that visits each element once"


class Read(NamedTuple):
    """One input of a call, and how it reaches the result."""

    operand: Operand
    flow: Flow
    moves_bits: bool


def store(
    outputs: list[Operand], reads: list[Read], outcome: Outcome, engine: str, received: Marks, trap: NanTrap | None
) -> None:
    """``received`` holds the marks of a result that came from other cores."""
    result, values = outputs[0], outcome.values
    assert values is not None, "an instruction with an output must give its values"
    marks = earliest(received, outcome.tainted)
    control: Marks = None
    for operand, flow, moves_bits in reads:
        read = operand.marks(flow.lanes_read)
        if read is not None:
            inherited = flow.forward(read if moves_bits else by_element(read), operand.region, result.region)
            if flow.is_control:
                control = earliest(control, inherited)
            else:
                marks = earliest(marks, inherited)
    # AWS's kernels save memory with a dst that repeats, where they want only what the instruction reduces.
    repeats = result.repeats()
    is_discarded = repeats and outcome.accumulation is not None and outcome.accumulation.adds
    if is_discarded:
        _check_not_read(result, reads)
    elif repeats:
        _check_repeated_result(result, values, outcome.written, reads)
    stored = marks if trap is None else trap.marks_of(result, values, marks)
    races = result.core.run.races
    if races is not None and result.buffer is MemoryRegion.shared_hbm:
        _write_shared(races, result, values, stored, outcome.written)
    else:
        result.write(values, stored, outcome.written)
    if engine == "tensor":
        result.stamps()[...] = result.stamp_of(result.core.run.issued - 1, by_matmul=True)
    if control is not None:
        result.taint(control)
    if outcome.stray_lanes is not None:
        _overwrite_stray_lanes(result, outcome.stray_lanes)
    if len(outputs) > 1 or outcome.accumulation:
        _store_others(outputs, earliest(marks, control), outcome, trap)
    if is_discarded:
        event = f"left undefined by {find_caller().nki_function}, whose dst repeats elements"
        result.taint(np.full((1, 1, 1), result.core.run.origins.mark_for(event), np.uint8))
    if outcome.unspecified is not None and outcome.unspecified.any():
        mark = result.core.run.origins.mark_for(f"left unspecified by {find_caller().nki_function}")
        for output in outputs:
            output.taint(np.where(outcome.unspecified, mark, CLEAN).astype(np.uint8)[:, :, None])


def _overwrite_stray_lanes(result: Operand, lanes: Array) -> None:
    if result.core.run.hostile:
        event = f"spoiled by a short {find_caller().nki_function} whose mask is not padded with 255"
        result.taint_lanes_beyond(lanes, event)
    elif result.holds_data_beyond(lanes):
        problem = f"a device may also overwrite the data in the rest of the quadrant of {result}"
        warn(Rule.DIFFERS_ON_DEVICE, problem, "put 255 in the mask for the lanes past the end of dst")


def _write_shared(races: Races, result: Operand, values: Array, marks: Marks, written: Array | None) -> None:
    bits, defined = result.bits().copy(), result.defined()
    result.write(values, marks, written)
    races.wrote(result, result.core.program, bits, result.mask_of(written), (defined, result.defined()))


def _store_others(outputs: list[Operand], marks: Marks, outcome: Outcome, trap: NanTrap | None) -> None:
    result, accumulation = outputs[0], outcome.accumulation
    lane_marks = None if marks is None else WHOLE_LANE.forward(marks, result.region, result.region)
    if accumulation is not None:
        accumulation.apply(lane_marks, trap)
    for other in outputs[1:]:
        if accumulation is None or other is not accumulation.total:
            assert outcome.others is not None, f"the instruction must give the values of {other.role}"
            if other.repeats():
                _check_repeated_result(other, outcome.others[other], None, [])
            other.write(outcome.others[other], lane_marks, outcome.written)


def _check_repeated_result(result: Operand, values: Array, written: Array | None, reads: list[Read]) -> None:
    """AWS does not say which write wins. If they all agree, and none is read back, that cannot matter."""
    problem = f"{result} repeats elements"
    _check_not_read(result, reads)
    if values.size > 1:
        region, bits = result.region, values.reshape(-1, result.count).view(f"u{values.itemsize}")
        steps = [stride * np.arange(size) for size, stride in zip(region.shape, region.strides, strict=True)]
        _, first, place = np.unique(np.ravel(sum(np.ix_(*steps))), return_index=True, return_inverse=True)
        if (written is not None and written.ndim == 2) or not np.array_equal(bits, bits[:, first[place]]):
            refuse(Rule.OVERLAP, f"{problem}, which would receive different values", _VISIT_ONCE)
    warn_or_refuse(Rule.OVERLAP, problem, _VISIT_ONCE)


def _check_not_read(result: Operand, reads: list[Read]) -> None:
    if any(share_bytes(result, each.operand) for each in reads):
        refuse(Rule.OVERLAP, f"{result} repeats elements, which the instruction also reads", _VISIT_ONCE)
