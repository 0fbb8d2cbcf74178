"""The router: every fixed move across lanes is a list of source lanes handed to it."""

from dataclasses import dataclass
from typing import Any, Optional

import nki.isa as nisa
import nki.language as nl

from .core.copies import repeat
from .core.dtypes import size_of
from .core.moving import (
    DirectMove,
    copying_engine,
    issue,
    issue_from_scratch,
    periods,
    plan_move,
    priced_dtype,
    steps_ns,
)
from .core.planner import Step, in_place_order, plan
from .core.running import Limits, Piece, run_cheapest
from .core.scratch import Scratch
from .core.staging import Operand, reads, writes
from .core.tiles import columns, flattened
from .core.types import KEEP, LANES, QUADRANT, Alloc, Tile, lane_range, round_up
from .routes.lane_runs import move_by_dma
from .routes.matmul import matmul_limits
from .routes.permuting import PermutingMatmul

MOVE_SCRATCH_BYTES = 16384
# Whether to go through scratch is decided for this many float32, so that it does not depend on the tile's width.
_TYPICAL_COLUMNS = 512


@dataclass
class Itinerary(nl.NKIObject):
    stage: list[Step]  # from src into scratch; empty if the steps read src itself
    steps: list[Step]
    filled: int  # the lanes of dst that the steps cover; the others repeat them

    def takes_scratch(self) -> bool:
        return len(self.stage) > 0


def move_limits(alloc: Optional[Alloc], dtype: str) -> Limits:
    """For a move that passes through one tile of scratch."""
    return Limits(alloc, widest=MOVE_SCRATCH_BYTES // size_of(dtype), scratch_bytes=MOVE_SCRATCH_BYTES)


def route(
    dst: Tile, src: Tile, lanes: list[int], alloc: Optional[Alloc], engine: nisa.engine = nisa.engine.vector
) -> None:
    """``dst[i] = src[lanes[i]]``, even if dst lies on src. The Tensor Engine takes only floats."""
    if lanes == [KEEP] * len(lanes):
        return
    if engine == nisa.engine.dma:
        move_by_dma(dst, src, lanes, alloc, MOVE_SCRATCH_BYTES)
    elif engine == nisa.engine.tensor:
        run_cheapest([PermutingMatmul(lanes, src.shape[0], src.dtype)], {"dst": dst, "src": src}, matmul_limits(alloc))
    else:
        _shuffle_and_copy(dst, src, lanes, alloc, engine)


def _shuffle_and_copy(dst: Tile, src: Tile, lanes: list[int], alloc: Optional[Alloc], engine: nisa.engine) -> None:
    dtype = priced_dtype(dst, src)
    engine = copying_engine(dst, src, engine)
    chosen = _cheapest(src, lanes, dtype, engine)
    if not chosen.takes_scratch():
        DirectMove(chosen.steps, chosen.filled, len(lanes), dtype, engine).run(dst, src)
        return
    run_cheapest([ThroughScratch(chosen, src.dtype, engine)], {"dst": dst, "src": src}, move_limits(alloc, src.dtype))
    repeat(flattened(dst), chosen.filled, engine)


@dataclass
class ThroughScratch(nl.NKIObject):
    itinerary: Itinerary
    dtype: str
    engine: nisa.engine

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        return [writes("dst"), reads("src")]

    def take(self, count: int, scratch: Scratch) -> Any:
        return scratch.take(count, self.dtype)

    def run(self, piece: Piece, between: Tile) -> None:
        issue(between, piece.tile("src"), self.itinerary.stage)
        issue_from_scratch(piece.tile("dst"), between, self.itinerary.steps, self.engine)


def _cheapest(src: Tile, lanes: list[int], dtype: str, engine: nisa.engine) -> Itinerary:
    """Of the itineraries that repeat a period of the lanes, and the one that does not."""
    candidates = []
    for filled in periods(lanes) + [len(lanes)]:
        candidates.append(_plan(lanes[0:filled], len(lanes), src.shape[0]))
    # The first says whether the move takes scratch, so that this does not depend on the tile's width.
    first = candidates[0]
    alike = []
    costs = []
    for candidate in candidates:
        if candidate.takes_scratch() == first.takes_scratch():
            rest = DirectMove(candidate.steps, candidate.filled, len(lanes), dtype, engine)
            alike.append(candidate)
            costs.append(steps_ns(candidate.stage, columns(src), dtype) + rest.cost(columns(src)))
    return alike[costs.index(min(costs))]


def _plan(lanes: list[int], dst_lanes: int, src_lanes: int) -> Itinerary:
    """A way to fill dst's first ``len(lanes)`` lanes that is right wherever dst lies on src."""
    merged = in_place_order(plan(lanes, src_lanes, merge=True, overpaint=False), dst_lanes, src_lanes)
    if merged is not None:
        return Itinerary(stage=[], steps=merged, filled=len(lanes))

    # In place, the fewest steps would read a lane that they had overwritten: take more steps, or go through scratch.
    candidates = []
    separate = in_place_order(plan(lanes, src_lanes, merge=False, overpaint=False), dst_lanes, src_lanes)
    if separate is not None:
        candidates.append(Itinerary(stage=[], steps=separate, filled=len(lanes)))
    candidates.append(_staged(lane_range(0, src_lanes), lanes, src_lanes))
    shared = _shared_mask(lanes)
    if shared is not None:
        candidates.append(_staged_by_shuffle(shared, lanes, src_lanes))
    costs = []
    for candidate in candidates:
        costs.append(steps_ns(candidate.stage + candidate.steps, _TYPICAL_COLUMNS, nl.float32))
    return candidates[costs.index(min(costs))]


def _staged(into_scratch: list[int], out_of_scratch: list[int], src_lanes: int) -> Itinerary:
    return Itinerary(plan_move(into_scratch, src_lanes), plan_move(out_of_scratch, LANES), len(out_of_scratch))


def _shared_mask(lanes: list[int]) -> Optional[list[int]]:
    """The mask, if each place within a quadrant always takes the same place, from whichever quadrant."""
    mask = [KEEP] * QUADRANT
    for lane in range(len(lanes)):
        if lanes[lane] != KEEP:
            if mask[lane % QUADRANT] not in (KEEP, lanes[lane] % QUADRANT):
                return None
            mask[lane % QUADRANT] = lanes[lane] % QUADRANT
    return mask


def _staged_by_shuffle(mask: list[int], lanes: list[int], src_lanes: int) -> Itinerary:
    """Shuffle on the way into scratch, so that whole quadrants can leave it as copies."""
    into_scratch = []
    for lane in range(round_up(src_lanes, QUADRANT)):
        source = lane - lane % QUADRANT + mask[lane % QUADRANT]
        into_scratch.append(source if source < src_lanes else KEEP)
    out_of_scratch = []
    for lane in range(len(lanes)):
        source = lanes[lane]
        out_of_scratch.append(KEEP if source == KEEP else source - source % QUADRANT + lane % QUADRANT)
    return _staged(into_scratch, out_of_scratch, src_lanes)
