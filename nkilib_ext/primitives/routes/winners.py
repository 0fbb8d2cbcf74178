"""Finding the lane of a maximum with two reductions: one for the value, then a minimum over the lanes that hold it.

A lane's *key* is its number, plus 128 if it lost. Keys below 256 are exact even in bfloat16, which is quick to move.
"""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from ..core.combine import Operator, convert, operator_in, store
from ..core.copies import copy
from ..core.dtypes import WORD_INTEGERS
from ..core.groups import Groups
from ..core.scratch import Scratch, typed
from ..core.tiles import columns, pieces, starts_on_lane_zero
from ..core.types import LANES, Alloc, Tile
from ..moves import lane_numbers
from ..reductions import reduce_piece, reserve_for_reduction
from ..router import route_apart, straight_across
from .tensor_engine import PIECE

_PIECE = 1024  # columns
_LOST = float(LANES)


def _flag_losers(values: Tile, best: Tile, words: Tile) -> Tile:
    """1 where a lane differs from the best. 32-bit integers compare exactly only into their own dtype."""
    lanes, count = best.shape
    lost = typed(words, count, best.dtype if best.dtype in WORD_INTEGERS else nl.bfloat16)[0:lanes]
    nisa.tensor_tensor(dst=lost, data1=values, data2=best, op=nl.not_equal)
    return lost


def find_winners(
    dst: Tile, dst_lane: Tile, src: Tile, groups: Groups, operator: Operator, by_tensor: bool, alloc: Optional[Alloc]
) -> None:
    cuts = pieces([dst, dst_lane, src], PIECE if by_tensor else _PIECE)
    widest = columns(cuts[0][0])
    scratch = reserve_for_reduction(alloc, widest, True, 4 * widest + 1, operator, by_tensor)
    numbers = lane_numbers(LANES, groups.lanes, nl.float32, scratch)
    lowest = operator_in(nl.minimum, operator.dtype if by_tensor else nl.bfloat16)
    firsts = []
    for group in range(groups.count):
        firsts.append(group * groups.width)

    for piece in cuts:
        scratch.used = 1
        count = columns(piece[0])
        values = piece[2]
        if values.dtype != operator.dtype or not starts_on_lane_zero(values):
            values = scratch.take(count, operator.dtype)[0 : groups.lanes]
            convert(values, piece[2])
        best = scratch.take(count, operator.dtype)[0 : groups.lanes]
        keys = scratch.take(count, lowest.dtype)[0 : groups.lanes]
        spare = scratch.take_words(count)
        reduce_piece(best, values, groups, operator, True, scratch)
        lost = _flag_losers(values, best, spare)
        nisa.tensor_scalar(dst=keys, data=lost, op0=nl.multiply, operand0=_LOST, op1=nl.add, operand1=numbers)
        winners = typed(spare, count, lowest.dtype)[0 : groups.count]
        reduce_piece(winners, keys, groups, lowest, False, scratch)
        # With NaN every lane may lose, and the key is then past the tile.
        nisa.tensor_scalar(dst=piece[1], data=winners, op0=nl.minimum, operand0=float(groups.lanes - 1))
        if groups.count > 1:
            compact = typed(spare, count, best.dtype)[0 : groups.count]
            route_apart(compact, best, firsts)
            best = compact
        store(piece[0], best)


def take_one_by_one(
    dst: Tile, dst_lane: Tile, src: Tile, groups: Groups, operator: Operator, alloc: Optional[Alloc]
) -> None:
    """Top-k of 32-bit integers: find the winner, strike it out, and repeat."""
    cuts = pieces([dst, dst_lane, src], _PIECE // 2)
    widest = columns(cuts[0][0])
    scratch = reserve_for_reduction(alloc, widest, True, 9 * widest + 1, operator, False)
    numbers = lane_numbers(LANES, groups.lanes, nl.float32, scratch)
    for piece in cuts:
        scratch.used = 1
        _strike_out(piece, numbers, groups, operator, scratch)


def _strike_out(piece: list[Tile], numbers: Tile, groups: Groups, operator: Operator, scratch: Scratch) -> None:
    count = columns(piece[0])
    lanes = groups.lanes
    values = scratch.take(count, operator.dtype)[0:lanes]
    best = scratch.take(count, operator.dtype)[0:lanes]
    floor = scratch.take(count, operator.dtype)[0:lanes]
    handicaps = scratch.take(count, nl.bfloat16)[0:lanes]  # a lane's number, plus 128 once it has been taken
    keys = scratch.take(count, nl.bfloat16)[0:lanes]
    winner = scratch.take(count, nl.bfloat16)[0:lanes]
    won = scratch.take(count, nl.uint8)[0:lanes]
    index = scratch.take(count, piece[1].dtype)[0:lanes]
    spare = scratch.take_words(count)
    copy(values, piece[2])
    copy(handicaps, numbers.broadcast(1, count))
    operator.fill_identity(floor)
    for place in range(piece[0].shape[0]):
        reduce_piece(best, values, groups, operator, True, scratch)
        _handicap(keys, _flag_losers(values, best, spare), handicaps)
        reduce_piece(winner, keys, groups, operator_in(nl.minimum, nl.bfloat16), True, scratch)
        copy(index, winner)
        row = [False] * piece[0].shape[0]
        row[place] = True
        route_apart(piece[0], best, straight_across(row))
        route_apart(piece[1], index, straight_across(row))
        nisa.tensor_tensor(dst=won, data1=keys, data2=winner, op=nl.equal)
        nisa.tensor_copy_predicated(dst=values, src=floor, predicate=won)
        _handicap(handicaps, won, handicaps)


def _handicap(dst: Tile, flags: Tile, keys: Tile) -> None:
    nisa.scalar_tensor_tensor(dst=dst, data=flags, op0=nl.multiply, operand0=_LOST, op1=nl.add, operand1=keys)
