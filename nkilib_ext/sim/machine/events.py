"""What a run leaves behind for the profiler: every instruction and the regions that it touched, but no data."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from .errors import Site
from .targets import Target

KEEP = 255  # the shuffle-mask entry that leaves a lane alone


class MemoryRegion(Enum):
    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"


@dataclass(eq=False, slots=True)
class Allocation:
    """One tensor's place. A tensor in HBM counts as a single long lane."""

    name: str
    site: Site
    buffer: MemoryRegion
    on_chip: bool
    lanes: int
    lane_bytes: int
    first_lane: int = 0
    first_byte: int = 0
    placed: bool = False  # by ``address=``: it shares its bytes with whatever else is placed there


class Region(NamedTuple):
    """One operand. Lanes and bytes are physical; ``shape`` and ``strides`` (in bytes) leave the lane axis out."""

    role: str  # the parameter's name
    allocation: Allocation
    dtype: str
    start_lane: int
    lanes: int
    start_byte: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    elements: int  # a lane


class Event(NamedTuple):
    name: str
    engine: str
    outputs: tuple[Region, ...]
    inputs: tuple[Region, ...]
    details: dict[str, Any]  # what else its cost or its data flow depends on: an operator, a mask, a predicate
    site: Site
    primitive: str | None
    program: int

    @property
    def op(self) -> str | None:
        return self.details.get("op")


@dataclass
class Trace:
    kernel: str
    target: Target
    programs: int
    instructions: list[Event] = field(default_factory=list)
    results: list[Region] = field(default_factory=list)  # the returned tensors and the mutated inputs
