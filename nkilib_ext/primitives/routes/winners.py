"""Finding the lane of a maximum with two reductions: one for the value, then a minimum over the lanes that hold it.

A lane's *key* is its number, plus 128 if it lost. Keys below 256 are exact even in bfloat16, which is quick to move.
"""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import convert, copy_aside
from ..core.dtypes import FLOATS, WORD_INTEGERS
from ..core.groups import Groups, groups_of
from ..core.moving import move, plan_move, steps_ns
from ..core.operators import operator_in
from ..core.prices import WAIT, combine_ns, copy_ns, vector_ns
from ..core.running import Piece, nested_ns, run_nested, take_nested
from ..core.scratch import Scratch, typed
from ..core.staging import FLAT, ON_LANE_ZERO, Operand, reads, writes
from ..core.tiles import columns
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
        operands = [writes("dst"), writes("dst_lane"), src]
        return operands + [reads("mask")] if self.has_flags else operands

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        lanes = self.job.groups.lanes
        dtype = self.job.operator.dtype
        taken = {
            "numbers": scratch.take(1, nl.float32, lanes),
            "best": scratch.take(count, dtype, lanes),
            "keys": scratch.take(count, self.key_dtype, lanes),
            "spare": scratch.take_words(count),
        }
        if self._changes_values():
            taken["values"] = scratch.take(count, dtype, lanes)
        if self.has_flags:
            taken["left_out"] = scratch.take(count, nl.uint16, lanes)
        # The two reductions share their scratch.
        start = scratch.used
        taken["find_best"] = take_nested(self.for_values, {"dst": taken["best"], "src": taken["best"]}, scratch)
        end = scratch.used
        scratch.used = start
        taken["find_lowest"] = take_nested(self.for_keys, {"dst": taken["keys"], "src": taken["keys"]}, scratch)
        scratch.used = max(scratch.used, end)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        job = self.job
        keys = taken["keys"]
        if piece.is_first:
            nisa.iota(dst=taken["numbers"], pattern=[[0, 1]], channel_multiplier=1)
        values = self._contenders(piece, taken)
        run_nested(taken["find_best"], {"dst": taken["best"], "src": values}, job.engine)
        lost = _flag_losers(values, taken["best"], taken["spare"])
        if self.has_flags:
            nisa.tensor_tensor(dst=keys, data1=lost, data2=taken["left_out"], op=nl.maximum)
            lost = keys
        nisa.tensor_scalar(dst=keys, data=lost, op0=nl.multiply, operand0=_LOST, op1=nl.add, operand1=taken["numbers"])
        self._deliver_values(piece.tile("dst"), taken["best"], taken["spare"])
        winners = typed(taken["spare"], piece.count, self.key_dtype)[0 : job.groups.count]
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
            mask = piece.tile("mask")
            if columns(mask) < piece.count:
                mask = mask.broadcast(1, piece.count)
            nisa.tensor_scalar(dst=taken["left_out"], data=mask, op0=nl.equal, operand0=0.0)
            words = values.view(nl.int32) if worst < 0 and values.dtype == nl.uint32 else values
            nisa.tensor_copy_predicated(dst=words, src=worst, predicate=taken["left_out"])
            src = values
        if values.dtype in FLOATS:
            replace_nan(values, src, worst, typed(taken["spare"], piece.count, nl.uint16)[0 : values.shape[0]])
        return values

    def _deliver_values(self, dst: Tile, best: Tile, spare: Tile) -> None:
        groups = self.job.groups
        if groups.count == 1 and dst.dtype == best.dtype:
            copy_aside(dst, best[0:1], self.job.engine)
        elif groups.count == 1:
            convert(dst, best[0:1])
        elif dst.dtype == best.dtype:
            move(dst, best, _first_lanes(groups))
        else:
            firsts = typed(spare, best.shape[1], best.dtype)[0 : groups.count]
            move(firsts, best, _first_lanes(groups))
            convert(dst, firsts)


def _first_lanes(groups: Groups) -> list[int]:
    lanes = []
    for group in range(groups.count):
        lanes.append(group * groups.width)
    return lanes


def _flag_losers(values: Tile, best: Tile, words: Tile) -> Tile:
    """1 where a lane differs from the best. 32-bit integers are compared by their bits, which is exact everywhere."""
    lanes, count = best.shape
    if best.dtype not in WORD_INTEGERS:
        lost = typed(words, count, nl.bfloat16)[0:lanes]
        nisa.tensor_tensor(dst=lost, data1=values, data2=best, op=nl.not_equal)
        return lost
    lost = typed(words, count, best.dtype)[0:lanes]
    nisa.tensor_tensor(dst=lost, data1=values, data2=best, op=nl.bitwise_xor)
    nisa.tensor_scalar(dst=lost, data=lost, op0=nl.not_equal, operand0=0.0)
    return lost
