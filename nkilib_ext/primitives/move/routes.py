"""The routes of fixed moves, besides the shuffles of ``core.in_place``. Their operands are dst and src."""

from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...prices import Term
from ..core.copies import copy, copying_engine, fill
from ..core.dtypes import size_of
from ..core.flags import Flags, choose_ns
from ..core.in_place import move_routes
from ..core.moves import fill_lanes, issue, move, move_ns, steps_ns
from ..core.planner import Steps, lane_offsets
from ..core.prices import chip, per_chip
from ..core.routes import Limits, Route, Run, run
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output
from ..core.tensor_transposes import TensorTransposes, for_transposing, latency_ns
from ..core.tiles import KEEP, MAX_COLUMNS, Alloc, Lanes, Tile
from .one_hot import ONE_HOT_BYTES, OneHotMatmul

MOVE_LIMITS = Limits(widest=MAX_COLUMNS, scratch_bytes=16384)
_BYTES_AT_FULL_RATE = 4096  # in each lane; AWS says that a DMA gains nothing from being longer


def move_lanes(
    dst: Tile, src: Tile, lanes: Lanes, alloc: Alloc | None, engine: nisa.engine, filling: "Filling | None" = None
) -> None:
    """``dst[i] = src[lanes[i]]``, even if dst lies on src. Then the lanes of ``filling`` get its number."""
    if engine == nisa.engine.unknown:
        engine = copying_engine(dst, src, engine)
    routes, limits = _routes(lanes, src.shape[0], src.dtype, engine)
    if filling is not None:
        run(
            [ThenFill(route, filling.steps, len(lanes), src.dtype) for route in routes],
            [dst, src, filling.value],
            alloc,
            limits,
        )
    elif lanes.count(KEEP) < len(lanes):
        run(routes, [dst, src], alloc, limits)


@per_chip
def _routes(lanes: Lanes, src_lanes: int, dtype: str, engine: nisa.engine) -> tuple[Sequence[Route], Limits]:
    if engine == nisa.engine.tensor:
        widest = ONE_HOT_BYTES[size_of(dtype) > 1] // size_of(dtype)
        return [OneHotMatmul(lanes, src_lanes, dtype)], MOVE_LIMITS._replace(widest=widest, turns=2)
    if engine != nisa.engine.dma:
        return move_routes(lanes, src_lanes, dtype, engine, True), MOVE_LIMITS
    written = [lane for lane, source in enumerate(lanes) if source != KEEP]
    may_overlap = any(lane + offset in lanes for offset in lane_offsets(len(lanes), src_lanes) for lane in written)
    firsts = [lane for lane in written if lane == 0 or lanes[lane - 1] + 1 != lanes[lane]]
    lasts = [lane for lane in written if lane + 1 == len(lanes) or lanes[lane] + 1 != lanes[lane + 1]]
    runs = tuple((first, lanes[first], last + 1 - first) for first, last in zip(firsts, lasts, strict=True))
    # One piece is copied aside while the last one travels. More runs need wider pieces to pay for their DMAs.
    widest = (2 if len(runs) > 1 else 1) * _BYTES_AT_FULL_RATE // size_of(dtype) if may_overlap else MAX_COLUMNS
    return [DmaPerRun(runs, KEEP in lanes, may_overlap)], MOVE_LIMITS._replace(widest=widest, turns=2)


@dataclass(frozen=True)
class DmaPerRun:
    """A DMA may start on any lane, and so takes each run of neighbouring lanes at once.

    It cannot reach PSUM, pays for every gap in a lane, and must not overlap itself. Staging sees to all three.
    """

    runs: tuple[tuple[int, int, int], ...]  # the first lane in dst, the first in src, and how many
    keeps_lanes: bool
    may_overlap: bool

    def needs(self) -> Sequence[Need]:
        return Output(packed=True, partly=self.keeps_lanes), Input(packed=True, private=self.may_overlap)

    def cost(self, count: int) -> float:
        return len(self.runs) * chip().prices[Term.DMA_ISSUE] + chip().prices[Term.SBUF_LATENCY]

    def prepare(self, count: int, scratch: Scratch) -> Run:
        def run(dst: Tile, src: Tile) -> None:
            for to, of, size in self.runs:
                nisa.dma_copy(dst=dst[to : to + size], src=src[of : of + size])

        return run


@dataclass(frozen=True)
class Filling:
    steps: Steps  # that would move the lanes to be filled straight across
    value: float


@dataclass(frozen=True)
class ThenFill:
    """A move, after which some lanes get a number, which is a third operand."""

    route: Route
    steps: Steps
    lanes: int
    dtype: str

    def needs(self) -> Sequence[Need | None]:
        return *self.route.needs(), None

    def cost(self, count: int) -> float:
        return self.route.cost(count) + steps_ns(self.steps, count, self.dtype)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        run_move = self.route.prepare(count, scratch)
        needs_shuffles = any(step.mask for step in self.steps)
        filled = scratch.take(count, self.dtype, self.lanes) if needs_shuffles else None

        def run(dst: Tile, src: Tile, value: float) -> None:
            if filled is not None:
                fill(filled, value, nisa.engine.gpsimd)  # meanwhile the Vector Engine moves
            run_move(dst, src)
            fill_lanes(dst, self.steps, value, dst if filled is None else filled)

        return run


@dataclass(frozen=True)
class MaskedExchange:
    """Partners swap where both are flagged in a mask, which is a third operand."""

    steps: Steps  # that bring each lane what its partner holds
    lanes: int
    dtype: str

    def needs(self) -> Sequence[Need]:
        return Output(), Input(private=True), Input()

    def cost(self, count: int) -> float:
        return steps_ns(self.steps, count, self.dtype) + steps_ns(self.steps, count, nl.uint8) + choose_ns(count)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        flags, partner_flags = (Flags.take(count, self.lanes, scratch) for _ in range(2))
        partners = scratch.take(count, self.dtype, self.lanes)

        def run(dst: Tile, values: Tile, mask: Tile) -> None:
            flags.set_where(mask, nl.not_equal)
            issue(partners, values, self.steps)
            issue(partner_flags.words, flags.words, self.steps)
            flags.intersect(partner_flags)
            flags.choose(values, partners)
            copy(dst, values)

        return run


@dataclass(frozen=True)
class LoadAndMove:
    """For a src in HBM. A DMA cannot reach PSUM, nor repeat one row for each group."""

    lanes: Lanes
    dtype: str

    def needs(self) -> Sequence[Need]:
        return Output(), Input()

    def cost(self, count: int) -> float:
        return chip().prices[Term.LOAD_LATENCY] + move_ns(self.lanes, len(self.lanes), count, self.dtype)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        rows = scratch.take(count, self.dtype, len(self.lanes))

        def run(dst: Tile, src: Tile) -> None:
            nisa.dma_copy(dst=rows, src=src)
            move(dst, rows, self.lanes)

        return run


@dataclass(frozen=True)
class ReplicateByTensor:
    """Every lane of dst gets the column src as its row, by one transpose."""

    dtype: str

    def needs(self) -> Sequence[Need]:
        return for_transposing(Output(dtype=self.dtype)), for_transposing(Input(dtype=self.dtype))

    def cost(self, count: int) -> float:
        return latency_ns()

    def prepare(self, count: int, scratch: Scratch) -> Run:
        transposes = TensorTransposes(self.dtype, scratch)
        return lambda dst, src: transposes.transpose(dst.expand_dim(1), src.expand_dim(1))
