"""A reduction by shuffles: a butterfly within blocks of lanes, and folds across them.

Each shape of groups has one tree, and a float sum keeps to it on every route. Neighbours pair up, then pairs, up to
aligned blocks of at most 32 lanes. Then the second half of a group's blocks is folded onto the first, until one block
is left.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import nki.language as nl

from ...chips import LANES, QUADRANT
from ...prices import Kind
from ..core.copies import copy, fill
from ..core.dtypes import FLOATS
from ..core.exchanges import can_halve, halved, swap_partners, trade_halves, trade_ns
from ..core.groups import Groups
from ..core.moves import issue, move, move_ns, steps_ns
from ..core.planner import Steps, plan_steps
from ..core.prices import fill_ns, shuffle_ns, wait_ns
from ..core.repeats import repeat, repeat_ns
from ..core.routes import Run
from ..core.scratch import Scratch, typed
from ..core.staging import Need
from ..core.tiles import KEEP, Lanes, Tile, ceil_div, round_up
from .job import Reduction


class Fold(NamedTuple):
    lanes: int  # that are still needed afterwards
    steps: Steps  # that bring each of them its partner
    needs_identity: bool  # whether one of them has no partner


class Tree(NamedTuple):
    lanes: int  # padded with the identity: to whole blocks, and a lone group to a power of two
    width: int  # of a group, padded likewise
    rounds: int  # of the butterfly; in round r, the numbers of partners differ in bit r
    folds: tuple[Fold, ...]


@functools.lru_cache(maxsize=1024)
def tree_of(groups: Groups) -> Tree:
    block = groups.block(QUADRANT)
    lanes = groups.block(LANES) if groups.count == 1 else round_up(groups.lanes, block)
    size = width = lanes if groups.count == 1 else groups.width
    folds = []
    while size > block:
        kept = ceil_div(size // block, 2) * block
        needed = range(min((groups.count - 1) * width + kept, lanes))
        partners = tuple(lane + kept if lane % width + kept < size and lane + kept < lanes else KEEP for lane in needed)
        needs_identity = any(lane % width < kept and partners[lane] == KEEP for lane in needed)
        folds.append(Fold(len(partners), plan_steps(partners, lanes), needs_identity))
        size = kept
    return Tree(lanes, width, block.bit_length() - 1, tuple(folds))


def butterflies(job: Reduction) -> list["Butterfly"]:
    """The route with each number of halvings that the tree allows."""
    return [Butterfly(job, halvings) for halvings in range(tree_of(job.groups).rounds + 1)]


@dataclass(frozen=True)
class Butterfly:
    """In the first ``halvings`` rounds the two lanes of a pair share out the columns, so each later one costs half.

    The price is paid at the end, where every halving doubles the moves that put the columns together again.
    """

    job: Reduction
    halvings: int

    @functools.cached_property
    def _tree(self) -> Tree:
        return tree_of(self.job.groups)

    def _holders_of(self, part: int) -> Lanes:
        """For each lane of dst, a lane that holds this part of its columns after the halvings."""
        if self.job.everywhere:
            return tuple([(lane >> self.halvings << self.halvings) + part for lane in range(self.job.dst_lanes)])
        return tuple(range(part, self.job.dst_lanes * self._tree.width, self._tree.width))

    @functools.cached_property
    def _holders(self) -> list[Lanes]:
        return [self._holders_of(part) for part in range(1 << self.halvings)]

    @functools.cached_property
    def _twins(self) -> Lanes:
        """For each lane beyond its group's first block, its twin in that block."""
        width, block = self._tree.width, 1 << self._tree.rounds
        places = [(lane, lane % width) for lane in range(self._tree.lanes)]
        return tuple(KEEP if place < block else lane - place + place % block for lane, place in places)

    @property
    def _ends_in_place(self) -> bool:
        return self.halvings == 0 and (self.job.everywhere or self.job.groups.count == 1)

    def needs(self) -> Sequence[Need]:
        return self.job.needs(self._tree.lanes, on_lane_zero=True)

    def cost(self, count: int) -> float:
        if not can_halve(count, self.halvings):
            return math.inf
        job, tree, operator = self.job, self._tree, self.job.operator
        counts, others, total = halved(count, self.halvings, operator.dtype), (1 << self.halvings) - 1, 0.0
        for level in range(tree.rounds):
            dtype, count = operator.dtype if level else job.input_dtype, counts[min(level + 1, self.halvings)]
            in_place = level > 0 or job.may_overwrite
            total += trade_ns(count, dtype, in_place, job.engine) if level < self.halvings else shuffle_ns(count, dtype)
            total += wait_ns(Kind.SHUFFLE) + operator.cost(count)
        for fold in tree.folds:
            total += steps_ns(fold.steps, count, operator.dtype) + wait_ns() + operator.cost(count)
            total += fill_ns(count) if fold.needs_identity else 0
        if job.everywhere and job.groups.count == 1:
            lanes = job.groups.lanes if self._ends_in_place else tree.lanes
            total += repeat_ns(lanes, QUADRANT, count, job.result_dtype, job.engine)
        elif job.everywhere:
            total += move_ns(self._twins, tree.lanes, count, job.result_dtype)
        if not self._ends_in_place:  # all parts but the first move alike
            first, last = (move_ns(self._holders_of(part), tree.lanes, count, job.result_dtype) for part in (0, others))
            total += first + others * last
        return total

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, tree, operator = self.job, self._tree, self.job.operator
        counts = halved(count, self.halvings, operator.dtype)
        widest, narrowest = counts[min(1, self.halvings)], counts[-1]
        combine = operator.prepare(widest, scratch)
        sums, partners = scratch.take(widest, operator.dtype, tree.lanes), scratch.take(widest, nl.uint32, tree.lanes)
        copies_src = self.halvings > 0 and not job.may_overwrite
        mine = scratch.take(widest, job.input_dtype, tree.lanes) if copies_src else None
        rounded = scratch.take(narrowest, job.result_dtype, tree.lanes) if job.result_dtype != operator.dtype else sums

        def combine_all(result: Tile, values: Tile) -> None:
            """Leave each group's result in its first block."""
            levels = tree.rounds + len(tree.folds)
            if levels == 0:
                copy(result, values)
            for level in range(levels):
                size, lanes = counts[min(level + 1, self.halvings)], tree.lanes
                theirs = typed(partners, size, values.dtype)
                if level < self.halvings:
                    left, right = values[:, 0:size], values[:, size:]
                    values = left if level > 0 or mine is None else mine
                    trade_halves(values, theirs, left, right, 1 << level, job.engine)
                elif level < tree.rounds:
                    swap_partners(theirs, values, 1 << level)
                else:
                    lanes, steps, needs_identity = tree.folds[level - tree.rounds]
                    if needs_identity:
                        fill(theirs, operator.identity)
                    issue(theirs, values, steps)
                out = result if level == levels - 1 else sums[:, 0:size]
                combine(out[0 : min(lanes, out.shape[0])], values, theirs)
                values = out

        def run(dst: Tile, src: Tile) -> None:
            # An integer result in PSUM, or of the other signedness, would be computed in float32.
            is_exact = dst.dtype in FLOATS or (dst.dtype == operator.dtype and nl.is_sbuf(dst.buffer))
            result = dst if is_exact and self._ends_in_place else rounded[:, 0:narrowest]
            combine_all(result, src)
            if job.everywhere and job.groups.count == 1:
                repeat(result, QUADRANT, job.engine)
            elif job.everywhere:
                move(result, result, self._twins[0 : result.shape[0]])
            if result is not dst:
                for holders, (start, end) in zip(self._holders, _parts(counts), strict=True):
                    if start < end:
                        move(dst[:, start:end], result.view(dst.dtype)[:, 0 : end - start], holders)

        return run


@functools.lru_cache(maxsize=1024)
def _parts(counts: tuple[int, ...]) -> list[tuple[int, int]]:
    """After the halvings, the low bits of a lane's number say which columns it holds: from where, and to where."""
    parts = [(0, counts[0])]
    for half in counts[1:]:
        parts = [(start, min(start + half, end)) for start, end in parts] + [
            (start + half, end) for start, end in parts
        ]
    return parts
