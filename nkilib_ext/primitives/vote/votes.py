"""Votes across lanes. A vote is a reduction of flags: their maximum, their minimum, or the union of their bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from ...chips import QUADRANT
from ..core.checks import check_per_lane, check_tile
from ..core.copies import copy, number_lanes
from ..core.flags import Masked
from ..core.groups import Mask, check_mask, make_groups
from ..core.operators import Operator
from ..core.overlap import check_overlaps
from ..core.routes import Plan, Run, cheapest, run
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Operand, Output
from ..core.tiles import Alloc, Tile, columns, pieces, widened
from ..reduce.job import Reduction
from ..reduce.routes import reduction_routes


def vote_any(
    dst: Tile, predicate: Tile, width: int | None = None, mask: Mask = None, alloc: Alloc | None = None
) -> None:
    """1 in every lane of a group if the predicate is nonzero in any of its lanes, else 0; column by column.

        lane       0 1 2 3 | 4 5      width=4
        predicate  0 5 0 0 | 0 0
        dst        1 1 1 1 | 0 0

    Args:
        dst: Tile of any dtype.
        predicate: Flags, ``(P, 1)`` or with ``dst``'s shape.
        width: Lanes in a group. By default the whole tile.
        mask: The lanes that vote: a tuple, or flags of either shape. A group with none gives 0.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        vote_any(overflowed, is_infinite)

    Cost: a bfloat16 ``all_reduce`` and one or two more instructions.
    """
    _vote("vote_any", dst, predicate, width, mask, Operator("maximum", nl.bfloat16, identity=0), alloc)


def vote_all(
    dst: Tile, predicate: Tile, width: int | None = None, mask: Mask = None, alloc: Alloc | None = None
) -> None:
    """1 in every lane of a group if the predicate is nonzero in all of its lanes, else 0; column by column.

        lane       0 1 2 3 | 4 5      width=4
        predicate  1 5 0 1 | 2 1
        dst        0 0 0 0 | 1 1

    Args:
        dst: Tile of any dtype.
        predicate: Flags, ``(P, 1)`` or with ``dst``'s shape.
        width: Lanes in a group. By default the whole tile.
        mask: The lanes that vote: a tuple, or flags of either shape. A group with none gives 1.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        vote_all(done, converged, width=32)

    Cost: a bfloat16 ``all_reduce`` and one or two more instructions.
    """
    _vote("vote_all", dst, predicate, width, mask, Operator("minimum", nl.bfloat16, identity=1), alloc)


def ballot(dst: Tile, predicate: Tile, alloc: Alloc | None = None) -> None:
    """Give every lane its quadrant's predicates as 32 bits: bit ``i`` is lane ``i``, and 0 for an absent lane.

        lane       0 1 2
        predicate  1 0 1
        dst        5 5 5

    Args:
        dst: uint32 tile.
        predicate: Flags, ``(P, 1)`` or with ``dst``'s shape.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        ballot(bits, is_chosen)

    Cost: a uint32 ``all_reduce`` over groups of 32, and a few more instructions.
    """
    check_tile("ballot", "dst", dst)
    assert dst.dtype == nl.uint32, f"ballot: dst must be uint32, got {dst.dtype}"
    _vote("ballot", dst, predicate, QUADRANT, None, Operator.of("bitwise_or", nl.uint32), alloc)


def _vote(
    name: str, dst: Tile, predicate: Tile, width: int | None, mask: Mask, operator: Operator, alloc: Alloc | None
) -> None:
    check_tile(name, "dst", dst)
    check_per_lane(name, "predicate", predicate, "dst", dst)
    check_overlaps(name, {"dst": dst}, {"predicate": predicate})
    check_mask(name, mask, {"dst": dst}, "dst", dst)
    groups = make_groups(name, dst.shape[0], width, mask)
    vote = Vote(
        Reduction(groups, operator, operator.dtype, operator.dtype, True, nisa.engine.unknown, may_overwrite=True)
    )
    if isinstance(mask, Tile):
        masked = Masked(vote, 0, groups.lanes, predicate.dtype, operator.identity)
        run([masked], [widened(predicate, max(columns(mask), columns(predicate))), dst, mask], alloc)
    else:
        run([vote], [predicate, dst], alloc)


@dataclass(frozen=True)
class Vote:
    """The predicate comes first, and so sets the columns. If it has only one, every column of dst gets its result."""

    job: Reduction

    def _reduction(self, count: int) -> Plan:
        votes = Operand(self.job.groups.lanes, count, self.job.operator.dtype)
        return cheapest(reduction_routes(self.job), votes, votes)

    def needs(self) -> Sequence[Need]:
        return Input(), Output()

    def cost(self, count: int) -> float:
        return self._reduction(count).cost()

    def prepare(self, count: int, scratch: Scratch) -> Run:
        lanes, operator = self.job.groups.lanes, self.job.operator
        places = scratch.constant(_number_within_quadrants, 1, nl.uint32, lanes) if operator.is_bitwise else None
        votes, reduce = scratch.take(count, operator.dtype, lanes), self._reduction(count).prepare(scratch)

        def run(predicate: Tile, dst: Tile) -> None:
            nisa.tensor_scalar(dst=votes, data=predicate, op0=nl.not_equal, operand0=0.0, engine=nisa.engine.vector)
            if places is not None:
                nisa.tensor_tensor(dst=votes, data1=votes, data2=places.broadcast(1, count), op=nl.left_shift)
            if dst.dtype == votes.dtype and dst.shape == votes.shape:
                reduce(dst, votes)
                return
            reduce(votes, votes)
            for (piece,) in pieces([dst]):
                copy(piece, widened(votes, columns(piece)))

        return run


def _number_within_quadrants(column: Tile) -> None:
    number_lanes(column)
    nisa.tensor_scalar(dst=column, data=column, op0=nl.bitwise_and, operand0=QUADRANT - 1, engine=nisa.engine.vector)
