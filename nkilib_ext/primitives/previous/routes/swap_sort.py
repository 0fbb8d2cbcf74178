"""Sorting short stretches of rows by swapping neighbours, in all stretches at once. ``eights`` has the terms."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy
from ..core.prices import WAIT, combine_ns, copy_ns, vector_ns
from ..core.rows import as_rows
from ..core.scratch import Scratch
from ..core.types import Tile
from .choices import Choice
from .eights import for_stretches


@dataclass
class SwapNeighbours(nl.NKIObject):
    """Odd-even transposition sort, for values that float32 holds. Equal neighbours never swap, so it is stable."""

    job: Choice

    def _pairs(self, step: int) -> int:
        """How many pairs a stretch has. Even steps pair its elements from the first on, odd ones from the second."""
        return (self.job.groups.width - step % 2) // 2

    def only_reads_rows(self) -> bool:
        return False

    def cost(self, blocks: int) -> float:
        job = self.job
        total = 3 * copy_ns(blocks * job.row_length(), nl.float32)
        for step in range(job.groups.width):
            count = blocks * job.groups.count * self._pairs(step)
            if count > 0:
                total += combine_ns(count, nl.float32) + 2 * copy_ns(count, nl.float32) + 4 * vector_ns(count)
        return total + WAIT

    def take(self, blocks: int, scratch: Scratch) -> dict[str, Any]:
        count = blocks * self.job.row_length()
        return {
            "positions": scratch.take(self.job.row_length(), nl.float32),
            "numbers": scratch.take(count, nl.float32),
            "swaps": scratch.take(count, nl.uint8),
            "held_values": scratch.take(count, self.job.operator.dtype),
            "held_numbers": scratch.take(count, nl.float32),
        }

    def prepare(self, taken: dict[str, Any]) -> None:
        nisa.iota(dst=taken["positions"], pattern=[[1, self.job.row_length()]])

    def run(self, values: Tile, lanes: Tile, rows: Tile, taken: dict[str, Any]) -> None:
        job = self.job
        count, total = rows.shape
        positions = taken["positions"][0:count].expand_dim(1).broadcast(1, total // job.row_length())
        copy(as_rows(taken["numbers"][0:count, 0:total], job.row_length()), positions)
        stretches = as_rows(rows, job.groups.width)
        numbers = for_stretches(taken["numbers"], stretches, job.groups.width)
        for step in range(job.groups.width):
            if self._pairs(step) > 0:
                self._step(stretches, numbers, step, taken)
        copy(as_rows(values, job.k), stretches[:, :, 0 : job.k])
        copy(as_rows(lanes, job.k), numbers[:, :, 0 : job.k])

    def _step(self, stretches: Tile, numbers: Tile, step: int, taken: dict[str, Any]) -> None:
        first = step % 2
        pairs = self._pairs(step)
        end = first + 2 * pairs
        swaps = for_stretches(taken["swaps"], stretches, pairs)
        lefts = [stretches[:, :, first:end:2], numbers[:, :, first:end:2]]
        rights = [stretches[:, :, first + 1 : end : 2], numbers[:, :, first + 1 : end : 2]]
        held = [
            for_stretches(taken["held_values"], stretches, pairs),
            for_stretches(taken["held_numbers"], stretches, pairs),
        ]
        beats = nl.less if self.job.wants_smallest() else nl.greater
        nisa.tensor_tensor(dst=swaps, data1=rights[0], data2=lefts[0], op=beats)
        for i in range(2):
            copy(held[i], lefts[i])
        for i in range(2):
            nisa.tensor_copy_predicated(dst=lefts[i], src=rights[i], predicate=swaps)
        for i in range(2):
            nisa.tensor_copy_predicated(dst=rights[i], src=held[i], predicate=swaps)
