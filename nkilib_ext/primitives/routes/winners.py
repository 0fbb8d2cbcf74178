"""Finding the lane of a maximum with two reductions: one for the value, then a minimum over the lanes that hold it.

A lane's *key* is its number, plus 128 if it lost. Keys below 256 are exact even in bfloat16, which is quick to move.
"""

from dataclasses import dataclass
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..core.copies import convert, copy
from ..core.dtypes import WORD_INTEGERS
from ..core.groups import Groups
from ..core.moving import move, straight_across
from ..core.operators import Operator, operator_in
from ..core.prices import WAIT, vector_ns
from ..core.running import Piece, nested_ns, run_nested, take_nested
from ..core.scratch import Scratch, typed
from ..core.staging import ON_LANE_ZERO, PRIVATE, Operand, reads, writes
from ..core.types import LANES, Tile
from .combining import reduction_routes
from .jobs import Reduction

_LOST = float(LANES)


def _reductions(groups: Groups, operator: Operator, everywhere: bool, engine: nisa.engine) -> list[Any]:
    return reduction_routes(Reduction(groups, operator, operator.dtype, operator.dtype, everywhere, engine))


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


def _take_both(route: Any, best: dict[str, Any], lowest: dict[str, Any], scratch: Scratch) -> list[Any]:
    """The plans of the two reductions, which share their scratch."""
    start = scratch.used
    first = take_nested(route.for_values, best, scratch)
    end = scratch.used
    scratch.used = start
    second = take_nested(route.for_keys, lowest, scratch)
    scratch.used = max(scratch.used, end)
    return [first, second]


def find_winners(groups: Groups, operator: Operator, engine: nisa.engine) -> "Winners":
    lowest = operator_in(nl.minimum, operator.dtype if engine == nisa.engine.tensor else nl.bfloat16)
    for_values = _reductions(groups, operator, everywhere=True, engine=engine)
    for_keys = _reductions(groups, lowest, everywhere=False, engine=engine)
    return Winners(groups, operator.dtype, lowest.dtype, engine, for_values, for_keys)


@dataclass
class Winners(nl.NKIObject):
    groups: Groups
    dtype: str
    key_dtype: str
    engine: nisa.engine
    for_values: list[Any]  # the routes of the first reduction
    for_keys: list[Any]  # and of the second

    def applies(self, count: int) -> bool:
        return True

    def cost(self, count: int) -> float:
        return nested_ns(self.for_values, count) + nested_ns(self.for_keys, count) + 4 * (vector_ns(count) + WAIT)

    def operands(self) -> list[Operand]:
        return [writes("dst"), writes("dst_lane"), reads("src", ON_LANE_ZERO, self.dtype)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        lanes = self.groups.lanes
        taken = {
            "numbers": scratch.take(1, nl.float32, lanes),
            "best": scratch.take(count, self.dtype, lanes),
            "keys": scratch.take(count, self.key_dtype, lanes),
            "spare": scratch.take_words(count),
        }
        best = {"dst": taken["best"], "src": taken["best"]}
        taken["plans"] = _take_both(self, best, {"dst": taken["keys"], "src": taken["keys"]}, scratch)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        groups = self.groups
        values = piece.tile("src")
        best = taken["best"]
        keys = taken["keys"]
        numbers = taken["numbers"]
        find_best, find_lowest = taken["plans"]
        if piece.is_first:
            nisa.iota(dst=numbers, pattern=[[0, 1]], channel_multiplier=1)
        run_nested(find_best, {"dst": best, "src": values}, self.engine)
        lost = _flag_losers(values, best, taken["spare"])
        nisa.tensor_scalar(dst=keys, data=lost, op0=nl.multiply, operand0=_LOST, op1=nl.add, operand1=numbers)
        winners = typed(taken["spare"], piece.count, self.key_dtype)[0 : groups.count]
        run_nested(find_lowest, {"dst": winners, "src": keys}, self.engine)
        # With NaN every lane may lose, and the key is then past the tile.
        nisa.tensor_scalar(dst=piece.tile("dst_lane"), data=winners, op0=nl.minimum, operand0=float(groups.lanes - 1))
        if groups.count > 1:
            firsts = []
            for group in range(groups.count):
                firsts.append(group * groups.width)
            compact = typed(taken["spare"], piece.count, best.dtype)[0 : groups.count]
            move(compact, best, firsts)
            best = compact
        convert(piece.tile("dst"), best[0 : groups.count])


def take_one_by_one(groups: Groups, operator: Operator, k: int, engine: nisa.engine) -> "OneByOne":
    for_values = _reductions(groups, operator, everywhere=True, engine=engine)
    for_keys = _reductions(groups, operator_in(nl.minimum, nl.bfloat16), everywhere=True, engine=engine)
    return OneByOne(groups.lanes, operator, k, engine, for_values, for_keys)


@dataclass
class OneByOne(nl.NKIObject):
    """Top-k of 32-bit integers: find the winner, strike it out, and repeat."""

    lanes: int
    operator: Operator
    k: int
    engine: nisa.engine
    for_values: list[Any]
    for_keys: list[Any]

    def applies(self, count: int) -> bool:
        return True

    def cost(self, count: int) -> float:
        return self.k * (nested_ns(self.for_values, count) + nested_ns(self.for_keys, count) + 9 * vector_ns(count))

    def operands(self) -> list[Operand]:
        return [writes("dst"), writes("dst_lane"), reads("src", PRIVATE)]

    def take(self, count: int, scratch: Scratch) -> dict[str, Any]:
        lanes = self.lanes
        taken = {
            "numbers": scratch.take(1, nl.float32, lanes),
            "best": scratch.take(count, self.operator.dtype, lanes),
            "floor": scratch.take(count, self.operator.dtype, lanes),
            "handicaps": scratch.take(count, nl.bfloat16, lanes),  # a lane's number, plus 128 once it has been taken
            "keys": scratch.take(count, nl.bfloat16, lanes),
            "winner": scratch.take(count, nl.bfloat16, lanes),
            "won": scratch.take(count, nl.uint8, lanes),
            "spare": scratch.take_words(count),
        }
        best = {"dst": taken["best"], "src": taken["best"]}
        taken["plans"] = _take_both(self, best, {"dst": taken["winner"], "src": taken["keys"]}, scratch)
        return taken

    def run(self, piece: Piece, taken: dict[str, Any]) -> None:
        values = piece.tile("src")
        dst_lane = piece.tile("dst_lane")
        best = taken["best"]
        keys = taken["keys"]
        winner = taken["winner"]
        handicaps = taken["handicaps"]
        numbers = taken["numbers"]
        index = typed(taken["spare"], piece.count, dst_lane.dtype)[0 : self.lanes]
        find_best, find_lowest = taken["plans"]
        if piece.is_first:
            nisa.iota(dst=numbers, pattern=[[0, 1]], channel_multiplier=1)
        copy(handicaps, numbers.broadcast(1, piece.count))
        self.operator.fill_identity(taken["floor"])
        for place in range(self.k):
            run_nested(find_best, {"dst": best, "src": values}, self.engine)
            _handicap(keys, _flag_losers(values, best, taken["spare"]), handicaps)
            run_nested(find_lowest, {"dst": winner, "src": keys}, self.engine)
            copy(index, winner)
            row = [False] * self.k
            row[place] = True
            move(piece.tile("dst"), best, straight_across(row))
            move(dst_lane, index, straight_across(row))
            nisa.tensor_tensor(dst=taken["won"], data1=keys, data2=winner, op=nl.equal)
            nisa.tensor_copy_predicated(dst=values, src=taken["floor"], predicate=taken["won"])
            _handicap(handicaps, taken["won"], handicaps)


def _handicap(dst: Tile, flags: Tile, keys: Tile) -> None:
    nisa.scalar_tensor_tensor(dst=dst, data=flags, op0=nl.multiply, operand0=_LOST, op1=nl.add, operand1=keys)
