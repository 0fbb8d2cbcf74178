"""Running sums, and their kin, across lanes."""

from typing import Optional, Union

import nki.isa as nisa
import nki.language as nl

from .checks import check_engine, check_initial, check_lanes, check_pair, check_switch, make_operator
from .core.operators import is_extreme, operator_in
from .core.running import Limits, run_cheapest
from .core.types import Alloc, Op, Tile
from .masks import make_groups
from .routes.combining import scan_routes
from .routes.jobs import Scan
from .routes.matmul import BandMatmul, matmul_limits, scan_band
from .routes.transposed import transposed_dtype
from .routes.transposed_combining import TransposedScan


def inclusive_scan(
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int] = None,
    reverse: bool = False,
    initial: Union[Tile, float, None] = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """Give each lane the combination of itself and all earlier lanes of its group, column by column.

        lane  0 1 2 3 | 4 5      op=nl.add, width=4
        src   1 2 3 4 | 5 6
        dst   1 3 6 10 | 5 11

    A float sum is a tree, so it is not monotonic: a lane may come out a last place below the one before it. To sample
    from running sums, take the first lane that passes the threshold and whose own element is not 0, or else the last
    whose element is not 0.

    Args:
        dst: ``src``'s shape, and a dtype as for ``reduce``.
        src: Tile of 1 to 128 lanes.
        op: As for ``reduce``.
        width: Lanes in a group. By default the whole tile.
        reverse: Run from each group's last lane to its first.
        initial: A number that ``dst`` can hold, or a tile of one lane, folded into every lane of every group.
        engine: As for ``reduce``. In a sum on the Tensor Engine, an infinity or NaN can spoil earlier lanes too.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        inclusive_scan(tile, tile, nl.add, initial=carry)

    Cost: about 12 Vector cycles a float32 column on a wide tile.
    """
    job = _job("inclusive_scan", dst, src, op, width=width, reverse=reverse, initial=initial, engine=engine)
    _scan(dst, src, initial, job, alloc)


def exclusive_scan(
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int] = None,
    reverse: bool = False,
    initial: Union[Tile, float, None] = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """Give each lane the combination of all earlier lanes of its group. The first gets ``initial``, or the identity.

        lane  0 1 2 3 | 4 5      op=nl.add, width=4
        src   1 2 3 4 | 5 6
        dst   0 1 3 6 | 0 5

    Nothing is subtracted, so on the default engine an infinity reaches only the lanes after its own.

    Args:
        dst: ``src``'s shape, and a dtype as for ``reduce``.
        src: Tile of 1 to 128 lanes.
        op: As for ``reduce``.
        width: Lanes in a group. By default the whole tile.
        reverse: Run from each group's last lane to its first.
        initial: As for ``inclusive_scan``. To carry on from another tile, pass the last lane of its inclusive scan.
        engine: As for ``inclusive_scan``.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        exclusive_scan(offsets, counts, nl.add)

    Cost: about 12 Vector cycles a float32 column on a wide tile.
    """
    job = _job("exclusive_scan", dst, src, op, width=width, reverse=reverse, initial=initial, engine=engine)
    _scan(dst, src, initial, job, alloc)


def _job(
    name: str,
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int],
    reverse: bool,
    initial: Union[Tile, float, None],
    engine: nisa.engine,
) -> Scan:
    check_pair(name, dst, src)
    check_lanes(name, "dst", dst, src.shape[0], "as src has")
    check_switch(name, "reverse", reverse)
    check_engine(name, engine, src.dtype)
    groups = make_groups(name, src.shape[0], width)
    operator = make_operator(name, op, dst.dtype, src.dtype)
    check_initial(name, initial, dst, "src", src)
    if engine == nisa.engine.tensor and is_extreme(op):
        # The scan instruction starts from a float32, and all that is transposed in one call has one size.
        operator = operator_in(op, nl.float32 if initial is not None else transposed_dtype(src.dtype))
    return Scan(
        groups,
        operator,
        src.dtype,
        dst.dtype,
        inclusive=name == "inclusive_scan",
        reverse=reverse,
        has_initial=initial is not None,
        engine=engine,
    )


def _scan(dst: Tile, src: Tile, initial: Union[Tile, float, None], job: Scan, alloc: Optional[Alloc]) -> None:
    tiles = {"dst": dst, "src": src, "initial": initial}
    if job.engine != nisa.engine.tensor:
        run_cheapest(scan_routes(job), tiles, Limits(alloc, job.engine))
    elif job.operator.op == nl.add:
        band = scan_band(job.groups, job.inclusive, job.reverse)
        run_cheapest([BandMatmul(band, src.dtype)], tiles, matmul_limits(alloc))
    elif isinstance(initial, nl.NkiTensor):
        run_cheapest([TransposedScan(job, start=None)], tiles, Limits(alloc, job.engine))
    else:
        tiles["initial"] = None
        start = job.operator.identity if initial is None else initial
        run_cheapest([TransposedScan(job, float(start))], tiles, Limits(alloc, job.engine))
