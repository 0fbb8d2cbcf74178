"""Searches along rows for the best value of each stretch, and for its k best floats. ``eights`` has the terms."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy
from ..core.prices import WAIT, copy_ns, vector_ns
from ..core.rows import as_rows
from ..core.scratch import Scratch
from ..core.types import Tile, ceil_div, round_up
from .choices import Choice
from .eights import (
    EIGHT,
    find_eights,
    for_stretches,
    locate,
    look_up,
    look_up_ns,
    number_from_row_start,
    numbering_ns,
    padded_keys,
    strike_out,
    write_starts,
)

_BELOW_NARROW_FLOATS = -3.4e38  # a float32 below every finite float of 16 bits


@dataclass
class BestOfEach(nl.NKIObject):
    """For k = 1: one reduction for the whole batch, and a look for the first place of each result."""

    job: Choice

    def only_reads_rows(self) -> bool:
        return True

    def cost(self, blocks: int) -> float:
        stretches = blocks * self.job.groups.count
        reducing = vector_ns(blocks * self.job.row_length()) + WAIT
        return reducing + stretches * vector_ns(self.job.groups.width) + numbering_ns(self.job, stretches)

    def take(self, blocks: int, scratch: Scratch) -> dict[str, Any]:
        groups = self.job.groups.count
        return {"starts": scratch.take(groups, nl.uint32), "places": scratch.take(blocks * groups * EIGHT, nl.uint32)}

    def prepare(self, taken: dict[str, Any]) -> None:
        write_starts(taken["starts"], self.job)

    def run(self, values: Tile, lanes: Tile, rows: Tile, taken: dict[str, Any]) -> None:
        stretches = as_rows(rows, self.job.groups.width)
        places = for_stretches(taken["places"], stretches, EIGHT)
        nisa.tensor_reduce(dst=values, op=self.job.operator.op, data=stretches, axis=2)
        locate(places, stretches, as_rows(values, 1).broadcast(2, EIGHT))
        number_from_row_start(lanes, places[:, :, 0:1], taken["starts"])


@dataclass
class RankFloats(nl.NKIObject):
    """Striking out writes -inf, which a later round must not take for a real one.

    Narrow floats are searched as float32, which has room for their -inf above its own. Float32 has no value to spare,
    so there the real ones are found by counting.
    """

    job: Choice

    def _rounds(self) -> int:
        return ceil_div(self.job.k, EIGHT)

    def _counts_worst(self) -> bool:
        return self._rounds() > 1 and self.job.operator.dtype == nl.float32

    def _searches_rows(self) -> bool:
        """Whether the values can serve as keys just as they are."""
        has_room = self._rounds() == 1 or self._counts_worst()
        return has_room and self.job.groups.width >= EIGHT and not self.job.wants_smallest()

    def _keeps_found(self) -> bool:
        """Whether the keys found are the result. A sort looks its values up instead, to keep the sign of each zero."""
        return self._searches_rows() and not self.job.is_sort

    def only_reads_rows(self) -> bool:
        return self._keeps_found()

    def cost(self, blocks: int) -> float:
        job = self.job
        stretches = blocks * job.groups.count
        total = (3 * self._rounds() - 1) * stretches * vector_ns(max(job.groups.width, EIGHT))
        total += (self._rounds() - 1) * (WAIT if stretches == 1 else 0.0)
        total += vector_ns(stretches * job.k) + numbering_ns(job, stretches)
        if not self._searches_rows():
            total += copy_ns(blocks * job.row_length(), nl.float32) + WAIT
        if self._counts_worst():
            total += (self._rounds() + 3) * stretches * vector_ns(job.k / 2) + 4 * vector_ns(stretches * job.k)
        if job.is_sort:
            return total + look_up_ns(1, job.results())
        return total + (0.0 if self._keeps_found() else 2 * vector_ns(stretches * job.k))

    def take(self, blocks: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        stretches = blocks * job.groups.count
        slots = round_up(job.k, EIGHT)
        key_dtype = job.operator.dtype if self._searches_rows() else nl.float32
        taken = {"starts": scratch.take(job.groups.count, nl.uint32), "keys": []}
        if self._counts_worst():
            taken["ordinals"] = scratch.take(slots, nl.float32)
            taken["zeros"] = scratch.take(job.k, nl.float32)
            taken["tallies"] = scratch.take(stretches * job.k, nl.float32)
            taken["is_worst"] = scratch.take(stretches * job.k, nl.uint8)
            taken["is_late"] = scratch.take(stretches * job.k, nl.uint8)
            taken["late_counts"] = scratch.take(stretches, nl.float32)
            taken["late_places"] = scratch.take(stretches * slots, nl.uint32)
        for _ in range(2 if self._rounds() > 1 else 1):
            taken["keys"].append(scratch.take(stretches * max(job.groups.width, EIGHT), key_dtype))
        taken["found"] = scratch.take(stretches * slots, key_dtype)
        taken["places"] = scratch.take(stretches * slots, nl.uint32)
        if job.is_sort:
            taken["numbers"] = scratch.take(stretches * job.k, nl.uint32)
        elif not self._keeps_found():
            taken["was_raised"] = scratch.take(stretches * job.k, nl.uint8)
        return taken

    def prepare(self, taken: dict[str, Any]) -> None:
        write_starts(taken["starts"], self.job)
        if self._counts_worst():
            ordinals = taken["ordinals"]
            nisa.iota(dst=ordinals, pattern=[[1, ordinals.shape[1]]], offset=1 - self.job.k)
            nisa.memset(dst=taken["zeros"], value=0.0, engine=nisa.engine.gpsimd)

    def run(self, values: Tile, lanes: Tile, rows: Tile, taken: dict[str, Any]) -> None:
        job = self.job
        stretches = as_rows(rows, job.groups.width)
        found = for_stretches(taken["found"], stretches, round_up(job.k, EIGHT))
        places = for_stretches(taken["places"], stretches, round_up(job.k, EIGHT))
        keys = stretches if self._searches_rows() else self._make_keys(taken["keys"][0], stretches)
        for turn in range(self._rounds()):
            first = turn * EIGHT
            eights = found[:, :, first : first + EIGHT]
            find_eights(eights, keys)
            rest = keys
            if first + EIGHT < job.k:  # into another tile, so that the next round need not wait
                rest = for_stretches(taken["keys"][1 - turn % 2], stretches, job.groups.width)
                strike_out(rest, keys, eights)
            elif self._keeps_found():
                copy(as_rows(values, job.k), found[:, :, 0 : job.k])
            locate(places[:, :, first : first + EIGHT], keys, eights)
            keys = rest
        if self._counts_worst():
            self._place_worst(places, found, stretches, taken)
        if not job.is_sort:
            number_from_row_start(lanes, places[:, :, 0 : job.k], taken["starts"])
            if not self._keeps_found():
                self._undo_keys(as_rows(values, job.k), found[:, :, 0 : job.k], taken["was_raised"])
            return
        numbers = taken["numbers"][0 : lanes.shape[0], 0 : lanes.shape[1]]
        number_from_row_start(numbers, places[:, :, 0 : job.k], taken["starts"])
        look_up(values, rows, numbers, rows.shape[1] // job.row_length())
        copy(lanes, numbers)

    def _make_keys(self, tile: Tile, stretches: Tile) -> Tile:
        """The best value gets the largest key. A narrow float's key of -inf is raised to a finite one."""
        keys = padded_keys(tile, stretches)
        nisa.tensor_scalar(
            dst=keys[:, :, 0 : stretches.shape[2]],
            data=stretches,
            op0=nl.multiply,
            operand0=-1.0 if self.job.wants_smallest() else 1.0,
            op1=nl.maximum,
            operand1=float("-inf") if self.job.operator.dtype == nl.float32 else _BELOW_NARROW_FLOATS,
        )
        return keys

    def _undo_keys(self, values: Tile, keys: Tile, spare: Tile) -> None:
        """The values that ``_make_keys`` made these keys from."""
        if self.job.operator.dtype != nl.float32:
            was_raised = for_stretches(spare, keys, self.job.k)
            nisa.tensor_scalar(dst=was_raised, data=keys, op0=nl.less_equal, operand0=_BELOW_NARROW_FLOATS)
            nisa.tensor_copy_predicated(dst=keys, src=float("-inf"), predicate=was_raised)
        sign = -1.0 if self.job.wants_smallest() else 1.0
        nisa.tensor_scalar(dst=values, data=keys, op0=nl.multiply, operand0=sign, engine=nisa.engine.vector)

    def _place_worst(self, places: Tile, found: Tile, stretches: Tile, taken: dict[str, Any]) -> None:
        """Mend the places of the *late* results, which are those with the worst value.

        A search cannot tell a real -inf from a key that was struck out, so it may have placed them wrongly. If there
        are m late results, they belong to the first m elements that have the worst value, and all of those lie among
        the stretch's first k. A running tally of such elements, started from -m, gives each a number of its own, and
        result j is the first place where the tally is 1 - k + j. With k = 4 and m = 2:

            stretch   -inf  7     -inf  5     -inf
            tally     -1    -1    0     0
            result    0     1     2     3
            wanted                -1    0           so results 2 and 3 lie at places 0 and 2
        """
        k = self.job.k
        count, total, slots = places.shape
        is_worst = for_stretches(taken["is_worst"], stretches, k)
        is_late = for_stretches(taken["is_late"], stretches, k)
        tallies = for_stretches(taken["tallies"], stretches, k)
        late_places = for_stretches(taken["late_places"], stretches, slots)
        starts = taken["late_counts"][0:count, 0:total]
        nisa.tensor_scalar(dst=is_late, data=found[:, :, 0:k], op0=nl.equal, operand0=float("-inf"))
        nisa.tensor_scalar(dst=is_worst, data=stretches[:, :, 0:k], op0=nl.equal, operand0=self.job.operator.identity)
        nisa.tensor_reduce(dst=starts, op=nl.add, data=is_late, axis=2, negate=True)
        for stretch in range(total):
            nisa.tensor_tensor_scan(
                dst=tallies[:, stretch, :],
                data0=is_worst[:, stretch, :],
                data1=taken["zeros"][0:count],
                initial=starts[:, stretch : stretch + 1],
                op0=nl.add,
                op1=nl.add,
            )
        ordinals = taken["ordinals"][0:count].expand_dim(1).broadcast(1, total)
        for first in range(EIGHT, slots, EIGHT):  # nothing had been struck out in the first round
            end = first + EIGHT
            locate(late_places[:, :, first:end], tallies[:, :, 0 : min(end, k)], ordinals[:, :, first:end])
        nisa.tensor_copy_predicated(
            dst=places[:, :, EIGHT:k], src=late_places[:, :, EIGHT:k], predicate=is_late[:, :, EIGHT:k]
        )
