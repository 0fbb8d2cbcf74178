"""Searches whose keys are whole numbers made from 16 bits of each value. ``rows`` says what a search is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ...prices import Kind, Term
from ..core.copies import copy, fill
from ..core.groups import Groups
from ..core.operators import Operator
from ..core.prices import chip, hold_ns, vector_ns, wait_ns
from ..core.scratch import Scratch
from ..core.tiles import Tile, round_up
from .eights import EIGHT, largest_ns, prepare_largest
from .job import VECTOR, Selection, elementwise_ns
from .rows import Find, take_groups, take_ramp

_HALF_WORD = 1 << 16


@dataclass(frozen=True)
class PackedKeys:
    """For up to 16 bits. A key holds a value with its place, so no two keys tie, and no place has to be looked for.

        an integer   256 * value + 127 - 2 * place
        a float      512 * value + 255 - 4 * place - 2 * sign

    There a float's value is the integer in its low 15 bits, with its sign. For a minimum, the value is negated. Keys
    stay below 2**24, and what is added to the value is too small to change it after rounding.
    """

    job: Selection

    @property
    def width(self) -> int:
        return max(self.job.groups.width, EIGHT)

    def cost(self, count: int) -> float:
        whole, part = (3, 5) if self.job.is_float else (1, 3)
        coding = whole * vector_ns(count * self.width) + part * vector_ns(count * self.job.k / 2) + part * wait_ns()
        return largest_ns(count, self.width, self.job.k, False) + coding

    def prepare(self, count: int, scratch: Scratch) -> Find:
        job, k, width = self.job, self.job.k, self.width
        step = 4 if job.is_float else 2
        scale, first = float(LANES * step) * job.direction, LANES * step // 2 - 1
        offsets = take_ramp(width, -step, first - 1 if job.is_float else first, nl.float32, scratch)
        largest = prepare_largest(count, width, k, scratch)
        sizes = (width, nl.float32), (round_up(k, EIGHT), nl.float32), (k, nl.int32), (k, nl.int32)
        room = [take_groups(count, length, dtype, scratch) for length, dtype in sizes]
        spare = take_groups(count, width, nl.int16, scratch) if job.is_float else None

        def find(values: Tile, groups: Tile) -> Tile:
            keys, found, low, places = (each(groups) for each in room)
            if spare:
                _float_keys(keys, groups.view(nl.int16), offsets(groups), scale, spare(groups))
            else:
                nisa.scalar_tensor_tensor(keys, groups, nl.multiply, scale, nl.add, offsets(groups))
            largest(found, None, keys)
            best = found[:, :, 0:k]
            # In two's complement, the low bits of this are what was taken off for the place and the sign.
            nisa.tensor_scalar(low, best, nl.subtract, float(first), reverse0=True, engine=VECTOR)
            if spare:
                magnitudes = spare(groups)[:, :, 0:k]
                nisa.tensor_scalar(magnitudes, best, nl.abs, None, op1=nl.multiply, operand1=1 / abs(scale))
            else:
                nisa.tensor_scalar(values, best, nl.multiply, 1 / scale, engine=VECTOR)
            nisa.tensor_scalar(places, low, nl.right_shift, step // 2, op1=nl.bitwise_and, operand1=LANES - 1)
            if spare:
                nisa.tensor_scalar(low, low, nl.bitwise_and, 2)
                nisa.scalar_tensor_tensor(values.view(nl.uint16), low, nl.multiply, 2**14, nl.add, magnitudes)
            return places

        return find


def _float_keys(keys: Tile, bits: Tile, offsets: Tile, scale: float, magnitudes: Tile) -> None:
    """``offsets + (scale * magnitude + 1)``, or the difference for a negative float."""
    nisa.tensor_scalar(keys, bits, nl.less, 0.0, op1=nl.subtract, operand1=0.5, reverse1=True)  # 0.5 or -0.5
    nisa.tensor_scalar(magnitudes, bits, nl.bitwise_and, 0x7FFF)
    nisa.scalar_tensor_tensor(keys, magnitudes, nl.add, 1 / scale, nl.multiply, keys)
    nisa.scalar_tensor_tensor(keys, keys, nl.multiply, 2 * scale, nl.add, offsets)


@dataclass(frozen=True)
class TwoHalves:
    """For 32-bit integers, of which float32 holds only 24 bits.

    A first search finds the k largest high halves, which are those of the results. Each element then gets a *rank*,
    which keeps the order of the high halves that matter, and needs only 8 bits. So a second search can take
    ``low half - 65536 * rank`` as its key, and finds the results' low halves and places.
    """

    job: Selection
    by_sorting: bool

    @property
    def width(self) -> int:
        return max(self.job.groups.width, EIGHT)

    def cost(self, count: int) -> float:
        k, width = self.job.k, self.width
        total = largest_ns(count, width, k, True) + 2 * vector_ns(count * width) + 3 * vector_ns(count * k)
        if self.by_sorting:
            total += 2 * largest_ns(count, width, width, False) + count * hold_ns(Kind.SCAN, width)
            return total + 4 * elementwise_ns(count * width, nl.float32) + 4 * vector_ns(count * width) + 6 * wait_ns()
        each = hold_ns(Kind.SCALAR_TENSOR_TENSOR, width) + chip().prices[Term.VECTOR_LANE_OPERAND]
        counting = max(count * each, each + wait_ns())
        return total + largest_ns(count, width, k, False) + vector_ns(count * width) + (k - 1) * counting

    def prepare(self, count: int, scratch: Scratch) -> Find:
        job, k, width, slots = self.job, self.job.k, self.width, round_up(self.job.k, EIGHT)
        # With these bits flipped, the best value is the largest uint32.
        flip = (-(2**31) if job.dtype == nl.int32 else 0) ^ (-1 if job.direction < 0 else 0)
        rank = (self._prepare_sorting if self.by_sorting else self._prepare_counting)(count, scratch)
        largest = prepare_largest(count, width, k, scratch)
        sizes = (width, nl.int32), (width, nl.float32), (slots, nl.float32), (slots, nl.uint32), (k, nl.int32)
        room = [take_groups(count, length, dtype, scratch) for length, dtype in sizes]

        def find(values: Tile, groups: Tile) -> Tile:
            highs, keys, found, places, tops = (each(groups) for each in room)
            lows, words = groups.view(nl.int32), values.view(nl.int32)
            nisa.tensor_scalar(highs, lows, nl.bitwise_xor, flip, op1=nl.right_shift, operand1=16)
            nisa.tensor_scalar(lows, lows, nl.bitwise_xor, flip, op1=nl.bitwise_and, operand1=_HALF_WORD - 1)
            rank(keys, tops, highs)
            nisa.tensor_scalar(tops, tops, nl.left_shift, 16, op1=nl.bitwise_xor, operand1=flip)
            nisa.scalar_tensor_tensor(keys, keys, nl.multiply, -_HALF_WORD, nl.add, lows)
            largest(found, places, keys)
            copy(words, found[:, :, 0:k])  # in two's complement, a key has the right low half
            nisa.scalar_tensor_tensor(words, words, nl.bitwise_and, _HALF_WORD - 1, nl.bitwise_xor, tops)
            return places[:, :, 0:k]

        return find

    def _prepare_counting(self, count: int, scratch: Scratch) -> Callable[[Tile, Tile, Tile], None]:
        """An element's rank is how many of the k largest high halves beat its own."""
        k, largest = self.job.k, prepare_largest(count, self.width, self.job.k, scratch)
        room = take_groups(count, round_up(k, EIGHT), nl.float32, scratch)

        def rank(ranks: Tile, tops: Tile, highs: Tile) -> None:
            found = room(highs)
            largest(found, None, highs)
            nisa.tensor_tensor(ranks, highs, found[:, :, 0:1].broadcast(2, self.width), nl.less, engine=VECTOR)
            copy(tops, found[:, :, 0:k])
            for place in range(1, k):
                for group in range(highs.shape[1]):
                    counts, rival = ranks[:, group, :], found[:, group, place : place + 1]
                    nisa.scalar_tensor_tensor(counts, highs[:, group, :], nl.less, rival, nl.add, counts)

        return rank

    def _prepare_sorting(self, count: int, scratch: Scratch) -> Callable[[Tile, Tile, Tile], None]:
        """Sort all high halves, count how often they change, and sort those counts back to where they came from."""
        width = self.width
        high_job = replace(self.job, groups=Groups(width, width), k=width, operator=Operator.of("maximum", nl.uint16))
        sort, largest = PackedKeys(high_job).prepare(count, scratch), prepare_largest(count, width, width, scratch)
        offsets, zeros = take_ramp(width, LANES, 0, nl.float32, scratch), take_ramp(width, 0, 0, nl.float32, scratch)
        room = [take_groups(count, length, nl.float32, scratch) for length in (width, round_up(width, EIGHT))]

        def rank(ranks: Tile, tops: Tile, highs: Tile) -> None:
            changes, found = (each(highs) for each in room)
            places = sort(highs, highs)
            copy(tops, highs[:, :, 0 : self.job.k])
            fill(changes[:, :, 0:1], 0)
            nisa.tensor_tensor(changes[:, :, 1:], highs[:, :, 1:], highs[:, :, :-1], nl.not_equal, engine=VECTOR)
            for group in range(highs.shape[1]):
                nisa.tensor_tensor_scan(
                    ranks[:, group, :], changes[:, group, :], zeros(highs)[:, 0, :], 0.0, nl.add, nl.add
                )
            nisa.scalar_tensor_tensor(ranks, places, nl.multiply, -LANES, nl.add, ranks)
            largest(found, None, ranks)
            nisa.tensor_tensor(ranks, found[:, :, 0:width], offsets(highs), nl.add, engine=VECTOR)

        return rank
