"""Which results are kept. The trace is walked backwards from the kernel's outputs, with a flag for every byte."""

from typing import NamedTuple

import numpy as np

from ..sim.dtypes import SIZE, UNSIGNED_OF_SIZE, Array
from ..sim.targets import LANES, QUADRANT
from ..sim.trace import Instruction, Region, Trace
from .memory import Lifetimes

_AS_VALUE, _AS_PREDICATE = 1, 2  # how a byte will be used
_EVERY_BYTE = {size: dtype.type(int.from_bytes(b"\1" * size)) for size, dtype in UNSIGNED_OF_SIZE.items()}
_MOVES = ("dma_copy", "tensor_copy", "nc_stream_shuffle", "nc_transpose")
_NOT_ARITHMETIC = (*_MOVES, "memset", "iota", "tensor_copy_predicated", "select_reduce", "affine_select")
_WHOLE_LANE = ("max8", "nc_find_index8", "nc_match_replace8")


class Slots(NamedTuple):
    """A slot is one element of one lane in one arithmetic instruction."""

    useful: int = 0
    masked: int = 0
    unused: int = 0  # in the quadrants that the tile occupies
    idle: int = 0  # in the other quadrants


class _Uses:
    """The flags of each tensor, made when it is first met."""

    def __init__(self) -> None:
        self.flags: dict[object, Array] = {}

    def of(self, region: Region, program: int) -> Array:
        """A writable view with the region's axes. An element holds the flags of all its bytes."""
        tile = region.allocation
        if tile.placed:
            key: object = (program, tile.buffer)
            lanes, pitch, start = LANES, 256 * 1024, region.start_lane * 256 * 1024 + region.start_byte
        else:
            key, lanes, pitch = tile, tile.lanes, tile.lane_bytes
            start = (region.start_lane - tile.first_lane) * pitch + region.start_byte
        if key not in self.flags:
            self.flags[key] = np.zeros(lanes * pitch, np.uint8)
        dtype = UNSIGNED_OF_SIZE[SIZE[region.dtype]]
        return np.ndarray((region.lanes, *region.shape), dtype, self.flags[key], start, (pitch, *region.strides))

    def add(self, region: Region, program: int, flags: Array) -> None:
        view = self.of(region, program)
        flags = np.broadcast_to(flags, (region.lanes, region.elements)) if flags.size < view.size else flags
        flags = flags.reshape(view.shape)
        if 0 in region.strides:  # a repeated element is used if any of its repeats is
            repeats = tuple(axis + 1 for axis, stride in enumerate(region.strides) if stride == 0)
            flags = np.bitwise_or.reduce(flags, axis=repeats, keepdims=True)
        view |= flags


def lane_slots(trace: Trace, lives: Lifetimes) -> list[Slots | None]:
    """For each instruction, its slots if it is arithmetic."""
    uses = _Uses()
    for region in trace.results:
        uses.of(region, 0)[...] = _EVERY_BYTE[SIZE[region.dtype]] * _AS_VALUE
    slots: list[Slots | None] = []
    for index in reversed(range(len(trace.instructions))):
        instruction = trace.instructions[index]
        slots.append(_step_back(instruction, uses))
        for region in instruction.outputs:
            if lives[region.allocation][0] == index:
                uses.flags.pop(region.allocation, None)
    return slots[::-1]


def _step_back(instruction: Instruction, uses: _Uses) -> Slots | None:
    out, program = instruction.outputs[0], instruction.program
    by_byte = _take(instruction, out, uses)
    if instruction.name in _MOVES and instruction.inputs[0].dtype == out.dtype:
        uses.add(instruction.inputs[0], program, _needed(instruction, instruction.inputs[0], by_byte))
        return None
    wanted = _by_element(by_byte)
    for extra in instruction.outputs[1:]:
        wanted = wanted | _by_lane(_by_element(_take(instruction, extra, uses)))
    if instruction.details.get("accumulates") and len(instruction.outputs) == 1:
        wanted = wanted | np.uint8(_AS_VALUE)  # a later instruction reads the engine's registers
    for region in instruction.inputs:
        uses.add(region, program, _needed(instruction, region, wanted) * _EVERY_BYTE[SIZE[region.dtype]])

    if instruction.name in _NOT_ARITHMETIC or instruction.details.get("only_copies"):
        return None
    useful = int(np.count_nonzero(wanted))
    if useful and not (wanted & _AS_VALUE).any():
        return None  # it only prepares a predicate
    occupied = -(-out.lanes // QUADRANT) * QUADRANT
    return Slots(useful, wanted.size - useful, (occupied - out.lanes) * out.elements, (LANES - occupied) * out.elements)


def _take(instruction: Instruction, out: Region, uses: _Uses) -> Array:
    """The flags of what the instruction writes, which no earlier write can then claim."""
    view = uses.of(out, instruction.program)
    flags = view.copy().reshape(out.lanes, out.elements)
    if instruction.name == "nc_stream_shuffle":
        view[instruction.details["written"]] = 0
    elif instruction.name == "tensor_copy_predicated":
        view[instruction.details["chosen"].reshape(view.shape)] = 0
    else:
        view[...] = 0
    return flags


def _by_element(flags: Array) -> Array:
    if flags.itemsize == 4:
        flags = flags | flags >> 16
    if flags.itemsize >= 2:
        flags = flags | flags >> 8
    return flags.astype(np.uint8)


def _by_lane(flags: Array) -> Array:
    return np.asarray(np.bitwise_or.reduce(flags, axis=1, keepdims=True))


def _needed(instruction: Instruction, source: Region, wanted: Array) -> Array:
    """The flags that an input inherits from the output."""
    name, details = instruction.name, instruction.details
    if source.role == "predicate":
        return np.full((1, 1), _AS_PREDICATE, np.uint8)
    if "chosen" in details:
        wanted = wanted * (details["chosen"] != (source.role == "on_false"))
    elif name == "nc_stream_shuffle":
        needed = np.zeros((source.lanes, source.elements), wanted.dtype)
        np.bitwise_or.at(needed, details["read"], wanted[details["written"]])
        return needed
    elif name == "nc_transpose":
        return wanted.T
    elif name == "nc_matmul" and source.role != "dst":
        return _needed_by_matmul(source, details["feeds"], wanted)
    elif name == "tensor_reduce":
        return np.repeat(wanted, source.elements // wanted.shape[1], axis=1)
    elif name == "tensor_tensor_scan":
        wanted = np.bitwise_or.accumulate(wanted[:, ::-1], axis=1)[:, ::-1]
    is_column = name != "dma_copy" and source.elements < wanted.shape[1]
    return _by_lane(wanted) if is_column or name in _WHOLE_LANE else wanted


def _needed_by_matmul(source: Region, feeds: Array | None, wanted: Array) -> Array:
    if source.role == "stationary":
        return _by_lane(wanted).T
    by_column = np.bitwise_or.reduce(wanted, axis=0, keepdims=True)
    return np.asarray(by_column if feeds is None else by_column * feeds.any(axis=1, keepdims=True))
