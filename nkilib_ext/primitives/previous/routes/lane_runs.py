"""Fixed moves by DMA, which may start on any lane, and so takes each run of neighbouring lanes at once."""

from dataclasses import dataclass
from typing import Optional

import nki.isa as nisa
import nki.language as nl

from ..core.dtypes import size_of
from ..core.planner import lane_offsets
from ..core.running import Limits, Piece, run_cheapest
from ..core.scratch import Scratch
from ..core.staging import PACKED, PRIVATE, Operand, reads, writes
from ..core.tiles import MAX_COUNT
from ..core.types import KEEP, Alloc, Lanes, Tile

_BYTES_AT_FULL_RATE = 4096  # in each lane; AWS says that a DMA gains nothing from being longer


@dataclass
class Run(nl.NKIObject):
    """``count`` neighbouring lanes, and the first of them in each tile."""

    dst: int
    src: int
    count: int


def move_by_dma(dst: Tile, src: Tile, lanes: list[int], alloc: Optional[Alloc], scratch_bytes: int) -> None:
    """``dst[i] = src[lanes[i]]``, even if dst lies on src."""
    route = DmaPerRun(runs_of(lanes), keeps_lanes=KEEP in lanes, may_overlap=_may_overlap(lanes, src.shape[0]))
    widest = MAX_COUNT
    if route.may_overlap:
        # One piece is copied aside while the last one travels. More runs need wider pieces to pay for their DMAs.
        widest = min(len(route.runs), 2) * _BYTES_AT_FULL_RATE // size_of(src.dtype)
    limits = Limits(alloc, nisa.engine.dma, widest=widest, scratch_bytes=scratch_bytes, turns=2)
    run_cheapest([route], {"dst": dst, "src": src}, limits)


def runs_of(lanes: Lanes) -> list[Run]:
    """The stretches of dst that come from neighbouring lanes."""
    runs = []
    first = 0
    for end in range(1, len(lanes) + 1):
        if end == len(lanes) or lanes[end] != lanes[end - 1] + 1:
            if lanes[first] != KEEP:
                runs.append(Run(dst=first, src=lanes[first], count=end - first))
            first = end
    return runs


def _may_overlap(lanes: list[int], src_lanes: int) -> bool:
    """Whether a lane that is written can be one that is read. Where the tiles lie is not known at trace time."""
    for offset in lane_offsets(len(lanes), src_lanes):
        for lane in range(len(lanes)):
            if lanes[lane] != KEEP and lane + offset in lanes:
                return True
    return False


@dataclass
class DmaPerRun(nl.NKIObject):
    """A DMA cannot reach PSUM, pays for every gap in a lane, and must not overlap itself. Staging sees to all three."""

    runs: list[Run]
    keeps_lanes: bool
    may_overlap: bool

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        return [writes("dst", PACKED, partly=self.keeps_lanes), reads("src", PRIVATE if self.may_overlap else PACKED)]

    def take(self, count: int, scratch: Scratch) -> None:
        return None

    def run(self, piece: Piece, taken: None) -> None:
        dst = piece.tile("dst")
        src = piece.tile("src")
        for run in self.runs:
            nisa.dma_copy(dst=dst[run.dst : run.dst + run.count], src=src[run.src : run.src + run.count])
