"""The checks that instructions share. Each stops the run before its instruction has written anything."""

from collections.abc import Collection
from enum import Enum
from typing import TypeVar

import numpy as np

from ...chips import Feature, first_target_with
from ..machine.errors import Rule, refuse
from ..machine.regions import MemoryRegion
from ..machine.run import current, warn_or_refuse
from ..machine.tensors.allocator import legal_starts
from ..machine.tensors.indirect_operands import share_bytes
from ..machine.tensors.layout import merged_axes
from ..machine.tensors.operand import Operand
from . import enums

SBUF, PSUM = MemoryRegion.sbuf, MemoryRegion.psum
_CUT_FROM_128 = "cut the operands from tiles of 128 lanes, which lie where you slice them"
_Member = TypeVar("_Member", bound=Enum)


def has(feature: Feature) -> bool:
    """Whether the chip that is being simulated has the feature."""
    return current().run.target.has(feature)


def needs(feature: Feature, way_out: str) -> None:
    if not has(feature):
        refuse(Rule.ENGINE, f"{feature.description} exists from {first_target_with(feature).name.title()} on", way_out)


def number(role: str, value: object) -> int | float:
    if type(value) is float:
        return value
    if isinstance(value, int | np.integer):
        if abs(int(value)) >= 2**128:
            refuse(Rule.RANGE, f"{role} is an integer that not even float32 can hold", "pass a smaller number")
        return int(value)
    if isinstance(value, float | np.floating):
        return float(value)
    refuse(Rule.ARGUMENT, f"{role} must be a number, got {value!r}", "pass a constant known at trace time")


def switch(role: str, value: object) -> None:
    if not (value is None or isinstance(value, int | np.bool_ | np.integer)):
        refuse(Rule.ARGUMENT, f"{role} must be True or False, got a {type(value).__name__}", "decide it at trace time")


def member(role: str, value: object, enumeration: type[_Member]) -> _Member:
    if isinstance(value, enumeration):
        return value
    for each in enumeration:
        if type(value) is int and value == each.value:
            warn_or_refuse(
                Rule.ARGUMENT, f"{role} is the bare number {value}", f"pass nisa.{enumeration.__name__}.{each.name}"
            )
            return each
    refuse(Rule.ARGUMENT, f"{role} is {value!r}", f"pass a member of nisa.{enumeration.__name__}")


def pick_engine(asked: object, offered: tuple[str, ...]) -> str:
    """The engine asked for, or for ``unknown`` the first on offer."""
    if asked is enums.engine.unknown:
        return offered[0]
    name = member("engine", asked, enums.engine).name
    if name not in offered and name != "unknown":
        problem = f"the {name} engine cannot do this on {current().run.target.name}"
        refuse(Rule.ENGINE, problem, f"use {' or '.join(f'nisa.engine.{each}' for each in offered)}")
    return offered[0] if name == "unknown" else name


def rank_within(operand: Operand, rank: int) -> None:
    """Free axes of size 1 do not count."""
    if len(operand.shape) > rank and sum(size > 1 for size in operand.region.shape) >= rank:
        refuse(Rule.RANK, f"{operand} has rank {len(operand.shape)}, above {rank}", "merge free axes with .reshape")


def check_start(operand: Operand, lanes: int) -> None:
    start = operand.region.start_lane
    if start not in legal_starts(lanes):
        problem = f"{operand} starts on lane {start}{_placement(operand)}, but the instruction spans {lanes} lane(s)"
        way_out = f"start on one of {legal_starts(lanes)}, or move the lanes with nkilib_ext.copy_lanes or broadcast"
        refuse(Rule.START_LANE, problem, way_out)
    if lanes > operand.lanes and _last_start(operand) not in legal_starts(lanes):
        problem = f"the compiler may put {operand} on lane {_last_start(operand)}, but the instruction spans {lanes}"
        warn_or_refuse(Rule.START_LANE, problem, _CUT_FROM_128)


def _last_start(operand: Operand) -> int:
    """Where the operand starts if the compiler puts its tile on the last lanes that it can, as hostile mode does."""
    tile = operand.region.allocation
    return operand.region.start_lane + (0 if tile.placed else legal_starts(tile.lanes)[-1] - tile.first_lane)


def _placement(operand: Operand) -> str:
    allocation = operand.region.allocation
    moved = allocation.first_lane and not allocation.placed
    return f" (hostile mode put its tile on lane {allocation.first_lane})" if moved else ""


def same_start(inputs: list[Operand]) -> None:
    in_sbuf = [operand for operand in inputs if operand.buffer is SBUF]
    for other in in_sbuf[1:]:
        if other.region.start_lane != in_sbuf[0].region.start_lane:
            places = [f"{each} on lane {each.region.start_lane}{_placement(each)}" for each in (in_sbuf[0], other)]
            way_out = "copy one to the other's lanes first; tiles cut from 128-lane tiles lie where you slice them"
            refuse(Rule.SAME_START, f"the inputs start apart: {' and '.join(places)}", way_out)
        stay_together(in_sbuf[0], other)


def stay_together(first: Operand, other: Operand) -> None:
    """For two operands that must start on the same lane, and do so here.

    Some of AWS's kernels count on the compiler to line up tiles of different heights, but others report that it does
    not always (NCC_IBIR297).
    """
    if _last_start(first) != _last_start(other):
        problem = f"{first} and {other} lie in tiles of different heights, which the compiler may place apart"
        warn_or_refuse(Rule.SAME_START, problem, _CUT_FROM_128)


def same_lanes(first: Operand, other: Operand) -> None:
    if other.lanes != first.lanes:
        way_out = "slice both to the same lanes, or spread a row with nkilib_ext.broadcast"
        refuse(Rule.SIZE, f"{first} and {other} differ in lanes", way_out)


def same_count(first: Operand, other: Operand) -> None:
    if other.count != first.count:
        refuse(Rule.SIZE, f"{first} and {other} differ in elements a lane", _how_to_match(other, first))


def _how_to_match(smaller: Operand, larger: Operand) -> str:
    """The calls that would repeat an input until it matches, if there are any."""
    repeats, rest = divmod(larger.count, smaller.count)
    units = [axis for axis in range(1, len(smaller.shape)) if smaller.shape[axis] == 1]
    if rest or not units:
        return "slice both to the same number of elements"
    sizes = dict.fromkeys(units[-1:], repeats)
    if len(smaller.shape) == len(larger.shape):
        pairs = list(zip(smaller.shape[1:], larger.shape[1:], strict=True))
        if all(size in (1, wanted) for size, wanted in pairs):
            sizes = {axis: larger.shape[axis] for axis in units if larger.shape[axis] > 1}
    calls = "".join(f".broadcast({axis}, {size})" for axis, size in sizes.items())
    return f"slice both alike, or repeat {smaller.role} with {calls}"


def same_dtype(first: Operand, other: Operand) -> None:
    if first.dtype != other.dtype:
        problem = f"{first.role} is {first.dtype} but {other.role} is {other.dtype}"
        refuse(Rule.DTYPE, problem, "give both one dtype, and convert with nisa.tensor_copy")


def dtype_in(operand: Operand, allowed: Collection[str]) -> None:
    if operand.dtype not in allowed:
        usable = sorted(set(allowed) - {"int64"})  # no engine computes on it
        refuse(Rule.DTYPE, f"{operand.role} is {operand.dtype}", f"use {', '.join(usable)}")


def in_buffer(operand: Operand, buffer: MemoryRegion) -> None:
    if operand.buffer is not buffer:
        problem = f"{operand} is in {operand.buffer.name.upper()}, but must be in {buffer.name.upper()}"
        refuse(Rule.BUFFER, problem, "move between SBUF and PSUM with nisa.tensor_copy")


def not_in_psum(*operands: Operand) -> None:
    for operand in operands:
        if operand.buffer is PSUM:
            refuse(Rule.BUFFER, f"{operand} is in PSUM, which GpSimd cannot reach", "use a tile in SBUF")


def not_both_psum(first: Operand, other: Operand) -> None:
    if first.buffer is PSUM and other.buffer is PSUM:
        refuse(Rule.BUFFER, f"{first.role} and {other.role} are both in PSUM", "copy one to SBUF first")


def written(operand: Operand) -> None:
    operand.check_written()


def _same_columns(dst: Operand, src: Operand) -> bool:
    a, b = dst.region, src.region
    if (a.start_byte, a.starts, a.shape, a.strides) == (b.start_byte, b.starts, b.shape, b.strides):
        return True
    same_start = (a.start_byte, a.starts) == (b.start_byte, b.starts)
    return same_start and merged_axes(a.shape, a.strides) == merged_axes(b.shape, b.strides)


def no_shifted_overlap(dst: Operand, src: Operand) -> None:
    """Data streams through an engine column by column, so a write can overtake the read of a later column."""
    if not _same_columns(dst, src) and np.shares_memory(dst.array, src.array):
        warn_or_refuse(Rule.OVERLAP, f"{dst} overlaps {src} at other columns", "write to a separate tile")


def no_overlap(dst: Operand, src: Operand) -> None:
    if share_bytes(dst, src):
        refuse(Rule.OVERLAP, f"{dst} overlaps {src}, which AWS leaves undefined", "use a separate tensor")


def same_elements(dst: Operand, src: Operand) -> bool:
    """Whether two operands are the very same elements, in the same order."""
    same_lanes = (dst.region.start_lane, dst.lanes) == (src.region.start_lane, src.lanes)
    return dst.memory is src.memory and dst.dtype == src.dtype and same_lanes and _same_columns(dst, src)
