"""Column totals over many tiles, which cross the lanes only once."""

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.checks import check_columns, check_engine, check_tile
from ..core.copies import convert, copy_together, evict, fill
from ..core.dtypes import FLOATS, WORD_INTEGERS, tensor_engine_dtype
from ..core.matmul import BANK_COLUMNS
from ..core.operators import Op, make_operator, operator_name
from ..core.overlap import check_overlaps
from ..core.scratch import Scratch, with_scratch
from ..core.tiles import Alloc, Tile, columns, flattened, pieces, spans, starts_on_lane_zero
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
        self._first: Tile | None = None
        self._lanes = 0  # of the partial results that have been written

    def add(self, tile: Tile) -> None:
        """Take in one more tile. It is not changed, and may be overwritten as soon as this returns."""
        check_tile("Total.add", "tile", tile)
        if self._first is None:
            self._begin(tile)
        assert self._first is not None
        check_columns("Total.add", "tile", tile, "the first tile", self._first)
        assert tile.dtype == self._first.dtype, (
            f"Total.add: tile must have the first tile's dtype, {self._first.dtype}, got {tile.dtype}"
        )
        if self._by_matmul:
            self._multiply(self._on_lane_zero(tile))
        elif self._operator.is_float_product:
            self._scan(tile)
        else:
            self._combine_elements(tile)

    def finish(self, dst: Tile) -> None:
        """Give every lane of ``dst`` the totals. It has the tiles' free shape, and a dtype as for ``reduce``.

        Without a tile, they are ``op``'s identity. More tiles may follow, and another ``finish`` includes them.
        """
        name = "Total.finish"
        check_tile(name, "dst", dst)
        check_overlaps(name, {"dst": dst}, {})
        operator = make_operator(name, self._op, dst.dtype, (dst if self._first is None else self._first).dtype)
        if self._first is None:
            for (piece,) in pieces([dst]):
                fill(piece, operator.identity)
            return
        check_columns(name, "dst", dst, "the first tile", self._first)
        row = self._shaped(self._partial[0:1])
        if self._by_matmul and len(flattened(dst).shape) == 2:
            for bank, span in zip(self._banks, spans(columns(dst), BANK_COLUMNS), strict=False):
                evict(flattened(dst)[:, span], bank[0 : dst.shape[0], 0 : span.stop - span.start])
            return
        if self._by_matmul:
            for bank, span in zip(self._banks, spans(columns(dst), BANK_COLUMNS), strict=False):
                evict(self._partial[0:1, span], bank[0:1, 0 : span.stop - span.start])
        engine = self._engine if dst.dtype in FLOATS or self._op is nl.add else nisa.engine.unknown
        partial = (
            row if self._by_matmul or self._operator.is_float_product else self._shaped(self._partial[0 : self._lanes])
        )
        if dst.shape[0] == partial.shape[0]:
            all_reduce(dst, partial, self._op, engine=engine, alloc=self._alloc)
            return
        reduce(dst[0:1], partial, self._op, engine=engine, alloc=self._alloc)
        if dst.shape[0] > 1:
            broadcast(dst, dst[0:1], engine=self._engine if self._engine == nisa.engine.vector else nisa.engine.unknown)

    def _begin(self, tile: Tile) -> None:
        count, is_float = columns(tile), tile.dtype in FLOATS
        widens = self._op in (nl.add, nl.multiply) and not is_float and tile.dtype not in WORD_INTEGERS
        operator = make_operator("Total.add", self._op, nl.int32 if widens else tile.dtype, tile.dtype)
        by_matmul = self._engine == nisa.engine.tensor and operator.is_float_sum and count <= 2 * BANK_COLUMNS
        dtype = tensor_engine_dtype(tile.dtype) if by_matmul else operator.input_dtype(tile.dtype)

        def take(scratch: Scratch) -> None:
            self._partial = scratch.take(count, operator.dtype)
            self._stage = scratch.take(count, operator.dtype if operator.is_float_product else dtype)
            self._combine = operator.prepare(min(count, _WIDEST_STEP), scratch)
            if by_matmul:
                self._banks, self._ones = scratch.banks(nl.float32), scratch.constant(fill, LANES, dtype, LANES, 1)

        with_scratch(self._alloc, take)
        self._first, self._operator, self._by_matmul = tile, operator, by_matmul

    def _shaped(self, flat: Tile) -> Tile:
        assert self._first is not None
        return flat.reshape_dim(1, tuple(self._first.shape[1:]))

    def _on_lane_zero(self, tile: Tile) -> Tile:
        """The tile, flat and sure to meet scratch: itself if it can."""
        flat, stage = flattened(tile), self._stage[0 : tile.shape[0]]
        if starts_on_lane_zero(flat) and flat.dtype == stage.dtype and flat.strides[1] == 1:
            return flat
        for to, of in pieces([self._shaped(stage), tile]):
            convert(to, of)
        return stage

    def _multiply(self, tile: Tile) -> None:
        """The Tensor Engine sums the lanes as it accumulates, and gives every lane the result."""
        for bank, span in zip(self._banks, spans(tile.shape[1], BANK_COLUMNS), strict=False):
            nisa.nc_matmul(
                dst=bank[:, 0 : span.stop - span.start],
                stationary=self._ones[0 : tile.shape[0]],
                moving=tile[:, span],
                is_stationary_onezero=True,
                accumulate=self._lanes > 0,
            )
        self._lanes = LANES

    def _scan(self, tile: Tile) -> None:
        lanes = tile.shape[0]
        carry, products = self._shaped(self._partial[0:1]), self._shaped(self._stage[0:lanes])
        initial = carry if self._lanes else None
        inclusive_scan(products, tile, self._op, initial=initial, engine=self._engine, alloc=self._alloc)
        copy_lanes(carry, products, dst_start=0, src_start=lanes - 1, count=1, alloc=self._alloc)
        self._lanes = 1

    def _combine_elements(self, tile: Tile) -> None:
        lanes, flat = tile.shape[0], self._on_lane_zero(tile)
        for partial, values in pieces([self._partial, flat], _WIDEST_STEP):
            if self._lanes == 0:
                if lanes < LANES:  # a later tile may have more lanes
                    fill(partial, self._operator.identity)
                copy_together(partial[0:lanes], values, self._engine)
            else:
                self._combine(partial[0:lanes], partial, values)
        self._lanes = max(self._lanes, lanes)
