"""Giving every lane a copy of whole columns, as rows, so that it can compare itself with all the other lanes."""

from collections.abc import Callable
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES, QUADRANT, Feature
from ...prices import Kind, Term
from ..core.copies import copy, evict
from ..core.dtypes import WORD_INTEGERS, size_of
from ..core.matmul import BANK_COLUMNS
from ..core.prices import chip, copy_ns, transposes_ns, wait_ns
from ..core.repeats import repeat, repeat_ns
from ..core.scratch import Scratch
from ..core.tensor_transposes import block_ns, latency_ns
from ..core.tiles import Tile, ceil_div, spans, split
from ..core.vector_transposes import transpose_square

Replicate = Callable[[Tile], Tile]  # from (lanes, count) to (viewers, count, lanes)
Load = Callable[[Tile, Tile], None]  # writes the columns into scratch, as a copy would

SHORTEST_QUICK_STORE = 32  # bytes a lane; shorter stores to HBM take turns
_DMA_ENGINES = 16


def round_trip_ns(lanes: int, stored_bytes: int, loaded_bytes: int) -> float:
    """A DMA to HBM and one back, until the data can be read. The bytes are those of one lane."""
    prices, share = chip().prices, min(lanes, LANES // _DMA_ENGINES)
    store = share * (prices[Term.DESCRIPTOR] + stored_bytes / prices[Term.STORE_RATE])
    if stored_bytes < SHORTEST_QUICK_STORE:
        store = lanes * prices[Term.TINY_STORE if stored_bytes < 4 else Term.SMALL_STORE]
    load = share * (prices[Term.DESCRIPTOR] + loaded_bytes / prices[Term.LOAD_RATE])
    if lanes >= _DMA_ENGINES and not chip().has(Feature.HARDWARE_DESCRIPTORS):  # GpSimd has to make them
        store += prices[Term.GPSIMD_WAKE_UP]
    return store + load + prices[Term.STORE_LATENCY] + prices[Term.LOAD_LATENCY] + 2 * prices[Term.HANDOFF]


def park(src: Tile) -> Tile:
    """A copy in the core's own HBM."""
    parked = nl.ndarray(src.shape, dtype=src.dtype, buffer=nl.private_hbm)
    nisa.dma_copy(dst=parked, src=src)
    return parked


@dataclass(frozen=True)
class Replicas:
    """The rows keep every bit, and may be overwritten. Trn1's Tensor Engine takes only numbers that float32 holds."""

    lanes: int
    viewers: int  # the lanes that get the rows
    dtype: str
    by: nisa.engine  # vector, tensor or dma
    engine: nisa.engine  # the caller's choice

    def cost(self, count: int) -> float:
        if self.by == nisa.engine.dma:
            size = count * size_of(self.dtype)
            return round_trip_ns(self.lanes, size, size * self.lanes)
        if self.by == nisa.engine.tensor:
            later_columns = (count - 1) * block_ns(nl.float32)[0] * self.lanes / LANES
            return copy_ns(count, self.dtype) + latency_ns() + later_columns + wait_ns()
        widening = copy_ns(count * min(self.viewers, QUADRANT), nl.float32) + wait_ns()
        transposes = ceil_div(self.lanes, QUADRANT) * transposes_ns(count) + wait_ns(Kind.TRANSPOSE)
        return widening + transposes + repeat_ns(self.viewers, QUADRANT, count * self.lanes, self.dtype, self.engine)

    def prepare(self, count: int, scratch: Scratch, load: Load = copy) -> Replicate:
        """For up to ``count`` columns. A DMA does without ``load``, and needs them packed."""
        room = scratch.take(count * self.lanes, self.dtype, self.viewers)
        if self.by == nisa.engine.dma:
            return lambda columns: self._by_dma(room, columns)
        if self.by == nisa.engine.tensor:
            return self._prepare_by_tensor(room, count, scratch, load)
        height = min(self.viewers, QUADRANT)
        squares = scratch.take(count * height, self.dtype, self.lanes)

        def by_vector(columns: Tile) -> Tile:
            count = columns.shape[1]
            repeated, rows = split(squares, height)[:, 0:count], room[:, 0 : count * self.lanes]
            load(repeated, columns.expand_dim(2).broadcast(2, height))
            for quadrant in spans(self.lanes, QUADRANT):
                for column in range(count):
                    transpose_square(split(rows, self.lanes)[0:height, column, quadrant], repeated[quadrant, column])
            repeat(rows, QUADRANT, self.engine)
            return split(rows, self.lanes)

        return by_vector

    def _by_dma(self, room: Tile, columns: Tile) -> Tile:
        """In HBM every lane can load them all."""
        lanes, count = columns.shape
        rows = room[:, 0 : lanes * count]
        nisa.dma_copy(dst=rows, src=park(columns).ap(pattern=[[0, self.viewers], [1, lanes * count]]))
        return split(rows, count).permute((0, 2, 1))

    def _prepare_by_tensor(self, room: Tile, count: int, scratch: Scratch, load: Load) -> Replicate:
        """Words pass as the bits of float32, and other numbers are converted. One column of float32 stays in PSUM."""
        is_word = self.dtype in WORD_INTEGERS
        floats, banks = scratch.take(count, nl.float32, self.lanes), scratch.banks(nl.float32)

        def by_tensor(columns: Tile) -> Tile:
            count = columns.shape[1]
            load((floats.view(self.dtype) if is_word else floats)[:, 0:count], columns)
            rows = split(room.view(nl.float32) if is_word else room, self.lanes)
            for turn, span in enumerate(spans(count, BANK_COLUMNS // self.lanes)):
                psum = split(banks[turn % 2][0 : self.viewers, 0 : (span.stop - span.start) * self.lanes], self.lanes)
                for place, column in enumerate(range(count)[span]):
                    repeated = floats[:, column : column + 1].broadcast(1, self.viewers)
                    nisa.nc_transpose(dst=psum[:, place], data=repeated, engine=nisa.engine.tensor)
                if count == 1 and self.dtype == nl.float32:
                    return psum
                evict(rows[:, span], psum)
            return split(room, self.lanes)[:, 0:count]

        return by_tensor
