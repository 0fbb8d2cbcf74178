"""Reductions across lanes."""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from .checks import check_engine, check_lanes, check_pair, make_operator
from .core.groups import Groups
from .core.operators import is_extreme, operator_in
from .core.running import Limits
from .core.types import Alloc, Op, Tile
from .masks import Mask, known_lanes, make_groups
from .routes.combining import reduction_routes
from .routes.jobs import Reduction
from .routes.masked import run_masked
from .routes.matmul import BandMatmul, matmul_limits, sum_band
from .routes.transposed import transposed_dtype


def reduce(
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int] = None,
    mask: Mask = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """Combine the lanes of each group, column by column. Group g's result goes to lane g.

        lane  0 1 2 3 | 4 5      op=nl.add, width=4
        src   1 2 3 4 | 5 6
        dst   10 11

    Args:
        dst: Tile with one lane for each group, and ``src``'s free shape. For floats, any float dtype; for a sum or
            product of integers, int32 or uint32; otherwise ``src``'s dtype.
        src: Tile of 1 to 128 lanes.
        op: ``nl.add``, ``multiply``, ``maximum``, ``minimum``, ``bitwise_and``, ``bitwise_or`` or ``bitwise_xor``.
        width: Lanes in a group. By default the whole tile.
        mask: The lanes that take part: a tuple, or flags, ``(P, 1)`` or with ``src``'s shape. A group with none gives
            ``op``'s identity.
        engine: ``nisa.engine.tensor`` takes floats. Its sums are several times faster, but need finite data and round
            differently. Its other operators gain only on wide tiles with large groups.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        reduce(sums, tile, nl.add, width=32)  # sums has 4 lanes if tile has 128

    Cost: about 7 Vector cycles a float32 column on a wide tile, or 9 with a tile as ``mask``.
    """
    check_pair("reduce", dst, src)
    groups = make_groups("reduce", src.shape[0], width, known_lanes("reduce", mask, "src", src))
    check_lanes("reduce", "dst", dst, groups.count, "one for each group")
    _reduce(dst, src, mask, _job("reduce", dst, src, op, groups, engine), alloc)


def all_reduce(
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int] = None,
    mask: Mask = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """Combine the lanes of each group, column by column, and give every lane its group's result.

        lane  0 1 2 3 | 4 5      op=nl.maximum, width=4
        src   1 4 3 2 | 6 5
        dst   4 4 4 4 | 6 6

    The bits are ``reduce``'s. Masked-out lanes get the result too.

    Args:
        dst: ``src``'s shape, and a dtype as for ``reduce``.
        src: Tile of 1 to 128 lanes.
        op: As for ``reduce``.
        width: Lanes in a group. By default the whole tile.
        mask: As for ``reduce``.
        engine: As for ``reduce``.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        all_reduce(maxima, scores, nl.maximum)

    Cost: about 7 Vector cycles a float32 column on a wide tile, or 9 with a tile as ``mask``.
    """
    check_pair("all_reduce", dst, src)
    groups = make_groups("all_reduce", src.shape[0], width, known_lanes("all_reduce", mask, "src", src))
    check_lanes("all_reduce", "dst", dst, groups.lanes, "as src has")
    _reduce(dst, src, mask, _job("all_reduce", dst, src, op, groups, engine), alloc)


def _job(name: str, dst: Tile, src: Tile, op: Op, groups: Groups, engine: nisa.engine) -> Reduction:
    check_engine(name, engine, src.dtype)
    operator = make_operator(name, op, dst.dtype, src.dtype)
    if engine == nisa.engine.tensor and is_extreme(op):
        operator = operator_in(op, transposed_dtype(src.dtype))
    return Reduction(groups, operator, src.dtype, dst.dtype, everywhere=name == "all_reduce", engine=engine)


def _reduce(dst: Tile, src: Tile, mask: Mask, job: Reduction, alloc: Optional[Alloc]) -> None:
    tiles = {"dst": dst, "src": src, "initial": None}
    if job.engine == nisa.engine.tensor and job.operator.op == nl.add:
        band = sum_band(job.groups, results=job.groups.width if job.everywhere else 1)
        run_masked([BandMatmul(band, src.dtype)], tiles, matmul_limits(alloc), mask, "src", replacement=0)
    else:
        run_masked(reduction_routes(job), tiles, Limits(alloc, job.engine), mask, "src", job.operator.identity)
