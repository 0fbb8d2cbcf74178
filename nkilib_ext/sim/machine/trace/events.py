"""What a run leaves behind for the profiler: every instruction and the regions that it touched, but no data."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ....chips import Target
from ..dtypes import Array
from ..errors import Site
from ..regions import Allocation, MemoryRegion, Region
from .flows import Flow
from .work import Cost

__all__ = ["KEEP", "Allocation", "Event", "MemoryRegion", "Region", "Trace"]

KEEP = 255  # the shuffle-mask entry that leaves a lane alone


@dataclass(frozen=True, eq=False)
class ProfilerRegion:
    """One pass from ``nl.profiler_region_open`` to its close."""

    label: str
    color: str
    site: Site


class Event(NamedTuple):
    """One instruction that was issued."""

    name: str  # for people to read; nothing else depends on it
    engine: str
    cost: Cost
    operators: tuple[str, ...]  # the names of its nl operators or activation function
    outputs: tuple[Region, ...]  # the main result first; a barrier has none
    inputs: tuple[Region, ...]
    flows: tuple[Flow, ...]  # how each input reaches the main result
    written: Array | None  # the part of the main result that is written: its lanes, a mask, or None for all of it
    arithmetic: bool  # it computes, rather than moves, fills or chooses
    moves_bits: bool  # its data travels byte by byte, unchanged
    accumulates: bool  # it adds its results to the engine's registers, which a later instruction may read
    meeting: Hashable | None  # the events of different cores that wait for each other have the same one
    site: Site
    primitive: str | None
    program: int
    profiler_regions: tuple[ProfilerRegion, ...] = ()  # that are open, the outermost first
    ordered_block: Hashable | None = None  # the same for all the instructions of one ``nl.no_reorder`` block

    @property
    def op(self) -> str | None:
        return ", ".join(self.operators) or None

    def size(self) -> int:
        """About how many bytes it keeps alive. Masks and indices can outweigh all the rest."""
        size, held = 450, [self.written]
        for region in self.outputs + self.inputs:
            size += 300 + 40 * len(region.starts or ())
            held.append(None if region.columns is None else region.columns.offsets)
        for flow in self.flows:
            held += vars(flow).values()
        arrays = [each if each.base is None else each.base for each in held if isinstance(each, np.ndarray)]
        return size + sum({id(each): each.nbytes for each in arrays}.values())


@dataclass
class Trace:
    """The instructions of all cores, in an order in which none comes before one that it waits for."""

    kernel: str
    target: Target
    programs: int
    instructions: list[Event] = field(default_factory=list)
    results: list[Region] = field(default_factory=list)  # the returned tensors and the mutated inputs
    tiles: list[list[Allocation]] = field(default_factory=list)  # for each core, the tiles that it allocated
