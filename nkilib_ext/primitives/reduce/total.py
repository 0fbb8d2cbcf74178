"""Column totals over many tiles, which cross the lanes only once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import cycle

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.checks import check_columns, check_engine, check_same_dtype, check_tile
from ..core.copies import convert, copy_together, evict, fill
from ..core.dtypes import FLOATS, HALF_FLOATS, WORD_INTEGERS
from ..core.matmul import BANK_COLUMNS
from ..core.operators import Op, Operator, make_operator, operator_name
from ..core.overlap import check_overlaps
from ..core.scratch import Scratch, with_scratch
from ..core.tiles import Alloc, Tile, ceil_div, columns, flattened, is_packed, pieces, spans, split, starts_on_lane_zero
from ..move.broadcasts import broadcast
from ..move.shuffles import copy_lanes
from ..scan.scans import inclusive_scan
from .reductions import all_reduce, reduce

_WIDEST_STEP = 2048  # columns that one instruction combines


class Total:
    """Combine all lanes of many tiles, column by column: ``add`` each tile, and then ``finish``.

    Tiles are combined element by element as they arrive, which is several times cheaper than reducing each. They
    share a dtype and a free shape, and may have any number of lanes.

    A narrow matrix is quicker to walk with several rows in each lane, as tiles of ``(P, R, F)``. A ``dst`` of
    ``(P', F)`` combines those rows too, and later tiles may have fewer of them. A product of floats takes no rows.

    Args:
        op: As for ``reduce``. A product of floats takes the lanes in order, and so costs a scan for each tile.
        engine: With ``nisa.engine.tensor``, a sum of up to 1024 columns of floats accumulates in PSUM, and holds two
            banks until ``finish``. An infinity spoils nothing. Otherwise ``finish`` reduces on that engine if it can.
        alloc: Source of scratch: 12 bytes a column and 16 KiB, from the first ``add`` to ``finish``, and what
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
        first = self._partial.first
        has_fewer_rows = self._partial.has_rows and len(tile.shape) == 3 and tile.shape[1] < first.shape[1]
        check_columns(name, "tile", tile, "the first tile", first[:, 0 : tile.shape[1]] if has_fewer_rows else first)
        check_same_dtype(name, "tile", tile, "the first tile", first)
        self._partial.add(tile)

    def finish(self, dst: Tile) -> None:
        """Give every lane of ``dst`` the totals. It has the tiles' free shape, and a dtype as for ``reduce``.

        Without a tile, they are ``op``'s identity. More tiles may follow, and another ``finish`` includes them.
        """
        name = "Total.finish"
        check_tile(name, "dst", dst)
        check_overlaps(name, {"dst": dst}, {})
        first = dst if self._partial is None else self._partial.first
        is_one_row = self._partial is not None and self._partial.has_rows and len(dst.shape) == 2
        check_columns(name, "dst", dst, "the first tile", first[:, 0] if is_one_row else first)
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

    @property
    def has_rows(self) -> bool:
        return len(self.first.shape) == 3 and not self.operator.is_float_product

    def input_dtype(self) -> str:
        return self.operator.input_dtype(self.first.dtype)

    def take_more(self, scratch: Scratch) -> None:  # noqa: B027
        """Any further scratch."""

    @abstractmethod
    def add(self, tile: Tile) -> None: ...

    def finish(self, dst: Tile) -> None:
        results, op = self.like(dst, self.results[0 : self.lanes]), self.operator.op
        engine = self.engine if dst.dtype in FLOATS or op is nl.add else nisa.engine.unknown
        if dst.shape[0] == self.lanes:
            all_reduce(dst, results, op, engine=engine, alloc=self.alloc)
            return
        reduce(dst[0:1], results, op, engine=engine, alloc=self.alloc)
        if dst.shape[0] > 1:
            broadcast(dst, dst[0:1], engine=nisa.engine.unknown if engine == nisa.engine.tensor else engine)

    def like(self, dst: Tile, results: Tile) -> Tile:
        """Flat results with dst's free shape. If that is one row's, the rows of each lane are combined."""
        results = _shaped(results, self.first)
        if len(dst.shape) == len(results.shape):
            return results
        return with_scratch(self.alloc, partial(_fold_rows, results, self.operator))()

    def on_lane_zero(self, tile: Tile) -> Tile:
        """The tile, flat and sure to meet scratch: itself if it can."""
        flat, stage = flattened(tile), self.stage[0 : tile.shape[0], 0 : columns(tile)]
        if starts_on_lane_zero(flat) and flat.dtype == stage.dtype and is_packed(flat):
            return flat
        for to, of in pieces([_shaped(stage, tile), tile]):
            convert(to, of)
        return stage


def _shaped(flat: Tile, like: Tile) -> Tile:
    return flat.reshape_dim(1, tuple(like.shape[1:]))


def _fold_rows(rows: Tile, operator: Operator, scratch: Scratch) -> Callable[[], Tile]:
    """From ``(P, R, F)`` to ``(P, F)``. The rows are halved until one ``tensor_reduce`` is exact, and the quicker."""
    lanes, count, width = rows.shape
    may_reduce = operator.has_reduce_instruction or operator.is_float_sum
    room = [scratch.take(ceil_div(count, 2) * width, operator.dtype, lanes) for _ in range(2)]
    combine = operator.prepare(min(count // 2 * width, _WIDEST_STEP) or 1, scratch)

    def run() -> Tile:
        left, targets = flattened(rows), cycle(room)
        while columns(left) > width:
            folded, half = next(targets), columns(left) // width // 2 * width
            if may_reduce and columns(left) <= (512 if operator.dtype in HALF_FLOATS else _WIDEST_STEP):
                nisa.tensor_reduce(folded[:, 0:width], operator.op, split(left, width).permute((0, 2, 1)), axis=2)
                return folded[:, 0:width]
            for each in pieces([folded[:, 0:half], left[:, 0:half], left[:, half : 2 * half]], _WIDEST_STEP):
                combine(*each)
            if columns(left) > 2 * half:
                convert(folded[:, half : half + width], left[:, 2 * half :])
            left = folded[:, 0 : columns(left) - half]
        return left

    return run


class _ByElement(_Partial):
    def take_more(self, scratch: Scratch) -> None:
        self.combine = self.operator.prepare(min(columns(self.first), _WIDEST_STEP), scratch)

    def add(self, tile: Tile) -> None:
        lanes = tile.shape[0]
        for results, values in pieces([self.results[:, 0 : columns(tile)], self.on_lane_zero(tile)], _WIDEST_STEP):
            if self.lanes > 0:
                self.combine(results[0:lanes], results, values)
                continue
            if lanes < LANES:  # a later tile may have more lanes
                fill(results, self.operator.identity)
            if values.dtype == results.dtype:
                copy_together(results[0:lanes], values, self.engine)
            else:
                evict(results[0:lanes], values, self.engine)
        self.lanes = max(self.lanes, lanes)


class _InOrder(_Partial):
    """For a product of floats. Lane 0 of the results carries a scan from tile to tile."""

    def input_dtype(self) -> str:
        return self.operator.dtype

    def add(self, tile: Tile) -> None:
        carry, products = _shaped(self.results[0:1], tile), _shaped(self.stage[0 : tile.shape[0]], tile)
        initial = carry if self.lanes else None
        inclusive_scan(products, tile, nl.multiply, initial=initial, engine=self.engine, alloc=self.alloc)
        engine = nisa.engine.unknown if self.engine == nisa.engine.tensor else self.engine
        copy_lanes(carry, products, 0, tile.shape[0] - 1, count=1, alloc=self.alloc, engine=engine)
        self.lanes = 1


class _InPsum(_Partial):
    """The Tensor Engine sums the lanes as it accumulates, and gives every lane the result."""

    def take_more(self, scratch: Scratch) -> None:
        self.ones = scratch.constant(fill, LANES, self.input_dtype(), LANES, 1)
        self.banks = scratch.banks(nl.float32)

    def add(self, tile: Tile) -> None:
        values = self.on_lane_zero(tile)
        for span, bank in zip(spans(columns(tile), BANK_COLUMNS), self.banks, strict=False):
            nisa.nc_matmul(
                dst=bank[:, 0 : span.stop - span.start],
                stationary=self.ones[0 : tile.shape[0]],
                moving=values[:, span],
                is_stationary_onezero=True,
                accumulate=self.lanes > 0,
            )
        self.lanes = LANES

    def finish(self, dst: Tile) -> None:
        lanes, flat, count = dst.shape[0], flattened(dst), columns(self.first)
        is_direct = tuple(flat.shape[1:]) == (count,) and is_packed(flat)
        if count <= BANK_COLUMNS and not is_direct:
            sums = self.banks[0][0:lanes, 0:count]
        else:
            sums, engines = flat if is_direct else self.results[0:lanes], (self.engine, nisa.engine.vector)
            for span, bank, engine in zip(spans(count, BANK_COLUMNS), self.banks, engines, strict=False):
                evict(sums[:, span], bank[0:lanes, 0 : span.stop - span.start], engine)
        for to, of in [] if is_direct else pieces([dst, self.like(dst, sums)]):
            convert(to, of)
