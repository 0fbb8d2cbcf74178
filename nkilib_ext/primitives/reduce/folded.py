"""A maximum or minimum of a wide tile of float32, where the Tensor Engine's transposes would set the time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.copies import copy_aside
from ..core.prices import wait_ns
from ..core.routes import Run
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output
from ..core.tensor_transposes import TensorTransposes, block_ns, latency_ns, travels_as_itself
from ..core.tiles import Tile, spans, split
from .job import Reduction

_HALF = LANES // 2
_UNFOLDED = 3  # pairs of blocks that are transposed as they are, while the first ones are being folded
_TURNS = 3


@dataclass(frozen=True)
class FoldAndTranspose:
    """The Vector Engine first combines the tile's two halves, so that two blocks of columns share one transpose."""

    job: Reduction

    @staticmethod
    def can_do(job: Reduction) -> bool:
        is_whole = job.groups.width == LANES and not job.groups.left_out
        return (
            is_whole and job.operator.is_extreme and job.operator.dtype == nl.float32 and travels_as_itself(nl.float32)
        )

    def needs(self) -> Sequence[Need]:
        return Output(flat=True), Input(dtype=nl.float32, on_lane_zero=True)

    def cost(self, count: int) -> float:
        pairs, rest = divmod(count, 2 * LANES)
        if rest or pairs <= _UNFOLDED:
            return math.inf
        return 2 * (latency_ns() + wait_ns()) + (3 * pairs + _UNFOLDED) * block_ns(nl.float32)[0]

    def prepare(self, count: int, scratch: Scratch) -> Run:
        operator, pairs = self.job.operator, spans(count, 2 * LANES)
        transposes, combine = TensorTransposes(nl.float32, scratch), operator.prepare(LANES, scratch)
        uppers, folds, totals = (
            [scratch.take(size, nl.float32) for _ in range(_TURNS)] for size in (2 * LANES, LANES, 2)
        )

        rows: dict[int, Tile] = {}

        def bring_down(index: int, _dst: Tile, src: Tile) -> None:
            if index >= _UNFOLDED:
                copy_aside(uppers[index % _TURNS][0:_HALF], src[_HALF:], self.job.engine)

        def fold(index: int, _dst: Tile, src: Tile) -> None:
            if index >= _UNFOLDED:
                for half, block in zip(spans(LANES, _HALF), spans(2 * LANES, LANES), strict=True):
                    combine(folds[index % _TURNS][half], src[:, block], uppers[index % _TURNS][:, block])

        def there(index: int, _dst: Tile, src: Tile) -> None:
            if index >= _UNFOLDED:
                rows[index] = split(transposes.into_psum(folds[index % _TURNS].expand_dim(1), LANES)[:, 0, :], _HALF)
            else:
                rows[index] = transposes.into_psum(split(src, LANES), LANES)

        def reduce(index: int, _dst: Tile, _src: Tile) -> None:
            nisa.tensor_reduce(dst=totals[index % _TURNS], op=operator.op, data=rows[index], axis=2)

        def back(index: int, dst: Tile, _src: Tile) -> None:
            transposes.transpose(split(dst, LANES), totals[index % _TURNS].expand_dim(2))

        # Each stage is so many steps behind the first, so that no engine waits for another.
        stages = (bring_down, 0), (fold, 1), (there, 3), (reduce, 3), (back, 5)

        def run(dst: Tile, src: Tile) -> None:
            for step in range(len(pairs) + 5):
                for stage, lag in stages:
                    if 0 <= step - lag < len(pairs):
                        stage(step - lag, dst[:, pairs[step - lag]], src[:, pairs[step - lag]])

        return run
