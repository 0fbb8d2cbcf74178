"""``gather`` with a source for each element: the columns become rows, along which GpSimd can look elements up."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES, QUADRANT, Feature
from ...prices import Kind
from ..core.copies import fill
from ..core.flags import Flags
from ..core.prices import chip, hold_ns, quadrant_change_ns
from ..core.routes import Run
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output
from ..core.tensor_transposes import TensorTransposes, for_transposing, travels_as_itself
from ..core.tiles import Tile, ceil_div, spans, split
from ..core.vector_transposes import VectorTransposes
from .sources import clamp, flag_found

_Transpose = Callable[[Tile, Tile], None]  # takes dst and src
_LAG = 3  # blocks that set out before the first returns, so that the Tensor Engine need not wait for GpSimd


@dataclass(frozen=True)
class Lookup:
    """Its operands are dst, src and the sources.

    On Trn1 a Tensor transpose is a matmul, through which a lane that was never written would reach the others. So there
    src is transposed by the Vector Engine, and its rows end in a zero, which the elements without a source take.
    """

    src_lanes: int
    dst_lanes: int
    dtype: str
    engine: nisa.engine

    @property
    def _src_by_tensor(self) -> bool:
        return self.engine == nisa.engine.tensor and chip().has(Feature.EXACT_TRANSPOSE)

    @property
    def _height(self) -> int:
        return LANES if self.engine == nisa.engine.tensor or quadrant_change_ns() == 0 else QUADRANT

    @property
    def _carrier(self) -> str:
        """The dtype of the rows. One conversion of the whole piece is quicker than one for each block."""
        return nl.float32 if self._src_by_tensor and not travels_as_itself(self.dtype) else self.dtype

    def needs(self) -> Sequence[Need]:
        src = for_transposing(Input(dtype=self._carrier)) if self._src_by_tensor else Input(flat=True)
        return Output(flat=True, partly=True), src, Input(flat=True, dtype=nl.uint32)

    def cost(self, count: int) -> float:
        return ceil_div(count, self._height) * hold_ns(Kind.GATHER, self.dst_lanes, engine="gpsimd")

    def _prepare_transposes(self, count: int, scratch: Scratch) -> tuple[_Transpose, _Transpose, _Transpose, str]:
        """For src, for the sources and for the way back; and the dtype in which the sources set out."""

        def by_vector(lanes: int, dtype: str) -> tuple[_Transpose, _Transpose]:
            return VectorTransposes(lanes, dtype, self.engine, self._height).prepare(count, scratch)

        if self.engine != nisa.engine.tensor:
            there, back = by_vector(self.src_lanes, self.dtype)[0], by_vector(self.dst_lanes, self.dtype)[1]
            return there, by_vector(self.dst_lanes, nl.uint32)[0], back, nl.uint32
        transposes = TensorTransposes(self._carrier, scratch, in_quarters=True)

        def to_rows(rows: Tile, src: Tile, is_finite: bool = False) -> None:
            transposes.transpose(rows, src.expand_dim(1), is_finite=is_finite)

        return (
            to_rows if self._src_by_tensor else by_vector(self.src_lanes, self.dtype)[0],
            functools.partial(to_rows, is_finite=True),
            lambda dst, rows: transposes.transpose(dst.expand_dim(1), rows),
            transposes.psum_dtype,
        )

    def prepare(self, count: int, scratch: Scratch) -> Run:
        src_lanes, dst_lanes, height = self.src_lanes, self.dst_lanes, self._height
        by_tensor = self.engine == nisa.engine.tensor
        there, sources_there, back, sources_dtype = self._prepare_transposes(count, scratch)
        length = src_lanes + 1 if by_tensor and not self._src_by_tensor else src_lanes
        forms = (length, self._carrier), (dst_lanes, nl.uint32), (dst_lanes, self._carrier)
        room = [(scratch.take(ceil_div(count, height) * size, dtype), size) for size, dtype in forms]
        clamped, moved = scratch.take(count, sources_dtype, dst_lanes), scratch.take(count, self.dtype, dst_lanes)
        found, batches = Flags.take(count, dst_lanes, scratch), spans(count, LANES if by_tensor else count)

        def rows_of(batch: slice) -> list[Tile]:
            blocks = slice(batch.start // height, ceil_div(batch.stop, height))
            return [split(tile, size)[0 : min(height, batch.stop - batch.start), blocks] for tile, size in room]

        def look_up(src: Tile, batch: slice) -> None:
            src_rows, source_rows, dst_rows = rows_of(batch)
            there(src_rows[:, :, 0:src_lanes], src[:, batch])
            sources_there(source_rows, clamped[:, batch])
            for block, span in enumerate(spans(batch.stop - batch.start, height)):
                rows = slice(0, span.stop - span.start), block
                nisa.nc_n_gather(dst=dst_rows[rows], data=src_rows[rows], indices=source_rows[rows])

        def run(dst: Tile, src: Tile, sources: Tile) -> None:
            clamp(clamped, sources, length - 1)
            if length > src_lanes:
                fill(split(*room[0])[:, :, src_lanes:], 0)
            for step in range(len(batches) + _LAG):
                if step < len(batches):
                    look_up(src, batches[step])
                if step == 0:
                    flag_found(found.as_bytes(), sources, src_lanes)
                if step >= _LAG:
                    back(moved[:, batches[step - _LAG]], rows_of(batches[step - _LAG])[2])
            found.choose(dst, moved)

        return run
