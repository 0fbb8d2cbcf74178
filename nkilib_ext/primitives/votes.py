"""Votes across lanes."""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from .checks import check_predicate, serves_all_columns
from .core.combine import Operator, operator_in
from .core.copies import copy, fill
from .core.groups import Groups, make_groups
from .core.scratch import reserve
from .core.tiles import MAX_COUNT, columns, pieces
from .core.types import QUADRANT, Alloc, Lanes, Tile
from .moves import lane_numbers
from .routes.butterfly import butterfly, butterfly_words

_PIECE = 1024  # columns


def vote_any(
    dst: Tile,
    predicate: Tile,
    width: Optional[int] = None,
    mask: Optional[Lanes] = None,
    alloc: Optional[Alloc] = None,
) -> None:
    """1 in every lane of a group if the predicate is nonzero in any of its lanes, else 0; column by column.

        lane       0 1 2 3 | 4 5      width=4
        predicate  0 5 0 0 | 0 0
        dst        1 1 1 1 | 0 0

    Args:
        dst: Tile of any dtype.
        predicate: Tile of any dtype, with ``dst``'s shape, or ``(P, 1)`` for all columns.
        width: Lanes in a group; the last may be short. By default the whole tile.
        mask: The lanes that vote. A group with none gives 0.
        alloc: Source of scratch: at most 32 KiB a lane.

    Cost: a bfloat16 ``all_reduce`` and two more instructions.
    """
    check_predicate("vote_any", dst, predicate)
    _vote(
        dst, predicate, make_groups("vote_any", dst.shape[0], width, mask), Operator(nl.maximum, nl.bfloat16, 0), alloc
    )


def vote_all(
    dst: Tile,
    predicate: Tile,
    width: Optional[int] = None,
    mask: Optional[Lanes] = None,
    alloc: Optional[Alloc] = None,
) -> None:
    """As ``vote_any``, but 1 only if the predicate is nonzero in every lane that votes. A group with none gives 1."""
    check_predicate("vote_all", dst, predicate)
    _vote(
        dst, predicate, make_groups("vote_all", dst.shape[0], width, mask), Operator(nl.minimum, nl.bfloat16, 1), alloc
    )


def ballot(dst: Tile, predicate: Tile, alloc: Optional[Alloc] = None) -> None:
    """Give every lane its quadrant's predicates as 32 bits: bit ``i`` is lane ``i``, and 0 for an absent lane.

        lane       0 1 2
        predicate  1 0 1
        dst        5 5 5

    Args:
        dst: uint32 tile.
        predicate: Tile of any dtype, with ``dst``'s shape, or ``(P, 1)`` for all columns.
        alloc: Source of scratch: at most 32 KiB a lane.

    Cost: a uint32 ``all_reduce`` over groups of 32, and a few more instructions.
    """
    check_predicate("ballot", dst, predicate)
    assert dst.dtype == nl.uint32, f"ballot: dst must be uint32, got {dst.dtype}"
    _vote(dst, predicate, make_groups("ballot", dst.shape[0], QUADRANT), operator_in(nl.bitwise_or, nl.uint32), alloc)


def _vote(dst: Tile, predicate: Tile, groups: Groups, operator: Operator, alloc: Optional[Alloc]) -> None:
    shared = serves_all_columns(predicate, dst)
    cuts = [[dst, predicate]] if shared else pieces([dst, predicate], _PIECE)
    widest = columns(cuts[0][1])
    scratch = reserve(alloc, 5 + widest + butterfly_words(widest, True))
    weights = None
    if operator.op == nl.bitwise_or:
        # Powers of two are exact in float32, so a multiplication can set each lane's bit.
        places = lane_numbers(QUADRANT, groups.lanes, nl.uint32, scratch)
        bits = scratch.take(1, nl.uint32)[0 : groups.lanes]
        weights = scratch.take(1, nl.float32)[0 : groups.lanes]
        fill(bits, 1)
        nisa.tensor_tensor(dst=bits, data1=bits, data2=places, op=nl.left_shift)
        copy(weights, bits)
    used = scratch.used
    for piece in cuts:
        scratch.used = used
        votes = scratch.take(columns(piece[1]), operator.dtype)[0 : groups.lanes]
        nisa.tensor_scalar(dst=votes, data=piece[1], op0=nl.not_equal, operand0=0.0)
        if weights is not None:
            nisa.tensor_scalar(dst=votes, data=votes, op0=nl.multiply, operand0=weights, engine=nisa.engine.vector)
        butterfly(votes, votes, groups, operator, True, scratch)
        for part in pieces([piece[0]], MAX_COUNT):
            copy(part[0], votes.broadcast(1, columns(part[0])) if shared else votes)
