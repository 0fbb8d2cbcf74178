"""A scan by shuffles: Brent and Kung's tree within blocks of up to 8 lanes, and Sklansky's across them.

A float sum keeps to this tree on every route. On the way up, pairs of lanes are combined; on the way down, each pair
splits its prefix again. Both the inclusive and the exclusive prefix travel down, so that the one is the other shifted
by a lane, bit for bit.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...chips import QUADRANT
from ...prices import Kind
from ..core.copies import fill, shuffle
from ..core.dtypes import FLOATS
from ..core.exchanges import across_bit, can_halve, halved, swap_partners, trade_halves, trade_ns
from ..core.moves import issue, steps_ns
from ..core.operators import Combine
from ..core.planner import Steps, plan_steps
from ..core.prices import fill_ns, shuffle_ns, wait_ns
from ..core.routes import Run
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output
from ..core.tiles import KEEP, Tile, round_up
from .job import Scan, finish

BLOCK_LANES = 8


def trees(job: Scan) -> list["TreeScan"]:
    """The route with each number of halvings. Where the order is free, the blocks are only as large as those need."""
    levels = job.groups.block(BLOCK_LANES).bit_length() - 1
    return [TreeScan(job, levels if job.operator.is_float_sum else each, each) for each in range(levels + 1)]


class _Level(NamedTuple):
    """The scratch of one level of pairs."""

    bit: int  # in which the lanes of a pair differ
    sums: Tile  # of the pairs, and later their inclusive prefixes
    low: Tile  # what the lane's partner holds or, after a halving, the pair's low lane
    high: Tile | None  # after a halving, what the pair's high lane holds


@dataclass(frozen=True)
class TreeScan:
    """In the first ``halvings`` levels the two lanes of a pair share out the columns, so later ones cost half."""

    job: Scan
    levels: int  # of pairs within a block
    halvings: int

    @property
    def _lanes(self) -> int:
        return round_up(self.job.groups.lanes, 1 << self.levels)

    def _from_earlier_blocks(self, distance: int) -> Steps:
        """Each lane takes its twin in the last block of the run of ``distance`` before its own; for 0, in the last."""
        block, lanes = 1 << self.levels, self._lanes
        width = round_up(self.job.groups.width, block)
        partners = []
        for lane in range(lanes):
            start = lane - lane % width
            place = (lane - start) // block
            if self.job.reverse:
                place = min(width, lanes - start) // block - 1 - place
            back = place % distance + 1 if distance > 0 else 1
            is_paired = place // distance % 2 == 1 if distance > 0 else place > 0
            partners.append(lane + (back if self.job.reverse else -back) * block if is_paired else KEEP)
        return plan_steps(tuple(partners), lanes)

    @functools.cached_property
    def _rounds(self) -> list[Steps]:
        """Of Sklansky's scan over the blocks, in which each lane of a block has a problem of its own."""
        rounds = ((self.job.groups.width - 1) >> self.levels).bit_length()
        return [self._from_earlier_blocks(1 << each) for each in range(rounds)]

    @functools.cached_property
    def _shift(self) -> Steps | None:
        """From the blocks' inclusive prefixes to their exclusive ones, if those are needed."""
        return self._from_earlier_blocks(0) if self.levels > 0 or not self.job.inclusive else None

    @functools.cached_property
    def _writes_dst_itself(self) -> bool:
        """Whether the tree's last step can go straight to dst."""
        job = self.job
        if job.has_initial:
            return False
        if self.halvings > 0:  # a shuffle cannot convert, and may spill over the last lane of a short quadrant
            return job.dst_dtype == job.operator.dtype and job.groups.lanes % QUADRANT == 0
        return self.levels == 0 and job.inclusive and job.groups.width > 1 and job.dst_dtype in FLOATS

    def needs(self) -> Sequence[Need]:
        job = self.job
        src = Input(
            dtype=job.operator.dtype,
            on_lane_zero=True,
            in_words=self.levels == 0,  # a round may take several shuffles
            private=job.groups.width == 1,  # there is nothing to scan, and ``initial`` is folded in where src lies
            lanes=job.groups.taking_part(self._lanes),
            pad=job.operator.identity,
        )
        return Output(flat=self._writes_dst_itself), src, job.initial_in_every_lane()

    def cost(self, count: int) -> float:
        if not can_halve(count, self.halvings):
            return math.inf
        job, operator, dtype = self.job, self.job.operator, self.job.operator.dtype
        total, counts = 0 if self._writes_dst_itself else job.finish_ns(count), halved(count, self.halvings, dtype)
        for level in range(self.levels):
            count = counts[min(level + 1, self.halvings)]
            move_ns = trade_ns(count, dtype, False, job.engine) if level < self.halvings else shuffle_ns(count, dtype)
            moves = 2 if level == 0 else 3  # one on the way up, and one down for each kind of prefix
            total += moves * move_ns + 2 * (operator.cost(count) + wait_ns(Kind.SHUFFLE))
        # A fill is issued while the engine waits for the last result anyway.
        filling = max(fill_ns(count), wait_ns()) - wait_ns() + wait_ns(Kind.SHUFFLE)
        total += sum(filling + steps_ns(steps, count, dtype) + operator.cost(count) for steps in self._rounds)
        return total + (0 if self._shift is None else filling + steps_ns(self._shift, count, dtype))

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, operator, halvings = self.job, self.job.operator, self.halvings
        counts = halved(count, halvings, operator.dtype)
        take = functools.partial(scratch.take, dtype=operator.dtype, lanes=self._lanes)
        sizes = [counts[min(level + 1, halvings)] for level in range(self.levels)]
        levels = [
            _Level(1 << i, take(size), take(size), take(size) if i < halvings else None) for i, size in enumerate(sizes)
        ]
        exclusives = {index: take(counts[index]) for index in range(1, halvings)}  # of the lanes, after a halving
        spare, totals = take(counts[-1]), levels[-1].sums if levels else take(count)
        out = take(count) if halvings > 0 and not self._writes_dst_itself else None
        combine = operator.prepare(count if job.has_initial else counts[min(1, halvings)], scratch)

        def run(dst: Tile, src: Tile, initial: Tile | None) -> None:
            result = dst if out is None else out
            values = [src, *(level.sums for level in levels)]  # going into each level, and out of the last
            for level, given in zip(levels, values, strict=False):
                self._up(level, given, combine)
            inclusive, exclusive = values[-1], spare
            for steps in self._rounds:
                # Adding +0.0, the identity of a sum, to a lane without a partner would change a -0.0.
                fill(spare, -0.0 if operator.is_float_sum else operator.identity)
                issue(spare, inclusive, steps)
                is_result = steps is self._rounds[-1] and not levels and self._writes_dst_itself
                combine(dst if is_result else totals, inclusive, spare)
                inclusive = totals
            if self._shift is not None:
                fill(exclusive, operator.identity)
                issue(exclusive, inclusive, self._shift)

            for index, level in reversed(list(enumerate(levels))):
                # The inclusive prefix of each pair's earlier lane is also the exclusive prefix of its later one.
                earlier = values[index] if level.high is None else level.high if job.reverse else level.low
                combine(level.low, exclusive, earlier)
                if index > 0 or job.inclusive:  # the last level needs only the kind of prefix that was asked for
                    inclusive = self._down(level, values[index] if index else result, inclusive, is_inclusive=True)
                if index > 0 or not job.inclusive:
                    exclusive = self._down(level, exclusives.get(index, result), exclusive, is_inclusive=False)
            if not self._writes_dst_itself:
                finish(dst, inclusive if job.inclusive else exclusive, initial, combine)

        return run

    def _up(self, level: _Level, values: Tile, combine: Combine) -> None:
        if level.high is None:
            swap_partners(level.low, values, level.bit)
            combine(level.sums, values, level.low)
        else:
            half = level.sums.shape[1]
            trade_halves(level.low, level.high, values[:, 0:half], values[:, half:], level.bit, self.job.engine)
            combine(level.sums, level.low, level.high)

    def _down(self, level: _Level, room: Tile, of_pairs: Tile, is_inclusive: bool) -> Tile:
        """From one kind of prefix of pairs to that of lanes: one lane keeps its pair's, and one takes ``level.low``."""
        new_is_low = is_inclusive != self.job.reverse
        if level.high is None:  # only the earlier lane holds the new prefix
            mask = across_bit(level.bit, 0 if new_is_low else level.bit, 0 if is_inclusive else level.bit)
            shuffle(of_pairs, level.low, mask)
            return of_pairs
        half = level.low.shape[1]
        low, high = (level.low, of_pairs) if new_is_low else (of_pairs, level.low)
        trade_halves(room[:, 0:half], room[:, half:], low, high, level.bit, self.job.engine)
        return room
