"""Searching by the Vector Engine's instructions for the eight largest elements. ``rows`` says what a search is.

To those instructions the two zeros are equal, so the sign of a zero is looked up afterwards: among *marks* that list
the places of +0.0, the place of a -0.0 is not found. Seen as an integer, +0.0 is the only float that is zero.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...prices import Kind
from ..core.prices import copy_ns, hold_ns, vector_ns, wait_ns
from ..core.scratch import Scratch
from ..core.tiles import Tile, ceil_div, round_up, spans
from .job import VECTOR, Selection, sign_zeros, signed_like, with_negative_zeros
from .rows import Find, take_groups, take_ramp

EIGHT = 8
_BEYOND = 256  # any place, and any count of places
Largest = Callable[[Tile, Tile | None, Tile], None]  # (found, places, keys)


def locate(places: Tile, keys: Tile, wanted: Tile) -> None:
    """Equal keys get their places in ascending order. What is not there gets all ones."""
    for eight in spans(wanted.shape[2], EIGHT):
        for group in range(keys.shape[1]):
            nisa.nc_find_index8(dst=places[:, group, eight], data=keys[:, group, :], vals=wanted[:, group, eight])


def prepare_largest(count: int, width: int, k: int, scratch: Scratch) -> Largest:
    """A function that finds the k largest keys of each group, and their places if it is given a tile for those.

    Each round finds eight keys, and strikes them out with -inf. It writes to another tile, which keeps the keys as they
    were, and spares the next round a wait.
    """
    spares = [take_groups(count, width, nl.float32, scratch) for _ in range(min(2, (k - 1) // EIGHT))]

    def largest(found: Tile, places: Tile | None, keys: Tile) -> None:
        for turn, eight in enumerate(spans(round_up(k, EIGHT), EIGHT)):
            pairs = [(keys[:, group, :], found[:, group, eight]) for group in range(keys.shape[1])]
            for row, best in pairs:
                nisa.max8(dst=best, src=row)
            rest = spares[turn % 2](keys) if eight.stop < k else keys
            for group, (row, best) in enumerate(pairs if eight.stop < k else ()):
                nisa.nc_match_replace8(dst=rest[:, group, :], data=row, vals=best, imm=-math.inf)
            if places is not None:
                locate(places[:, :, eight], keys, found[:, :, eight])
            keys = rest

    return largest


def search_ns(count: int, width: int) -> float:
    """One instruction on each group."""
    return count * hold_ns(Kind.SEARCH, width)


def largest_ns(count: int, width: int, k: int, with_places: bool) -> float:
    rounds = ceil_div(k, EIGHT)
    stall = max(0, wait_ns() - search_ns(count - 1, width))  # the other groups' instructions fill a wait
    return ((2 + with_places) * rounds - 1) * search_ns(count, width) + rounds * (2 - with_places) * stall


def _prepare_keys(count: int, width: int, negates: bool, scratch: Scratch) -> Callable[[Tile], Tile]:
    room = take_groups(count, width, nl.float32, scratch) if negates else None

    def keys(groups: Tile) -> Tile:
        if room is None:
            return groups
        nisa.tensor_scalar(dst=room(groups), data=groups, op0=nl.multiply, operand0=-1.0, engine=VECTOR)
        return room(groups)

    return keys


@dataclass(frozen=True)
class OneRound:
    """For a k of up to 8, and values that float32 holds. Only the first eight places of +0.0 can matter."""

    job: Selection

    @property
    def _negates(self) -> bool:
        return self.job.k > 1 and self.job.direction < 0

    @property
    def width(self) -> int:
        return max(self.job.groups.width, EIGHT)

    def cost(self, count: int) -> float:
        searching, results = search_ns(count, self.width), vector_ns(count * self.job.k)
        total = (searching if self.job.k > 1 else vector_ns(count * self.width)) + searching + results + wait_ns()
        total += copy_ns(count * self.width, nl.float32) + wait_ns() if self._negates else 0
        if self.job.is_float:
            total += searching + (search_ns(count, EIGHT) if self.job.k > 1 else results) + results
            total += wait_ns() if count == 1 else 0
        return total

    def prepare(self, count: int, scratch: Scratch) -> Find:
        job, k = self.job, self.job.k
        keys_of = _prepare_keys(count, self.width, self._negates, scratch)
        largest = prepare_largest(count, self.width, k, scratch)
        room = [take_groups(count, EIGHT, dtype, scratch) for dtype in (nl.float32, nl.uint32, nl.uint32, nl.uint32)]
        zeros = take_ramp(EIGHT, 0, 0, nl.float32, scratch) if job.is_float else None

        def find(values: Tile, groups: Tile) -> Tile:
            found, places, marks, hits = (each(groups) for each in room)
            keys, best = keys_of(groups), found[:, :, 0:k] if zeros or k > 1 else values
            if k == 1:
                nisa.tensor_reduce(dst=best, op=job.operator.op, data=keys, axis=2)
            else:
                largest(found, None, keys)
            if zeros:
                locate(marks, groups.view(signed_like(job.dtype)), zeros(groups))
            locate(places, keys, found if k > 1 else best.broadcast(2, EIGHT))
            if zeros:
                with_negative_zeros(values, best, self._negates)
                if k == 1:  # a -0.0 wins if it comes before the first +0.0
                    nisa.tensor_tensor(best, places[:, :, 0:1], marks[:, :, 0:1], nl.subtract, engine=VECTOR)
                else:
                    locate(hits, marks, places)
                sign_zeros(values, values, best if k == 1 else hits.view(nl.int32)[:, :, 0:k])
            elif k > 1:
                nisa.tensor_scalar(values, best, nl.multiply, job.direction, engine=VECTOR)
            return places[:, :, 0:k]

        return find


@dataclass(frozen=True)
class ManyRounds:
    """For float32. The marks are a whole row, and also serve to mend the places of the *late* results.

    Those are the results with the worst value. Their places may be wrong, since a search cannot tell a real -inf from a
    key that was struck out. If m results are late, they belong to the first m elements with the worst value, which all
    lie among the group's first k. A running count of such elements, started from -m, is their mark, and result j looks
    for 1 - k + j. With k = 4 and m = 2:

        group    -inf     7        -inf     0.0      -inf
        marks    -1       large    0        256 + 3  large
        results  7        0.0      -inf     -inf
        wanted   256 + 1  256 + 3  -1       0                  so the last two lie at places 0 and 2
    """

    job: Selection

    @property
    def width(self) -> int:
        return self.job.groups.width

    def cost(self, count: int) -> float:
        k, width = self.job.k, self.width
        total = largest_ns(count, width, k, True) + ceil_div(k, EIGHT) * search_ns(count, width)
        total += (2 if self.job.direction < 0 else 1) * vector_ns(count * width) + count * hold_ns(Kind.SCAN, k)
        return total + 9 * vector_ns(count * k) + 3 * wait_ns()

    def prepare(self, count: int, scratch: Scratch) -> Find:
        k, width, slots, negates = self.job.k, self.width, round_up(self.job.k, EIGHT), self.job.direction < 0
        keys_of, largest = _prepare_keys(count, width, negates, scratch), prepare_largest(count, width, k, scratch)
        numbers, zeros = take_ramp(width, 1, _BEYOND, nl.float32, scratch), take_ramp(k, 0, 0, nl.float32, scratch)
        ordinals = take_ramp(k, 1, 1 - k + 3 * _BEYOND, nl.float32, scratch)
        floats = [take_groups(count, length, nl.float32, scratch) for length in (slots, width, k, 1)]
        indices = [take_groups(count, slots, nl.uint32, scratch) for _ in range(2)]
        flags = [take_groups(count, k, nl.uint8, scratch) for _ in range(2)]

        def find(values: Tile, groups: Tile) -> Tile:
            found, marks, counts, starts, places, hits, is_worst, is_late = (
                each(groups) for each in floats + indices + flags
            )
            best = found[:, :, 0:k]
            largest(found, places, keys_of(groups))
            nisa.tensor_scalar(is_late, best, nl.equal, -math.inf)
            nisa.tensor_scalar(is_worst, groups[:, :, 0:k], nl.equal, self.job.operator.identity)
            with_negative_zeros(values, best, negates)
            nisa.tensor_reduce(dst=starts, op=nl.add, data=is_late, axis=2, negate=True)
            nisa.scalar_tensor_tensor(marks, groups.view(nl.uint32), nl.multiply, _BEYOND, nl.add, numbers(groups))
            # What each result looks for replaces it: the lower of its ordinal, if it is late, and 256 plus its place.
            nisa.scalar_tensor_tensor(best, is_late, nl.multiply, -3.0 * _BEYOND, nl.add, ordinals(groups))
            for group in range(groups.shape[1]):
                tile, start = is_worst[:, group, :], starts[:, group, :]
                nisa.tensor_tensor_scan(counts[:, group, :], tile, zeros(groups)[:, 0, :], start, nl.add, nl.add)
            nisa.scalar_tensor_tensor(best, places[:, :, 0:k], nl.add, _BEYOND, nl.minimum, best)
            nisa.tensor_copy_predicated(dst=marks[:, :, 0:k], src=counts, predicate=is_worst)
            locate(hits, marks, found)
            nisa.tensor_copy_predicated(dst=places[:, :, 0:k], src=hits[:, :, 0:k], predicate=is_late)
            sign_zeros(values, values, hits.view(nl.int32)[:, :, 0:k])
            return places[:, :, 0:k]

        return find
