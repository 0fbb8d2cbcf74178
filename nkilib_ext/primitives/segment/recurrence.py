"""First-order linear recurrences down the lanes, by the scan instruction along transposed rows.

A tree of pairs would cost about as much, but it multiplies long runs of ``a`` together, and those products can overflow
where no result does.
"""

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.checks import check_constant, check_float_engine, check_initial, check_switch, check_tile
from ..core.dtypes import FLOATS
from ..core.groups import Groups
from ..core.in_place import Reversed
from ..core.overlap import check_overlaps
from ..core.routes import Route, run
from ..core.rows import TensorRows, VectorRows
from ..core.staging import straight
from ..core.tiles import Alloc, Tile, columns
from .rows import Recurrence


def linear_scan(
    dst: Tile,
    a: Tile,
    b: Tile,
    initial: Tile | float | None = None,
    reverse: bool = False,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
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
        a: Tile of floats, ``(P, 1)`` or with ``b``'s shape. An axis of 1 is broadcast, as in ``(P, H, 1)``.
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
    for role, tile in {"dst": dst, "a": a, "b": b}.items():
        check_tile(name, role, tile)
        assert tile.dtype in FLOATS, f"{name}: {role} must hold floats, got {tile.dtype}. Convert with nisa.tensor_copy"
    assert tuple(dst.shape) == tuple(b.shape), f"{name}: dst must have b's shape {b.shape}, got {dst.shape}"
    lanes, sizes = b.shape[0], list(zip(a.shape, b.shape, strict=False))
    assert (len(a.shape) == len(b.shape) or tuple(a.shape[1:]) == (1,)) and all(
        of_a in (1, of_b) for of_a, of_b in sizes
    ), f"{name}: a must have b's shape {b.shape}, with 1 on any of its axes, or {(lanes, 1)}, got {a.shape}"
    check_overlaps(name, {"dst": dst}, {"a": a, "b": b})
    reverse = check_switch(name, "reverse", reverse)
    check_float_engine(name, engine, b.dtype)
    initial = 0.0 if initial is None else initial
    if isinstance(initial, Tile):
        check_initial(name, initial, dst, "b", b)
    else:
        check_constant(name, "initial", initial, nl.float32)

    is_wide = columns(a) > 1 or columns(b) == 1
    for axis, (of_a, of_b) in enumerate(sizes):
        if is_wide and axis > 0 and of_a < of_b:
            a = a.broadcast(axis, of_b)
    work = Recurrence(straight(lanes) if a.shape[0] == lanes else (0,) * lanes, is_wide, isinstance(initial, Tile))
    room = 1536 if reverse else 4096  # flipped copies leave low rows less of it
    routes: list[Route] = [VectorRows(work, engine, most_elements=room), VectorRows(work, engine, LANES)]
    if engine == nisa.engine.tensor:  # if many blocks of both inputs travel, ``b`` had better not wait in PSUM
        routes = [TensorRows(work, in_psum=not is_wide or columns(b) <= 4 * LANES, lag=4 if is_wide else 3)]
    if reverse:
        routes = [Reversed(route, Groups(lanes, lanes), nl.float32, engine, (True, is_wide)) for route in routes]
    run(routes, [dst, b, a, initial], alloc)
