"""Votes across lanes."""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from .checks import check_predicate
from .core.groups import Groups
from .core.operators import Operator, operator_in
from .core.running import Limits, run_cheapest
from .core.types import QUADRANT, Alloc, Lanes, Tile
from .masks import make_groups
from .routes.jobs import Reduction
from .routes.votes import vote_by_reducing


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

    Example:
        vote_any(overflowed, is_infinite)

    Args:
        dst: Tile of any dtype.
        predicate: Tile of any dtype, with ``dst``'s shape, or ``(P, 1)`` for all columns.
        width: Lanes in a group; the last may be short. By default the whole tile.
        mask: The lanes that vote. A group with none gives 0.
        alloc: Source of scratch: at most 32 KiB a lane.

    Cost: a bfloat16 ``all_reduce`` and one or two more instructions.
    """
    check_predicate("vote_any", dst, predicate)
    groups = make_groups("vote_any", dst.shape[0], width, mask)
    _vote(dst, predicate, groups, Operator(nl.maximum, nl.bfloat16, identity=0), alloc)


def vote_all(
    dst: Tile,
    predicate: Tile,
    width: Optional[int] = None,
    mask: Optional[Lanes] = None,
    alloc: Optional[Alloc] = None,
) -> None:
    """1 in every lane of a group if the predicate is nonzero in all of its lanes, else 0; column by column.

        lane       0 1 2 3 | 4 5      width=4
        predicate  1 5 0 1 | 2 1
        dst        0 0 0 0 | 1 1

    Example:
        vote_all(done, converged, width=32)

    Args:
        dst: Tile of any dtype.
        predicate: Tile of any dtype, with ``dst``'s shape, or ``(P, 1)`` for all columns.
        width: Lanes in a group; the last may be short. By default the whole tile.
        mask: The lanes that vote. A group with none gives 1.
        alloc: Source of scratch: at most 32 KiB a lane.

    Cost: a bfloat16 ``all_reduce`` and one or two more instructions.
    """
    check_predicate("vote_all", dst, predicate)
    groups = make_groups("vote_all", dst.shape[0], width, mask)
    _vote(dst, predicate, groups, Operator(nl.minimum, nl.bfloat16, identity=1), alloc)


def ballot(dst: Tile, predicate: Tile, alloc: Optional[Alloc] = None) -> None:
    """Give every lane its quadrant's predicates as 32 bits: bit ``i`` is lane ``i``, and 0 for an absent lane.

        lane       0 1 2
        predicate  1 0 1
        dst        5 5 5

    Example:
        ballot(bits, is_chosen)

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
    dtype = operator.dtype
    job = Reduction(groups, operator, dtype, dtype, everywhere=True, engine=nisa.engine.unknown, may_overwrite=True)
    run_cheapest([vote_by_reducing(job)], {"predicate": predicate, "dst": dst}, Limits(alloc))
