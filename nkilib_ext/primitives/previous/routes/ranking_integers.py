"""The searches along rows for the k best integers of each stretch. ``eights`` has the terms."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy
from ..core.dtypes import SIGNED, WORD_INTEGERS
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

_PLACES = 256.0  # a padded row is shorter than this, and 16 bits times this still fit the 24 of a float32
_HALF_WORD = 65536.0  # the values that 16 bits can hold


def _low_halves(words: Tile) -> Tile:
    return words.view(nl.uint16)[:, 0 : 2 * words.shape[1] : 2]


def _high_halves(words: Tile) -> Tile:
    return words.view(nl.int16 if words.dtype in SIGNED else nl.uint16)[:, 1 : 2 * words.shape[1] : 2]


def _find_largest(found: Tile, keys: Tile, k: int) -> None:
    """The k largest keys of each stretch, in order. The keys are spoilt."""
    for first in range(0, k, EIGHT):
        find_eights(found[:, :, first : first + EIGHT], keys)
        if first + EIGHT < k:
            strike_out(keys, keys, found[:, :, first : first + EIGHT])


def _step_ns(job: Choice, stretches: int) -> float:
    """One instruction on each stretch."""
    return stretches * vector_ns(max(job.groups.width, EIGHT)) + (WAIT if stretches == 1 else 0.0)


@dataclass
class RankIntegers(nl.NKIObject):
    """A float32 key holds 16 bits of an integer together with its place, so no keys tie and none is looked for.

    32-bit integers come here only to be sorted: first by their low halves, and then, stably, by their high halves.
    """

    job: Choice

    def only_reads_rows(self) -> bool:
        return False

    def _pass_ns(self, blocks: int, k: int) -> float:
        groups = self.job.groups
        stretches = blocks * groups.count
        rounds = (2 * ceil_div(k, EIGHT) - 1) * _step_ns(self.job, stretches)
        coding = vector_ns(blocks * self.job.row_length()) + 2 * vector_ns(stretches * k) + 3 * WAIT
        if self.job.operator.dtype in WORD_INTEGERS:
            return rounds + coding + look_up_ns(blocks, groups.count * k)
        return rounds + coding + 2 * vector_ns(stretches * k)

    def cost(self, blocks: int) -> float:
        job = self.job
        first = self._pass_ns(blocks, job.groups.width) if job.operator.dtype in WORD_INTEGERS else 0.0
        return first + self._pass_ns(blocks, job.k)

    def take(self, blocks: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        slots = blocks * job.groups.count * round_up(job.groups.width, EIGHT)
        taken = {
            "positions": scratch.take(job.row_length(), nl.float32),
            "keys": scratch.take(slots, nl.float32),
            "found": scratch.take(slots, nl.float32),
        }
        if job.operator.dtype in WORD_INTEGERS:
            taken["numbers"] = scratch.take(blocks * job.results(), nl.uint32)
            taken["order"] = scratch.take(blocks * job.row_length(), nl.uint32)
            taken["ordered"] = scratch.take(blocks * job.row_length(), job.operator.dtype)
        return taken

    def prepare(self, taken: dict[str, Any]) -> None:
        nisa.iota(dst=taken["positions"], pattern=[[1, self.job.row_length()]])

    def run(self, values: Tile, lanes: Tile, rows: Tile, taken: dict[str, Any]) -> None:
        count, total = rows.shape
        blocks = total // self.job.row_length()
        if rows.dtype not in WORD_INTEGERS:
            numbers = lanes.view(nl.uint32)
            keys = self._rank(numbers, rows, taken)
            places = as_rows(numbers, self.job.k)
            nisa.tensor_tensor(dst=keys, data1=keys, data2=places, op=nl.add, engine=nisa.engine.vector)
            nisa.tensor_scalar(
                dst=as_rows(values, self.job.k),
                data=keys,
                op0=nl.multiply,
                operand0=1.0 / self._scale(),
                engine=nisa.engine.vector,
            )
            return
        order = taken["order"][0:count, 0:total]
        ordered = taken["ordered"][0:count, 0:total]
        numbers = taken["numbers"][0:count, 0 : lanes.shape[1]]
        self._rank(order, _low_halves(rows), taken)
        look_up(ordered, rows, order, blocks)
        self._rank(numbers, _high_halves(ordered), taken)
        look_up(values, ordered, numbers, blocks)
        look_up(lanes.view(nl.uint32), order, numbers, blocks)

    def _scale(self) -> float:
        """A key is the integer times this, less its place."""
        return -_PLACES if self.job.wants_smallest() else _PLACES

    def _rank(self, numbers: Tile, digits: Tile, taken: dict[str, Any]) -> Tile:
        """Fill ``numbers`` with the places of each stretch's best integers of up to 16 bits, and return their keys."""
        job = self.job
        width = job.groups.width
        stretches = as_rows(digits, width)
        count, total, _ = stretches.shape
        k = numbers.shape[1] // total
        blocks = total // job.groups.count
        keys = padded_keys(taken["keys"], stretches)
        found = for_stretches(taken["found"], stretches, round_up(k, EIGHT))
        for block in range(blocks):
            first = block * job.groups.count
            nisa.scalar_tensor_tensor(
                dst=keys[:, first : first + job.groups.count, 0:width],
                data=stretches[:, first : first + job.groups.count, :],
                op0=nl.multiply,
                operand0=self._scale(),
                op1=nl.subtract,
                operand1=as_rows(taken["positions"][0:count], width),
            )
        _find_largest(found, keys, k)
        # A negated key is a multiple of 256 plus the place, so in two's complement the place is its low byte.
        negated = as_rows(numbers.view(nl.int32), k)
        nisa.tensor_scalar(
            dst=negated, data=found[:, :, 0:k], op0=nl.multiply, operand0=-1.0, engine=nisa.engine.vector
        )
        nisa.tensor_scalar(dst=numbers, data=numbers, op0=nl.bitwise_and, operand0=int(_PLACES) - 1)
        return found[:, :, 0:k]


@dataclass
class BestWords(nl.NKIObject):
    """The k best 32-bit integers, by two searches in float32, which holds only 24 bits.

    The first search finds the k largest high halves, which are those of the results. Each element then counts how many
    of them beat its own. That count keeps the order of the high halves that matter, and needs only 8 bits. So the
    second search can take ``low half - 65536 * count`` as its key, and finds the results' low halves and places.
    """

    job: Choice

    def only_reads_rows(self) -> bool:
        return False

    def cost(self, blocks: int) -> float:
        job = self.job
        stretches = blocks * job.groups.count
        steps = 5 * ceil_div(job.k, EIGHT) - 2 + job.k
        whole_rows = 2 * vector_ns(blocks * job.row_length()) + 2 * copy_ns(stretches * job.k, nl.float32) + 4 * WAIT
        return steps * _step_ns(job, stretches) + whole_rows + numbering_ns(job, stretches)

    def take(self, blocks: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        stretches = blocks * job.groups.count
        slots = stretches * round_up(job.k, EIGHT)
        return {
            "starts": scratch.take(job.groups.count, nl.uint32),
            "keys": scratch.take(stretches * max(job.groups.width, EIGHT), nl.float32),
            "spare_keys": scratch.take(stretches * max(job.groups.width, EIGHT), nl.float32),
            "highs": scratch.take(slots, nl.float32),
            "found": scratch.take(slots, nl.float32),
            "places": scratch.take(slots, nl.uint32),
        }

    def prepare(self, taken: dict[str, Any]) -> None:
        write_starts(taken["starts"], self.job)

    def run(self, values: Tile, lanes: Tile, rows: Tile, taken: dict[str, Any]) -> None:
        k = self.job.k
        width = self.job.groups.width
        stretches = as_rows(rows, width)
        highs = for_stretches(taken["highs"], stretches, round_up(k, EIGHT))
        found = for_stretches(taken["found"], stretches, round_up(k, EIGHT))
        places = for_stretches(taken["places"], stretches, round_up(k, EIGHT))
        self._invert_for_smallest(rows)

        keys = padded_keys(taken["keys"], stretches)
        copy(keys[:, :, 0:width], as_rows(_high_halves(rows), width))
        _find_largest(highs, keys, k)
        self._make_keys(keys[:, :, 0:width], rows, highs)

        rest = for_stretches(taken["spare_keys"], stretches, keys.shape[2])
        for first in range(0, k, EIGHT):
            eights = found[:, :, first : first + EIGHT]
            find_eights(eights, keys)
            if first + EIGHT < k:  # into another tile, so that the next round need not wait
                strike_out(rest, keys, eights)
            locate(places[:, :, first : first + EIGHT], keys, eights)
            keys, rest = rest, keys
        number_from_row_start(lanes, places[:, :, 0:k], taken["starts"])

        # As an int32, a key has the right low half already.
        copy(as_rows(values.view(nl.int32), k), found[:, :, 0:k])
        copy(as_rows(_high_halves(values), k), highs[:, :, 0:k])
        self._invert_for_smallest(values)

    def _invert_for_smallest(self, words: Tile) -> None:
        """Inverting every bit reverses the order of signed and unsigned integers alike."""
        if self.job.wants_smallest():
            bits = words.view(nl.int32)
            nisa.tensor_scalar(dst=bits, data=bits, op0=nl.bitwise_xor, operand0=-1)

    def _make_keys(self, keys: Tile, rows: Tile, highs: Tile) -> None:
        """For the second search. ``highs`` has the results of the first."""
        width = self.job.groups.width
        own = as_rows(_high_halves(rows), width)
        nisa.tensor_tensor(dst=keys, data1=own, data2=highs[:, :, 0:1].broadcast(2, width), op=nl.less)
        for j in range(1, self.job.k):
            for stretch in range(keys.shape[1]):
                counts = keys[:, stretch, :]
                nisa.scalar_tensor_tensor(
                    dst=counts,
                    data=own[:, stretch, :],
                    op0=nl.less,
                    operand0=highs[:, stretch, j : j + 1],
                    op1=nl.add,
                    operand1=counts,
                )
        lows = as_rows(_low_halves(rows), width)
        nisa.scalar_tensor_tensor(dst=keys, data=keys, op0=nl.multiply, operand0=-_HALF_WORD, op1=nl.add, operand1=lows)
