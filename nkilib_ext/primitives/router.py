"""The router: every fixed move across lanes is a list of source lanes handed to it."""

from dataclasses import dataclass
from typing import Optional

import nki.language as nl

from .core.copies import copy, copy_cycles, fill, repeat, shuffle, shuffle_cycles
from .core.dtypes import size_of
from .core.planner import Step, cost, in_place_order, plan
from .core.scratch import Scratch, reserve, words_for
from .core.tiles import MAX_COUNT, columns, flattened, pieces
from .core.types import KEEP, LANES, QUADRANT, Alloc, Tile, round_up

STAGE_BYTES = 16 * 1024
_LATENCY = 100  # cycles before an instruction can read what the one before it wrote
# Whether to stage is decided at these rough prices, so that it does not depend on the width of the tile.
_SHUFFLE_PRICE = 3
_COPY_PRICE = 2


@dataclass
class Route(nl.NKIObject):
    stage: list[Step]  # from src into scratch; empty if the steps read src itself
    steps: list[Step]
    filled: int  # the lanes of dst that the steps cover; the others repeat them


def route(dst: Tile, src: Tile, lanes: list[int], alloc: Optional[Alloc]) -> None:
    """``dst[i] = src[lanes[i]]``, even if dst lies on src."""
    chosen = _cheapest(dst, src, lanes, True)
    if len(chosen.stage) == 0:
        _issue(dst, src, chosen.steps)
    else:
        cuts = pieces([dst, src], STAGE_BYTES // size_of(src.dtype))
        scratch = reserve(alloc, words_for(columns(cuts[0][1]), src.dtype))
        for piece in cuts:
            scratch.used = 0
            staged = scratch.take(columns(piece[1]), src.dtype)
            _issue(staged, piece[1], chosen.stage)
            _issue(piece[0], staged, chosen.steps)
    repeat(flattened(dst), chosen.filled)


def route_apart(dst: Tile, src: Tile, lanes: list[int]) -> None:
    """As ``route``, where no lane that is written can be one that is needed. It takes no scratch."""
    chosen = _cheapest(dst, src, lanes, False)
    _issue(dst, src, chosen.steps)
    repeat(flattened(dst), chosen.filled)


def straight_across(flags: list[bool]) -> list[int]:
    """The lane list that moves the flagged lanes straight across."""
    lanes = []
    for lane in range(len(flags)):
        lanes.append(lane if flags[lane] else KEEP)
    return lanes


def fill_lanes(dst: Tile, flags: list[bool], value: float, scratch: Scratch) -> None:
    """Write a constant into the flagged lanes. It takes one word of scratch."""
    constant = scratch.take(1, dst.dtype)
    fill(constant, value)
    for piece in pieces([dst], MAX_COUNT):
        route_apart(piece[0], constant.broadcast(1, columns(piece[0])), straight_across(flags))


def _issue(dst: Tile, src: Tile, steps: list[Step]) -> None:
    dst = flattened(dst)
    src = flattened(src)
    for step in steps:
        count = len(step.sources)
        if step.mask is None:
            copy(dst[step.dst : step.dst + count], src[step.src : step.src + count])
        else:
            end = min(step.src + round_up(count, QUADRANT), src.shape[0])
            shuffle(dst[step.dst : step.dst + count], src[step.src : end], step.mask)


def _cheapest(dst: Tile, src: Tile, lanes: list[int], may_overlap: bool) -> Route:
    """Where the lanes repeat every 32 or 64, copying from dst can beat shuffling again from src."""
    candidates = []
    for filled in (QUADRANT, 2 * QUADRANT):
        if filled < len(lanes) and KEEP not in lanes and lanes[filled:] == lanes[0 : len(lanes) - filled]:
            candidates.append(_plan(lanes[0:filled], len(lanes), src.shape[0], may_overlap))
    candidates.append(_plan(lanes, len(lanes), src.shape[0], may_overlap))
    best = candidates[0]
    for other in candidates[1:]:
        alike = (len(other.stage) == 0) == (len(best.stage) == 0)
        if alike and _cycles(other, dst, src) < _cycles(best, dst, src):
            best = other
    return best


def _cycles(candidate: Route, dst: Tile, src: Tile) -> int:
    total = cost(candidate.stage + candidate.steps, shuffle_cycles(flattened(dst), flattened(src)), copy_cycles(src))
    for filled in (QUADRANT, 2 * QUADRANT):
        if candidate.filled <= filled < dst.shape[0]:
            total += _LATENCY + copy_cycles(dst)
    return total


def _plan(lanes: list[int], dst_lanes: int, src_lanes: int, may_overlap: bool) -> Route:
    if not may_overlap:
        return Route([], plan(lanes, src_lanes, True, True), len(lanes))
    merged = in_place_order(plan(lanes, src_lanes, True, False), dst_lanes, src_lanes)
    if merged is not None:
        return Route([], merged, len(lanes))

    # In place, the fewest steps would read a lane that they had overwritten: take more steps, or go through scratch.
    candidates = []
    separate = in_place_order(plan(lanes, src_lanes, False, False), dst_lanes, src_lanes)
    if separate is not None:
        candidates.append(Route([], separate, len(lanes)))
    candidates.append(_staged(straight_across([True] * src_lanes), lanes, src_lanes))
    shared = _shared_mask(lanes)
    if shared is not None:
        candidates.append(_staged_by_shuffle(shared, lanes, src_lanes))
    best = candidates[0]
    for other in candidates[1:]:
        if _price(other) < _price(best):
            best = other
    return best


def _price(candidate: Route) -> int:
    return cost(candidate.stage + candidate.steps, _SHUFFLE_PRICE, _COPY_PRICE)


def _staged(into_scratch: list[int], out_of_scratch: list[int], src_lanes: int) -> Route:
    stage = plan(into_scratch, src_lanes, True, True)
    return Route(stage, plan(out_of_scratch, LANES, True, True), len(out_of_scratch))


def _shared_mask(lanes: list[int]) -> Optional[list[int]]:
    """The mask, if each place within a quadrant always takes the same place, from whichever quadrant."""
    mask = [KEEP] * QUADRANT
    for lane in range(len(lanes)):
        if lanes[lane] != KEEP:
            if mask[lane % QUADRANT] not in (KEEP, lanes[lane] % QUADRANT):
                return None
            mask[lane % QUADRANT] = lanes[lane] % QUADRANT
    return mask


def _staged_by_shuffle(mask: list[int], lanes: list[int], src_lanes: int) -> Route:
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
