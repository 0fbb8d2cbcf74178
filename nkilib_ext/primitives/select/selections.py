"""The largest and smallest lanes, which they are, and sorting.

NaN counts as the worst value: -inf where the largest wins, and +inf where the smallest does.
"""

import nki.isa as nisa
import nki.language as nl

from ...chips import Feature
from ..core.checks import check_columns, check_float_engine, check_lanes, check_switch, check_tile
from ..core.dtypes import BYTE_FLOATS, WORD_INTEGERS
from ..core.groups import Groups, Mask, check_mask, make_groups
from ..core.operators import Op, Operator, make_operator
from ..core.overlap import check_overlaps
from ..core.prices import chip
from ..core.routes import run
from ..core.tiles import Alloc, Tile
from .job import Selection
from .routes import selection_routes


def argmax(
    dst: Tile,
    dst_lane: Tile,
    src: Tile,
    width: int | None = None,
    mask: Mask = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
) -> None:
    """The maximum of each group, and the lane that holds it. The lowest lane wins a tie.

        lane      0 1 2 3 | 4 5      width=4
        src       1 7 7 2 | 3 9
        dst       7 9
        dst_lane  1 5

    NaN counts as -inf, and is returned as -inf. The two zeros tie, and the one that is returned has its lane's sign.

    Args:
        dst: Tile with one lane for each group. Any float dtype for floats, else ``src``'s.
        dst_lane: int32 or uint32 tile of ``dst``'s shape, which must not overlap it. Lanes count from the tile's lane
            0, not the group's.
        src: Tile of 1 to 128 lanes.
        width: Lanes in a group. By default the whole tile.
        mask: The lanes that take part: a tuple with a lane of every group, or flags, ``(P, 1)`` or with ``src``'s
            shape. Where flags leave a group no lane, it gives the worst value, such as -inf, and its first lane.
        engine: ``nisa.engine.tensor`` takes floats, is as exact, and from Trn2 on is faster on wide tiles.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        argmax(best, best_lane, scores)  # best and best_lane have one lane

    Cost: about two reductions on a wide tile, or three with a mask tile or small groups. Less on a narrow tile.
    """
    _best_of_each("argmax", dst, dst_lane, src, nl.maximum, width, mask, engine, alloc)


def argmin(
    dst: Tile,
    dst_lane: Tile,
    src: Tile,
    width: int | None = None,
    mask: Mask = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
) -> None:
    """The minimum of each group, and the lane that holds it. The lowest lane wins a tie.

        lane      0 1 2 3 | 4 5      width=4
        src       7 1 1 2 | 9 3
        dst       1 3
        dst_lane  1 5

    NaN counts as +inf, and is returned as +inf. The two zeros tie, and the one that is returned has its lane's sign.

    Args:
        dst: As for ``argmax``.
        dst_lane: As for ``argmax``.
        src: Tile of 1 to 128 lanes.
        width: Lanes in a group. By default the whole tile.
        mask: As for ``argmax``.
        engine: As for ``argmax``.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        argmin(best, best_lane, distances)  # best and best_lane have one lane

    Cost: as ``argmax``.
    """
    _best_of_each("argmin", dst, dst_lane, src, nl.minimum, width, mask, engine, alloc)


def topk(
    dst: Tile, dst_lane: Tile, src: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Alloc | None = None
) -> None:
    """The k largest of each column, descending, and their lanes; k is ``dst``'s number of lanes.

        lane      0 1 2 3 4      k=3
        src       1 7 2 7 5
        dst       7 7 5
        dst_lane  1 3 4

    The lowest lane comes first on a tie, and no lane comes twice, whatever the data. NaN counts as -inf, and is
    returned as -inf. The two zeros tie, and each keeps its sign.

    Args:
        dst: Tile of 1 to P lanes. Any float dtype for floats, else ``src``'s.
        dst_lane: int32 or uint32 tile of ``dst``'s shape, which must not overlap it.
        src: Tile of P lanes, 1 to 128.
        engine: As for ``argmax``.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        topk(weights, experts, scores)  # k is 8 if weights and experts have 8 lanes

    Cost: a transpose each way, and a few passes over the lanes for every 8 of k: two for a dtype of up to 16 bits, four
    for float32, and up to 13 for 32-bit integers. With k = 1 it is ``argmax``.
    """
    _check_outputs("topk", dst, dst_lane, src)
    k = dst.shape[0]
    assert k <= src.shape[0], f"topk: k, dst's lanes, must be at most src's {src.shape[0]}, got {k}"
    _select("topk", [dst, dst_lane, src], make_groups("topk", src.shape[0], None), k, nl.maximum, engine, alloc)


def sort(
    dst: Tile,
    dst_lane: Tile,
    src: Tile,
    descending: bool = False,
    width: int | None = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
) -> None:
    """Sort each column within each group, and say which lane each value came from.

        lane      0 1 2 3 | 4 5      width=4
        src       7 1 7 2 | 9 3
        dst       1 2 7 7 | 3 9
        dst_lane  1 3 0 2 | 5 4

    The sort is stable in both directions. The two zeros are equal, and each keeps its sign. NaN counts as the infinity
    that comes last, and is returned as that.

    Args:
        dst: Tile of ``src``'s shape. Any float dtype for floats, else ``src``'s.
        dst_lane: As for ``argmax``.
        src: Tile of 1 to 128 lanes.
        descending: Whether the largest comes first.
        width: Lanes in a group. By default the whole tile.
        engine: As for ``argmax``.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        sort(scores, order, src=scores, descending=True)
        gather(tokens, src=tokens, lanes=order)  # sorts other values by these keys

    Cost: a transpose each way, and a few passes over each group for every 8 of its lanes: two for a dtype of up to 16
    bits, four for float32, and seven for 32-bit integers.
    """
    _check_outputs("sort", dst, dst_lane, src)
    check_lanes("sort", "dst", dst, src.shape[0], "as src has")
    op = nl.maximum if check_switch("sort", "descending", descending) else nl.minimum
    groups = make_groups("sort", src.shape[0], width)
    _select("sort", [dst, dst_lane, src], groups, groups.width, op, engine, alloc)


def _check_outputs(name: str, dst: Tile, dst_lane: Tile, src: Tile) -> None:
    for role, tile in ("dst", dst), ("dst_lane", dst_lane), ("src", src):
        check_tile(name, role, tile)
    check_columns(name, "dst", dst, "src", src)
    assert tuple(dst_lane.shape) == tuple(dst.shape), (
        f"{name}: dst_lane must have dst's shape, {dst.shape}, got {dst_lane.shape}"
    )
    assert dst_lane.dtype in WORD_INTEGERS, f"{name}: dst_lane must be int32 or uint32, got {dst_lane.dtype}"
    check_overlaps(name, {"dst": dst, "dst_lane": dst_lane}, {"src": src})


def _best_of_each(
    name: str,
    dst: Tile,
    dst_lane: Tile,
    src: Tile,
    op: Op,
    width: int | None,
    mask: Mask,
    engine: nisa.engine,
    alloc: Alloc | None,
) -> None:
    _check_outputs(name, dst, dst_lane, src)
    check_mask(name, mask, {"dst": dst, "dst_lane": dst_lane}, "src", src)
    groups = make_groups(name, src.shape[0], width, mask)
    check_lanes(name, "dst", dst, groups.count, "one for each group")
    for group, (first, size) in enumerate(groups.spans() if groups.left_out else ()):
        assert not groups.left_out.issuperset(range(first, first + size)), (
            f"{name}: every group needs a lane in mask, got none in group {group}"
        )
    _select(name, [dst, dst_lane, src, *([mask] if isinstance(mask, Tile) else [])], groups, 1, op, engine, alloc)


def _select(
    name: str, tiles: list[Tile], groups: Groups, k: int, op: Op, engine: nisa.engine, alloc: Alloc | None
) -> None:
    dst, dst_lane, src, *flags = tiles
    check_float_engine(name, engine, src.dtype)
    # Values are compared in a dtype that holds them all, and both infinities.
    dtype = nl.bfloat16 if src.dtype in BYTE_FLOATS else nl.float32 if src.dtype == nl.tfloat32 else src.dtype
    operator = Operator.of(make_operator(name, op, dst.dtype, src.dtype).name, dtype)
    if engine == nisa.engine.tensor and not chip().has(Feature.EXACT_TRANSPOSE):
        # To keep an infinity in its column, the Vector Engine would spend as long as it needs for the whole job.
        engine = nisa.engine.vector
    run(selection_routes(Selection(groups, k, operator, dst_lane.dtype, engine, bool(flags))), tiles, alloc)
