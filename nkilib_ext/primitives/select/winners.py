"""The best lane by two reductions: one finds the best value, and the other the lowest *key* of those that hold it.

The key of a lane with the best value is ``2 * lane + sign - 256``, and that of any other is 0. The sign is there
because the two zeros tie, and a reduction may return either. Keys are exact even in bfloat16, which is quick to move.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.copies import copy_aside, evict
from ..core.dtypes import WORD_INTEGERS, size_of
from ..core.flags import choose_ns, flags_ns
from ..core.groups import Groups
from ..core.moves import move, move_ns
from ..core.operators import Operator
from ..core.prices import copy_ns, fill_ns, vector_ns, wait_ns
from ..core.routes import Plan, Run, cheapest
from ..core.scratch import Scratch, typed
from ..core.staging import Input, Need, Operand, Output
from ..core.tiles import Tile, widened
from ..reduce.job import Reduction
from ..reduce.routes import reduction_routes
from .job import VECTOR, Selection, elementwise_ns, replace_nan, replace_nan_ns, signed_like
from .rows import Find, take_groups, take_ramp

_FIRST_KEY = -2 * LANES


def _decode(values: Tile, places: Tile, best: Tile, keys: Tile) -> None:
    """The winners' places, and their values with the right sign. The keys are integers as wide as the floats."""
    top = 8 * size_of(keys.dtype) - 1
    nisa.tensor_scalar(places, keys, nl.right_shift, 1, op1=nl.bitwise_and, operand1=LANES - 1)
    nisa.tensor_scalar(keys, keys, nl.left_shift, top)
    nisa.scalar_tensor_tensor(
        values.view(keys.dtype), best.view(keys.dtype), nl.bitwise_and, (1 << top) - 1, nl.bitwise_or, keys
    )


@dataclass(frozen=True)
class WinnersInRows:
    """A search, as ``rows`` has it, for floats. It takes no instruction for each group, so it suits many short ones."""

    job: Selection

    @property
    def width(self) -> int:
        return self.job.groups.width

    def cost(self, count: int) -> float:
        return 4.5 * vector_ns(count * self.width) + 3 * vector_ns(count) + 4 * wait_ns()

    def prepare(self, count: int, scratch: Scratch) -> Find:
        job, whole = self.job, signed_like(self.job.dtype)
        numbers = take_ramp(self.width, 2, _FIRST_KEY, nl.float32, scratch)
        sizes = (self.width, nl.bfloat16), (self.width, nl.bfloat16), (1, whole), (1, whole)
        room = [take_groups(count, length, dtype, scratch) for length, dtype in sizes]

        def find(values: Tile, groups: Tile) -> Tile:
            keys, is_best, lowest, places = (each(groups) for each in room)
            nisa.tensor_reduce(dst=values, op=job.operator.op, data=groups, axis=2)
            nisa.scalar_tensor_tensor(keys, groups.view(whole), nl.less, 0.0, nl.add, numbers(groups))
            nisa.tensor_tensor(is_best, groups, values.broadcast(2, self.width), nl.equal, engine=VECTOR)
            nisa.tensor_tensor(keys, keys, is_best, nl.multiply, engine=VECTOR)
            nisa.tensor_reduce(dst=lowest, op=nl.minimum, data=keys, axis=2)
            _decode(values, places, values, lowest)
            return places

        return find


@dataclass(frozen=True)
class Winners:
    """A route across the lanes, and the only one that takes a mask.

    A lane that flags leave out holds the worst value, and its key is 256 higher. So it wins only if the whole group is
    left out, in which case no key is that of a loser.
    """

    job: Selection

    @property
    def _key_dtype(self) -> str:
        return self.job.dtype if self.job.engine == nisa.engine.tensor else nl.bfloat16  # transposes share one dtype

    def _reductions(self, count: int) -> tuple[Plan, Plan]:
        job, groups, dtype = self.job, self.job.groups, self._key_dtype
        best = Reduction(Groups(groups.lanes, groups.width), job.operator, job.dtype, job.dtype, True, job.engine)
        lowest = Reduction(groups, Operator.of("minimum", dtype), dtype, dtype, False, job.engine, may_overwrite=True)
        values, keys = Operand(groups.lanes, count, job.dtype), Operand(groups.lanes, count, dtype)
        return (
            cheapest(reduction_routes(best), values, values),
            cheapest(reduction_routes(lowest), keys._replace(lanes=groups.count), keys),
        )

    @property
    def _first_lanes(self) -> tuple[int, ...]:
        return tuple(range(0, self.job.groups.lanes, self.job.groups.width))

    def needs(self) -> Sequence[Need]:
        job, lanes = self.job, self.job.groups.taking_part(self.job.groups.lanes)
        src = Input(dtype=job.dtype, on_lane_zero=True, lanes=lanes, pad=job.operator.identity)
        dst = Output(dtype=job.dtype, packed=job.is_float)
        return (dst, Output(), src, Input())[0 : 3 + job.has_flags]

    def cost(self, count: int) -> float:
        job = self.job
        total = sum(plan.cost() for plan in self._reductions(count)) + 4 * wait_ns()
        total += elementwise_ns(count, job.dtype) + 2 * copy_ns(count, job.dtype)
        total += move_ns(self._first_lanes, job.groups.lanes, count, job.dtype) if job.groups.count > 1 else 0
        if job.is_float:
            total += replace_nan_ns(count, job.dtype) + 2 * copy_ns(count, job.dtype) + vector_ns(count) + 2 * wait_ns()
        return total + (flags_ns(count) + fill_ns(count) + 2 * choose_ns(count) if job.has_flags else 0)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, lanes, results, worst = self.job, self.job.groups.lanes, self.job.groups.count, self.job.operator.identity
        whole = signed_like(job.dtype)
        numbers = scratch.constant(_number_keys, 1, nl.float32, lanes)
        find_best, find_lowest = (plan.prepare(scratch) for plan in self._reductions(count))
        values, best = (scratch.take(count, job.dtype, lanes) for _ in range(2))
        lowest, places = (scratch.take(count, whole, results) for _ in range(2))
        keys, is_best = (scratch.take(count, self._key_dtype, lanes) for _ in range(2))
        is_out = scratch.take(count, nl.uint8, lanes) if job.has_flags else keys

        def run(dst: Tile, dst_lane: Tile, src: Tile, flags: Tile | None = None) -> None:
            if job.is_float:
                replace_nan(values, src, worst, typed(is_best, count, nl.uint16))
            elif flags is not None:
                copy_aside(values, src, job.engine)
            src = values if job.is_float or flags is not None else src
            if flags is not None:
                nisa.tensor_scalar(is_out, widened(flags, count), nl.equal, 0.0)
                is_all_ones = job.dtype == nl.uint32 and worst > 0  # NKI's integers are signed
                nisa.tensor_copy_predicated(values, -1 if is_all_ones else worst, is_out)
            find_best(best, src)
            if job.dtype in WORD_INTEGERS:  # compared by their bits, which is exact everywhere
                nisa.tensor_tensor(values, src, best, nl.bitwise_xor)
                nisa.tensor_scalar(is_best, values, nl.equal, 0.0)
            else:
                nisa.tensor_tensor(is_best, src, best, nl.equal, engine=VECTOR)
            if job.is_float:
                nisa.tensor_scalar(keys, src.view(whole), nl.less, 0.0, op1=nl.add, operand1=numbers)
                nisa.tensor_tensor(keys, keys, is_best, nl.multiply, engine=VECTOR)
            else:
                nisa.tensor_scalar(keys, is_best, nl.multiply, numbers, engine=VECTOR)
            if flags is not None:
                nisa.scalar_tensor_tensor(keys, is_out, nl.multiply, -_FIRST_KEY, nl.add, keys)
            find_lowest(is_best[0:results], keys)
            if results > 1:
                move(values[0:results], best, self._first_lanes)
            winners = values if results > 1 else best
            evict(lowest, is_best[0:results], job.engine)
            if job.is_float:
                _decode(dst, places, winners[0:results], lowest)
            else:
                copy_aside(dst, winners[0:results], job.engine)
                nisa.tensor_scalar(places, lowest, nl.right_shift, 1, op1=nl.bitwise_and, operand1=LANES - 1)
            evict(dst_lane, places, job.engine)

        return run


def _number_keys(column: Tile) -> None:
    nisa.iota(dst=column, pattern=[[0, 1]], offset=_FIRST_KEY, channel_multiplier=2)
