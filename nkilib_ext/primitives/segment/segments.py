"""Scans and reductions within segments, whose boundaries are known only when the kernel runs."""

from dataclasses import replace

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.checks import check_float_engine, check_initial, check_lanes, check_pair, check_per_lane, check_switch
from ..core.dtypes import tensor_engine_dtype
from ..core.matmul import MATMUL_LIMITS
from ..core.operators import Op, Operator, make_operator
from ..core.overlap import check_overlaps
from ..core.routes import USUAL_LIMITS, Route, run
from ..core.rows import TensorRows, VectorRows
from ..core.tiles import Alloc, Tile, columns
from .job import Segments
from .matmul import SegmentMatmul
from .rows import GatedSegments, SegmentProducts
from .tree import SegmentTree


def segmented_scan(
    dst: Tile,
    src: Tile,
    heads: Tile,
    op: Op,
    exclusive: bool = False,
    reverse: bool = False,
    initial: Tile | float | None = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
) -> None:
    """A scan that starts afresh at each lane flagged in ``heads``, column by column.

        lane   0 1 2 3 4 5      op=nl.add
        heads  0 0 1 0 0 1
        src    1 2 3 4 5 6
        dst    1 3 3 7 12 6

    On the default engine nothing leaves its segment, not even a NaN. A product of floats takes the lanes one after
    another, so it overflows only where a loop would.

    Args:
        dst: ``src``'s shape, and a dtype as for ``reduce``.
        src: Tile of 1 to 128 lanes.
        heads: Flags, ``(P, 1)`` or with ``src``'s shape.
        op: As for ``reduce``.
        exclusive: Leave each lane's own value out, so that a segment starts with ``op``'s identity.
        reverse: Run from each segment's last lane to its head. The segments stay the same.
        initial: A number, or a tile of one lane. It enters only the lanes before the first head: pass the last lane of
            the previous tile's inclusive scan. With ``reverse`` it always enters the last segment: pass lane 0 of the
            next tile's inclusive scan, or ``op``'s identity where that lane is a head.
        engine: ``nisa.engine.tensor`` takes floats, and is several times faster on wide tiles. Its sums need
            finite data, and must not overflow: the simulator stops if that spoils another segment. In its maxima and
            minima, a NaN may cross a head.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        segmented_scan(totals, tokens, heads=starts_a_sequence, op=nl.add, initial=carry)

    Cost: about 28 Vector cycles a float32 column on a wide tile, or 34 with heads for each column. ``exclusive``
    adds 7. A product of floats takes two instructions a lane, which is several times slower on a narrow tile.
    """
    name = "segmented_scan"
    exclusive, reverse = check_switch(name, "exclusive", exclusive), check_switch(name, "reverse", reverse)
    job = _checked_job(name, dst, src, heads, op, engine)
    check_initial(name, initial, dst, "src", src)
    job = replace(job, exclusive=exclusive, reverse=reverse, initial_is_tile=isinstance(initial, Tile))
    _run(job, dst, src, heads, initial, alloc)


def segmented_all_reduce(
    dst: Tile,
    src: Tile,
    heads: Tile,
    op: Op,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
) -> None:
    """Give every lane the combination of its whole segment, column by column.

        lane   0 1 2 3 4 5      op=nl.maximum
        heads  0 0 1 0 0 1
        src    1 2 5 4 3 6
        dst    2 2 5 5 5 6

    On the default engine these are the bits that ``segmented_scan`` gives the segment's last lane.

    Args:
        dst: ``src``'s shape, and a dtype as for ``reduce``.
        src: Tile of 1 to 128 lanes.
        heads: Flags, ``(P, 1)`` or with ``src``'s shape. Lane 0 always starts a segment.
        op: As for ``reduce``.
        engine: As for ``segmented_scan``.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        segmented_all_reduce(largest, scores, heads=starts_a_sequence, op=nl.maximum)

    Cost: about 48 Vector cycles a float32 column on a wide tile, or 60 with heads for each column.
    """
    job = _checked_job("segmented_all_reduce", dst, src, heads, op, engine)
    _run(replace(job, to_all=True), dst, src, heads, None, alloc)


def _checked_job(name: str, dst: Tile, src: Tile, heads: Tile, op: Op, engine: nisa.engine) -> Segments:
    check_pair(name, dst, src)
    check_lanes(name, "dst", dst, src.shape[0], "as src has")
    check_per_lane(name, "heads", heads, "src", src)
    check_overlaps(name, {"dst": dst}, {"heads": heads})
    check_float_engine(name, engine, src.dtype)
    return Segments(src.shape[0], make_operator(name, op, dst.dtype, src.dtype), engine, columns(heads) > 1)


def _run(job: Segments, dst: Tile, src: Tile, heads: Tile, initial: Tile | float | None, alloc: Alloc | None) -> None:
    routes: list[Route]
    limits, by_tensor = USUAL_LIMITS, job.engine == nisa.engine.tensor
    if job.operator.is_float_product and by_tensor:  # its time hardly grows with the blocks, so it takes all at once
        routes = [TensorRows(SegmentProducts(job), batch=limits.widest // LANES)]
    elif job.operator.is_float_product:  # long low rows would force more pieces, and each walks all the lanes
        work = SegmentProducts(job)
        routes = [VectorRows(work, job.engine, most_elements=1536), VectorRows(work, job.engine, LANES)]
    elif not by_tensor:
        routes = [SegmentTree(job)]
    elif job.operator.is_float_sum and not job.heads_are_wide:
        routes, limits = [SegmentMatmul(job, tensor_engine_dtype(src.dtype))], MATMUL_LIMITS
    else:
        routes = [GatedSegments(replace(job, operator=Operator.of(job.operator.name, nl.float32)))]
    run(routes, [dst, src, heads, initial], alloc, limits)
