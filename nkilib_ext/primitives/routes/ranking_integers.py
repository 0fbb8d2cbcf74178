"""The search along rows for the k best integers of each segment. ``eights`` has the terms."""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.dtypes import SIGNED, WORD_INTEGERS
from ..core.prices import WAIT, vector_ns
from ..core.rows import as_rows
from ..core.scratch import Scratch
from ..core.types import Tile, ceil_div, round_up
from .choices import Choice
from .eights import (
    EIGHT,
    find_eights,
    for_segments,
    look_up,
    look_up_ns,
    padded_keys,
    strike_out,
)

_PLACES = 256.0  # a padded row is shorter than this, and 16 bits times this still fit the 24 of a float32


@dataclass
class RankIntegers(nl.NKIObject):
    """A float32 key holds 16 bits of an integer together with its place, so no keys tie and none is looked for.

    32-bit integers are sorted by their low halves, and then ranked by their high halves. Nothing compares all 32 bits.
    """

    job: Choice

    def only_reads_rows(self) -> bool:
        return False

    def _pass_ns(self, blocks: int, k: int) -> float:
        groups = self.job.groups
        segments = blocks * groups.count
        step_ns = segments * vector_ns(max(groups.width, EIGHT)) + (WAIT if segments == 1 else 0.0)
        rounds = (2 * ceil_div(k, EIGHT) - 1) * step_ns
        coding = vector_ns(blocks * self.job.row_length()) + 2 * vector_ns(segments * k) + 3 * WAIT
        return rounds + coding + look_up_ns(blocks, groups.count * k)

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
            "numbers": scratch.take(blocks * job.results(), nl.uint32),
        }
        if job.operator.dtype in WORD_INTEGERS:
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
            self._rank(numbers, rows, taken)
            look_up(values, rows, numbers, blocks)
            return
        order = taken["order"][0:count, 0:total]
        ordered = taken["ordered"][0:count, 0:total]
        numbers = taken["numbers"][0:count, 0 : lanes.shape[1]]
        self._rank(order, rows.view(nl.uint16)[:, 0 : 2 * total : 2], taken)
        look_up(ordered, rows, order, blocks)
        halves = ordered.view(nl.int16 if rows.dtype in SIGNED else nl.uint16)
        self._rank(numbers, halves[:, 1 : 2 * total : 2], taken)
        look_up(values, ordered, numbers, blocks)
        look_up(lanes.view(nl.uint32), order, numbers, blocks)

    def _rank(self, numbers: Tile, digits: Tile, taken: dict[str, Any]) -> None:
        """Fill ``numbers`` with the places of each segment's best integers of up to 16 bits."""
        job = self.job
        width = job.groups.width
        segments = as_rows(digits, width)
        count, total, _ = segments.shape
        k = numbers.shape[1] // total
        blocks = total // job.groups.count
        keys = padded_keys(taken["keys"], segments)
        found = for_segments(taken["found"], segments, round_up(k, EIGHT))
        for block in range(blocks):
            first = block * job.groups.count
            nisa.scalar_tensor_tensor(
                dst=keys[:, first : first + job.groups.count, 0:width],
                data=segments[:, first : first + job.groups.count, :],
                op0=nl.multiply,
                operand0=-_PLACES if job.wants_smallest() else _PLACES,
                op1=nl.subtract,
                operand1=as_rows(taken["positions"][0:count], width),
            )
        for first in range(0, k, EIGHT):
            find_eights(found[:, :, first : first + EIGHT], keys)
            if first + EIGHT < k:
                strike_out(keys, keys, found[:, :, first : first + EIGHT])
        # A negated key is a multiple of 256 plus the place, so in two's complement the place is its low byte.
        negated = as_rows(numbers.view(nl.int32), k)
        nisa.tensor_scalar(
            dst=negated, data=found[:, :, 0:k], op0=nl.multiply, operand0=-1.0, engine=nisa.engine.vector
        )
        nisa.tensor_scalar(dst=numbers, data=numbers, op0=nl.bitwise_and, operand0=int(_PLACES) - 1)
