"""The operators of reductions and scans: their identities, the dtype of their partial results, and their price."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ...chips import Feature
from ...prices import Form, Kind
from .checks import check_engine
from .dtypes import FLOATS, HALF_FLOATS, INTEGERS, SIGNED, WORD_INTEGERS, finite_range, size_of, tensor_engine_dtype
from .prices import chip, hold_ns, wait_ns
from .scratch import Scratch
from .tiles import Tile, columns

Op = Callable[..., Any]
Combine = Callable[[Tile, Tile, Tile], None]  # dst = left op right, on dst's lanes
_NAMES = ("add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")


@dataclass(frozen=True)
class Operator:
    name: str  # of the function in nki.language, which AWS does not promise can be hashed
    dtype: str  # of partial results
    identity: float

    @staticmethod
    @functools.cache
    def of(name: str, dtype: str) -> "Operator":
        lowest, highest = (-math.inf, math.inf) if dtype in FLOATS else finite_range(dtype)
        all_ones = -1 if dtype in SIGNED else highest
        identities = {"multiply": 1, "maximum": lowest, "minimum": highest, "bitwise_and": all_ones}
        return Operator(name, dtype, identities.get(name, 0))

    @property
    def op(self) -> Op:
        op: Op = getattr(nl, self.name)
        return op

    @property
    def is_extreme(self) -> bool:
        return self.name in ("maximum", "minimum")

    @property
    def is_bitwise(self) -> bool:
        return self.name.startswith("bitwise")

    @property
    def is_float_sum(self) -> bool:
        """Its bits depend on the order, so every route keeps to one tree."""
        return self.name == "add" and self.dtype in FLOATS

    @property
    def is_float_product(self) -> bool:
        """It takes the lanes one after another, because a tree could overflow where no prefix does."""
        return self.name == "multiply" and self.dtype in FLOATS

    @property
    def has_reduce_instruction(self) -> bool:
        """``tensor_reduce`` combines in an order that AWS does not promise, and its arithmetic is float32's."""
        return self.is_bitwise or (self.is_extreme and self.dtype not in WORD_INTEGERS)

    @property
    def lacks_comparison(self) -> bool:
        """Of exact 32-bit integer arithmetic, Trn1 appears to have only sums, differences and products."""
        return self.dtype in WORD_INTEGERS and self.is_extreme and not chip().has(Feature.EXACT_WORD_COMPARISON)

    def input_dtype(self, src_dtype: str) -> str:
        """A 16-bit float need not be converted first, since the first instruction that combines it does that."""
        return src_dtype if src_dtype in HALF_FLOATS else self.dtype

    def result_dtype(self, dst_dtype: str) -> str:
        """Floats are rounded by the instruction that finishes them. Integers must not be converted at all."""
        return dst_dtype if dst_dtype in FLOATS else self.dtype

    def cost(self, count: int) -> float:
        """One combination, until its result can be read."""
        by_gpsimd = hold_ns(Kind.TENSOR_TENSOR, count, engine="gpsimd") + wait_ns(Kind.TENSOR_TENSOR, "gpsimd")
        forms = [Form.HALF] if size_of(self.dtype) == 2 else []
        by_vector = hold_ns(Kind.TENSOR_TENSOR, count, *forms) + wait_ns()
        if self.lacks_comparison:
            return 2 * (by_gpsimd + by_vector)
        return by_gpsimd if self.dtype in WORD_INTEGERS and not self.is_bitwise else by_vector

    def prepare(self, count: int, scratch: Scratch) -> Combine:
        """The function that combines tiles of up to ``count`` columns, which all start on lane 0."""
        if self.lacks_comparison:
            return functools.partial(
                self._by_subtracting, scratch.take(count, nl.float32), scratch.take(count, self.dtype)
            )
        # The open engine sends 32-bit integers to GpSimd, which is exact.
        op, engine = self.op, nisa.engine.unknown if self.dtype in WORD_INTEGERS else nisa.engine.vector

        def combine(dst: Tile, left: Tile, right: Tile) -> None:
            lanes = dst.shape[0]
            nisa.tensor_tensor(dst=dst, data1=left[0:lanes], data2=right[0:lanes], op=op, engine=engine)

        return combine

    def _by_subtracting(self, rounded: Tile, wrapped: Tile, dst: Tile, left: Tile, right: Tile) -> None:
        """The sign of ``left - right`` picks the winner, and two inexact differences give that sign exactly.

        The difference in float32 has the right sign, but is zero where both numbers round alike. The difference in
        32 bits is exact there, but may wrap elsewhere. It is never 1024 times as large as a nonzero first one, so
        ``1024 * rounded + wrapped`` has the right sign everywhere.
        """
        lanes, count = dst.shape[0], columns(dst)
        left, right, rounded, wrapped = (
            left[0:lanes],
            right[0:lanes],
            rounded[0:lanes, 0:count],
            wrapped[0:lanes, 0:count],
        )
        left_wins = rounded.view(self.dtype)
        nisa.tensor_tensor(dst=wrapped, data1=left, data2=right, op=nl.subtract)
        nisa.tensor_tensor(dst=rounded, data1=left, data2=right, op=nl.subtract, engine=nisa.engine.vector)
        nisa.scalar_tensor_tensor(
            dst=left_wins,
            data=rounded,
            op0=nl.multiply,
            operand0=-1024.0,
            op1=nl.less if self.name == "maximum" else nl.greater,
            operand1=wrapped.view(nl.int32),
        )
        nisa.tensor_tensor(dst=wrapped, data1=wrapped, data2=left_wins, op=nl.multiply)
        nisa.tensor_tensor(dst=dst, data1=right, data2=wrapped, op=nl.add)


def operator_name(name: str, op: object) -> str:
    found = [each for each in _NAMES if op is getattr(nl, each)]
    assert found, f"{name}: op must be nl.{', '.join(_NAMES[:-1])} or {_NAMES[-1]}, got {op!r}"
    return found[0]


def make_operator(name: str, op: object, dst_dtype: str, src_dtype: str) -> Operator:
    """Check that ``op`` suits both dtypes, and choose the dtype of its partial results."""
    kind = operator_name(name, op)
    accumulates = kind in ("add", "multiply")
    assert src_dtype in FLOATS + INTEGERS, f"{name}: src must hold floats or integers, got {src_dtype}"
    assert (dst_dtype in FLOATS) == (src_dtype in FLOATS), (
        f"{name}: integers and floats do not mix, got dst {dst_dtype} and src {src_dtype}. "
        f"Convert with nisa.tensor_copy"
    )
    if src_dtype in FLOATS:
        assert "bitwise" not in kind, f"{name}: a bitwise op needs integers, got {src_dtype}. Reinterpret with .view"
        keeps_dtype = not accumulates and src_dtype in HALF_FLOATS and dst_dtype == src_dtype
        return Operator.of(kind, src_dtype if keeps_dtype else nl.float32)
    if accumulates:
        assert dst_dtype in WORD_INTEGERS, (
            f"{name}: a sum or product of integers needs an int32 or uint32 dst, got {dst_dtype}"
        )
        return Operator.of(kind, src_dtype if src_dtype in WORD_INTEGERS else nl.int32)
    assert dst_dtype == src_dtype, f"{name}: dst must have src's dtype, {src_dtype}, for this op, got {dst_dtype}"
    return Operator.of(kind, src_dtype)


def check_operator(name: str, op: object, dst_dtype: str, src_dtype: str, engine: nisa.engine) -> Operator:
    """The same for a reduction or a scan on this engine. The Tensor Engine takes floats, and sums of integers."""
    check_engine(name, engine, nisa.engine.tensor)
    operator = make_operator(name, op, dst_dtype, src_dtype)
    if engine != nisa.engine.tensor or operator.name == "add":
        return operator
    assert src_dtype in FLOATS, (
        f"{name}: on the Tensor Engine, {src_dtype} can only be summed, got nl.{operator.name}. Leave engine out"
    )
    return Operator.of(operator.name, tensor_engine_dtype(src_dtype)) if operator.is_extreme else operator
