"""Transposes on the Tensor Engine, 128 x 128 at a time, through two banks of PSUM.

Every bit survives, on every chip. On Trn1 a transpose is a matmul by the identity, in which one infinity or NaN would
spoil its neighbours. So there the data travels as whole numbers of at most 16 bits, which such a matmul keeps. So do
small integers and 8-bit floats on any chip.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES, PSUM_BANK_BYTES, Feature
from ...prices import Form, Kind
from .copies import copy, evict
from .dtypes import FLOATS, HALF_FLOATS, size_of
from .prices import chip, hold_ns, vector_ns
from .scratch import Scratch
from .staging import Input, Need
from .tiles import Tile, first_lane, spans, split

_N = TypeVar("_N", bound=Need)


def travels_as_itself(dtype: str) -> bool:
    """A 32-bit integer counts: it is seen as a float32, whose bits the transpose keeps."""
    return chip().has(Feature.EXACT_TRANSPOSE) and (size_of(dtype) == 4 or dtype in HALF_FLOATS)


def for_transposing(need: _N) -> _N:
    """The same need, for an operand on its way to or from the Tensor Engine. It must name its dtype."""
    assert need.dtype is not None
    if not travels_as_itself(need.dtype):
        return replace(need, packed=True)
    is_float = need.dtype in (nl.float32, *HALF_FLOATS)
    if isinstance(need, Input):  # a transpose is a matmul, whose identity starts on lane 0
        return replace(need, on_lane_zero=True, packed=not is_float)
    return replace(need, flat=True, packed=not is_float, dtype=None if is_float else need.dtype)  # PSUM's copy converts


def lands_in(dst: Tile, dtype: str) -> bool:
    """Whether the Tensor Engine can write results of this dtype straight into dst."""
    if not nl.is_psum(dst.buffer) or dst.dtype != dtype or dst.is_indirect() or first_lane(dst) != 0:
        return False
    start = dst.offset * size_of(dtype) % PSUM_BANK_BYTES
    is_one_run = dst.strides[-1] == 1 and all(length == 1 for length in dst.shape[1:-1])
    return is_one_run and start % 4 == 0 and start + dst.shape[-1] * size_of(dtype) <= PSUM_BANK_BYTES


def block_ns(dtype: str) -> tuple[float, float]:
    """How long one block holds a Tensor Engine that has not warmed up, and how long it holds the Vector Engine."""
    parts = 1 if travels_as_itself(dtype) else max(1, size_of(dtype) // 2)
    forms = () if dtype in HALF_FLOATS and travels_as_itself(dtype) else (Form.FLOAT32,)
    price = chip().prices.price(Kind.TRANSPOSE, "tensor", forms)
    on_tensor = parts * max(price.hold.at(LANES), price.cold_hold.at(LANES))
    return on_tensor, 0 if travels_as_itself(dtype) else 2 * vector_ns(parts * LANES)


def latency_ns() -> float:
    """From the start of a block's transpose until it lies in SBUF."""
    result = chip().prices.price(Kind.TRANSPOSE, "tensor", (Form.FLOAT32,)).result.at(LANES)
    return result + hold_ns(Kind.COPY, LANES, Form.PSUM, engine="scalar")


class TensorTransposes:
    """Moves blocks of ``(P, B, N)`` to ``(N, B, P)``. The halves of both banks are used in turn, so that they overlap.

    All tiles have 32 bits, or all have ``dtype``. A src with an N of 1 is repeated for all lanes of dst.
    """

    def __init__(self, dtype: str, scratch: Scratch, in_quarters: bool = False) -> None:
        """Quarters of the banks, where a block fits one, suit a caller who passes one block at a time."""
        self._is_direct = travels_as_itself(dtype)
        places = 4 if in_quarters and self._is_direct else 2  # in each bank
        self.psum_dtype = dtype if self._is_direct and dtype in HALF_FLOATS else nl.float32
        self._banks = scratch.banks(self.psum_dtype)
        self._size = PSUM_BANK_BYTES // places // size_of(self.psum_dtype)
        self.blocks_at_once = self._size // LANES
        self._numbers = [] if self._is_direct else [scratch.take(2 * LANES, nl.float32) for _ in range(4)]
        self._turns: Iterator[int] = itertools.cycle(range(2 * places))

    def _place(self, turn: int, lanes: int) -> Tile:
        first = turn // 2 * self._size
        return split(self._banks[turn % 2][0:lanes, first : first + self._size], LANES)

    def into_psum(self, src: Tile, lanes: int, dst: Tile | None = None) -> Tile:
        """Up to ``blocks_at_once``, of a dtype that travels as itself. They outlast three more transposes."""
        length, blocks, count = src.shape
        if dst is None:
            dst = self._place(next(self._turns), lanes)[:, 0:blocks, 0:length]
        src = src if src.dtype == self.psum_dtype else src.view(self.psum_dtype)
        src = src if count == lanes else src.broadcast(2, lanes)
        for block in range(blocks):
            nisa.nc_transpose(dst=dst[:, block, :], data=src[:, block, :], engine=nisa.engine.tensor)
        return dst

    def transpose(
        self, dst: Tile, src: Tile, engine: nisa.engine = nisa.engine.unknown, is_finite: bool = False
    ) -> None:
        """``engine`` is as for ``evict``. With ``is_finite``, a src of ``psum_dtype`` goes as itself on any chip."""
        lanes, blocks, _ = dst.shape
        if not self._is_direct and not is_finite:
            for block in range(blocks):
                self._as_numbers(dst[:, block, :], src[:, block, :])
        elif src.dtype == self.psum_dtype and lands_in(dst, src.dtype):
            self.into_psum(src, lanes, dst)
        else:
            converts = src.dtype in FLOATS and src.dtype == self.psum_dtype
            for span in spans(blocks, self.blocks_at_once):
                evict(
                    dst[:, span] if converts else dst[:, span].view(self.psum_dtype),
                    self.into_psum(src[:, span], lanes),
                    engine,
                )

    def _as_numbers(self, dst: Tile, src: Tile) -> None:
        whole, parts = (nl.uint8, 1) if size_of(src.dtype) == 1 else (nl.uint16, size_of(src.dtype) // 2)
        (lanes, length), count, turn = dst.shape, src.shape[1], next(self._turns)
        numbers = self._numbers[turn][0:length, 0 : parts * count]
        copy(numbers, src.view(whole))
        place = self._place(turn, lanes)[:, 0:parts, 0:length]
        for part in range(parts):
            data = numbers[:, part::parts]
            data = data if count == lanes else data.broadcast(1, lanes)
            nisa.nc_transpose(dst=place[:, part, :], data=data, engine=nisa.engine.tensor)
        evict(split(dst.view(whole), parts).permute((0, 2, 1)), place)
