"""What a selection has to do, apart from its tiles, and the rule for NaN that all of its routes share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import nki.isa as nisa
import nki.language as nl

from ...prices import Form, Kind
from ..core.dtypes import FLOATS, size_of
from ..core.groups import Groups
from ..core.operators import Operator
from ..core.prices import hold_ns, wait_ns
from ..core.routes import Route, Run
from ..core.scratch import Scratch
from ..core.staging import Input, Need
from ..core.tensor_transposes import latency_ns
from ..core.tiles import Tile

VECTOR = nisa.engine.vector


@dataclass(frozen=True)
class Selection:
    """The ``k`` best lanes of each group, in order. Its tiles are dst, dst_lane, src and, if it has them, flags."""

    groups: Groups
    k: int
    operator: Operator  # a maximum or a minimum, in the dtype to compare in; its identity is the worst value
    lane_dtype: str
    engine: nisa.engine
    has_flags: bool = False

    @property
    def dtype(self) -> str:
        return self.operator.dtype

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    @property
    def direction(self) -> float:
        """What to multiply by, so that the best value is the largest."""
        return 1.0 if self.operator.name == "maximum" else -1.0

    @property
    def dst_lanes(self) -> int:
        return min(self.groups.count * self.k, self.groups.lanes)


def signed_like(dtype: str) -> str:
    """The integers with as many bits as this float. They are negative where its sign is, even that of a zero."""
    return nl.int32 if size_of(dtype) == 4 else nl.int16


def elementwise_ns(count: int, dtype: str) -> float:
    """A Vector instruction on two tiles."""
    return hold_ns(Kind.TENSOR_TENSOR, count, *([Form.HALF] if size_of(dtype) == 2 else []))


def replace_nan(dst: Tile, src: Tile, worst: float, is_nan: Tile, first: int | None = None) -> None:
    """AWS does not say what a maximum or a search does with NaN, so none is shown one.

    ``is_nan`` is uint16 scratch. The ``first`` columns are finished ahead of the others.
    """
    nisa.tensor_tensor(dst=is_nan, data1=src, data2=src, op=nl.not_equal, engine=VECTOR)
    for part in [slice(0, first), slice(first, None)] if first and first < src.shape[1] else [slice(None)]:
        nisa.select_reduce(dst[:, part], is_nan[:, part], on_true=src[:, part], on_false=worst, reverse_pred=True)


def replace_nan_ns(count: int, dtype: str) -> float:
    return elementwise_ns(count, dtype) + hold_ns(Kind.SELECT, count) + 2 * wait_ns()


def with_negative_zeros(dst: Tile, src: Tile, negate: bool = False) -> None:
    """The first step to a zero's right sign: ``-(0 - x)`` is x, but -0.0 for either zero."""
    op = nl.add if negate else nl.subtract
    nisa.tensor_scalar(dst, src, op, 0.0, reverse0=True, op1=nl.multiply, operand1=-1.0, engine=VECTOR)


def sign_zeros(dst: Tile, src: Tile, signs: Tile) -> None:
    """The second: add ``0.0 * signs``. A zero stays -0.0 only where its sign is a negative number."""
    nisa.scalar_tensor_tensor(dst, signs, nl.multiply, 0.0, nl.add, src)


@dataclass(frozen=True)
class WithoutNan:
    """Gives a route a copy of src with the worst value for each NaN."""

    route: Route
    job: Selection
    first: int | None = None  # columns, on which another engine can start while the others are copied

    def needs(self) -> Sequence[Need | None]:
        dst, dst_lane, src = self.route.needs()
        assert isinstance(src, Input)
        return dst, dst_lane, replace(src, on_lane_zero=True, packed=False)

    def cost(self, count: int) -> float:
        # The Tensor Engine's first rows are under way meanwhile, and need not leave PSUM.
        hidden = (
            0
            if self.first is None
            else min(latency_ns(), hold_ns(Kind.SELECT, max(0, count - self.first))) + 3 * wait_ns()
        )
        return replace_nan_ns(count, self.job.dtype) + self.route.cost(count) - hidden

    def prepare(self, count: int, scratch: Scratch) -> Run:
        numbers, is_nan = (scratch.take(count, dtype, self.job.groups.lanes) for dtype in (self.job.dtype, nl.uint16))
        run_route = self.route.prepare(count, scratch)

        def run(dst: Tile, dst_lane: Tile, src: Tile) -> None:
            replace_nan(numbers, src, self.job.operator.identity, is_nan, self.first)
            run_route(dst, dst_lane, numbers)

        return run
