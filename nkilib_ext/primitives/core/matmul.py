"""Sums, running sums and broadcasts on the Tensor Engine, as a product with a matrix of ones and zeros."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import nki.isa as nisa
import nki.language as nl

from ...prices import Form, Kind
from .copies import copy, evict, fill
from .dtypes import HALF_FLOATS
from .groups import Groups
from .operators import Operator
from .prices import hold_ns
from .routes import Limits, Run
from .scratch import Scratch
from .staging import Input, Need, Output
from .tensor_transposes import lands_in
from .tiles import Lanes, Tile

BANK_COLUMNS = 512  # of float32 in a bank of PSUM
# A piece fills a bank. There are two of everything, so that one piece is multiplied while the last one leaves.
MATMUL_LIMITS = Limits(widest=BANK_COLUMNS, turns=2)
Multiply = Callable[[Tile, Sequence[tuple[Tile, Tile]]], None]


def matmul_ns(count: int, dtype: str) -> float:
    return hold_ns(Kind.MATMUL, count, *([] if dtype in HALF_FLOATS else [Form.FLOAT32_ONEZERO]), engine="tensor")


def prepare_multiply(scratch: Scratch, vector_is_free: bool, bank: int | None = None) -> Multiply:
    """A function ``(dst, terms)`` that sums ``matrix.T @ values`` over the terms. A matrix holds ones and zeros.

    It uses the bank of this turn, unless one is named. If the Vector Engine is free, it empties one of the two.
    """
    bank = scratch.turn if bank is None else bank
    psum = scratch.banks(nl.float32)[bank]
    engine = nisa.engine.vector if vector_is_free and bank == 1 else nisa.engine.unknown

    def multiply(dst: Tile, terms: Sequence[tuple[Tile, Tile]]) -> None:
        is_direct = len(dst.shape) == 2 and lands_in(dst, nl.float32)
        sums = dst if is_direct else psum[0 : dst.shape[0], 0 : terms[0][1].shape[1]]
        for index, (matrix, values) in enumerate(terms):
            stationary = matrix[:, 0 : dst.shape[0]]
            nisa.nc_matmul(
                dst=sums, stationary=stationary, moving=values, is_stationary_onezero=True, accumulate=index > 0
            )
        if not is_direct:
            evict(dst, sums, engine)

    return multiply


class Bound(NamedTuple):
    """For result j of a group: the group's lane ``step * j + offset``."""

    step: int
    offset: int


@dataclass(frozen=True)
class Band:
    """Each group has ``results``, and each of those sums the group's lanes from ``first`` to ``last``."""

    groups: Groups
    results: int
    first: Bound
    last: Bound

    @staticmethod
    def fixed(groups: Groups, results: int, first: int, last: int) -> "Band":
        return Band(groups, results, Bound(0, first), Bound(0, last))

    @staticmethod
    def running(groups: Groups, inclusive: bool, reverse: bool) -> "Band":
        """Each lane gets the sum of its group's lanes up to it or, in reverse, from it on."""
        gap = 0 if inclusive else 1
        if reverse:
            return Band(groups, groups.width, Bound(1, gap), Bound(0, groups.width - 1))
        return Band(groups, groups.width, Bound(0, 0), Bound(1, -gap))

    def take_matrix(self, dtype: str, scratch: Scratch) -> Tile:
        """A short last group is built at full width."""
        return scratch.constant(_write_band, self.groups.count * self.results, dtype, self.groups.lanes, self)


def _write_band(matrix: Tile, band: Band) -> None:
    groups = band.groups
    fill(matrix, 1)
    for bound, side, whole in ((band.first, 1, Bound(0, 0)), (band.last, -1, Bound(0, groups.width - 1))):
        if groups.count > 1 or bound != whole:  # zero the entries where side * (lane - bound) is negative
            nisa.affine_select(
                dst=matrix,
                pattern=[[-side * groups.width, groups.count], [-side * bound.step, band.results]],
                channel_multiplier=side,
                on_true_tile=matrix,
                on_false_value=0.0,
                cmp_op=nl.greater_equal,
                offset=-side * bound.offset,
            )


@dataclass(frozen=True)
class BandMatmul:
    """``dst = band.T @ src + initial`` for floats, within ``MATMUL_LIMITS``. ``initial`` may be ``None``."""

    band: Band
    dtype: str  # to multiply in
    has_initial: bool = False
    lanes: Lanes | None = None  # of src that the band sees; by default all
    vector_is_free: bool = True

    def needs(self) -> Sequence[Need]:
        src = Input(on_lane_zero=True, dtype=self.dtype, lanes=self.lanes)
        return Output(), src, Input(on_lane_zero=True, dtype=nl.float32, lanes=(0,))

    def cost(self, count: int) -> float:
        return matmul_ns(count, self.dtype)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        matrix = self.band.take_matrix(self.dtype, scratch)
        results = self.band.groups.count * self.band.results
        ones = scratch.constant(fill, results, nl.float32, 1, 1) if self.has_initial else None
        multiply = prepare_multiply(scratch, self.vector_is_free)

        def run(dst: Tile, src: Tile, initial: Tile) -> None:
            multiply(dst, [(matrix, src)] if ones is None else [(matrix, src), (ones, initial)])

        return run


@dataclass(frozen=True)
class IntegerBandMatmul:
    """The same for 32-bit integers, exactly. Their halves are summed apart: 128 of those stay below float32's 2**24."""

    band: Band
    dtype: str

    def needs(self) -> Sequence[Need]:
        initial = Input(on_lane_zero=True, dtype=self.dtype, lanes=(0,) * self.band.groups.lanes)
        return Output(packed=True, dtype=self.dtype), Input(packed=True, dtype=self.dtype), initial

    def cost(self, count: int) -> float:
        return 2 * matmul_ns(count, nl.float32)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        matrix = self.band.take_matrix(nl.float32, scratch)
        add = Operator.of("add", self.dtype).prepare(count, scratch)
        halves = [
            (scratch.take(count, nl.uint32), scratch.take(count, nl.float32), prepare_multiply(scratch, False, bank))
            for bank in range(2)
        ]

        def run(dst: Tile, src: Tile, initial: Tile | None) -> None:
            lanes, vector = src.shape[0], nisa.engine.vector
            for (words, floats, multiply), op, operand in zip(
                halves, (nl.right_shift, nl.bitwise_and), (16, 0xFFFF), strict=True
            ):
                nisa.tensor_scalar(
                    dst=words[0:lanes], data=src.view(nl.uint32), op0=op, operand0=operand, engine=vector
                )
                copy(floats[0:lanes], words[0:lanes])
                multiply(words[0 : dst.shape[0]], [(matrix, floats[0:lanes])])
            high, low = (words[0 : dst.shape[0]] for words, _, _ in halves)
            nisa.tensor_scalar(dst=high, data=high, op0=nl.left_shift, operand0=16, engine=vector)
            high, low = high.view(self.dtype), low.view(self.dtype)
            if initial is not None:
                add(low, low, initial)
            add(dst, high, low)

        return run
