"""Which results are kept. The trace is walked backwards from the kernel's outputs."""

from typing import NamedTuple

import numpy as np

from ..chips import LANES, QUADRANT
from ..sim.machine.dtypes import SIZE, UNSIGNED_OF_SIZE, Array
from ..sim.machine.trace.events import Event, Region, Trace
from ..sim.machine.trace.flows import any_in_lane
from .uses import AS_PREDICATE, AS_VALUE, Uses, by_element, rows_of

_ALL_VALUES, _ALL_PREDICATES = np.full((1, 1), AS_VALUE, np.uint8), np.full((1, 1), AS_PREDICATE, np.uint8)


class Slots(NamedTuple):
    """A slot is one element of one lane in one arithmetic instruction."""

    useful: int = 0
    masked: int = 0
    unused: int = 0  # in the quadrants that the tile occupies
    idle: int = 0  # in the other quadrants


def lane_slots(trace: Trace) -> list[Slots | None]:
    """For each instruction, its slots if it is arithmetic."""
    uses = Uses()
    for region in trace.results:
        uses.add(region, 0, _ALL_VALUES)
    written = {out.allocation for instruction in trace.instructions for out in instruction.outputs}
    slots: list[Slots | None] = []
    for index in reversed(range(len(trace.instructions))):
        instruction = trace.instructions[index]
        if not instruction.outputs:  # what it reads, such as a loop's count, controls the rest of the kernel
            slots.append(None)
            for region in instruction.inputs:
                uses.add(region, instruction.program, _ALL_PREDICATES)
            continue
        out, wanted = instruction.outputs[0], _wanted(instruction, uses)
        slots.append(_slots(instruction, wanted))
        for region, flow in zip(instruction.inputs, instruction.flows, strict=True):
            if region.allocation.on_chip or region.allocation in written:
                needed = _ALL_PREDICATES if flow.is_control else flow.backward(wanted, region, out)
                uses.add(region, instruction.program, needed)
        if out.allocation.first_use == index:
            uses.forget(out)
    return slots[::-1]


def _wanted(instruction: Event, uses: Uses) -> Array:
    """How the instruction's results are used."""
    wanted = _take(instruction.outputs[0], instruction.written, instruction.program, uses)
    if instruction.moves_bits:
        return wanted  # byte by byte, since small elements travel packed into words
    wanted = by_element(wanted)
    for other in instruction.outputs[1:]:
        wanted = wanted | any_in_lane(by_element(_take(other, None, instruction.program, uses)))
    if instruction.accumulates and len(instruction.outputs) == 1:
        wanted = wanted | _ALL_VALUES  # a later instruction reads the engine's registers
    return wanted


def _take(out: Region, written: Array | None, program: int, uses: Uses, in_detail: bool = False) -> Array:
    """The flags of what the instruction writes, which no earlier write can then claim."""
    if out.columns is not None:
        table, offsets = out.columns.table, out.columns.offsets
        lanes, columns = np.nonzero(np.broadcast_to(True if written is None else written, offsets.shape))
        chosen = np.zeros((table.lanes, table.elements), np.bool_)
        chosen[lanes, offsets[lanes, columns]] = True
        return np.take_along_axis(_take(table, chosen, program, uses), offsets, axis=1)
    if out.starts is not None:
        rows = np.zeros((len(out.starts), out.elements // len(out.starts)), UNSIGNED_OF_SIZE[SIZE[out.dtype]])
        for place, row in rows_of(out) if written is None or written.any() else ():
            rows[place] = _take(row, None, program, uses, in_detail=True)
        return rows.reshape(1, -1)
    by_mask = written is not None and written.ndim == 2
    view = uses.view(out, program, by_mask or in_detail)
    flags = view.copy().reshape(out.lanes, -1)
    if written is None:
        view.fill(0)
    else:
        view[written.reshape(view.shape) if by_mask else written] = 0
    return flags


def _slots(instruction: Event, wanted: Array) -> Slots | None:
    if not instruction.arithmetic:
        return None
    lanes, elements = instruction.outputs[0].lanes, instruction.outputs[0].elements
    useful = int(np.count_nonzero(wanted)) * (elements // wanted.shape[1])
    if useful and not np.count_nonzero(wanted & _ALL_VALUES):
        return None  # it only prepares a predicate
    occupied = -(-lanes // QUADRANT) * QUADRANT
    return Slots(useful, lanes * elements - useful, (occupied - lanes) * elements, (LANES - occupied) * elements)
