"""Votes across lanes."""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from .checks import check_predicate
from .core.groups import Groups
from .core.operators import Operator, operator_in
from .core.running import Limits
from .core.tiles import columns
from .core.types import QUADRANT, Alloc, Tile
from .masks import Mask, known_lanes, make_groups
from .routes.jobs import Reduction
from .routes.masked import run_masked
from .routes.votes import vote_by_reducing


def vote_any(
    dst: Tile,
    predicate: Tile,
    width: Optional[int] = None,
    mask: Mask = None,
    alloc: Optional[Alloc] = None,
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
    check_predicate("vote_any", dst, predicate)
    groups = make_groups("vote_any", dst.shape[0], width, known_lanes("vote_any", mask, "dst", dst))
    _vote(dst, predicate, mask, groups, Operator(nl.maximum, nl.bfloat16, identity=0), alloc)


def vote_all(
    dst: Tile,
    predicate: Tile,
    width: Optional[int] = None,
    mask: Mask = None,
    alloc: Optional[Alloc] = None,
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
    check_predicate("vote_all", dst, predicate)
    groups = make_groups("vote_all", dst.shape[0], width, known_lanes("vote_all", mask, "dst", dst))
    _vote(dst, predicate, mask, groups, Operator(nl.minimum, nl.bfloat16, identity=1), alloc)


def ballot(dst: Tile, predicate: Tile, alloc: Optional[Alloc] = None) -> None:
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
    check_predicate("ballot", dst, predicate)
    assert dst.dtype == nl.uint32, f"ballot: dst must be uint32, got {dst.dtype}"
    groups = make_groups("ballot", dst.shape[0], QUADRANT)
    _vote(dst, predicate, mask=None, groups=groups, operator=operator_in(nl.bitwise_or, nl.uint32), alloc=alloc)


def _vote(dst: Tile, predicate: Tile, mask: Mask, groups: Groups, operator: Operator, alloc: Optional[Alloc]) -> None:
    dtype = operator.dtype
    job = Reduction(groups, operator, dtype, dtype, everywhere=True, engine=nisa.engine.unknown, may_overwrite=True)
    if isinstance(mask, nl.NkiTensor) and columns(mask) > columns(predicate):
        predicate = predicate.broadcast(1, columns(mask))
    tiles = {"predicate": predicate, "dst": dst}
    run_masked([vote_by_reducing(job)], tiles, Limits(alloc), mask, "predicate", operator.identity)
