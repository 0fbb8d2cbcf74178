"""Column totals over many tiles, which cross the lanes only once."""

from abc import ABC, abstractmethod
from functools import partial

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.checks import check_columns, check_engine, check_same_dtype, check_tile
from ..core.copies import convert, copy_together, evict, fill
from ..core.dtypes import FLOATS, WORD_INTEGERS
from ..core.matmul import BANK_COLUMNS
from ..core.operators import Op, Operator, make_operator, operator_name
from ..core.overlap import check_overlaps
from ..core.scratch import Scratch, with_scratch
from ..core.tiles import Alloc, Tile, columns, flattened, is_packed, pieces, spans, starts_on_lane_zero
from ..move.broadcasts import broadcast
from ..move.shuffles import copy_lanes
from ..scan.scans import inclusive_scan
from .reductions import all_reduce, reduce

_WIDEST_STEP = 2048  # columns that one instruction combines


class Total:
    """Combine all lanes of many tiles, column by column: ``add`` each tile, and then ``finish``.

    Tiles are combined element by element as they arrive, which is several times cheaper than reducing each. They
    share a dtype and a free shape, and may have any number of lanes.

    Args:
        op: As for ``reduce``. A product of floats takes the lanes in order, and so costs a scan for each tile.
        engine: With ``nisa.engine.tensor``, a sum of up to 1024 columns of floats accumulates in PSUM, and holds two
            banks until ``finish``. An infinity spoils nothing. Otherwise ``finish`` reduces on that engine if it can.
        alloc: Source of scratch: 8 bytes a column and 16 KiB, from the first ``add`` to ``finish``, and what
            ``reduce`` takes.

    Example:
        total = Total(nl.add, engine=nisa.engine.tensor)
        for first in range(0, 1024, 128):
            total.add(nl.load(x_hbm[first : first + 128]))
        total.finish(sums)

    Cost: one instruction for each tile, or a matmul for every 512 columns, and one ``reduce``.
    """

    def __init__(self, op: Op, engine: nisa.engine = nisa.engine.unknown, alloc: Alloc | None = None) -> None:
        operator_name("Total", op)
        check_engine("Total", engine, nisa.engine.tensor)
        self._op, self._engine, self._alloc = op, engine, alloc
        self._partial: _Partial | None = None

    def add(self, tile: Tile) -> None:
        """Take in one more tile. It is not changed, and may be overwritten as soon as this returns."""
        name = "Total.add"
        check_tile(name, "tile", tile)
        if self._partial is None:
            widens = self._op in (nl.add, nl.multiply) and tile.dtype not in FLOATS + WORD_INTEGERS
            operator = make_operator(name, self._op, nl.int32 if widens else tile.dtype, tile.dtype)
            kind: type[_Partial] = _InOrder if operator.is_float_product else _ByElement
            if self._engine == nisa.engine.tensor and operator.is_float_sum and columns(tile) <= 2 * BANK_COLUMNS:
                kind = _InPsum
            self._partial = with_scratch(self._alloc, partial(kind, tile, operator, self._engine, self._alloc))
        check_columns(name, "tile", tile, "the first tile", self._partial.first)
        check_same_dtype(name, "tile", tile, "the first tile", self._partial.first)
        self._partial.add(tile)

    def finish(self, dst: Tile) -> None:
        """Give every lane of ``dst`` the totals. It has the tiles' free shape, and a dtype as for ``reduce``.

        Without a tile, they are ``op``'s identity. More tiles may follow, and another ``finish`` includes them.
        """
        name = "Total.finish"
        check_tile(name, "dst", dst)
        check_overlaps(name, {"dst": dst}, {})
        first = dst if self._partial is None else self._partial.first
        check_columns(name, "dst", dst, "the first tile", first)
        operator = make_operator(name, self._op, dst.dtype, first.dtype)
        if self._partial is not None:
            self._partial.finish(dst)
            return
        for (piece,) in pieces([dst]):
            fill(piece, operator.identity)


class _Partial(ABC):
    """What has been combined so far."""

    def __init__(
        self, first: Tile, operator: Operator, engine: nisa.engine, alloc: Alloc | None, scratch: Scratch
    ) -> None:
        self.first, self.operator, self.engine, self.alloc = first, operator, engine, alloc
        self.lanes = 0  # of ``results`` that have been written
        self.results = scratch.take(columns(first), operator.dtype)
        self.stage = scratch.take(columns(first), self.input_dtype())
        self.take_more(scratch)

    def input_dtype(self) -> str:
        return self.operator.input_dtype(self.first.dtype)

    def take_more(self, scratch: Scratch) -> None:  # noqa: B027
        """Any further scratch."""

    @abstractmethod
    def add(self, tile: Tile) -> None: ...

    def finish(self, dst: Tile) -> None:
        results, op = self.shaped(self.results[0 : self.lanes]), self.operator.op
        engine = self.engine if dst.dtype in FLOATS or op is nl.add else nisa.engine.unknown
        if dst.shape[0] == self.lanes:
            all_reduce(dst, results, op, engine=engine, alloc=self.alloc)
            return
        reduce(dst[0:1], results, op, engine=engine, alloc=self.alloc)
        if dst.shape[0] > 1:
            broadcast(dst, dst[0:1], engine=nisa.engine.unknown if engine == nisa.engine.tensor else engine)

    def shaped(self, flat: Tile) -> Tile:
        return flat.reshape_dim(1, tuple(self.first.shape[1:]))

    def on_lane_zero(self, tile: Tile) -> Tile:
        """The tile, flat and sure to meet scratch: itself if it can."""
        flat, stage = flattened(tile), self.stage[0 : tile.shape[0]]
        if starts_on_lane_zero(flat) and flat.dtype == stage.dtype and is_packed(flat):
            return flat
        for to, of in pieces([self.shaped(stage), tile]):
            convert(to, of)
        return stage


class _ByElement(_Partial):
    def take_more(self, scratch: Scratch) -> None:
        self.combine = self.operator.prepare(min(columns(self.first), _WIDEST_STEP), scratch)

    def add(self, tile: Tile) -> None:
        lanes = tile.shape[0]
        for results, values in pieces([self.results, self.on_lane_zero(tile)], _WIDEST_STEP):
            if self.lanes > 0:
                self.combine(results[0:lanes], results, values)
                continue
            if lanes < LANES:  # a later tile may have more lanes
                fill(results, self.operator.identity)
            copy_together(results[0:lanes], values, self.engine)
        self.lanes = max(self.lanes, lanes)


class _InOrder(_Partial):
    """For a product of floats. Lane 0 of the results carries a scan from tile to tile."""

    def input_dtype(self) -> str:
        return self.operator.dtype

    def add(self, tile: Tile) -> None:
        carry, products = self.shaped(self.results[0:1]), self.shaped(self.stage[0 : tile.shape[0]])
        initial = carry if self.lanes else None
        inclusive_scan(products, tile, nl.multiply, initial=initial, engine=self.engine, alloc=self.alloc)
        engine = nisa.engine.unknown if self.engine == nisa.engine.tensor else self.engine
        copy_lanes(carry, products, 0, tile.shape[0] - 1, count=1, alloc=self.alloc, engine=engine)
        self.lanes = 1


class _InPsum(_Partial):
    """The Tensor Engine sums the lanes as it accumulates, and gives every lane the result."""

    def take_more(self, scratch: Scratch) -> None:
        self.ones = scratch.constant(fill, LANES, self.input_dtype(), LANES, 1)
        self.banks = list(zip(spans(columns(self.first), BANK_COLUMNS), scratch.banks(nl.float32), strict=False))

    def add(self, tile: Tile) -> None:
        values = self.on_lane_zero(tile)
        for span, bank in self.banks:
            nisa.nc_matmul(
                dst=bank[:, 0 : span.stop - span.start],
                stationary=self.ones[0 : tile.shape[0]],
                moving=values[:, span],
                is_stationary_onezero=True,
                accumulate=self.lanes > 0,
            )
        self.lanes = LANES

    def finish(self, dst: Tile) -> None:
        lanes, flat = dst.shape[0], flattened(dst)
        is_direct = len(flat.shape) == 2 and is_packed(flat)
        for (span, bank), engine in zip(self.banks, (self.engine, nisa.engine.vector), strict=False):
            evict(
                (flat if is_direct else self.results[0:lanes])[:, span],
                bank[0:lanes, 0 : span.stop - span.start],
                engine,
            )
        for to, of in [] if is_direct else pieces([dst, self.shaped(self.results[0:lanes])]):
            convert(to, of)
