"""One pass over a tensor: its loads, and the check that tells whether a quick pass can be trusted.

The quickest ways to sum or search floats go wrong on an infinity or a NaN. So an op first takes them, and watches for
those values. If it meets one, it runs again by ways that are right for every input, and overwrites its results.
"""

from collections import deque
from collections.abc import Callable, Iterator

import nki.isa as nisa
import nki.language as nl

from ..block.operators import VECTOR
from ..block.scratch import Scratch, Tile
from ..block.transfers import dma
from ..chips import LANES
from .cores import either
from .layout import Box, Step

_AHEAD = 2  # loads in flight, so that none waits behind a store even if the compiler keeps their order


def tile(shape: tuple[int, ...], dtype: str = nl.float32) -> Tile:
    return Scratch().tile(shape, dtype)


def loads(x: Tile, boxes: list[Box], steps: list[list[Step]]) -> Iterator[Tile]:
    """The tile of each step of each box, loaded a little ahead of its use."""
    waiting: deque[Tile] = deque()
    for box, its_steps in zip(boxes, steps, strict=True):
        for step in its_steps:
            waiting.append(tile(box.shape(step), x.dtype))
            dma(waiting[-1], box.view(x, step))
            if len(waiting) >= _AHEAD:
                yield waiting.popleft()
    yield from waiting


class Watch:
    """Notices, on the Scalar Engine, the values that a quick pass cannot be trusted with."""

    def __init__(self) -> None:
        self._seen = Scratch().full((LANES, 1), 0.0)  # NaN in each lane that has met one

    def for_nan(self, values: Tile) -> None:
        """A sum of squares is NaN only if a term is."""
        self._add(values, nl.square, 1.0, keep=1.0)

    def for_infinity_or_nan(self, values: Tile) -> None:
        """So small a share of finite numbers has a finite sum, and zero times any other is NaN."""
        self._add(values, nl.copy, 2.0**-32, keep=0.0)

    def _add(self, values: Tile, function: Callable[..., object], scale: float, keep: float) -> None:
        total, seen = tile((values.shape[0], 1)), self._seen[0 : values.shape[0]]
        nisa.activation_reduce(tile(values.shape, nl.bfloat16), function, values, nl.add, total, scale=scale)
        nisa.scalar_tensor_tensor(seen, total, nl.multiply, keep, nl.add, seen)

    def flag(self) -> Tile:
        """One int32, which is not 0 if either core has noticed anything."""
        total, flag = tile((1, 1)), tile((1, 1), nl.int32)
        nisa.tensor_partition_reduce(dst=total, op=nl.add, data=self._seen)
        nisa.tensor_tensor(dst=flag, data1=total, data2=total, op=nl.not_equal, engine=VECTOR)
        return either(flag)


def quickly_or_carefully(quick: Callable[[Watch], None], careful: Callable[[], None]) -> None:
    watch = Watch()
    quick(watch)
    nl.if_else(nisa.scalar_load(watch.flag()), careful)
