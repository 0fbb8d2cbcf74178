"""Finding the lane of a maximum with two reductions: one for the value, then a minimum over the lanes that hold it.

A lane's *key* is its number, plus 128 if it lost. Keys below 256 are exact even in bfloat16, which is quick to move.
"""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import convert, copy_aside, number_lanes
from ..core.dtypes import FLOATS, WORD_INTEGERS
from ..core.groups import Groups, groups_of
from ..core.moving import move, plan_move, steps_ns
from ..core.operators import operator_in
from ..core.prices import WAIT, combine_ns, copy_ns, vector_ns
from ..core.running import Piece, nested_ns, run_nested, take_nested
from ..core.scratch import Scratch, typed
from ..core.staging import FLAT, ON_LANE_ZERO, Operand, reads, writes
from ..core.tiles import widened
from ..core.types import LANES, Tile
from .choices import Choice, replace_nan, replace_nan_ns
from .combining import reduction_routes
from .jobs import Reduction

_LOST = float(LANES)


def find_winners(job: Choice, has_flags: bool) -> "Winners":
    """The route for k = 1. ``has_flags`` says that the mask is a tile."""
    groups = job.groups
    dtype = job.operator.dtype
    # One call's transposes all have one dtype.
    key_dtype = dtype if job.engine == nisa.engine.tensor else nl.bfloat16
    all_lanes = groups_of(groups.lanes, groups.width)  # the masked ones hold the identity by then
    best = Reduction(all_lanes, job.operator, dtype, dtype, everywhere=True, engine=job.engine)
    lowest = Reduction(
        groups,
        operator_in(nl.minimum, key_dtype),
        src_dtype=key_dtype,
        dst_dtype=key_dtype,
        everywhere=False,
        engine=job.engine,
        may_overwrite=True,
    )
    return Winners(job, has_flags, key_dtype, reduction_routes(best), reduction_routes(lowest))


@dataclass
class Winners(nl.NKIObject):
    job: Choice
    has_flags: bool
    key_dtype: str
    for_values: list[Any]  # the routes of the first reduction
    for_keys: list[Any]  # and of the second

    def applies(self, count: int) -> bool:
        return True

    def _changes_values(self) -> bool:
        return self.has_flags or self.job.operator.dtype in FLOATS

    def cost(self, count: int) -> float:
        groups = self.job.groups
        dtype = self.job.operator.dtype
        total = nested_ns(self.for_values, count) + nested_ns(self.for_keys, count)
        total += combine_ns(count, dtype) + copy_ns(count, self.key_dtype) + copy_ns(count, nl.int32) + 3 * WAIT
        if dtype in FLOATS:
            total += replace_nan_ns(count, dtype)
        if groups.count > 1:
            total += steps_ns(plan_move(_first_lanes(groups), groups.lanes), count, dtype)
        return total + (4 * (vector_ns(count) + WAIT) if self.has_flags else 0.0)

    def operands(self) -> list[Operand]:
        groups = self.job.groups
        operator = self.job.operator
        form = FLAT if self._changes_values() else ON_LANE_ZERO
        src = reads("src", form, operator.dtype, groups.taking_part(groups.lanes), operator.identity)
        operands = [writes("dst", dtype=operator.dtype), writes("dst_lane"), src]
        return operands + [reads("mask")] if self.has_flags else operands

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        lanes = self.job.groups.lanes
        dtype = self.job.operator.dtype
        taken = {"numbers": scratch.take(1, nl.float32, lanes), "best": scratch.take(count, dtype, lanes)}
        if self._changes_values():
            taken["values"] = scratch.take(count, dtype, lanes)
        if self.has_flags:
            taken["left_out"] = scratch.take(count, nl.uint16, lanes)
        # The first reduction's scratch is dead before the keys are made, so they and the second's lie on it.
        shared = scratch.overlay()
        taken["find_best"] = take_nested(self.for_values, {"dst": taken["best"], "src": taken["best"]}, scratch)
        shared.next_set()
        taken["keys"] = scratch.take(count, self.key_dtype, lanes)
        taken["differences"] = scratch.take(count, dtype, lanes) if dtype in WORD_INTEGERS else None
        taken["winners"] = scratch.take(count, self.key_dtype, self.job.groups.count)
        taken["find_lowest"] = take_nested(self.for_keys, {"dst": taken["winners"], "src": taken["keys"]}, scratch)
        shared.close()
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        keys = taken["keys"]
        if piece.is_first:
            number_lanes(taken["numbers"])
        values = self._contenders(piece, taken)
        run_nested(taken["find_best"], {"dst": taken["best"], "src": values}, job.engine)
        _flag_losers(keys, values, taken["best"], taken["differences"])
        if self.has_flags:
            nisa.tensor_tensor(dst=keys, data1=keys, data2=taken["left_out"], op=nl.maximum)
        nisa.tensor_scalar(dst=keys, data=keys, op0=nl.multiply, operand0=_LOST, op1=nl.add, operand1=taken["numbers"])
        self._deliver_values(piece.tile("dst"), taken["best"])
        winners = taken["winners"]
        run_nested(taken["find_lowest"], {"dst": winners, "src": keys}, job.engine)
        if self.has_flags:
            # Only a group with no lane in the mask has no winner. Its lowest key is its first lane, plus 128.
            excess = keys[0 : job.groups.count]
            nisa.tensor_scalar(
                dst=excess, data=winners, op0=nl.greater_equal, operand0=_LOST, op1=nl.multiply, operand1=_LOST
            )
            nisa.tensor_tensor(dst=winners, data1=winners, data2=excess, op=nl.subtract)
        convert(piece.tile("dst_lane"), winners)

    def _contenders(self, piece: Piece, taken: dict[str, Any]) -> Tile:
        """The values, with the worst one in place of those that are NaN or masked out."""
        src: Tile = piece.tile("src")
        if not self._changes_values():
            return src
        worst = self.job.operator.identity
        values = src
        if "src" not in piece.staged:
            values = taken["values"]
            copy_aside(values, src, self.job.engine)
        if self.has_flags:
            mask = widened(piece.tile("mask"), piece.count)
            nisa.tensor_scalar(dst=taken["left_out"], data=mask, op0=nl.equal, operand0=0.0)
            # uint32's largest value is written -1, so it has to go in as an int32.
            words = values.view(nl.int32) if worst < 0 and values.dtype == nl.uint32 else values
            nisa.tensor_copy_predicated(dst=words, src=worst, predicate=taken["left_out"])
            src = values
        if values.dtype in FLOATS:
            replace_nan(values, src, worst, typed(taken["keys"], piece.count, nl.uint16))
        return values

    def _deliver_values(self, dst: Tile, best: Tile) -> None:
        if self.job.groups.count == 1:
            copy_aside(dst, best[0:1], self.job.engine)
        else:
            move(dst, best, _first_lanes(self.job.groups))


def _first_lanes(groups: Groups) -> list[int]:
    lanes = []
    for group in range(groups.count):
        lanes.append(group * groups.width)
    return lanes


def _flag_losers(lost: Tile, values: Tile, best: Tile, differences: Any) -> None:
    """1 where a lane differs from the best. 32-bit integers are compared by their bits, which is exact everywhere."""
    if best.dtype in WORD_INTEGERS:
        nisa.tensor_tensor(dst=differences, data1=values, data2=best, op=nl.bitwise_xor)
        nisa.tensor_scalar(dst=lost, data=differences, op0=nl.not_equal, operand0=0.0)
    else:
        nisa.tensor_tensor(dst=lost, data1=values, data2=best, op=nl.not_equal)
