"""Running sums, and their kin, across lanes."""

import nki.isa as nisa
import nki.language as nl

from ..core.checks import check_initial, check_lanes, check_pair, check_switch
from ..core.dtypes import WORD_INTEGERS
from ..core.groups import make_groups
from ..core.in_place import Reversed
from ..core.matmul import Band, sum_by_matmul
from ..core.operators import Op, Operator, check_operator
from ..core.prices import per_chip
from ..core.routes import Route, run
from ..core.rows import TensorRows, VectorRows
from ..core.tiles import Alloc, Tile
from ..core.vector_transposes import HEIGHTS
from .job import Scan
from .rows import ScanRows, TreeInRows
from .tree import trees


def inclusive_scan(
    dst: Tile,
    src: Tile,
    op: Op,
    width: int | None = None,
    reverse: bool = False,
    initial: Tile | float | None = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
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
        engine: As for ``reduce``. A sum of floats on the Tensor Engine needs finite data.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        inclusive_scan(tile, tile, nl.add, initial=carry)

    Cost: about 12 Vector cycles a float32 column on a wide tile.
    """
    _scan("inclusive_scan", dst, src, op, width, reverse, initial, engine, alloc)


def exclusive_scan(
    dst: Tile,
    src: Tile,
    op: Op,
    width: int | None = None,
    reverse: bool = False,
    initial: Tile | float | None = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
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
    _scan("exclusive_scan", dst, src, op, width, reverse, initial, engine, alloc)


def _scan(
    name: str,
    dst: Tile,
    src: Tile,
    op: Op,
    width: int | None,
    reverse: bool,
    initial: Tile | float | None,
    engine: nisa.engine,
    alloc: Alloc | None,
) -> None:
    check_pair(name, dst, src)
    check_lanes(name, "dst", dst, src.shape[0], "as src has")
    reverse = check_switch(name, "reverse", reverse)
    groups = make_groups(name, src.shape[0], width)
    operator = check_operator(name, op, dst.dtype, src.dtype, engine)
    check_initial(name, initial, dst, "src", src)
    inclusive, has_initial = name == "inclusive_scan", initial is not None

    if engine == nisa.engine.tensor and operator.name == "add":
        band = Band.running(groups, inclusive, reverse)
        route, limits = sum_by_matmul(band, src.dtype, operator, has_initial=has_initial)
        run([route], [dst, src, initial], alloc, limits)
        return
    if engine == nisa.engine.tensor and has_initial:  # it is a float32, and all that is transposed has one size
        operator = Operator.of(operator.name, nl.float32)
    job = Scan(groups, operator, dst.dtype, inclusive, reverse, has_initial, isinstance(initial, Tile), engine)
    run(scan_routes(job), [dst, src, initial], alloc)


@per_chip
def scan_routes(job: Scan) -> tuple[Route, ...]:
    """For all but the Tensor Engine's sums, which are matmuls."""
    operator, groups = job.operator, job.groups
    in_rows: list[Route] = [VectorRows(ScanRows(job), job.engine, height) for height in HEIGHTS]
    if job.engine == nisa.engine.tensor:
        in_rows = [TensorRows(ScanRows(job), batch, in_psum=True) for batch in (1, 2, 4)]
    if job.reverse:
        in_rows = [Reversed(route, groups, operator.dtype, job.engine) for route in in_rows]
    if job.engine == nisa.engine.tensor or operator.is_float_product:
        return tuple(in_rows)
    routes: list[Route] = [*trees(job)]
    if groups.width > 1 and not operator.lacks_comparison:
        routes += [TreeInRows(job, height) for height in HEIGHTS]
    return *routes, *(in_rows if operator.is_extreme and operator.dtype not in WORD_INTEGERS else [])
