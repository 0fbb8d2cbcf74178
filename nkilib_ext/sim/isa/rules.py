"""The checks that instructions share. Each stops the run before its instruction has written anything."""

from collections.abc import Collection
from enum import Enum
from typing import TypeVar

import numpy as np

from ..machine.allocator import legal_starts
from ..machine.dtypes import FLOATS, SIZE, Array
from ..machine.errors import Rule, refuse
from ..machine.events import MemoryRegion
from ..machine.layout import merged_axes
from ..machine.operand import Marks, Operand
from ..machine.tensor import NkiTensor
from . import enums

SBUF, PSUM = MemoryRegion.sbuf, MemoryRegion.psum
_ELEMENT_LIMIT = {SBUF: 65535, PSUM: 4096}
_STRIDE_LIMIT = 32767
_Member = TypeVar("_Member", bound=Enum)


def tile(role: str, tensor: object, rank: int, only: MemoryRegion | None = None, limit: int | None = None) -> Operand:
    """An operand of a compute engine: on chip, on a legal lane, and within what an instruction can address."""
    operand = Operand(role, tensor)
    region = operand.region
    if not region.allocation.on_chip:
        refuse(Rule.BUFFER, f"{operand} is in HBM, which only a DMA reaches", "go through SBUF with nisa.dma_copy")
    if only is not None and operand.buffer is not only:
        problem = f"{operand} is in {operand.buffer.name.upper()}, but must be in {only.name.upper()}"
        refuse(Rule.BUFFER, problem, "move between SBUF and PSUM with nisa.tensor_copy")
    if len(operand.shape) > rank:
        refuse(Rule.RANK, f"{operand} has rank {len(operand.shape)}, above {rank}", "merge free axes with .reshape")
    if region.start_lane:
        check_start(operand, operand.lanes)
    limit = limit or _ELEMENT_LIMIT[operand.buffer]
    if operand.count > limit:
        refuse(Rule.SIZE, f"{operand} has more than {limit} elements a lane", "split the instruction by columns")
    if region.allocation.lane_bytes > _STRIDE_LIMIT:
        for _, stride in merged_axes(region.shape, region.strides):
            if abs(stride) > _STRIDE_LIMIT * SIZE[operand.dtype]:
                problem = f"{operand} has a stride beyond {_STRIDE_LIMIT} elements"
                refuse(Rule.SIZE, problem, "issue one instruction for each index of that axis")
    return operand


def check_start(operand: Operand, lanes: int) -> None:
    start = operand.region.start_lane
    if start not in legal_starts(lanes):
        problem = f"{operand} starts on lane {start}{_placement(operand)}, but the instruction spans {lanes} lane(s)"
        way_out = f"start on one of {legal_starts(lanes)}, or move the lanes with nkilib_ext.copy_lanes or broadcast"
        refuse(Rule.START_LANE, problem, way_out)


def _placement(operand: Operand) -> str:
    allocation = operand.region.allocation
    moved = allocation.first_lane and not allocation.placed
    return f" (hostile mode put its tile on lane {allocation.first_lane})" if moved else ""


def column(role: str, tensor: object, like: Operand) -> Operand:
    """An operand that holds one value for each lane of ``like``."""
    operand = tile(role, tensor, 5)
    if (operand.lanes, operand.count) != (like.lanes, 1):
        refuse(Rule.SIZE, f"{operand} must hold one element for each lane of {like}", f"pass a ({like.lanes}, 1) tile")
    return operand


def number(role: str, value: object) -> int | float:
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating):
        return float(value)
    refuse(Rule.ARGUMENT, f"{role} must be a number, got {value!r}", "pass a constant known at trace time")


def member(role: str, value: object, enumeration: type[_Member]) -> _Member:
    if not isinstance(value, enumeration):
        refuse(Rule.ARGUMENT, f"{role} is {value!r}", f"pass a member of nisa.{enumeration.__name__}")
    return value


def pick_engine(asked: object, offered: tuple[str, ...], operands: list[Operand]) -> str:
    """The engine asked for, or for ``unknown`` the first on offer."""
    name = offered[0] if asked is enums.engine.unknown else member("engine", asked, enums.engine).name
    if name not in offered:
        problem = f"the {name} engine cannot do this on {operands[0].core.run.target.name}"
        refuse(Rule.ENGINE, problem, f"use {' or '.join(f'nisa.engine.{each}' for each in offered)}")
    if name == "gpsimd":
        for operand in operands:
            if operand.buffer is PSUM:
                refuse(Rule.BUFFER, f"{operand} is in PSUM, which GpSimd cannot reach", "copy it to SBUF first")
    return name


def same_lanes(first: Operand, *others: Operand) -> None:
    for other in others:
        if other.lanes != first.lanes:
            way_out = "slice both to the same lanes, or spread a row with nkilib_ext.broadcast"
            refuse(Rule.SIZE, f"{first} and {other} differ in lanes", way_out)


def same_count(first: Operand, *others: Operand) -> None:
    for other in others:
        if other.count != first.count:
            way_out = "slice both alike, or repeat a column with .broadcast(1, n)"
            refuse(Rule.SIZE, f"{first} and {other} differ in elements a lane", way_out)


def same_dtype(first: Operand, other: Operand) -> None:
    if first.dtype != other.dtype:
        problem = f"{first.role} is {first.dtype} but {other.role} is {other.dtype}"
        refuse(Rule.DTYPE, problem, "give both one dtype, and convert with nisa.tensor_copy")


def dtype_in(operand: Operand, allowed: Collection[str]) -> None:
    if operand.dtype not in allowed:
        refuse(Rule.DTYPE, f"{operand.role} is {operand.dtype}", f"use {', '.join(sorted(allowed))}")


def same_start(inputs: list[Operand]) -> None:
    in_sbuf = [operand for operand in inputs if operand.buffer is SBUF]
    for other in in_sbuf[1:]:
        if other.region.start_lane != in_sbuf[0].region.start_lane:
            places = [f"{each} on lane {each.region.start_lane}{_placement(each)}" for each in (in_sbuf[0], other)]
            way_out = "copy one to the other's lanes first; tiles cut from 128-lane tiles lie where you slice them"
            refuse(Rule.SAME_START, f"the inputs start apart: {' and '.join(places)}", way_out)


def not_both_psum(first: Operand, other: Operand) -> None:
    if first.buffer is PSUM and other.buffer is PSUM:
        refuse(Rule.BUFFER, f"{first.role} and {other.role} are both in PSUM", "copy one to SBUF first")


def no_shifted_overlap(dst: Operand, src: Operand) -> None:
    """Data streams through an engine column by column, so a write can overtake the read of a later column."""
    if dst.memory is not src.memory:
        return
    a, b = dst.region, src.region
    if a.start_byte == b.start_byte and merged_axes(a.shape, a.strides) == merged_axes(b.shape, b.strides):
        return
    if np.shares_memory(dst.array, src.array):
        refuse(Rule.OVERLAP, f"{dst} overlaps {src} at other columns", "write to a separate tile")


def elementwise(dst: Operand, *inputs: Operand) -> None:
    """The rules of an instruction that maps element i of its inputs to element i of dst."""
    same_lanes(dst, *inputs)
    same_count(dst, *inputs)
    if dst.core.run.hostile:
        for operand in inputs:
            no_shifted_overlap(dst, operand)


def per_lane(
    role: str, value: object, like: Operand, inputs: list[Operand], dtypes: Collection[str]
) -> tuple[Array | np.float32, Marks]:
    """A constant or a column, as float32. A column joins ``inputs``."""
    if not isinstance(value, NkiTensor):
        return np.float32(number(role, value)), None
    operand = column(role, value, like)
    dtype_in(operand, dtypes)
    inputs.append(operand)
    return operand.floats(), operand.element_marks()


def accumulator_output(reduce_res: object, command: object, like: Operand) -> Operand | None:
    if member("reduce_cmd", command, enums.reduce_cmd) is enums.reduce_cmd.load_reduce:
        refuse(Rule.ARGUMENT, "this instruction has no load_reduce", "use reset_reduce or reduce")
    if reduce_res is None:
        return None
    total = column("reduce_res", reduce_res, like)
    dtype_in(total, FLOATS)
    return total
