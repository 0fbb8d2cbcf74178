"""One pass over a tensor: its loads, and the check that tells whether a quick pass can be trusted.

The quickest ways to sum or search floats go wrong on an infinity or a NaN. So an op first takes them, and watches for
those values. If it meets one, it runs again by ways that are right for every input, and overwrites its results.
"""

from collections.abc import Callable, Iterator

import nki.isa as nisa
import nki.language as nl

from ..block.operators import VECTOR
from ..block.scratch import Scratch, Tile
from ..block.transfers import ahead, dma
from ..chips import LANES
from .cores import either
from .layout import Box, Job, Step

_WATCHED = 64  # columns


def tile(shape: tuple[int, ...], dtype: str = nl.float32) -> Tile:
    return Scratch().tile(shape, dtype)


def converted(values: Tile, dtype: str) -> Tile:
    if dtype == values.dtype:
        return values
    result = tile(values.shape, dtype)
    nisa.tensor_copy(dst=result, src=values, engine=VECTOR)
    return result


def loads(x: Tile, boxes: list[Box], steps: list[list[Step]], job: Job) -> Iterator[list[Tile]]:
    """The chunks of each step of each box. They are loaded a step early, so that they wait behind no store."""

    def load(box: Box, step: Step) -> list[Tile]:
        chunks = []
        for chunk in box.chunks(step, job):
            chunks.append(tile(box.shape(*chunk), x.dtype))
            dma(chunks[-1], box.view(x, *chunk))
        return chunks

    return ahead((load(box, step) for box, its_steps in zip(boxes, steps, strict=True) for step in its_steps), 1)


class Watch:
    """Notices NaN, and if asked infinities too, in the sums that the Scalar Engine forms of what it is shown."""

    def __init__(self, infinities: bool) -> None:
        # So small a share of finite numbers has a finite sum. A sum of squares is NaN only if a term is.
        self._function, self._scale = (nl.copy, 2.0**-32) if infinities else (nl.square, 1.0)
        self._sums, self._used = Scratch().full((LANES, _WATCHED), 0.0), 0

    def look_at(self, values: Tile) -> None:
        unused = tile(values.shape, nl.bfloat16)
        nisa.activation_reduce(unused, self._function, values, nl.add, self.column(values.shape[0]), scale=self._scale)

    def column(self, lanes: int) -> Tile:
        """A place for sums that the caller forms anyway."""
        if self._used == _WATCHED:
            full, self._sums, self._used = self._sums, Scratch().full((LANES, _WATCHED), 0.0), 0
            self.look_at(full)
        self._used += 1
        return self._sums[0:lanes, self._used - 1 : self._used]

    def flag(self, is_common: bool = False) -> Tile:
        """Not 0 if either core has noticed anything. ``is_common`` says that both looked at the same values."""
        by_lane, total, flag = self._sums[:, 0:1], tile((1, 1)), tile((1, 1), nl.int32)
        if self._used > 1:
            by_lane = tile((LANES, 1))
            nisa.tensor_reduce(dst=by_lane, op=nl.add, data=self._sums[:, 0 : self._used], axis=1)
        nisa.tensor_partition_reduce(dst=total, op=nl.add, data=by_lane)
        if self._function == nl.copy:  # zero times an infinity is NaN
            nisa.tensor_scalar(flag, total, nl.multiply, 0.0, op1=nl.not_equal, operand1=0.0, engine=VECTOR)
        else:
            nisa.tensor_tensor(flag, total, total, nl.not_equal, engine=VECTOR)
        return flag if is_common else either(flag)


def only_if(flag: Tile, work: Callable[[], None]) -> None:
    nl.if_else(nisa.scalar_load(flag), work)
