"""Scratch for long chains of small steps."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ...primitives.core.dtypes import size_of
from ...primitives.core.operators import Op
from ...primitives.core.scratch import typed
from ...primitives.core.tiles import ceil_div
from ..cores import either
from ..operators import VECTOR
from ..scratch import BANK, Alloc, Scratch, Tile

Operand = Tile | float


class Workspace(Scratch):
    """Scratch that is used again after a ``scope``, with the Vector Engine's instructions as expressions.

    Each expression returns its result: ``out`` if that is a tile, or else a new tile of that dtype.
    """

    def __init__(self, alloc: Alloc | None = None) -> None:
        super().__init__(None if alloc is None else self._pooled)
        self._source, self._turn = alloc, 0
        self._free: list[Tile] = []
        self._taken: list[Tile] = []
        self._psum = None if alloc is None else alloc((LANES, 2 * BANK), nl.float32, nl.psum)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The tiles that are taken inside are dead afterwards."""
        mark = len(self._taken)
        yield
        self._free += self._taken[mark:]
        del self._taken[mark:]

    def _pooled(self, shape: tuple[int, ...], dtype: str, buffer: Any) -> Tile:
        assert self._source is not None and self._psum is not None
        if nl.is_psum(buffer):
            return self._psum.view(dtype)
        count = math.prod(shape[1:])
        words = ceil_div(count * size_of(dtype), 4)
        fits = [i for i, tile in enumerate(self._free) if words <= tile.shape[1] <= 8 * words]
        if fits:
            self._taken.append(self._free.pop(min(fits, key=lambda i: self._free[i].shape[1])))
        else:
            self._taken.append(self._source((LANES, words), nl.uint32, buffer))
        tile = typed(self._taken[-1], count, dtype)
        return tile if len(shape) == 2 else tile.reshape_dim(1, shape[1:])

    def next_bank(self) -> Tile:
        """A bank of PSUM, as (128, 512) float32. The one before the last is dead."""
        if self._psum is None:
            return nl.ndarray((LANES, BANK), dtype=nl.float32, buffer=nl.psum)
        self._turn ^= 1
        return self._psum[:, self._turn * BANK : (self._turn + 1) * BANK]

    def branch(self, flag: Tile, then: Callable[[], None]) -> None:
        """Run something only if an int32 flag is set on either core. The tiles that it takes end with it."""
        with self.scope():
            condition, free = nisa.scalar_load(either(flag, self)), list(self._free)
            with self.scope():
                nl.if_else(condition, then)
            self._free = free

    def _result(self, out: Tile | str, shape: tuple[int, ...]) -> Tile:
        return out if isinstance(out, nl.NkiTensor) else self.tile(shape, out)

    def copy(self, data: Tile, out: Tile | str = nl.float32) -> Tile:
        dst = self._result(out, data.shape)
        nisa.tensor_copy(dst=dst, src=data, engine=VECTOR)
        return dst

    def scalar(
        self, data: Tile, op: Op, by: Operand, op1: Op | None = None, by1: Operand | None = None, out: Any = nl.float32
    ) -> Tile:
        """``(data op by) op1 by1``, for numbers or columns."""
        dst = self._result(out, data.shape)
        nisa.tensor_scalar(dst, data, op, by, op1=op1, operand1=by1, engine=VECTOR)
        return dst

    def pair(self, left: Tile, op: Op, right: Tile, out: Tile | str = nl.float32) -> Tile:
        dst = self._result(out, left.shape)
        nisa.tensor_tensor(dst=dst, data1=left, data2=right, op=op, engine=VECTOR)
        return dst

    def fused(self, data: Tile, op: Op, by: Operand, op1: Op, right: Tile, out: Tile | str = nl.float32) -> Tile:
        """``(data op by) op1 right``, where ``by`` is a number or a column."""
        dst = self._result(out, data.shape)
        nisa.scalar_tensor_tensor(dst, data, op, by, op1, right)
        return dst

    def dot(self, data: Tile, op: Op, by: Operand, right: Tile, out: Tile | str = nl.float32) -> Tile:
        """Each lane's sum of ``(data op by) * right``."""
        dst = self._result(out, (data.shape[0], 1))
        with self.scope():
            nisa.scalar_tensor_tensor(self.tile(data.shape), data, op, by, nl.multiply, right, reduce_res=dst)
        return dst

    def running_sums(self, data: Tile, initial: Operand, out: Tile) -> None:
        """Along each lane, in order, for numbers that are not negative. Then the maximum changes nothing."""
        nisa.tensor_tensor_scan(out, data, data, initial, nl.add, nl.maximum)

    def quotients(self, numbers: Tile, divisor: int) -> Tile:
        """``numbers // divisor`` as int32, for whole numbers below 2^20. The conversion rounds to the nearest."""
        return self.scalar(numbers, nl.subtract, (divisor - 1) / 2, nl.multiply, 1 / divisor, out=nl.int32)

    def reduce(self, data: Tile, op: Op, out: Tile | str = nl.float32) -> Tile:
        """Along the last axis, which goes unless it is the only free one."""
        dst = self._result(out, data.shape[:-1] if len(data.shape) > 2 else (data.shape[0], 1))
        nisa.tensor_reduce(dst=dst, op=op, data=data, axis=len(data.shape) - 1)
        return dst

    def iota(self, shape: tuple[int, ...], steps: tuple[int, ...], first: int = 0, dtype: str = nl.float32) -> Tile:
        """``first``, plus each axis's index times its step."""
        dst = self.tile(shape, dtype)
        pattern = [[step, count] for step, count in zip(steps[1:], shape[1:], strict=True)]
        nisa.iota(dst=dst, pattern=pattern, offset=first, channel_multiplier=steps[0])
        return dst


def repeated(tile: Tile, axis: int, count: int) -> Tile:
    """A view with a new axis, along which the tile repeats."""
    return tile.expand_dim(axis).broadcast(axis, count)


def power_of_two(count: int) -> int:
    """The least that is at least ``count``."""
    return 1 << (count - 1).bit_length()
