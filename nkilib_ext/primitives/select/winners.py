"""The best lane by two reductions: one finds the best value, and the other the lowest *key* of those that hold it.

The key of a lane with the best value is ``2 * lane + sign - 256``, and that of any other is 0. The sign is there
because the two zeros tie, and a reduction may return either. Keys are exact even in bfloat16.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.copies import copy, copy_aside, evict
from ..core.dtypes import WORD_INTEGERS
from ..core.flags import choose_ns, flags_ns
from ..core.groups import Groups
from ..core.moves import move, move_ns
from ..core.operators import Operator
from ..core.prices import copy_ns, fill_ns, per_chip, vector_ns, wait_ns
from ..core.routes import Plan, Run, cheapest
from ..core.scratch import Scratch, typed
from ..core.staging import Input, Need, Operand, Output
from ..core.tiles import Tile, widened
from ..reduce.job import Reduction
from ..reduce.routes import reduction_routes
from .job import (
    VECTOR,
    Selection,
    elementwise_ns,
    replace_nan,
    replace_nan_ns,
    sign_zeros,
    signed_like,
    with_negative_zeros,
)
from .rows import Find, take_groups, take_ramp

_FIRST_KEY = -2 * LANES


def _places_of(places: Tile, keys: Tile) -> None:
    """Both are int16, in which a key's low byte is ``2 * lane + sign``."""
    nisa.tensor_scalar(places, keys, nl.right_shift, 1, op1=nl.bitwise_and, operand1=LANES - 1)


def _signs_of(signs: Tile, keys: Tile) -> None:
    """Negative where the winner is."""
    nisa.tensor_scalar(signs, keys, nl.left_shift, 15)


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
        room = [take_groups(count, length, nl.int16, scratch) for length in (self.width, self.width, 1, 1)]

        def find(values: Tile, groups: Tile) -> Tile:
            keys, is_best, lowest, places = (each(groups) for each in room)
            nisa.tensor_reduce(dst=values, op=job.operator.op, data=groups, axis=2)
            nisa.scalar_tensor_tensor(keys, groups.view(whole), nl.less, 0.0, nl.add, numbers(groups))
            nisa.tensor_tensor(is_best, groups, values.broadcast(2, self.width), nl.equal, engine=VECTOR)
            with_negative_zeros(values, values)
            nisa.tensor_tensor(keys, keys, is_best, nl.multiply, engine=VECTOR)
            nisa.tensor_reduce(dst=lowest, op=nl.minimum, data=keys, axis=2)
            _places_of(places, lowest)
            _signs_of(lowest, lowest)
            sign_zeros(values, values, lowest)
            return places

        return find


@per_chip
def _reductions(job: Selection, key_dtype: str, count: int) -> tuple[Plan, Plan]:
    """One that gives every lane its group's best value, and one for each group's lowest key."""
    groups, minimum = job.groups, Operator.of("minimum", key_dtype)
    best = Reduction(Groups(groups.lanes, groups.width), job.operator, job.dtype, job.dtype, True, job.engine)
    lowest = Reduction(groups, minimum, key_dtype, key_dtype, False, job.engine, may_overwrite=True)
    values, keys = Operand(groups.lanes, count, job.dtype), Operand(groups.lanes, count, key_dtype)
    return (
        cheapest(reduction_routes(best), values, values).staging_afresh(),
        cheapest(reduction_routes(lowest), keys._replace(lanes=groups.count), keys).staging_afresh(),
    )


@dataclass(frozen=True)
class Winners:
    """A route across the lanes, and the only one that takes a mask.

    A lane that flags leave out holds the worst value, and its key is 256 higher. So it wins only if the whole group is
    left out, in which case no key is that of a loser.
    """

    job: Selection

    @property
    def _key_dtype(self) -> str:
        return self.job.dtype if self.job.engine == nisa.engine.tensor else nl.int16  # transposes share one dtype

    @property
    def _first_lanes(self) -> tuple[int, ...]:
        return tuple(range(0, self.job.groups.lanes, self.job.groups.width))

    @property
    def _is_staged(self) -> bool:
        """Whether src is sure to be copied to scratch, where it can then be changed."""
        return bool(self.job.groups.left_out) or self.job.groups.lanes <= LANES // 2

    def needs(self) -> Sequence[Need]:
        job, lanes = self.job, self.job.groups.taking_part(self.job.groups.lanes)
        src = Input(dtype=job.dtype, on_lane_zero=True, lanes=lanes, pad=job.operator.identity, private=self._is_staged)
        return (Output(flat=job.is_float), Output(), src, Input())[0 : 3 + job.has_flags]

    def cost(self, count: int) -> float:
        job = self.job
        total = sum(plan.cost() for plan in _reductions(job, self._key_dtype, count)) + 4 * wait_ns()
        total += elementwise_ns(count, job.dtype) + 2 * copy_ns(count, job.dtype)
        total += move_ns(self._first_lanes, job.groups.lanes, count, job.dtype) if job.groups.count > 1 else 0
        if job.is_float:
            total += replace_nan_ns(count, job.dtype) + 2 * copy_ns(count, job.dtype) + vector_ns(count) + 2 * wait_ns()
        return total + (flags_ns(count) + fill_ns(count) + 2 * choose_ns(count) if job.has_flags else 0)

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, lanes, results, worst = self.job, self.job.groups.lanes, self.job.groups.count, self.job.operator.identity
        numbers = scratch.constant(_number_keys, 1, nl.float32, lanes)
        own = None if self._is_staged else scratch.take(count, job.dtype, lanes)
        best = scratch.take(count, job.dtype, lanes)
        is_out = scratch.take(count, nl.uint8, lanes) if job.has_flags else best
        # The first reduction's scratch is dead before the keys are made, and ``is_best`` during the second.
        first, second = (partial(plan.prepare, scratch) for plan in _reductions(job, self._key_dtype, count))
        take_keys = partial(scratch.take, count, self._key_dtype, lanes)
        find_best, later = scratch.overlay(first, lambda: (take_keys(), scratch.overlay(take_keys, second)))
        keys, (is_best, find_lowest) = later

        def contenders(values: Tile, src: Tile, flags: Tile | None) -> Tile:
            """With the worst value for those that are NaN or left out."""
            if job.is_float:
                replace_nan(values, src, worst, typed(best, count, nl.uint16))
            elif flags is None:
                return src
            elif values is not src:
                copy_aside(values, src, job.engine)
            if flags is not None:
                nisa.tensor_scalar(is_out, widened(flags, count), nl.equal, 0.0)
                is_all_ones = job.dtype == nl.uint32 and worst > 0  # NKI's integers are signed
                nisa.tensor_copy_predicated(dst=values, src=-1 if is_all_ones else worst, predicate=is_out)
            return values

        def write_keys(values: Tile, spare: Tile) -> None:
            if job.dtype in WORD_INTEGERS:  # compared by their bits, which is exact everywhere
                nisa.tensor_tensor(spare, values, best, nl.bitwise_xor)
                nisa.tensor_scalar(keys, spare, nl.equal, 0.0, op1=nl.multiply, operand1=numbers)
                return
            nisa.tensor_tensor(is_best, values, best, nl.equal, engine=VECTOR)
            if job.is_float:
                bits = values.view(signed_like(job.dtype))
                nisa.tensor_scalar(keys, bits, nl.less, 0.0, op1=nl.add, operand1=numbers)
                nisa.tensor_tensor(keys, keys, is_best, nl.multiply, engine=VECTOR)
            else:
                nisa.tensor_scalar(keys, is_best, nl.multiply, numbers, engine=VECTOR)

        def decode(dst: Tile, dst_lane: Tile, winners: Tile) -> None:
            lowest, places = (typed(tile, count, nl.int16)[0:results] for tile in (keys, is_best))
            if self._key_dtype != nl.int16:
                lowest, places = places, lowest
                copy(lowest, keys[0:results])
            _places_of(places, lowest)
            if job.is_float:
                _signs_of(lowest, lowest)
                sign_zeros(dst, winners, lowest)
            evict(dst_lane, places, job.engine)

        def run(dst: Tile, dst_lane: Tile, src: Tile, flags: Tile | None = None) -> None:
            spare = src if own is None else own
            values = contenders(spare, src, flags)
            find_best(best, values)
            write_keys(values, spare)
            if flags is not None:
                nisa.scalar_tensor_tensor(keys, is_out, nl.multiply, -_FIRST_KEY, nl.add, keys)
            winners = spare[0:results] if job.is_float else dst
            if results > 1:
                move(winners, best, self._first_lanes)
            if job.is_float:
                with_negative_zeros(winners, winners if results > 1 else best[0:1])
            elif results == 1:
                copy_aside(dst, best[0:1], job.engine)
            lowest = keys[0:results]
            find_lowest(lowest, keys)
            if job.is_float or flags is not None:
                decode(dst, dst_lane, winners)
            else:
                nisa.tensor_scalar(dst_lane, lowest, nl.multiply, 0.5, op1=nl.add, operand1=LANES, engine=VECTOR)

        return run


def _number_keys(column: Tile) -> None:
    nisa.iota(dst=column, pattern=[[0, 1]], offset=_FIRST_KEY, channel_multiplier=2)
