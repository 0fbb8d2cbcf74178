"""Sorting short groups by swapping neighbours, in all groups at once. ``rows`` says what a search is."""

from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...prices import Kind
from ..core.copies import copy
from ..core.prices import copy_ns, hold_ns, wait_ns
from ..core.scratch import Scratch
from ..core.tiles import Tile
from .job import VECTOR, Selection, elementwise_ns
from .rows import Find, take_groups, take_ramp


@dataclass(frozen=True)
class SwapNeighbours:
    """Odd-even transposition sort, for values that float32 holds. Equal neighbours never swap, so it is stable."""

    job: Selection

    @property
    def width(self) -> int:
        return self.job.groups.width

    def _steps(self) -> list[tuple[int, int]]:
        """For each step, where its first pair starts, and how many pairs it has."""
        steps = [(step % 2, (self.width - step % 2) // 2) for step in range(self.width)]
        return [(first, pairs) for first, pairs in steps if pairs]

    def cost(self, count: int) -> float:
        def step_ns(pairs: int) -> float:
            return elementwise_ns(pairs, nl.float32) + 2 * copy_ns(pairs, nl.float32) + 4 * choose(pairs)

        def choose(pairs: int) -> float:
            return hold_ns(Kind.PREDICATED_COPY, pairs)

        total = sum(step_ns(count * pairs) for _, pairs in self._steps())
        return total + 2 * copy_ns(count * self.width, nl.float32) + wait_ns()

    def prepare(self, count: int, scratch: Scratch) -> Find:
        job, width = self.job, self.width
        ramp, numbers = take_ramp(width, 1, 0, nl.float32, scratch), take_groups(count, width, nl.float32, scratch)
        room = [take_groups(count, width, dtype, scratch) for dtype in (nl.uint8, job.dtype, nl.float32)]
        beats = nl.greater if job.direction > 0 else nl.less

        def find(values: Tile, groups: Tile) -> Tile:
            places = numbers(groups)
            copy(places, ramp(groups))
            for first, pairs in self._steps():
                swaps, *held = (each(groups)[:, :, 0:pairs] for each in room)
                lefts, rights = (
                    [tile[:, :, start : first + 2 * pairs : 2] for tile in (groups, places)]
                    for start in (first, first + 1)
                )
                nisa.tensor_tensor(dst=swaps, data1=rights[0], data2=lefts[0], op=beats, engine=VECTOR)
                for dst, src in zip(held, lefts, strict=True):
                    copy(dst, src)
                for dst, src in zip(lefts + rights, rights + held, strict=True):
                    nisa.tensor_copy_predicated(dst=dst, src=src, predicate=swaps)
            copy(values, groups[:, :, 0 : job.k])
            return places[:, :, 0 : job.k]

        return find
