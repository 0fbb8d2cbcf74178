"""Scans whose course depends on data: segments with run-time boundaries, and recurrences."""

from typing import Any, Optional, Union

import nki.isa as nisa
import nki.language as nl

from ..core.checks import check_initial
from .checks import (
    check_constant,
    check_engine,
    check_lanes,
    check_pair,
    check_per_lane,
    check_switch,
    check_tile,
    make_operator,
)
from .core.dtypes import FLOATS
from .core.operators import Operator, operator_in
from .core.running import Limits, run_cheapest
from .core.tiles import columns
from .core.types import Alloc, Op, Tile
from .routes.matmul import matmul_limits
from .routes.recurrence import Recurrence, recurrence_routes
from .routes.segment_ladder import EXCLUSIVE, INCLUSIVE, TOTAL, Segments, segment_ladder
from .routes.segment_tensor import SegmentMatmul, gated_segments


def segmented_scan(
    dst: Tile,
    src: Tile,
    heads: Tile,
    op: Op,
    exclusive: bool = False,
    reverse: bool = False,
    initial: Union[Tile, float, None] = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """A scan that starts afresh at each lane flagged in ``heads``, column by column.

        lane   0 1 2 3 4 5      op=nl.add
        heads  0 0 1 0 0 1
        src    1 2 3 4 5 6
        dst    1 3 3 7 12 6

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
        engine: ``nisa.engine.tensor`` takes floats, and is several times faster on wide tiles, except for products. Its
            sums need finite data. In its maxima and minima, a NaN may cross a head.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        segmented_scan(totals, tokens, heads=starts_a_sequence, op=nl.add, initial=carry)

    Cost: about 28 Vector cycles a float32 column on a wide tile, or 34 with heads for each column. ``exclusive``
    adds 7.
    """
    name = "segmented_scan"
    check_switch(name, "exclusive", exclusive)
    check_switch(name, "reverse", reverse)
    operator = _checked_operator(name, dst, src, heads, op, engine)
    check_initial(name, initial, dst, "src", src)
    result = EXCLUSIVE if exclusive else INCLUSIVE
    job = Segments(src.shape[0], operator, result, reverse, heads_are_wide=columns(heads) > 1, engine=engine)
    _run(job, dst, src, heads, initial, alloc)


def segmented_all_reduce(
    dst: Tile,
    src: Tile,
    heads: Tile,
    op: Op,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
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
    operator = _checked_operator("segmented_all_reduce", dst, src, heads, op, engine)
    job = Segments(src.shape[0], operator, TOTAL, reverse=False, heads_are_wide=columns(heads) > 1, engine=engine)
    _run(job, dst, src, heads, initial=None, alloc=alloc)


def _checked_operator(name: str, dst: Tile, src: Tile, heads: Tile, op: Op, engine: nisa.engine) -> Operator:
    check_pair(name, dst, src)
    check_lanes(name, "dst", dst, src.shape[0], "as src has")
    check_per_lane(name, "heads", heads, "src", src)
    check_engine(name, engine, src.dtype)
    return make_operator(name, op, dst.dtype, src.dtype)


def _run(
    job: Segments, dst: Tile, src: Tile, heads: Tile, initial: Union[Tile, float, None], alloc: Optional[Alloc]
) -> None:
    tiles = {"dst": dst, "src": src, "heads": heads, "initial": initial}
    op = job.operator.op
    # A gate cannot shut out an infinity, and a product of finite numbers soon overflows into one.
    if job.engine != nisa.engine.tensor or op == nl.multiply:
        run_cheapest([segment_ladder(job)], tiles, Limits(alloc, job.engine))
    elif op == nl.add and not job.heads_are_wide:
        run_cheapest([SegmentMatmul(job, src.dtype)], tiles, matmul_limits(alloc))
    else:
        job.operator = operator_in(op, nl.float32)
        run_cheapest([gated_segments(job, has_initial=initial is not None)], tiles, Limits(alloc, job.engine))


def linear_scan(
    dst: Tile,
    a: Tile,
    b: Tile,
    initial: Union[Tile, float, None] = None,
    reverse: bool = False,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """The recurrence ``dst[i] = a[i] * dst[i - 1] + b[i]`` down the lanes, column by column.

        lane  0 1 2 3 4
        a     2 2 2 0 3
        b     1 1 1 5 1
        dst   1 3 7 5 16

    It is computed in float32, exactly as a loop would. So a recurrence that is carried from tile to tile in float32 has
    the bits of one long run, and an infinity or NaN reaches only the later lanes of its column.

    Args:
        dst: Tile of floats with ``b``'s shape.
        a: Tile of floats, ``(P, 1)`` or with ``b``'s shape.
        b: Tile of floats, of 1 to 128 lanes.
        initial: What stands for ``dst[-1]``: a number, or a tile of floats with one lane. By default 0.
        reverse: Run from the last lane to the first, so that ``dst[i] = a[i] * dst[i + 1] + b[i]``.
        engine: ``nisa.engine.tensor`` gives the same values, and from Trn2 on is several times faster on wide tiles.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        linear_scan(states, a=decays, b=inputs, initial=last_state, engine=nisa.engine.tensor)

    Cost: about 40 Vector cycles a column on a wide tile, or 28 if ``a`` is one column. ``reverse`` adds up to a third.
    """
    name = "linear_scan"
    tiles = {"dst": dst, "a": a, "b": b, "initial": initial}
    for role in ("dst", "a", "b"):
        tile: Any = tiles[role]
        check_tile(name, role, tile)
        assert tile.dtype in FLOATS, f"{name}: {role} must hold floats, got {tile.dtype}. Convert with nisa.tensor_copy"
    assert tuple(dst.shape) == tuple(b.shape), f"{name}: dst must have b's shape {b.shape}, got {dst.shape}"
    check_per_lane(name, "a", a, "b", b)
    check_switch(name, "reverse", reverse)
    check_engine(name, engine, b.dtype)
    start = None
    if isinstance(initial, nl.NkiTensor):
        check_initial(name, initial, dst, "b", b)
    else:
        check_constant(name, "initial", 0.0 if initial is None else initial, nl.float32)
        start = 0.0 if initial is None else float(initial)
        tiles["initial"] = None
    job = Recurrence(b.shape[0], columns(a) == columns(b), start, reverse, engine, times=nl.multiply, plus=nl.add)
    run_cheapest(recurrence_routes(job), tiles, Limits(alloc, engine))
