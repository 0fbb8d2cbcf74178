"""Where tensors lie, and which part of one an instruction touches. Nothing here holds data."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, cast

from .bodies import Visit
from .dtypes import Array
from .errors import Site

SKIPPED = -1


class MemoryRegion(Enum):
    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"


class _Sequencers(Enum):
    register = "register"


# Where scalars are held. It passes for a memory, but is no member of AWS's enumeration, so kernels cannot name it.
REGISTERS = cast(MemoryRegion, _Sequencers.register)


@dataclass(eq=False, slots=True)
class Allocation:
    """One tensor's place and lifetime. A tensor in HBM counts as a single long lane."""

    name: str
    site: Site
    buffer: MemoryRegion
    on_chip: bool
    lanes: int
    lane_bytes: int
    first_lane: int = 0
    first_byte: int = 0
    placed: bool = False  # by ``address=``: it shares its bytes with whatever else is placed there
    scratch_of: str | None = None  # the primitive that allocated it, if one did
    visit: Visit | None = None  # the call of a run-time loop's or branch's body that allocated it, if one did
    # The first and the last instruction that touch it, counted from 0 in the order of the run's trace.
    first_use: int | None = None
    last_use: int = 0

    def __str__(self) -> str:
        kind = "tile" if self.on_chip else "tensor"
        what = f"the scratch of {self.scratch_of}" if self.scratch_of else f"the {kind}"
        return f"{what} {self.name!r} allocated at {self.site}" if self.name else f"{what} allocated at {self.site}"


@dataclass(eq=False, frozen=True)
class Columns:
    """The columns of a tile that ``.indirect()`` chose."""

    table: "Region"  # all that the offsets could have chosen
    offsets: Array  # (lanes, elements)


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
    # For rows chosen by indices: the first byte of each place on axis 0, or SKIPPED. That axis then has the stride 0,
    # and ``start_byte`` means nothing.
    starts: tuple[int, ...] | None = None
    columns: Columns | None = None  # for columns chosen by offsets; their axis too has the stride 0
