"""Routes for a fixed move that are right wherever dst lies on src, and for work on lanes in reverse."""

from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES, QUADRANT
from .copies import copy_all, copy_all_ns
from .groups import Groups
from .moves import issue, issue_and_repeat, issue_and_repeat_ns, periods, steps_ns
from .planner import Steps, in_place_order, plan_steps
from .prices import per_chip, wait_ns
from .routes import Plan, Route, Run, cheapest
from .scratch import Scratch
from .staging import Input, Need, Operand, Output, straight
from .tiles import KEEP, Lanes, Tile, round_up


@dataclass(frozen=True)
class Shuffles:
    """Its operands are dst and src."""

    into_scratch: Steps  # empty if ``steps`` read src itself
    steps: Steps
    filled: int  # the lanes of dst that the steps cover; the others repeat them
    lanes: int
    dtype: str
    engine: nisa.engine

    def needs(self) -> Sequence[Need]:
        return Output(), Input()

    @property
    def _only_copies_back(self) -> bool:
        """Copies out of scratch cannot disturb each other, so the Scalar Engine may take some."""
        return bool(self.into_scratch) and self.filled == self.lanes and not any(step.mask for step in self.steps)

    def cost(self, count: int) -> float:
        total = steps_ns(self.into_scratch, count, self.dtype) + (wait_ns() if self.into_scratch else 0)
        if self._only_copies_back:
            return total + copy_all_ns(len(self.steps), count, self.dtype, self.engine)
        return total + issue_and_repeat_ns(self.steps, self.lanes, self.filled, count, self.dtype, self.engine)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        between = scratch.take(count, self.dtype) if self.into_scratch else None

        def run(dst: Tile, src: Tile) -> None:
            if between is not None:
                issue(between, src, self.into_scratch)
                src = between
            if self._only_copies_back and nl.is_sbuf(dst.buffer):
                runs = [(step.dst, step.src, len(step.sources)) for step in self.steps]
                copy_all([(dst[to : to + size], src[of : of + size]) for to, of, size in runs], self.engine)
            else:
                issue_and_repeat(dst, src, self.steps, self.filled, self.engine)

        return run


@per_chip
def move_routes(lanes: Lanes, src_lanes: int, dtype: str, engine: nisa.engine, may_overlap: bool) -> tuple[Route, ...]:
    """For ``dst[i] = src[lanes[i]]``."""

    def direct(merge: bool) -> list[Route]:
        routes: list[Route] = []
        for filled in periods(lanes):
            steps: Steps | None = plan_steps(lanes[0:filled], src_lanes, merge, overwrite=not may_overlap)
            if steps and may_overlap:
                steps = in_place_order(steps, len(lanes), src_lanes)
            if steps is not None:
                routes.append(Shuffles((), steps, filled, len(lanes), dtype, engine))
        return routes

    fewest = direct(merge=True)
    if fewest and may_overlap:
        return tuple(fewest)
    # In place, the fewest steps would read a lane that they had overwritten: take more steps, or go through scratch.
    staged = [
        Shuffles(plan_steps(there, src_lanes), plan_steps(back, LANES), filled, len(lanes), dtype, engine)
        for filled in periods(lanes)
        for there, back in _through_scratch(lanes[0:filled], src_lanes)
    ]
    return *(fewest or direct(merge=False)), *staged


def _through_scratch(lanes: Lanes, src_lanes: int) -> list[tuple[Lanes, Lanes]]:
    """The lane lists into scratch and out of it: a copy and then the move, or a shuffle and then whole quadrants."""
    ways = [(straight(src_lanes), lanes)]
    pairs = {(lane % QUADRANT, source % QUADRANT) for lane, source in enumerate(lanes) if source != KEEP}
    if len(mask := dict(pairs)) == len(pairs):  # each place in a quadrant always takes the same place
        there = [
            lane - lane % QUADRANT + mask.get(lane % QUADRANT, KEEP) for lane in range(round_up(src_lanes, QUADRANT))
        ]
        back = [
            source if source == KEEP else source - source % QUADRANT + lane % QUADRANT
            for lane, source in enumerate(lanes)
        ]
        ways.append((tuple(source if source < src_lanes else KEEP for source in there), tuple(back)))
    return ways


@dataclass(frozen=True)
class Reversed:
    """Runs a route that only goes forwards, such as a scan instruction, with each group flipped before and after."""

    route: Route  # its operands are an output, the inputs to flip, and any others
    groups: Groups
    dtype: str  # of those that are flipped
    engine: nisa.engine
    is_wide: tuple[bool, ...] = (True,)  # for each input to flip; the first is, and another may be one column

    def needs(self) -> Sequence[Need | None]:
        _, *needs = self.route.needs()
        flipped = needs[: len(self.is_wide)]
        inputs = [Input(dtype=self.dtype, flat=True, lanes=need.lanes if need else None) for need in flipped]
        return Output(dtype=self.dtype, flat=True), *inputs, *needs[len(inputs) :]

    def _flip(self, count: int) -> Plan:
        tile = Operand(self.groups.lanes, count, self.dtype)
        return cheapest(_flips(self.groups, self.dtype, self.engine), tile, tile)

    def cost(self, count: int) -> float:
        flips = [self._flip(count if is_wide else 1).cost() + wait_ns() for is_wide in (True, *self.is_wide)]
        return self.route.cost(count) + sum(flips)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        counts = [count if is_wide else 1 for is_wide in self.is_wide]
        forwards = self.route.prepare(count, scratch)
        flips = {each: self._flip(each).prepare(scratch) for each in dict.fromkeys(counts)}
        inputs = [scratch.take(each, self.dtype, self.groups.lanes) for each in counts]

        def run(dst: Tile, *given: Tile) -> None:
            for flipped, tile in reversed(list(zip(inputs, given, strict=False))):  # the first is needed last
                flips[flipped.shape[1]](flipped, tile)
            forwards(inputs[0], *inputs, *given[len(inputs) :])
            flips[count](dst, inputs[0])

        return run


@per_chip
def _flips(groups: Groups, dtype: str, engine: nisa.engine) -> tuple[Route, ...]:
    return move_routes(groups.flipped(), groups.lanes, dtype, engine, False)
