"""The routes of ``gather``, on which ``scatter`` and ``compact`` run too.

A *mover* is a route whose ``run`` also takes the source lanes, and whose operands are only ``dst`` and ``src``.
``ByLane`` gives it one column of them, and ``ByElement`` one for each element. ``ByLane`` first calls its ``begin``,
which does the work that need not wait until the source lanes are found. No index reaches an instruction that addresses
memory until it has been clamped.

``steering`` is the operand that says where lanes go: the caller's ``lanes``, or ``compact``'s ``predicate``.
"""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, fill, number_lanes
from ..core.dtypes import WORD_INTEGERS, size_of
from ..core.flags import Flags, choose_ns, take_flags
from ..core.prices import SHORTEST_QUICK_STORE, WAIT, copy_ns, hbm_round_trip_ns, lookup_ns
from ..core.psum import evict
from ..core.rows import as_rows, blocks_in, from_rows, rows_ns, take_rows, to_rows
from ..core.running import Piece
from ..core.scratch import Scratch
from ..core.staging import ANY_VIEW, FLAT, ON_LANE_ZERO, PACKED, Operand, reads, writes
from ..core.tiles import widened
from ..core.types import Tile, legal_starts, round_up
from .matmul import BANK_COLUMNS, multiplied_dtype
from .replicas import replicate_by_tensor
from .source_lanes import Finder
from .transposed import Block, take_transposer, transposed_input

Mover = Any
_DMA_LANES = 16  # a DMA with an index for each lane moves a multiple of this many


@dataclass
class Gather(nl.NKIObject):
    src_lanes: int
    dst_lanes: int
    dtype: str


@dataclass
class ByLane(nl.NKIObject):
    """Whole lanes move. Their sources are found once, before any of dst is written, and serve every piece."""

    finder: Finder
    mover: Mover

    def applies(self, count: int) -> bool:
        return True

    def cost(self, count: int) -> float:
        cost: float = self.mover.cost(count)
        return cost

    def operands(self) -> list[Operand]:
        operands: list[Operand] = self.mover.operands() + self.finder.operands()
        return operands

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        return {
            "finder": self.finder.take(scratch),
            "sources": scratch.take(1, self.mover.index_dtype(), self.mover.job.dst_lanes),
            "mover": self.mover.take(count, scratch),
        }

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        self.mover.begin(piece, taken["mover"])
        if piece.index == 0:
            # A lane without a source gets the first number past src, from which no address can overflow.
            _clamp(taken["sources"], self.finder.sources(piece, taken["finder"]), self.mover.job.src_lanes)
        self.mover.run(piece, taken["sources"], taken["mover"])
        if piece.remaining == 0:
            self.finder.finish(piece, taken["finder"])


@dataclass
class ByElement(nl.NKIObject):
    """Each element has a source lane of its own, in ``steering``."""

    mover: Mover

    def applies(self, count: int) -> bool:
        return True

    def operands(self) -> list[Operand]:
        operands: list[Operand] = self.mover.operands() + [reads("steering", FLAT, nl.uint32)]
        return operands

    def take(self, count: int, scratch: Scratch) -> Any:
        return self.mover.take(count, scratch)

    def run(self, piece: Piece, taken: Any) -> None:
        self.mover.run(piece, piece.tile("steering"), taken)


def _clamp(dst: Tile, sources: Tile, highest: int) -> None:
    """Cap the indices at ``highest``. This is done in float32, which rounds only numbers far above any lane."""
    nisa.tensor_scalar(dst=dst, data=widened(sources, dst.shape[1]), op0=nl.minimum, operand0=float(highest))


def _flag_found(found: Flags, sources: Tile, count: int, src_lanes: int) -> None:
    """Flag the elements of ``count`` columns that have a source. The others of dst are left alone."""
    flags = found.as_bytes()[:, 0:count]
    nisa.tensor_scalar(dst=flags, data=widened(sources, count), op0=nl.less, operand0=float(src_lanes))


@dataclass
class ThroughHbm(nl.NKIObject):
    """Whole lanes, by DMA. Only rows in HBM can be addressed at run time, so src goes there and comes back.

    AWS's kernels say that such a DMA may need a multiple of 16 lanes, and nothing says that it can start on another
    lane than its indices. Unless dst is sure to meet both conditions, the rows land in scratch that does.
    """

    job: Gather
    finding_ns: float  # how long the source lanes take to find. Meanwhile src is on its way.

    def index_dtype(self) -> str:
        return nl.uint32

    def _loaded_lanes(self) -> int:
        return round_up(self.job.dst_lanes, _DMA_LANES)

    def _is_direct(self) -> bool:
        return self.job.dst_lanes == self._loaded_lanes() and legal_starts(self.job.dst_lanes) == [0]

    def _parked_columns(self, count: int) -> int:
        """Short rows are padded, because it is quicker to store them so."""
        return max(count, SHORTEST_QUICK_STORE // size_of(self.job.dtype))

    def cost(self, count: int) -> float:
        size = size_of(self.job.dtype)
        stored = self._parked_columns(count)
        copies = (1 if stored > count else 0) + (0 if self._is_direct() else 1)
        trip = hbm_round_trip_ns(self.job.src_lanes, stored_bytes=stored * size, loaded_bytes=count * size)
        return trip - min(self.finding_ns, trip / 2) + copies * (copy_ns(count, self.job.dtype) + WAIT)

    def operands(self) -> list[Operand]:
        return [writes("dst", PACKED if self._is_direct() else ANY_VIEW, partly=True), reads("src", PACKED)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        lanes = self._loaded_lanes()
        taken: dict[str, Any] = {"padded": None}
        if not self._is_direct():
            taken["sources"] = scratch.take(1, nl.uint32, lanes)
            # Two, so that one piece can arrive while the last is copied to dst.
            taken["landings"] = [scratch.take(count, job.dtype, lanes), scratch.take(count, job.dtype, lanes)]
        if self._parked_columns(count) > count:
            taken["padded"] = scratch.take(self._parked_columns(count), job.dtype, job.src_lanes)
        return taken

    def begin(self, piece: Piece, taken: dict[str, Any]) -> None:
        src = piece.tile("src")
        if taken["padded"] is not None:
            copy(taken["padded"][:, 0 : piece.count], src)
            src = taken["padded"]
        # A tensor of exactly src's lanes, so that the row of a lane without a source lies wholly outside it.
        taken["parked"] = nl.ndarray(src.shape, dtype=src.dtype, buffer=nl.private_hbm)
        nisa.dma_copy(dst=taken["parked"], src=src)

    def run(self, piece: Piece, sources: Tile, taken: dict[str, Any]) -> None:
        job = self.job
        dst = piece.tile("dst")
        if self._is_direct():
            _load_rows(dst, taken["parked"], sources)
            return
        if piece.is_first:
            fill(taken["sources"], job.src_lanes)
            copy(taken["sources"][0 : job.dst_lanes], sources)
        landing = taken["landings"][piece.index % 2]
        copy(landing[0 : job.dst_lanes], dst)
        _load_rows(landing, taken["parked"], taken["sources"])
        copy(dst, landing[0 : job.dst_lanes])


def _load_rows(dst: Tile, parked: Tile, sources: Tile) -> None:
    lanes, count = dst.shape
    rows = parked.ap(pattern=[[parked.shape[1], lanes], [1, count]], vector_offset=sources, indirect_dim=0)
    nisa.dma_copy(dst=dst, src=rows, oob_mode=nisa.oob_mode.skip)


@dataclass
class LookupInRows(nl.NKIObject):
    """The Vector Engine turns columns into rows, along which GpSimd can look elements up."""

    job: Gather

    def index_dtype(self) -> str:
        return nl.uint32

    def cost(self, count: int) -> float:
        job = self.job
        transposes = rows_ns(job.src_lanes, count) + 2 * rows_ns(job.dst_lanes, count)
        lookups = blocks_in(count) * lookup_ns(job.dst_lanes)
        return 2 * copy_ns(count, nl.uint32) + transposes + lookups + choose_ns(count)

    def operands(self) -> list[Operand]:
        return [writes("dst", FLAT, partly=True), reads("src", FLAT)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        return {
            "found": take_flags(count, job.dst_lanes, scratch),
            "clamped": scratch.take(count, nl.uint32, job.dst_lanes),
            "moved": scratch.take(count, job.dtype, job.dst_lanes),
            "src_rows": take_rows(count, job.src_lanes, job.dtype, scratch),
            "index_rows": take_rows(count, job.dst_lanes, nl.uint32, scratch),
            "dst_rows": take_rows(count, job.dst_lanes, job.dtype, scratch),
        }

    def begin(self, piece: Piece, taken: dict[str, Any]) -> None:
        return

    def run(self, piece: Piece, sources: Tile, taken: dict[str, Any]) -> None:
        job = self.job
        src_rows = as_rows(taken["src_rows"], job.src_lanes)
        index_rows = as_rows(taken["index_rows"], job.dst_lanes)
        dst_rows = as_rows(taken["dst_rows"], job.dst_lanes)
        _clamp(taken["clamped"], sources, job.src_lanes - 1)
        to_rows(src_rows, piece.tile("src"))
        to_rows(index_rows, taken["clamped"])
        height = src_rows.shape[0]
        for block in range(src_rows.shape[1]):
            rows = min(height, piece.count - block * height)
            nisa.nc_n_gather(
                dst=dst_rows[0:rows, block], data=src_rows[0:rows, block], indices=index_rows[0:rows, block]
            )
        _flag_found(taken["found"], sources, piece.count, job.src_lanes)
        from_rows(taken["moved"], dst_rows)
        taken["found"].choose(piece.tile("dst"), taken["moved"])


@dataclass
class OneHotMatmul(nl.NKIObject):
    """Whole lanes of floats, as a product with a matrix that has a 1 for each."""

    job: Gather

    def index_dtype(self) -> str:
        return nl.float32

    def operands(self) -> list[Operand]:
        return [writes("dst", FLAT, partly=True), reads("src", ON_LANE_ZERO, multiplied_dtype(self.job.dtype))]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        taken = {
            "own_lane": scratch.take(1, nl.float32, job.src_lanes),
            "matrix": scratch.take(job.dst_lanes, multiplied_dtype(job.dtype), job.src_lanes),
            "found": take_flags(BANK_COLUMNS, job.dst_lanes, scratch),
            "psum": scratch.take_psum(nl.float32),
        }
        if job.dtype != nl.float32:  # a predicated copy cannot convert
            taken["rounded"] = scratch.take(min(count, 2 * BANK_COLUMNS), job.dtype, job.dst_lanes)
        return taken

    def begin(self, piece: Piece, taken: dict[str, Any]) -> None:
        if piece.is_first:
            number_lanes(taken["own_lane"])

    def run(self, piece: Piece, sources: Tile, taken: dict[str, Any]) -> None:
        job = self.job
        if piece.is_first:
            rows = taken["psum"][0 : job.src_lanes, BANK_COLUMNS : BANK_COLUMNS + job.dst_lanes]
            replicate_by_tensor(rows, sources)
            nisa.tensor_scalar(dst=taken["matrix"], data=rows, op0=nl.equal, operand0=taken["own_lane"])
            _flag_found(taken["found"], sources, min(piece.count, BANK_COLUMNS), job.src_lanes)
        dst = piece.tile("dst")
        src = piece.tile("src")
        for first in range(0, piece.count, BANK_COLUMNS):
            end = min(first + BANK_COLUMNS, piece.count)
            self._move_a_bank(dst[:, first:end], src[:, first:end], first // BANK_COLUMNS % 2, taken)

    def _move_a_bank(self, dst: Tile, src: Tile, turn: int, taken: dict[str, Any]) -> None:
        """The two banks take turns, so that one is multiplied while the other leaves."""
        lanes, count = dst.shape
        start = turn * BANK_COLUMNS
        moved = taken["psum"][0:lanes, start : start + count]
        nisa.nc_matmul(dst=moved, stationary=taken["matrix"], moving=src, is_stationary_onezero=True, accumulate=False)
        if dst.dtype != nl.float32:
            rounded = taken["rounded"][:, start : start + count]
            evict(rounded, moved)
            moved = rounded
        taken["found"].choose(dst, moved)


@dataclass
class TransposedLookup(nl.NKIObject):
    """As ``LookupInRows``, with the transposes on the Tensor Engine. Values travel in 32 bits, as indices do."""

    job: Gather

    def _carrier(self) -> str:
        return self.job.dtype if self.job.dtype in WORD_INTEGERS else nl.float32

    def operands(self) -> list[Operand]:
        return [writes("dst", FLAT, partly=True), transposed_input("src", self._carrier())]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        job = self.job
        carrier = self._carrier()
        taken = {
            "found": take_flags(count, job.dst_lanes, scratch),
            "clamped": scratch.take(count, nl.uint32, job.dst_lanes),
            "moved": scratch.take(count, carrier, job.dst_lanes),
            "transposer": take_transposer([carrier, nl.uint32], [carrier], count, scratch, in_psum=0),
        }
        if job.dtype != carrier:
            taken["converted"] = scratch.take(count, job.dtype, job.dst_lanes)
        return taken

    def run(self, piece: Piece, sources: Tile, taken: dict[str, Any]) -> None:
        job = self.job
        moved = taken["moved"]
        _clamp(taken["clamped"], sources, job.src_lanes - 1)
        _flag_found(taken["found"], sources, piece.count, job.src_lanes)
        taken["transposer"].run([piece.tile("src"), taken["clamped"]], [moved], _look_up, job)
        if job.dtype != moved.dtype:
            copy(taken["converted"], moved)
            moved = taken["converted"]
        taken["found"].choose(piece.tile("dst"), moved)


def _look_up(job: Gather, block: Block) -> list[Tile]:
    result = block.results[0][:, 0 : job.dst_lanes]
    nisa.nc_n_gather(dst=result, data=block.rows[0], indices=block.rows[1])
    return [result]
