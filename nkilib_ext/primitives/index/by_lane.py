"""Moves of whole lanes. A *mover* is a route whose operands are dst, src and a function that gives the sources.

It calls that as late as it can, so that src is under way while they are being found.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...prices import Term
from ..core.copies import copy, evict, fill, number_lanes
from ..core.dtypes import size_of, tensor_engine_dtype
from ..core.flags import Flags, choose_ns
from ..core.matmul import matmul_ns
from ..core.prices import chip, copy_ns, vector_ns, wait_ns
from ..core.routes import Route, Run, once
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output, straight
from ..core.tiles import KEEP, Tile, round_up, spans, split
from .replicas import SHORTEST_QUICK_STORE, Replicas, park, round_trip_ns
from .sources import FlaggedInOrder, HighestSender, clamp, flag_found

Sources = Callable[[], Tile]
_DMA_LANES = 16  # a DMA with an index for each lane moves a multiple of this many
_COLUMNS_AT_ONCE = 8  # each takes a row of scratch in every lane


@dataclass(frozen=True)
class ByLane:
    """Its operands are dst, src, the column that steers them, and ``compact``'s count or ``None``."""

    mover: Route
    finder: HighestSender | FlaggedInOrder | None  # without one, the column holds the sources

    def needs(self) -> Sequence[Need | None]:
        return *self.mover.needs(), Input(flat=True, dtype=None if self.finder else nl.uint32), Output()

    def cost(self, count: int) -> float:
        return self.mover.cost(count)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        finder = self.finder
        search = None if finder is None else scratch.shared(finder, lambda: finder.prepare(scratch))
        move = self.mover.prepare(count, scratch)

        def run(dst: Tile, src: Tile, steering: Tile, total: Tile) -> None:
            def sources() -> Tile:
                if search is not None:
                    search.find(steering)
                return steering if search is None else search.sources

            move(dst, src, sources)
            if search is not None and search.write_count is not None:  # last, because it may lie on src
                search.write_count(total)

        return run


@dataclass(frozen=True)
class ThroughHbm:
    """Only rows in HBM can be addressed at run time, so src goes there and comes back by index.

    AWS's kernels say that such a DMA may need a multiple of 16 lanes, and nothing says that it can start on another
    lane than its indices. Staging sees to both.
    """

    src_lanes: int
    dst_lanes: int
    dtype: str
    has_finder: bool

    def needs(self) -> Sequence[Need]:
        lanes = straight(self.dst_lanes) + (KEEP,) * (-self.dst_lanes % _DMA_LANES)
        return Output(packed=True, on_lane_zero=True, partly=True, lanes=lanes), Input(packed=True)

    def _stored(self, count: int) -> int:
        """Short rows are padded, because it is quicker to store them so."""
        return max(count, SHORTEST_QUICK_STORE // size_of(self.dtype))

    def cost(self, count: int) -> float:
        size, stored, prices = size_of(self.dtype), self._stored(count), chip().prices
        total = round_trip_ns(self.src_lanes, stored * size, count * size)
        # GpSimd makes the descriptors of the load. A finder's work hides most of the store.
        total += prices[Term.GPSIMD_WAKE_UP] + max(0, prices[Term.DMA_ISSUE_SOFTWARE] - prices[Term.DMA_ISSUE])
        total -= 0.7 * prices[Term.STORE_LATENCY] if self.has_finder else 0
        return total + (copy_ns(count, self.dtype) + wait_ns() if stored > count else 0)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        lanes, stored = round_up(self.dst_lanes, _DMA_LANES), self._stored(count)
        padded = scratch.take(stored, self.dtype, self.src_lanes) if stored > count else None

        def write(indices: Tile, sources: Sources) -> None:
            if lanes > self.dst_lanes:
                fill(indices, self.src_lanes)
            clamp(indices[0 : self.dst_lanes], sources()[0 : self.dst_lanes], self.src_lanes)

        indices, write_once = scratch.shared(self, lambda: (scratch.take(1, nl.uint32, lanes), once(write)))

        def run(dst: Tile, src: Tile, sources: Sources) -> None:
            if padded is not None:
                copy(padded[:, 0:count], src)
            parked = park(src if padded is None else padded)  # the row of a lane without a source lies outside it
            write_once(indices, sources)
            rows = parked.ap(pattern=[[stored, lanes], [1, count]], vector_offset=indices, indirect_dim=0)
            nisa.dma_copy(dst=dst, src=rows, oob_mode=nisa.oob_mode.skip)

        return run


@dataclass(frozen=True)
class PickFromRows:
    """For a few columns. Each lane gets a copy of them all, as integers, and clears all but its source's element."""

    replicas: Replicas

    def needs(self) -> Sequence[Need]:
        return Output(flat=True, partly=True), Input(packed=True)

    def cost(self, count: int) -> float:
        sizes = [span.stop - span.start for span in spans(count, _COLUMNS_AT_ONCE)]
        passes = sum(self.replicas.cost(size) + 2 * choose_ns(size * self.replicas.lanes) for size in sizes)
        return passes + vector_ns(sizes[0] * self.replicas.lanes) + choose_ns(count)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        lanes, viewers, dtype = self.replicas.lanes, self.replicas.viewers, self.replicas.dtype
        most, vector = min(count, _COLUMNS_AT_ONCE), nisa.engine.vector
        replicate, found = self.replicas.prepare(most, scratch), Flags.take(count, viewers, scratch)
        places, wanted = scratch.take(lanes, nl.float32, viewers), scratch.take(1, nl.float32, viewers)
        others, moved = scratch.take(most * lanes, nl.uint8, viewers), scratch.take(count, dtype, viewers)

        def run(dst: Tile, src: Tile, sources: Sources) -> None:
            nisa.iota(dst=places, pattern=[[1, lanes]])
            copy(wanted, sources()[0:viewers])
            flags, numbers = split(others, lanes), places.expand_dim(1).broadcast(1, most)
            for span in spans(count, most):
                rows = replicate(src.view(dtype)[:, span])
                if span.start == 0:
                    nisa.tensor_scalar(dst=flags, data=numbers, op0=nl.not_equal, operand0=wanted, engine=vector)
                    flag_found(found.as_bytes(), wanted, lanes)
                nisa.tensor_copy_predicated(dst=rows, src=0, predicate=flags[:, 0 : rows.shape[1]])
                nisa.tensor_reduce(dst=moved[:, span], op=nl.bitwise_or, data=rows, axis=(2,))
            found.choose(dst, moved.view(dst.dtype))

        return run


@dataclass(frozen=True)
class MatmulByIndex:
    """For floats, within ``MATMUL_LIMITS``: a product with a matrix that has a 1 for each lane that has a source."""

    src_lanes: int
    dst_lanes: int
    dtype: str

    def needs(self) -> Sequence[Need]:
        return Output(flat=True, partly=True), Input(on_lane_zero=True, dtype=tensor_engine_dtype(self.dtype))

    def cost(self, count: int) -> float:
        return matmul_ns(count, self.dtype)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        matrix, found, build = scratch.shared(self, lambda: self._prepare_matrix(count, scratch))
        bank = scratch.banks(nl.float32)[scratch.turn]
        rounded = None if self.dtype == nl.float32 else scratch.take(count, self.dtype, self.dst_lanes)

        def run(dst: Tile, src: Tile, sources: Sources) -> None:
            build(sources)
            moved = bank[0 : self.dst_lanes, 0:count]
            nisa.nc_matmul(dst=moved, stationary=matrix, moving=src, is_stationary_onezero=True, accumulate=False)
            if rounded is not None:  # a predicated copy cannot convert
                evict(rounded, moved)
            found.choose(dst, moved if rounded is None else rounded)

        return run

    def _prepare_matrix(self, count: int, scratch: Scratch) -> tuple[Tile, Flags, Callable[[Sources], None]]:
        src_lanes, dst_lanes = self.src_lanes, self.dst_lanes
        replicas = Replicas(dst_lanes, src_lanes, nl.float32, nisa.engine.tensor, nisa.engine.tensor)
        replicate, own = replicas.prepare(1, scratch), scratch.constant(number_lanes, 1, nl.float32, src_lanes)
        matrix = scratch.take(dst_lanes, tensor_engine_dtype(self.dtype), src_lanes)
        found = Flags.take(count, dst_lanes, scratch)

        def build(find: Sources) -> None:
            sources = find()[0:dst_lanes]
            rows = replicate(sources)[:, 0]
            nisa.tensor_scalar(dst=matrix, data=rows, op0=nl.equal, operand0=own, engine=nisa.engine.vector)
            flag_found(found.as_bytes(), sources, src_lanes)

        return matrix, found, once(build)
