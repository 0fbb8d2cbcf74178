"""Moves whose lanes are known only when the kernel runs, and the ranks that say where a lane should go."""

from typing import Optional

import nki.isa as nisa

from .checks import check_engine_or_tensor, check_lanes, check_move, check_per_lane, check_tile
from .core.dtypes import FLOATS, INTEGERS, WORD_INTEGERS, size_of
from .core.running import Limits, Tiles, run_cheapest
from .core.tiles import columns
from .core.types import Alloc, Tile
from .routes.gathers import ByElement, ByLane, Gather, LookupInRows, OneHotMatmul, ThroughHbm, TransposedLookup
from .routes.key_ranks import KEY_COLUMNS, key_rank_routes
from .routes.source_lanes import Finder, FlaggedInOrder, GivenSources, HighestSender, Survey, unsigned

_PARKED_BYTES = 4096  # a lane, in one trip through HBM. The next piece leaves while the last is on its way back.


def gather(
    dst: Tile, src: Tile, lanes: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Optional[Alloc] = None
) -> None:
    """``dst[i, j] = src[lanes[i, j], j]``: each lane, or each element, takes the lane that its index names.

        lane   0 1 2 3 4
        src    5 6 7 8 9
        lanes  3 3 0 4 1
        dst    8 8 5 9 6

    An index outside ``src``, such as -1, leaves that element of ``dst`` alone. If the lanes are known at trace time,
    use ``permute``.

    Args:
        dst: Tile of 1 to 128 lanes, with ``src``'s columns and dtype.
        src: Tile of 1 to 128 lanes.
        lanes: Tile of int32 or uint32: one column with ``dst``'s lanes, or with ``dst``'s shape. Indices may repeat.
        engine: ``nisa.engine.tensor`` is usually faster. If ``lanes`` has ``dst``'s shape, it keeps every value.
            Otherwise it multiplies floats, so all of ``src`` must be written and finite, and -0.0 may become 0.0.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        gather(beams, src=beams, lanes=parent_of_each_beam)

    Cost: with one column of indices, a DMA to HBM and one back, or less on a small tile. With an index for each
    element, about 50 Vector cycles a column at 128 lanes, or 7 on the Tensor Engine.
    """
    name = "gather"
    check_move(name, dst, src)
    check_per_lane(name, "lanes", lanes, "dst", dst)
    _check_words(name, "lanes", lanes)
    check_engine_or_tensor(name, engine)
    # Indices with dst's shape promise that the Tensor Engine keeps every value, even where that shape is one column.
    is_by_element = columns(lanes) > 1 or (engine == nisa.engine.tensor and columns(dst) == 1)
    if not is_by_element:
        _move_lanes(GivenSources(dst.shape[0]), {"dst": dst, "src": src, "steering": lanes}, engine, alloc)
        return
    job = Gather(src.shape[0], dst.shape[0], src.dtype)
    mover = TransposedLookup(job) if engine == nisa.engine.tensor else LookupInRows(job)
    run_cheapest([ByElement(mover)], {"dst": dst, "src": src, "steering": unsigned(lanes)}, Limits(alloc, engine))


def scatter(
    dst: Tile, src: Tile, lanes: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Optional[Alloc] = None
) -> None:
    """``dst[lanes[i]] = src[i]``: each lane goes to the lane that its index names.

        lane   0 1 2 3 4
        src    5 6 7 8 9
        lanes  3 2 0 4 1
        dst    7 9 6 5 8

    An index outside ``dst``, such as -1, is dropped. Among equal indices the highest lane wins. A lane of ``dst`` that
    no index names is left alone.

    Args:
        dst: As for ``gather``.
        src: Tile of 1 to 128 lanes.
        lanes: One column of int32 or uint32, with ``src``'s lanes.
        engine: ``nisa.engine.tensor`` helps narrow tiles. It multiplies floats, so all of ``src`` must be written and
            finite, and -0.0 may become 0.0.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        scatter(by_expert, src=tokens, lanes=slot_of_each_token)

    Cost: a ``gather``, and up to 14 small instructions that find each lane's source.
    """
    name = "scatter"
    check_move(name, dst, src)
    _check_column(name, "lanes", lanes)
    check_lanes(name, "lanes", lanes, src.shape[0], "as src has")
    _check_words(name, "lanes", lanes)
    check_engine_or_tensor(name, engine)
    finder = HighestSender(Survey(src.shape[0], viewers=dst.shape[0], engine=engine))
    _move_lanes(finder, {"dst": dst, "src": src, "steering": lanes}, engine, alloc)


def compact(
    dst: Tile,
    count: Tile,
    src: Tile,
    predicate: Tile,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """Bring the flagged lanes to the front of ``dst``, in order, and count them. Its other lanes are left alone.

        lane       0 1 2 3 4
        src        5 6 7 8 9
        predicate  0 1 0 1 1
        dst        6 8 9 . .
        count      3 3 3 3 3

    Args:
        dst: Tile of 1 to 128 lanes, with ``src``'s columns and dtype. Flagged lanes that do not fit are dropped.
        count: One column of int32 or uint32, of 1 to 128 lanes, which must not overlap ``dst``. Each lane gets the
            number of flagged lanes, dropped or not.
        src: Tile of 1 to 128 lanes.
        predicate: One column of flags, with ``src``'s lanes.
        engine: As for ``scatter``. On the Tensor Engine even the lanes that are not flagged must be finite.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        compact(sequences, how_many, src=sequences, predicate=is_unfinished)

    Cost: a ``gather``, and up to 14 small instructions that find each lane's source.
    """
    name = "compact"
    check_move(name, dst, src)
    _check_column(name, "count", count)
    _check_words(name, "count", count)
    _check_column(name, "predicate", predicate)
    check_lanes(name, "predicate", predicate, src.shape[0], "as src has")
    check_engine_or_tensor(name, engine)
    survey = Survey(src.shape[0], viewers=max(dst.shape[0], count.shape[0]), engine=engine)
    tiles = {"dst": dst, "src": src, "steering": predicate, "count": count}
    _move_lanes(FlaggedInOrder(survey, dst.shape[0]), tiles, engine, alloc)


def rank_by_key(
    rank: Tile, count: Tile, keys: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Optional[Alloc] = None
) -> None:
    """For each element: how many lower lanes hold the same key in its column, and how many lanes do in all.

        lane   0 1 2 3 4 5
        keys   7 2 7 7 2 9
        rank   0 0 1 2 1 0
        count  3 2 3 3 2 1

    This is CUDA's ``match_any`` followed by ``popc``. Keys are compared exactly, on every engine and target.

    Args:
        rank: Tile of int32 or uint32 with ``keys``' shape.
        count: Another such tile, which must not overlap ``rank``. A lane counts itself.
        keys: Tile of integers, of 1 to 128 lanes.
        engine: ``nisa.engine.tensor`` is usually faster.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        rank_by_key(place_in_expert, tokens_of_expert, keys=experts)

    Cost: three Vector passes over ``lanes * columns`` elements, so about 450 cycles a column at 128 lanes.
    """
    name = "rank_by_key"
    check_tile(name, "keys", keys)
    assert keys.dtype in INTEGERS, f"{name}: keys must hold integers, got {keys.dtype}. Reinterpret floats with .view"
    tiles = {"rank": rank, "count": count, "keys": keys}
    for role in ("rank", "count"):
        tile = tiles[role]
        check_tile(name, role, tile)
        assert tuple(tile.shape) == tuple(keys.shape), (
            f"{name}: {role} must have keys' shape {keys.shape}, got {tile.shape}"
        )
        _check_words(name, role, tile)
    check_engine_or_tensor(name, engine)
    run_cheapest(key_rank_routes(keys, engine), tiles, Limits(alloc, engine, widest=KEY_COLUMNS))


def _move_lanes(finder: Finder, tiles: Tiles, engine: nisa.engine, alloc: Optional[Alloc]) -> None:
    dst = tiles["dst"]
    src = tiles["src"]
    job = Gather(src.shape[0], dst.shape[0], src.dtype)
    if engine == nisa.engine.tensor and src.dtype in FLOATS:
        run_cheapest([ByLane(finder, OneHotMatmul(job))], tiles, Limits(alloc, engine))
        return
    routes = [ByLane(finder, ThroughHbm(job, finder.cost())), ByLane(finder, LookupInRows(job))]
    run_cheapest(routes, tiles, Limits(alloc, engine, widest=_PARKED_BYTES // size_of(src.dtype), turns=2))


def _check_column(name: str, role: str, tile: Tile) -> None:
    check_tile(name, role, tile)
    assert columns(tile) == 1, f"{name}: {role} must be one column, {(tile.shape[0], 1)}, got shape {tile.shape}"


def _check_words(name: str, role: str, tile: Tile) -> None:
    assert tile.dtype in WORD_INTEGERS, (
        f"{name}: {role} must be int32 or uint32, got {tile.dtype}. Convert with nisa.tensor_copy"
    )
