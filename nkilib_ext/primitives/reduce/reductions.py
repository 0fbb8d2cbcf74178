"""Combining the lanes of a tile, column by column."""

import nki.isa as nisa

from ..core.checks import check_lanes, check_pair
from ..core.flags import Masked
from ..core.groups import Groups, Mask, check_mask, make_groups
from ..core.matmul import Band, sum_by_matmul
from ..core.operators import Op, check_operator
from ..core.routes import run
from ..core.tiles import Alloc, Tile
from .job import Reduction
from .routes import reduction_routes


def reduce(
    dst: Tile,
    src: Tile,
    op: Op,
    width: int | None = None,
    mask: Mask = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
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
        engine: ``nisa.engine.tensor`` takes floats, and sums of integers, which stay exact. Its float sums are several
            times faster, but round differently, and with ``width`` need finite data. The rest gain on wide tiles.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        reduce(sums, tile, nl.add, width=32)  # sums has 4 lanes if tile has 128

    Cost: about 7 Vector cycles a float32 column on a wide tile, or 9 with a tile as ``mask``. A product of floats
    takes the lanes in order, as a loop would, which costs more.
    """
    _reduce("reduce", dst, src, op, width, mask, engine, alloc)


def all_reduce(
    dst: Tile,
    src: Tile,
    op: Op,
    width: int | None = None,
    mask: Mask = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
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
    _reduce("all_reduce", dst, src, op, width, mask, engine, alloc)


def _reduce(
    name: str, dst: Tile, src: Tile, op: Op, width: int | None, mask: Mask, engine: nisa.engine, alloc: Alloc | None
) -> None:
    check_pair(name, dst, src)
    check_mask(name, mask, {"dst": dst}, "src", src)
    groups = make_groups(name, src.shape[0], width, mask)
    operator = check_operator(name, op, dst.dtype, src.dtype, engine)
    job = Reduction(groups, operator, src.dtype, dst.dtype, everywhere=name == "all_reduce", engine=engine)
    check_lanes(name, "dst", dst, job.dst_lanes, "as src has" if job.everywhere else "one for each group")
    flags = mask if isinstance(mask, Tile) else None

    if engine == nisa.engine.tensor and operator.name == "add":
        _sum_on_tensor_engine(dst, src, flags, job, alloc)
    elif flags is None:
        run(reduction_routes(job), [dst, src], alloc)
    else:
        masked = [Masked(route, 1, groups.lanes, src.dtype, operator.identity) for route in reduction_routes(job)]
        run(masked, [dst, src, flags], alloc)


def _sum_on_tensor_engine(dst: Tile, src: Tile, flags: Tile | None, job: Reduction, alloc: Alloc | None) -> None:
    groups = Groups(job.groups.lanes, job.groups.width)
    band = Band.fixed(groups, groups.width if job.everywhere else 1, 0, groups.width - 1)
    is_masked = flags is not None or bool(job.groups.left_out)
    route, limits = sum_by_matmul(band, src.dtype, job.operator, vector_is_free=not is_masked)
    if is_masked:  # zeros in the matrix would not keep an infinity out
        masked = Masked(route, 1, groups.lanes, src.dtype, 0, job.groups.left_out)
        run([masked], [dst, src, None, flags], alloc, limits)
    else:
        run([route], [dst, src, None], alloc, limits)
