"""Moves across lanes that need no scratch, because no lane that is written can be one that is still needed."""

import nki.isa as nisa

from ...chips import QUADRANT
from .copies import copy, copying_engine, fill, shuffle
from .planner import Steps, plan_steps
from .prices import copy_ns, per_chip, shuffle_ns
from .repeats import shuffle_and_repeat, shuffle_and_repeat_ns
from .tiles import KEEP, Lanes, Tile, columns, round_up


def move(dst: Tile, src: Tile, lanes: Lanes, engine: nisa.engine = nisa.engine.vector) -> None:
    """``dst[i] = src[lanes[i]]``, and ``KEEP`` leaves a lane alone. For tiles that may overlap, see ``in_place``."""
    engine = copying_engine(dst, src, engine)
    _, steps, filled = _cheapest_move(lanes, src.shape[0], columns(src), src.dtype, engine)
    issue_and_repeat(dst[0 : len(lanes)], src, steps, filled, engine)


def move_ns(lanes: Lanes, src_lanes: int, count: int, dtype: str, engine: nisa.engine = nisa.engine.vector) -> float:
    return _cheapest_move(lanes, src_lanes, count, dtype, engine)[0]


@per_chip
def _cheapest_move(
    lanes: Lanes, src_lanes: int, count: int, dtype: str, engine: nisa.engine
) -> tuple[float, Steps, int]:
    plans = [(plan_steps(lanes[0:filled], src_lanes), filled) for filled in periods(lanes)]
    priced = [
        (issue_and_repeat_ns(steps, len(lanes), filled, count, dtype, engine), steps, filled) for steps, filled in plans
    ]
    return min(priced, key=lambda each: each[0])


def periods(lanes: Lanes) -> list[int]:
    """After how many lanes the list repeats: 32, 64, or only all. Copying within dst can beat shuffling again."""
    shorter = [period for period in (QUADRANT, 2 * QUADRANT) if period < len(lanes) and KEEP not in lanes]
    return [period for period in shorter if lanes[period:] == lanes[:-period]] + [len(lanes)]


def issue(dst: Tile, src: Tile, steps: Steps) -> None:
    for first, src_first, sources, mask in steps:
        if mask is None:
            copy(dst[first : first + len(sources)], src[src_first : src_first + len(sources)])
        else:
            end = min(src_first + round_up(len(sources), QUADRANT), src.shape[0])
            shuffle(dst[first : first + len(sources)], src[src_first:end], mask)


def steps_ns(steps: Steps, count: int, dtype: str) -> float:
    return sum(copy_ns(count, dtype) if step.mask is None else shuffle_ns(count, dtype) for step in steps)


def issue_and_repeat(dst: Tile, src: Tile, steps: Steps, filled: int, engine: nisa.engine) -> None:
    """The steps fill dst's first ``filled`` lanes, and the others repeat those."""
    if filled == dst.shape[0]:
        issue(dst, src, steps)
    else:
        shuffle_and_repeat(dst, src, lambda to, of: issue(to, of, steps), len(steps), filled, engine)


def issue_and_repeat_ns(steps: Steps, lanes: int, filled: int, count: int, dtype: str, engine: nisa.engine) -> float:
    saved_by_copies = len(steps) * shuffle_ns(count, dtype) - steps_ns(steps, count, dtype)
    return shuffle_and_repeat_ns(len(steps), lanes, filled, count, dtype, engine)[0] - saved_by_copies


def fill_lanes(dst: Tile, steps: Steps, value: float, filled: Tile) -> None:
    """Write a number into the lanes that the steps write. ``filled`` is a tile like dst that holds it everywhere.

    A fill must start on a legal lane, so the others get the number by a shuffle.
    """
    for step in steps:
        if step.mask is None:
            fill(dst[step.dst : step.dst + len(step.sources)], value)
        else:
            issue(dst, filled, (step,))


def straight_across(lanes: int, left_out: frozenset[int]) -> Steps:
    """The steps that give each lane its own lane of another tile, but for those that are left out."""
    return plan_steps(tuple(KEEP if lane in left_out else lane for lane in range(lanes)), lanes)
