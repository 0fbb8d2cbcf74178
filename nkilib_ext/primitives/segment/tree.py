"""A segmented scan by shuffles: Sklansky's tree, carrying a value and a flag.

In each round a lane stands for a run of lanes that ends with it, and stays joined only while that whole run is. A
joined lane combines with the end of the previous run. Any other keeps its value untouched, so nothing crosses a head.

    lane      0 1 2 3          heads on lanes 0 and 2
    joined    0 1 0 1
    round 1   1 <- 0, 3 <- 2
    joined    0 0 0 0
    round 2   nothing, since neither 2 nor 3 is joined to lane 1
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import nki.language as nl

from ...chips import QUADRANT
from ..core.copies import convert, copy, fill
from ..core.flags import MOST_FLAGS_TO_REPEAT, Flags, choose_ns
from ..core.groups import Groups
from ..core.moves import issue, move, steps_ns, straight_across
from ..core.planner import Steps, plan_steps
from ..core.routes import Run
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output
from ..core.tiles import KEEP, Lanes, Tile, round_up
from .job import Segments, join_backwards, lanes_before


class _Round(NamedTuple):
    from_partners: Steps
    straight: Steps  # moves the lanes that have a partner straight across


@functools.cache
def _round(partners: Lanes, src_lanes: int) -> _Round:
    alone = frozenset(lane for lane, partner in enumerate(partners) if partner == KEEP)
    return _Round(plan_steps(partners, src_lanes), straight_across(len(partners), alone))


@functools.cache
def _rounds(lanes: int, padded: int, reverse: bool) -> list[_Round]:
    def partner(lane: int, run: int) -> int:
        nearest = lane - lane % run + (run if reverse else -1)
        return nearest if bool(lane & run) != reverse and nearest < padded else KEEP

    runs = [1 << level for level in range((lanes - 1).bit_length())]
    return [_round(tuple(partner(lane, run) for lane in range(padded)), padded) for run in runs]


@dataclass(frozen=True)
class SegmentTree:
    """For ``to_all`` a second tree, which only chooses, hands each segment's last lane back to the others."""

    job: Segments

    @property
    def _padded(self) -> int:
        """Whole quadrants, so that one shuffle serves them all."""
        return self.job.lanes if self.job.lanes <= QUADRANT else round_up(self.job.lanes, QUADRANT)

    def needs(self) -> Sequence[Need]:
        operator, lanes = self.job.operator, Groups(self.job.lanes, self.job.lanes).taking_part(self._padded)
        pad = -0.0 if operator.is_float_sum else operator.identity  # adding +0.0 would change a -0.0
        src = Input(private=True, dtype=operator.dtype, lanes=lanes, pad=pad)
        return Output(), src, Input(), Input(on_lane_zero=True, dtype=operator.dtype, lanes=(0,))

    def cost(self, count: int) -> float:
        operator, rounds = self.job.operator, _rounds(self.job.lanes, self._padded, self.job.reverse)
        moving = sum(steps_ns(each.from_partners, count, operator.dtype) + choose_ns(count) for each in rounds)
        return (1 + self.job.to_all) * moving + len(rounds) * operator.cost(count)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, operator, lanes, padded = self.job, self.job.operator, self.job.lanes, self._padded
        flags = count if job.heads_are_wide or count <= MOST_FLAGS_TO_REPEAT else 1
        joined, runs, partner_runs, taking = (Flags.take(flags, padded, scratch) for _ in range(4))
        wide = taking if flags == count else Flags.take(count, padded, scratch)
        partners, combine = scratch.take(count, operator.dtype, padded), operator.prepare(count, scratch)
        first = lanes - 1 if job.reverse else 0
        into_first = (KEEP,) * first + (0,) + (KEEP,) * (padded - first - 1)

        def choose(values: Tile, where: Flags) -> None:
            if flags < count:
                wide.widen(where)
            (wide if flags < count else where).choose(values, partners)

        def take_partners(values: Tile, source: Tile, steps: _Round, where: Flags, combines: bool) -> None:
            taking.set_all(False)
            issue(partners, source, steps.from_partners)
            issue(taking.words, where.words, steps.straight)
            if combines:
                combine(partners, partners, values)
            choose(values, taking)

        def scan(values: Tile, reverse: bool, combines: bool) -> None:
            partner_runs.set_all(True)  # a lane without a partner meets these, or flags that it has met before
            rounds = _rounds(lanes, padded, reverse)
            for steps in rounds:
                take_partners(values, values, steps, runs, combines)
                if steps is not rounds[-1]:
                    issue(partner_runs.words, runs.words, steps.from_partners)
                    runs.intersect(partner_runs)

        def run(dst: Tile, values: Tile, heads: Tile, initial: Tile | None) -> None:
            (runs if job.reverse else joined).set_where(heads, nl.equal)
            if job.reverse:
                join_backwards(joined, runs, lanes, last_is_joined=True)
            if initial is not None:
                take_partners(values, initial, _round(into_first, 1), joined, combines=True)
            copy(runs.words, joined.words)
            scan(values, job.reverse, combines=True)
            if job.exclusive:
                fill(partners, operator.identity)
                move(partners[0:lanes], values, lanes_before(lanes, job.reverse))
                if initial is not None:
                    move(partners, initial, into_first)
                fill(values, operator.identity)
                choose(values, joined)
            if job.to_all:
                join_backwards(runs, joined, lanes, last_is_joined=False)
                scan(values, reverse=True, combines=False)
            convert(dst, values[0:lanes])

        return run
