"""Which results are kept. The trace is walked backwards from the kernel's outputs."""

from typing import NamedTuple

import numpy as np

from ..sim.machine.dtypes import Array
from ..sim.machine.events import Event, Region, Trace
from ..sim.machine.targets import LANES, QUADRANT
from .memory import Lifetimes
from .uses import AS_PREDICATE, AS_VALUE, Uses, by_element

_MOVES = ("dma_copy", "tensor_copy", "nc_stream_shuffle", "nc_transpose")
_NOT_ARITHMETIC = (*_MOVES, "memset", "iota", "tensor_copy_predicated", "select_reduce", "affine_select")
_WHOLE_LANE = ("max8", "nc_find_index8", "nc_match_replace8")
_ALL_VALUES, _ALL_PREDICATES = np.full((1, 1), AS_VALUE, np.uint8), np.full((1, 1), AS_PREDICATE, np.uint8)


class Slots(NamedTuple):
    """A slot is one element of one lane in one arithmetic instruction."""

    useful: int = 0
    masked: int = 0
    unused: int = 0  # in the quadrants that the tile occupies
    idle: int = 0  # in the other quadrants


def lane_slots(trace: Trace, lives: Lifetimes) -> list[Slots | None]:
    """For each instruction, its slots if it is arithmetic."""
    uses = Uses()
    for region in trace.results:
        uses.add(region, 0, _ALL_VALUES)
    written = {instruction.outputs[0].allocation for instruction in trace.instructions}
    slots: list[Slots | None] = []
    for index in reversed(range(len(trace.instructions))):
        instruction = trace.instructions[index]
        wanted = _wanted(instruction, uses)
        slots.append(_slots(instruction, wanted))
        for region in instruction.inputs:
            if region.allocation.on_chip or region.allocation in written:
                uses.add(region, instruction.program, _needed(instruction, region, wanted))
        if lives[instruction.outputs[0].allocation][0] == index:
            uses.forget(instruction.outputs[0])
    return slots[::-1]


def _wanted(instruction: Event, uses: Uses) -> Array:
    """How the instruction's results are used."""
    out = instruction.outputs[0]
    wanted = _take(instruction, out, uses)
    if instruction.name in _MOVES and instruction.inputs[0].dtype == out.dtype:
        return wanted  # byte by byte, since narrow elements travel packed into words
    wanted = by_element(wanted)
    for extra in instruction.outputs[1:]:
        wanted = wanted | _by_lane(by_element(_take(instruction, extra, uses)))
    if instruction.details.get("accumulates") and len(instruction.outputs) == 1:
        wanted = wanted | _ALL_VALUES  # a later instruction reads the engine's registers
    return wanted


def _take(instruction: Event, out: Region, uses: Uses) -> Array:
    """The flags of what the instruction writes, which no earlier write can then claim."""
    predicated = instruction.name == "tensor_copy_predicated"
    view = uses.view(out, instruction.program, predicated)
    flags = view.copy().reshape(out.lanes, -1)
    if predicated:
        view[instruction.details["chosen"].reshape(view.shape)] = 0
    elif instruction.name == "nc_stream_shuffle":
        view[instruction.details["written"]] = 0
    else:
        view.fill(0)
    return flags


def _slots(instruction: Event, wanted: Array) -> Slots | None:
    if instruction.name in _NOT_ARITHMETIC or instruction.details.get("only_copies"):
        return None
    lanes, elements = instruction.outputs[0].lanes, instruction.outputs[0].elements
    useful = int(np.count_nonzero(wanted)) * (elements // wanted.shape[1])
    if useful and not np.count_nonzero(wanted & _ALL_VALUES):
        return None  # it only prepares a predicate
    occupied = -(-lanes // QUADRANT) * QUADRANT
    return Slots(useful, lanes * elements - useful, (occupied - lanes) * elements, (LANES - occupied) * elements)


def _by_lane(flags: Array) -> Array:
    return flags if flags.shape[1] == 1 else np.asarray(np.bitwise_or.reduce(flags, axis=1, keepdims=True))


def _needed(instruction: Event, source: Region, wanted: Array) -> Array:
    """The flags that an input inherits from the output."""
    name, details, out = instruction.name, instruction.details, instruction.outputs[0]
    if source.role == "predicate":
        return _ALL_PREDICATES
    if "chosen" in details:
        wanted = wanted * (details["chosen"] != (source.role == "on_false"))
    elif name == "nc_stream_shuffle":
        return _needed_by_shuffle(source, details["read"], wanted[details["written"]])
    elif name == "nc_transpose":
        return wanted.T
    elif name == "dma_copy" and wanted.size > 1:
        return np.broadcast_to(wanted, (out.lanes, out.elements)).reshape(source.lanes, source.elements)
    elif name == "nc_matmul" and source.role != "dst":
        return _needed_by_matmul(source, details["feeds"], wanted)
    elif name == "tensor_reduce" and wanted.shape[1] > 1:
        return np.repeat(wanted, source.elements // out.elements, axis=1)
    elif name == "tensor_tensor_scan":
        wanted = np.bitwise_or.accumulate(wanted[:, ::-1], axis=1)[:, ::-1]
    return _by_lane(wanted) if source.elements == 1 or name in _WHOLE_LANE else wanted


def _needed_by_shuffle(source: Region, read: Array, wanted: Array) -> Array:
    needed = np.zeros((source.lanes, wanted.shape[1]), wanted.dtype)
    if wanted.shape[1] == 1:
        np.bitwise_or.at(needed[:, 0], read, wanted[:, 0])
    elif len(read):  # the same, many times faster on rows
        order = np.argsort(read)
        lanes, firsts = np.unique(read[order], return_index=True)
        needed[lanes] = wanted[order] if len(lanes) == len(read) else np.bitwise_or.reduceat(wanted[order], firsts)
    return needed


def _needed_by_matmul(source: Region, feeds: Array | None, wanted: Array) -> Array:
    if source.role == "stationary":
        return _by_lane(wanted).T
    by_column = np.bitwise_or.reduce(wanted, axis=0, keepdims=True)
    return np.asarray(by_column if feeds is None else by_column * feeds.any(axis=1, keepdims=True))
