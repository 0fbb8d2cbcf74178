"""The functions that take indices, flags or keys as tiles."""

import nki.isa as nisa
import nki.language as nl

from ...chips import QUADRANT, Feature
from ..core.checks import check_engine, check_lanes, check_move, check_per_lane, check_tile
from ..core.dtypes import FLOATS, INTEGERS, WORD_INTEGERS, size_of
from ..core.matmul import MATMUL_LIMITS
from ..core.overlap import check_overlaps
from ..core.prices import chip
from ..core.routes import Limits, run
from ..core.tiles import Alloc, Tile, columns, is_packed
from .by_element import Lookup
from .by_lane import ByLane, MatmulByIndex, PickFromRows, ThroughHbm
from .ranks import KeyRanks
from .replicas import Replicas
from .sources import FlaggedInOrder, HighestSender

_PARKED_BYTES = 4096  # a lane, in one trip through HBM. The next piece leaves while the last is on its way back.
_SIGNED_OF_SIZE = {1: nl.int8, 2: nl.int16, 4: nl.int32}


def gather(
    dst: Tile, src: Tile, lanes: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Alloc | None = None
) -> None:
    """``dst[i, j] = src[lanes[i, j], j]``: each lane, or each element, takes the lane that its index names.

        lane   0 1 2 3 4
        src    5 6 7 8 9
        lanes  3 3 0 4 1
        dst    8 8 5 9 6

    An index outside ``src``, such as -1, leaves that element of ``dst`` alone. If the lanes are known at trace time,
    use ``permute``.

    An index for each element takes ``nc_n_gather``, since no other instruction looks elements up. AWS once saw its
    result read stale on a device, so check this case on yours. One column of indices does without it.

    Args:
        dst: Tile of 1 to 128 lanes, with ``src``'s columns and dtype.
        src: Tile of 1 to 128 lanes.
        lanes: Tile of int32 or uint32: one column with ``dst``'s lanes, or with ``dst``'s shape. Indices may repeat.
        engine: ``nisa.engine.tensor`` is usually faster. If ``lanes`` has ``dst``'s shape, it keeps every value.
            Otherwise it multiplies floats, so all of ``src`` must be written and finite, and -0.0 may become 0.0. The
            simulator stops if an infinity or NaN spoils a lane that did not take it.
        alloc: Source of scratch: at most 32 KiB a lane.

    Example:
        gather(beams, src=beams, lanes=parent_of_each_beam)

    Cost: with one column of indices, a DMA to HBM and one back, or less for a few columns. With an index for each
    element, about 50 Vector cycles a column at 128 lanes, or 7 on the Tensor Engine.
    """
    name = "gather"
    check_move(name, dst, src)
    check_per_lane(name, "lanes", lanes, "dst", dst)
    _check_words(name, "lanes", lanes)
    check_engine(name, engine, nisa.engine.tensor)
    check_overlaps(name, {"dst": dst}, {"lanes": lanes})
    if is_packed(lanes):  # otherwise staging converts them
        lanes = lanes.view(nl.uint32)  # a negative index is then too large, so one comparison finds all bad ones
    if columns(lanes) == 1:
        _move_lanes(None, dst, src, lanes, None, engine, alloc)
        return
    limits = Limits(widest=1024) if engine == nisa.engine.tensor else Limits()  # so that its transposes start sooner
    run([Lookup(src.shape[0], dst.shape[0], src.dtype, engine)], [dst, src, lanes], alloc, limits)


def scatter(
    dst: Tile, src: Tile, lanes: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Alloc | None = None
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
        engine: ``nisa.engine.tensor`` helps narrow tiles. It multiplies floats, with the same demands as in ``gather``.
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
    check_engine(name, engine, nisa.engine.tensor)
    check_overlaps(name, {"dst": dst}, {"lanes": lanes})
    finder = HighestSender(_replicas(src.shape[0], dst.shape[0], nl.float32, engine))
    _move_lanes(finder, dst, src, lanes, None, engine, alloc)


def compact(
    dst: Tile,
    count: Tile,
    src: Tile,
    predicate: Tile,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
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
    check_engine(name, engine, nisa.engine.tensor)
    check_overlaps(name, {"dst": dst, "count": count}, {"src": src, "predicate": predicate})
    finder = FlaggedInOrder(_replicas(src.shape[0], max(dst.shape[0], count.shape[0]), nl.float32, engine))
    _move_lanes(finder, dst, src, predicate, count, engine, alloc)


def rank_by_key(
    rank: Tile, count: Tile, keys: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Alloc | None = None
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
    outputs = {"rank": rank, "count": count}
    for role, tile in outputs.items():
        check_tile(name, role, tile)
        assert tuple(tile.shape) == tuple(keys.shape), (
            f"{name}: {role} must have keys' shape {keys.shape}, got {tile.shape}"
        )
        _check_words(name, role, tile)
    check_engine(name, engine, nisa.engine.tensor)
    check_overlaps(name, outputs, {"keys": keys})
    lanes, ways = keys.shape[0], [engine]
    is_inexact = keys.dtype in WORD_INTEGERS and not chip().has(Feature.EXACT_TRANSPOSE)
    if engine == nisa.engine.unknown or (engine == nisa.engine.tensor and is_inexact):
        ways = [nisa.engine.vector, nisa.engine.dma]
    widest = 32 if lanes <= QUADRANT else 16  # each column takes a row of scratch in every lane
    pieces = max(1, columns(keys) // widest)
    routes = [KeyRanks(Replicas(lanes, lanes, keys.dtype, by, engine), pieces) for by in ways]
    run(routes, [rank, count, keys], alloc, Limits(widest=widest, turns=2))


def _replicas(lanes: int, viewers: int, dtype: str, engine: nisa.engine) -> Replicas:
    return Replicas(lanes, viewers, dtype, engine if engine == nisa.engine.tensor else nisa.engine.vector, engine)


def _move_lanes(
    finder: HighestSender | FlaggedInOrder | None,
    dst: Tile,
    src: Tile,
    steering: Tile,
    count: Tile | None,
    engine: nisa.engine,
    alloc: Alloc | None,
) -> None:
    src_lanes, dst_lanes, size = src.shape[0], dst.shape[0], size_of(src.dtype)
    operands = [dst, src, steering, count]
    # Indices with dst's shape promise that every value is kept, even where that shape is one column.
    if engine == nisa.engine.tensor and src.dtype in FLOATS and (finder or columns(dst) > 1):
        run([ByLane(MatmulByIndex(src_lanes, dst_lanes, src.dtype), finder)], operands, alloc, MATMUL_LIMITS)
        return
    exact = engine if chip().has(Feature.EXACT_TRANSPOSE) else nisa.engine.vector
    movers = (
        ThroughHbm(src_lanes, dst_lanes, src.dtype, has_finder=finder is not None),
        PickFromRows(_replicas(src_lanes, dst_lanes, _SIGNED_OF_SIZE[size], exact)),
    )
    run([ByLane(mover, finder) for mover in movers], operands, alloc, Limits(widest=_PARKED_BYTES // size, turns=2))


def _check_column(name: str, role: str, tile: Tile) -> None:
    check_tile(name, role, tile)
    assert columns(tile) == 1, f"{name}: {role} must be one column, {(tile.shape[0], 1)}, got shape {tile.shape}"


def _check_words(name: str, role: str, tile: Tile) -> None:
    assert tile.dtype in WORD_INTEGERS, (
        f"{name}: {role} must be int32 or uint32, got {tile.dtype}. Convert with nisa.tensor_copy"
    )
