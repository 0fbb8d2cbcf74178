"""Sums, running sums and broadcasts on the Tensor Engine, as a product with a matrix of ones and zeros."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import nki.isa as nisa
import nki.language as nl

from ...prices import Form, Kind
from .copies import evict, fill
from .dtypes import HALF_FLOATS, tensor_engine_dtype
from .groups import Groups
from .operators import Operator
from .prices import hold_ns
from .routes import USUAL_LIMITS, Limits, Route, Run
from .scratch import Scratch
from .staging import Input, Need, Output
from .tensor_transposes import lands_in
from .tiles import Lanes, Tile, spans

BANK_COLUMNS = 512  # of float32 in a bank of PSUM
# A piece fills a bank. There are two of everything, so that one piece is multiplied while the last one leaves.
MATMUL_LIMITS = Limits(widest=BANK_COLUMNS, turns=2)
Multiply = Callable[[Tile, Sequence[tuple[Tile, Tile]]], None]


def matmul_ns(count: int, dtype: str) -> float:
    return hold_ns(Kind.MATMUL, count, *([] if dtype in HALF_FLOATS else [Form.FLOAT32_ONEZERO]), engine="tensor")


def prepare_multiply(scratch: Scratch, vector_is_free: bool) -> Multiply:
    """A function ``(dst, terms)`` that sums ``matrix.T @ values`` over the terms. A matrix holds ones and zeros.

    Each turn has its bank. If the Vector Engine is free, it empties one of the two.
    """
    psum = scratch.banks(nl.float32)[scratch.turn]
    engine = nisa.engine.vector if vector_is_free and scratch.turn == 1 else nisa.engine.unknown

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
    """The same for 32-bit integers, exactly, within the usual limits.

    Their 16-bit halves are summed apart, since 128 of those stay below float32's 2**24.
    """

    band: Band
    dtype: str

    def needs(self) -> Sequence[Need]:
        initial = Input(on_lane_zero=True, dtype=self.dtype, lanes=(0,) * self.band.groups.lanes)
        return Output(packed=True, dtype=self.dtype), Input(packed=True, dtype=self.dtype), initial

    def cost(self, count: int) -> float:
        return 2 * matmul_ns(count, nl.float32)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        matrix, banks = self.band.take_matrix(nl.float32, scratch), scratch.banks(nl.float32)
        parts, vector = spans(count, BANK_COLUMNS // 2), nisa.engine.vector
        size = parts[0].stop
        add = Operator.of("add", self.dtype).prepare(size, scratch)
        words = scratch.take(2 * size, nl.uint32)
        floats, sums = ([scratch.take(2 * size, dtype) for _ in parts[0:3]] for dtype in (nl.float32, nl.uint32))

        def multiply(index: int, src: Tile, results: int) -> None:
            lanes, size = src.shape
            both, high, low = floats[index % 3][0:lanes, 0 : 2 * size], slice(0, size), slice(size, 2 * size)
            for half, op, operand in (high, nl.right_shift, 16), (low, nl.bitwise_and, 0xFFFF):
                nisa.tensor_scalar(dst=words[0:lanes, half], data=src, op0=op, operand0=operand, engine=vector)
            evict(both, words[0:lanes, 0 : 2 * size])
            nisa.nc_matmul(
                dst=banks[index % 2][0:results, 0 : 2 * size],
                stationary=matrix[:, 0:results],
                moving=both,
                is_stationary_onezero=True,
                accumulate=False,
            )

        def join(dst: Tile, both: Tile, initial: Tile | None) -> None:
            high, low = both[:, 0 : dst.shape[1]], both[:, dst.shape[1] : 2 * dst.shape[1]].view(self.dtype)
            nisa.tensor_scalar(dst=high, data=high, op0=nl.left_shift, operand0=16, engine=vector)
            if initial is not None:
                add(low, low, initial)
            add(dst, high.view(self.dtype), low)

        def run(dst: Tile, src: Tile, initial: Tile | None) -> None:
            lanes = dst.shape[0]
            for step in range(len(parts) + 2):  # three parts are under way at once, so that no engine waits
                if step < len(parts):
                    multiply(step, src[:, parts[step]].view(nl.uint32), lanes)
                if 0 <= (index := step - 1) < len(parts):
                    both = slice(0, 2 * (parts[index].stop - parts[index].start))
                    evict(sums[index % 3][0:lanes, both], banks[index % 2][0:lanes, both])
                if (index := step - 2) >= 0:
                    join(
                        dst[:, parts[index]],
                        sums[index % 3][0:lanes],
                        None if initial is None else initial[:, parts[index]],
                    )

        return run


def sum_by_matmul(
    band: Band, src_dtype: str, operator: Operator, has_initial: bool = False, vector_is_free: bool = True
) -> tuple[Route, Limits]:
    if operator.is_float_sum:
        return BandMatmul(band, tensor_engine_dtype(src_dtype), has_initial, None, vector_is_free), MATMUL_LIMITS
    return IntegerBandMatmul(band, operator.dtype), USUAL_LIMITS
