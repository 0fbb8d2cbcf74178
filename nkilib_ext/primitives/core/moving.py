"""Moves across lanes that need no scratch, because no lane that is written can be one that is still needed."""

import nki.isa as nisa

from .copies import copy, fill, repeat, repeat_ns, shuffle
from .planner import Step, plan
from .prices import copy_ns, shuffle_ns
from .tiles import MAX_COUNT, columns, flattened, pieces
from .types import KEEP, QUADRANT, Tile, round_up


def move(dst: Tile, src: Tile, lanes: list[int], engine: nisa.engine = nisa.engine.vector) -> None:
    """``dst[i] = src[lanes[i]]``, and ``KEEP`` leaves a lane alone. For tiles that may overlap, see ``router``."""
    count = columns(src)
    steps = plan_move(lanes, src.shape[0])
    filled = len(lanes)
    cheapest = steps_ns(steps, count, src.dtype)
    for period in periods(lanes):
        first_steps = plan_move(lanes[0:period], src.shape[0])
        cost = steps_ns(first_steps, count, src.dtype) + repeat_ns(len(lanes), period, count, src.dtype, engine)
        if cost < cheapest:
            steps = first_steps
            filled = period
            cheapest = cost
    issue(dst, src, steps)
    repeat(flattened(dst)[0 : len(lanes)], filled, engine)


def plan_move(lanes: list[int], src_lanes: int) -> list[Step]:
    """The steps of such a move, for a route that wants to price them before it issues them."""
    return plan(lanes, src_lanes, merge=True, overpaint=True)


def periods(lanes: list[int]) -> list[int]:
    """If the lanes repeat every 32 or 64, copying within dst can beat shuffling again from src."""
    found = []
    for period in (QUADRANT, 2 * QUADRANT):
        if period < len(lanes) and KEEP not in lanes and lanes[period:] == lanes[0 : len(lanes) - period]:
            found.append(period)
    return found


def steps_ns(steps: list[Step], count: int, dtype: str) -> float:
    total = 0.0
    for step in steps:
        total += copy_ns(count, dtype) if step.mask is None else shuffle_ns(count, dtype)
    return total


def issue(dst: Tile, src: Tile, steps: list[Step]) -> None:
    dst = flattened(dst)
    src = flattened(src)
    for step in steps:
        count = len(step.sources)
        if step.mask is None:
            copy(dst[step.dst : step.dst + count], src[step.src : step.src + count])
        else:
            end = min(step.src + round_up(count, QUADRANT), src.shape[0])
            shuffle(dst[step.dst : step.dst + count], src[step.src : end], step.mask)


def straight_across(flags: list[bool]) -> list[int]:
    """The lane list that moves the flagged lanes straight across."""
    lanes = []
    for lane in range(len(flags)):
        lanes.append(lane if flags[lane] else KEEP)
    return lanes


def fill_lanes(dst: Tile, flags: list[bool], value: float, column: Tile) -> None:
    """Write a number into the flagged lanes, by way of ``column``: one element of scratch, in dst's dtype."""
    fill(column, value)
    for piece in pieces([dst], MAX_COUNT):
        target = piece[0]
        move(target, column.broadcast(1, columns(target)), straight_across(flags))
