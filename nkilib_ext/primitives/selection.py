"""The largest and smallest lanes, and which they are."""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from .checks import check_engine, check_lanes, check_pair, check_tile, make_operator
from .core.dtypes import WORD_INTEGERS
from .core.operators import operator_in
from .core.running import Limits, Route, run_cheapest
from .core.types import Alloc, Lanes, Op, Tile
from .masks import make_groups
from .routes.ranking import RankOnTensor, RankOnVector, Search
from .routes.transposed import transposed_dtype
from .routes.winners import find_winners, take_one_by_one


def argmax(
    dst: Tile,
    dst_lane: Tile,
    src: Tile,
    width: Optional[int] = None,
    mask: Optional[Lanes] = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """The maximum of each group, as ``reduce`` gives it, and the lane that holds it. The lowest lane wins a tie.

        lane      0 1 2 3 | 4 5      width=4
        src       1 7 7 2 | 3 9
        dst       7 9
        dst_lane  1 5

    With NaN the winner is not defined, but it is a lane that exists.

    Example:
        argmax(best, best_lane, scores)

    Args:
        dst: Tile with one lane for each group. Any float dtype for floats, else ``src``'s.
        dst_lane: int32 or uint32 tile of ``dst``'s shape. Lanes count from the tile's lane 0, not the group's.
        src: Tile of 1 to 128 lanes.
        width: Lanes in a group; the last may be short. By default the whole tile.
        mask: The lanes that take part. Every group needs one.
        engine: ``nisa.engine.tensor`` transposes instead of shuffling, for floats. It is exact.
        alloc: Source of scratch: at most 32 KiB a lane of SBUF, and two banks of PSUM on the Tensor Engine.

    Cost: about two reductions.
    """
    _arg_extreme("argmax", dst, dst_lane, src, nl.maximum, width, mask, engine, alloc)


def argmin(
    dst: Tile,
    dst_lane: Tile,
    src: Tile,
    width: Optional[int] = None,
    mask: Optional[Lanes] = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """The minimum of each group, as ``reduce`` gives it, and the lane that holds it. The lowest lane wins a tie.

        lane      0 1 2 3 | 4 5      width=4
        src       7 1 1 2 | 9 3
        dst       1 3
        dst_lane  1 5

    With NaN the winner is not defined, but it is a lane that exists.

    Example:
        argmin(nearest, nearest_lane, distances)

    Args:
        dst: Tile with one lane for each group. Any float dtype for floats, else ``src``'s.
        dst_lane: int32 or uint32 tile of ``dst``'s shape. Lanes count from the tile's lane 0, not the group's.
        src: Tile of 1 to 128 lanes.
        width: Lanes in a group; the last may be short. By default the whole tile.
        mask: The lanes that take part. Every group needs one.
        engine: ``nisa.engine.tensor`` transposes instead of shuffling, for floats. It is exact.
        alloc: Source of scratch: at most 32 KiB a lane of SBUF, and two banks of PSUM on the Tensor Engine.

    Cost: about two reductions.
    """
    _arg_extreme("argmin", dst, dst_lane, src, nl.minimum, width, mask, engine, alloc)


def topk(
    dst: Tile, dst_lane: Tile, src: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Optional[Alloc] = None
) -> None:
    """The k largest of each column, descending, and their lanes; k is ``dst``'s number of lanes.

        lane      0 1 2 3 4      k=3
        src       1 7 2 7 5
        dst       7 7 5
        dst_lane  1 3 4

    The lowest lane comes first on a tie, and no lane comes twice, so k = P sorts. With NaN the order is not defined,
    but every lane returned exists.

    Example:
        topk(weights, experts, scores)  # weights and experts have k lanes

    Args:
        dst: Tile of 1 to P lanes. Any float dtype for floats, else ``src``'s.
        dst_lane: int32 or uint32 tile of ``dst``'s shape.
        src: Tile of P lanes, 1 to 128.
        engine: ``nisa.engine.tensor`` transposes on the Tensor Engine, for floats. It is exact.
        alloc: Source of scratch: at most 32 KiB a lane of SBUF, and two banks of PSUM on the Tensor Engine.

    Cost: a transpose each way, and one search for every 8 of k. 32-bit integers, which the search would round, take
    an exact ``argmax`` for each of k instead.
    """
    _check_outputs("topk", dst, dst_lane, src)
    assert dst.shape[0] <= src.shape[0], (
        f"topk: k, dst's lanes, must be at most src's {src.shape[0]}, got {dst.shape[0]}"
    )
    check_engine("topk", engine, src.dtype)
    operator = make_operator("topk", nl.maximum, dst.dtype, src.dtype)
    lanes = src.shape[0]
    route = _ranking(Search(lanes, k=dst.shape[0], smallest=False), engine)
    if src.dtype in WORD_INTEGERS:
        route = take_one_by_one(make_groups("topk", lanes, None), operator, dst.shape[0], engine)
    run_cheapest([route], {"dst": dst, "dst_lane": dst_lane, "src": src}, Limits(alloc, engine))


def _ranking(search: Search, engine: nisa.engine) -> Route:
    return RankOnTensor(search) if engine == nisa.engine.tensor else RankOnVector(search)


def _check_outputs(name: str, dst: Tile, dst_lane: Tile, src: Tile) -> None:
    check_pair(name, dst, src)
    check_tile(name, "dst_lane", dst_lane)
    assert tuple(dst_lane.shape) == tuple(dst.shape), (
        f"{name}: dst_lane must have dst's shape, {dst.shape}, got {dst_lane.shape}"
    )
    assert dst_lane.dtype in WORD_INTEGERS, f"{name}: dst_lane must be int32 or uint32, got {dst_lane.dtype}"


def _arg_extreme(
    name: str,
    dst: Tile,
    dst_lane: Tile,
    src: Tile,
    op: Op,
    width: Optional[int],
    mask: Optional[Lanes],
    engine: nisa.engine,
    alloc: Optional[Alloc],
) -> None:
    _check_outputs(name, dst, dst_lane, src)
    groups = make_groups(name, src.shape[0], width, mask)
    check_lanes(name, "dst", dst, groups.count, "one for each group")
    for group in range(groups.count):
        assert not groups.is_empty(group), f"{name}: every group needs a lane in mask, got none in group {group}"
    check_engine(name, engine, src.dtype)
    operator = make_operator(name, op, dst.dtype, src.dtype)
    if engine == nisa.engine.tensor:
        operator = operator_in(op, transposed_dtype(src.dtype))
    routes: list[Route] = [find_winners(groups, operator, engine)]
    if groups.count == 1 and not groups.is_masked() and src.dtype not in WORD_INTEGERS:
        ranking = _ranking(Search(groups.lanes, k=1, smallest=op == nl.minimum), engine)
        routes = [ranking] if engine == nisa.engine.tensor else routes + [ranking]
    run_cheapest(routes, {"dst": dst, "dst_lane": dst_lane, "src": src}, Limits(alloc, engine))
