"""Segmented sums on the Tensor Engine, where all columns share their heads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...chips import QUADRANT
from ..core.groups import Groups
from ..core.matmul import Band, matmul_ns, prepare_multiply
from ..core.routes import Run, once
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output
from ..core.tiles import Tile
from .job import Segments


@dataclass(frozen=True)
class SegmentMatmul:
    """The matrix is that of a plain scan, less the pairs of lanes with a head between them, which a matmul counts."""

    job: Segments
    dtype: str  # to multiply in

    def needs(self) -> Sequence[Need]:
        initial = Input(on_lane_zero=True, dtype=nl.float32, lanes=(0,))
        return Output(), Input(on_lane_zero=True, dtype=self.dtype), Input(), initial

    def cost(self, count: int) -> float:
        return matmul_ns(count, self.dtype)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        matrix, entered, build = scratch.shared(self, lambda: self._prepare_matrices(scratch))
        multiply = prepare_multiply(scratch, vector_is_free=self.job.lanes > 2 * QUADRANT)  # or it stages src

        def run(dst: Tile, src: Tile, heads: Tile, initial: Tile | None) -> None:
            build(heads, initial is not None)
            multiply(dst, [(matrix, src)] if initial is None else [(matrix, src), (entered, initial)])

        return run

    def _prepare_matrices(self, scratch: Scratch) -> tuple[Tile, Tile, Callable[[Tile, bool], None]]:
        """The matrix, a row that flags the lanes which ``initial`` enters, and the function that writes both."""
        job, lanes, whole = self.job, self.job.lanes, Groups(self.job.lanes, self.job.lanes)
        up_to = Band.running(whole, True, False).take_matrix(nl.bfloat16, scratch)  # [k, i]: whether k <= i
        band = Band.fixed(whole, lanes, 0, lanes - 1)
        plain = (band if job.to_all else Band.running(whole, not job.exclusive, job.reverse)).take_matrix(
            nl.bfloat16, scratch
        )
        matrix, entered = scratch.take(lanes, self.dtype, lanes), scratch.take(lanes, nl.float32, 1)
        is_head, head_weights = scratch.take(1, nl.float32, lanes), scratch.take(1, nl.bfloat16, lanes)
        after = scratch.take(lanes, nl.bfloat16, lanes)
        bank, vector = scratch.banks(nl.float32)[1 - scratch.turn], nisa.engine.vector

        def build(heads: Tile, has_initial: bool) -> None:
            nisa.tensor_scalar(dst=is_head, data=heads, op0=nl.not_equal, operand0=0.0, engine=vector)
            nisa.tensor_scalar(dst=after, data=up_to, op0=nl.less, operand0=is_head, engine=vector)  # a head k > i
            # Entry [j, i] of the first product counts the heads k with j < k <= i. The second is its transpose.
            products = [(after, up_to)] * (not job.reverse) + [(up_to, after)] * (job.reverse or job.to_all)
            between, in_the_way = bank[0:lanes, 0:lanes], bank[0:1, lanes : 2 * lanes]
            for index, (stationary, moving) in enumerate(products):
                nisa.nc_matmul(dst=between, stationary=stationary, moving=moving, accumulate=index > 0)
            nisa.scalar_tensor_tensor(
                dst=matrix, data=between, op0=nl.equal, operand0=0.0, op1=nl.multiply, operand1=plain
            )
            if has_initial:  # it enters the lanes with no head up to them or, in reverse, with none after them
                nisa.tensor_scalar(dst=head_weights, data=heads, op0=nl.not_equal, operand0=0.0, engine=vector)
                counted = after if job.reverse else up_to
                nisa.nc_matmul(dst=in_the_way, stationary=head_weights, moving=counted, accumulate=False)
                nisa.tensor_scalar(dst=entered, data=in_the_way, op0=nl.equal, operand0=0.0, engine=vector)

        return matrix, entered, once(build)
