"""Fixed moves across lanes. Each only says which lane goes where."""

from collections.abc import Sequence

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.checks import (
    check_constant,
    check_engine,
    check_move,
    check_range,
    check_same_tile,
    check_tile,
    check_whole,
)
from ..core.copies import copy, number_lanes
from ..core.dtypes import HALF_FLOATS, INTEGERS
from ..core.groups import Mask, check_mask, make_groups
from ..core.moves import move, straight_across
from ..core.overlap import check_overlaps
from ..core.planner import plan_steps
from ..core.routes import run
from ..core.scratch import with_scratch
from ..core.tiles import KEEP, Alloc, Tile, columns, pieces, starts_on_lane_zero
from .routes import MOVE_LIMITS, Filling, MaskedExchange, move_lanes


def permute(
    dst: Tile, src: Tile, lanes: Sequence[int], alloc: Alloc | None = None, engine: nisa.engine = nisa.engine.unknown
) -> None:
    """``dst[i] = src[lanes[i]]``, bit for bit, in every column.

        lane  0 1 2 3      lanes=(2, 2, KEEP, 0)
        src   a b c d
        dst   c c . a

    Args:
        dst: Tile with ``src``'s free shape and dtype, and any number of lanes.
        src: Tile of 1 to 128 lanes.
        lanes: For each lane of ``dst``, a lane of ``src``, or ``KEEP`` to leave it alone. Repeats are allowed.
        alloc: Source of scratch: at most 16 KiB a lane. The default engine takes none unless working in place could
            lose a lane.
        engine: ``nisa.engine.tensor`` is as exact, and pays for irregular patterns. It reads all lanes of ``src``, so
            they must have been written.

    Example:
        permute(dst, src, lanes=(2, 2, KEEP, 0))
        permute(wide, wide, lanes=order, engine=nisa.engine.tensor)

    Cost: one shuffle if whole quadrants share a pattern that stays within them, and at most 17 instructions for every
    16 KiB of a lane. The Tensor Engine takes a small fill for every four lanes, and then a matmul and two or three
    copies for every KiB.
    """
    check_move("permute", dst, src)
    check_engine("permute", engine, nisa.engine.tensor)
    assert isinstance(lanes, tuple | list), f"permute: lanes must be a tuple or list known at trace time, got {lanes!r}"
    assert len(lanes) == dst.shape[0], (
        f"permute: lanes must have an entry for each of dst's {dst.shape[0]} lanes, got {len(lanes)}"
    )
    sources = tuple(check_whole("permute", "each entry of lanes", entry) for entry in lanes)
    strays = set(sources) - {KEEP, *range(src.shape[0])}
    assert not strays, (
        f"permute: each entry of lanes must be KEEP or one of src's {src.shape[0]} lanes, got {min(strays)}"
    )
    move_lanes(dst, src, sources, alloc, engine)


def shuffle_xor(dst: Tile, src: Tile, offset: int, mask: Mask = None, alloc: Alloc | None = None) -> None:
    """The butterfly exchange: ``dst[i] = src[i ^ offset]`` if both lanes exist and take part, else ``src[i]``.

        lane  0 1 2 3 4 5      offset=2
        src   a b c d e f
        dst   c d a b e f

    Args:
        dst: Tile with ``src``'s shape and dtype.
        src: Tile of 1 to 128 lanes.
        offset: From 0 to 127.
        mask: The lanes that take part: a tuple, or flags, ``(P, 1)`` or with ``src``'s shape.
        alloc: Source of scratch: at most 16 KiB a lane.

    Example:
        shuffle_xor(partners, tile, offset=1)

    Cost: on 128 lanes of up to 16 KiB, without a mask, one shuffle for an offset below 32 and at most five
    instructions for any.
    """
    check_same_tile("shuffle_xor", dst, src)
    offset = check_range("shuffle_xor", "offset", offset, 0, LANES - 1)
    check_mask("shuffle_xor", mask, {"dst": dst}, "src", src)
    groups = make_groups("shuffle_xor", src.shape[0], None, mask)
    active = set(range(groups.lanes)) - groups.left_out
    lanes = tuple([lane ^ offset if {lane, lane ^ offset} <= active else lane for lane in range(groups.lanes)])
    if isinstance(mask, Tile):
        exchange = MaskedExchange(plan_steps(lanes, groups.lanes), groups.lanes, src.dtype)
        run([exchange], [dst, src, mask], alloc, MOVE_LIMITS)
    else:
        move_lanes(dst, src, lanes, alloc, nisa.engine.unknown)


def shuffle_up(
    dst: Tile,
    src: Tile,
    delta: int,
    width: int | None = None,
    fill: float | None = None,
    alloc: Alloc | None = None,
    engine: nisa.engine = nisa.engine.unknown,
) -> None:
    """``dst[i] = src[i - delta]`` within each group. A lane with no source keeps ``src[i]``, or gets ``fill``.

        lane  0 1 2 3 | 4 5 6 7      delta=1, width=4
        src   a b c d | e f g h
        dst   a a b c | e e f g

    Args:
        dst: Tile with ``src``'s shape and dtype.
        src: Tile of 1 to 128 lanes.
        delta: Lanes to move towards the end; 0 or more.
        width: Lanes in a group. By default the whole tile.
        fill: A number for the lanes that have no source, which the dtype must hold.
        alloc: Source of scratch: at most 16 KiB a lane.
        engine: ``nisa.engine.dma`` is as exact, and pays on a wide tile with few groups.

    Example:
        shuffle_up(previous, tile, delta=1, fill=0)

    Cost: on 128 lanes of up to 16 KiB, one shuffle when ``width`` divides 32. One group takes at most 6 instructions
    to move by one lane, and 9 for any ``delta``. By DMA, every 4 or 8 KiB takes a copy, and up to two DMAs for each
    group. ``fill`` adds a fill, and a shuffle unless the lanes that get it start a quadrant.
    """
    _shift("shuffle_up", dst, src, delta, direction=-1, width=width, fill=fill, alloc=alloc, engine=engine)


def shuffle_down(
    dst: Tile,
    src: Tile,
    delta: int,
    width: int | None = None,
    fill: float | None = None,
    alloc: Alloc | None = None,
    engine: nisa.engine = nisa.engine.unknown,
) -> None:
    """``dst[i] = src[i + delta]`` within each group. A lane with no source keeps ``src[i]``, or gets ``fill``.

        lane  0 1 2 3 | 4 5 6 7      delta=1, width=4
        src   a b c d | e f g h
        dst   b c d d | f g h h

    Args:
        dst: Tile with ``src``'s shape and dtype.
        src: Tile of 1 to 128 lanes.
        delta: Lanes to move towards lane 0; 0 or more.
        width: Lanes in a group. By default the whole tile.
        fill: As for ``shuffle_up``.
        alloc: As for ``shuffle_up``.
        engine: As for ``shuffle_up``.

    Example:
        shuffle_down(following, tile, delta=1, fill=0)

    Cost: as ``shuffle_up``.
    """
    _shift("shuffle_down", dst, src, delta, direction=1, width=width, fill=fill, alloc=alloc, engine=engine)


def _shift(
    name: str,
    dst: Tile,
    src: Tile,
    delta: int,
    *,
    direction: int,
    width: int | None,
    fill: float | None,
    alloc: Alloc | None,
    engine: nisa.engine,
) -> None:
    check_same_tile(name, dst, src)
    check_engine(name, engine, nisa.engine.dma)
    delta = check_whole(name, "delta", delta)
    assert delta >= 0, f"{name}: delta must be 0 or more, got {delta}. shuffle_up and shuffle_down mirror each other"
    groups = make_groups(name, src.shape[0], width)
    if fill is not None:
        check_constant(name, "fill", fill, dst.dtype)
    step, lanes = direction * delta, range(groups.lanes)
    moved = frozenset(lane for lane in lanes if 0 <= lane % groups.width + step < groups.width and lane + step in lanes)
    sources = tuple(lane + step if lane in moved else lane if fill is None else KEEP for lane in lanes)
    filling = None if fill is None else Filling(straight_across(groups.lanes, moved), fill)
    move_lanes(dst, src, sources, alloc, engine, filling)


def rotate(
    dst: Tile,
    src: Tile,
    shift: int,
    width: int | None = None,
    alloc: Alloc | None = None,
    engine: nisa.engine = nisa.engine.unknown,
) -> None:
    """``np.roll`` across the lanes of each group.

        lane  0 1 2 3 | 4 5 6 7      shift=1, width=4
        src   a b c d | e f g h
        dst   d a b c | h e f g

    Args:
        dst: Tile with ``src``'s shape and dtype.
        src: Tile of 1 to 128 lanes.
        shift: Lanes to move towards the end; a negative shift moves towards lane 0.
        width: Lanes in a group. By default the whole tile.
        alloc: Source of scratch: at most 16 KiB a lane.
        engine: ``nisa.engine.dma`` is as exact, and pays on a wide tile with few groups.

    Example:
        rotate(tile, tile, shift=32, width=64)  # swap the halves of each head of 64
        rotate(wide, wide, shift=45, engine=nisa.engine.dma)

    Cost: on 128 lanes of up to 16 KiB, one shuffle when ``width`` divides 32. One group takes at most 6 instructions
    to move by one lane, and 9 for any ``shift``. By DMA, every 8 KiB takes a copy, and two DMAs for each group.
    """
    check_same_tile("rotate", dst, src)
    check_engine("rotate", engine, nisa.engine.dma)
    shift = check_whole("rotate", "shift", shift)
    groups = make_groups("rotate", src.shape[0], width)
    lanes = [first + (place - shift) % size for first, size in groups.spans() for place in range(size)]
    move_lanes(dst, src, tuple(lanes), alloc, engine)


def flip(dst: Tile, src: Tile, width: int | None = None, alloc: Alloc | None = None) -> None:
    """``np.flip`` across the lanes of each group.

        lane  0 1 2 3 | 4 5      width=4
        src   a b c d | e f
        dst   d c b a | f e

    Args:
        dst: Tile with ``src``'s shape and dtype.
        src: Tile of 1 to 128 lanes.
        width: Lanes in a group. By default the whole tile.
        alloc: Source of scratch: at most 16 KiB a lane.

    Example:
        flip(tile, tile)

    Cost: on 128 lanes of up to 16 KiB, one shuffle when ``width`` divides 32, and a shuffle and four copies for one
    group.
    """
    check_same_tile("flip", dst, src)
    move_lanes(dst, src, make_groups("flip", src.shape[0], width).flipped(), alloc, nisa.engine.unknown)


def copy_lanes(
    dst: Tile,
    src: Tile,
    dst_start: int,
    src_start: int,
    count: int,
    alloc: Alloc | None = None,
    engine: nisa.engine = nisa.engine.unknown,
) -> None:
    """Copy any range of lanes to any place, whatever the start-lane rule says. Other lanes stay as they are.

        lane  0 1 2 3 4 5      dst_start=3, src_start=1, count=2
        src   a b c d e f
        dst   . . . b c .

    Args:
        dst: Tile with ``src``'s free shape and dtype, and any number of lanes. Pass the tile, not the range.
        src: Tile of 1 to 128 lanes.
        dst_start: First lane written.
        src_start: First lane read.
        count: Lanes to copy; 0 copies nothing.
        alloc: Source of scratch: at most 16 KiB a lane.
        engine: ``nisa.engine.dma`` is as exact, and pays for an unaligned range of about 2 KiB a lane or more.

    Example:
        copy_lanes(dst, src, dst_start=37, src_start=3, count=60)
        copy_lanes(wide, wide, dst_start=37, src_start=3, count=60, engine=nisa.engine.dma)

    Cost: at most 9 instructions for every 16 KiB of a lane. By DMA, a single one; but if the ranges could share a
    lane with ``dst`` lying on ``src``, a copy and a DMA for every 4 KiB.
    """
    check_move("copy_lanes", dst, src)
    check_engine("copy_lanes", engine, nisa.engine.dma)
    count = check_range("copy_lanes", "count", count, 0, min(dst.shape[0], src.shape[0]))
    dst_start = check_range("copy_lanes", f"dst_start, for {count} lane(s),", dst_start, 0, dst.shape[0] - count)
    src_start = check_range("copy_lanes", f"src_start, for {count} lane(s),", src_start, 0, src.shape[0] - count)
    lanes = [KEEP] * dst.shape[0]
    lanes[dst_start : dst_start + count] = range(src_start, src_start + count)
    move_lanes(dst, src, tuple(lanes), alloc, engine)


def lane_id(dst: Tile, width: int | None = None, alloc: Alloc | None = None) -> None:
    """``dst[i] = i % width``, in every column.

    Args:
        dst: Tile of integers, or of floats of 16 bits or more.
        width: Lanes in a group. By default the whole tile.
        alloc: Source of scratch: at most 8 bytes a lane.

    Example:
        lane_id(positions, width=16)

    Cost: one ``iota`` on a whole tile; otherwise also a copy, and for groups a move of one column.
    """
    check_tile("lane_id", "dst", dst)
    check_overlaps("lane_id", {"dst": dst}, {})
    assert dst.dtype in (*INTEGERS, *HALF_FLOATS, nl.float32, nl.tfloat32), (
        f"lane_id: dst must have a dtype that holds every lane number, got {dst.dtype}"
    )
    groups = make_groups("lane_id", dst.shape[0], width)
    if groups.count == 1 and starts_on_lane_zero(dst):  # elsewhere, AWS does not say from which lane iota counts
        for (piece,) in pieces([dst]):
            nisa.iota(dst=piece, pattern=[[0, columns(piece)]], channel_multiplier=1)
        return
    in_tile, in_group = with_scratch(alloc, lambda scratch: [scratch.take(1, nl.int32, groups.lanes) for _ in range(2)])
    number_lanes(in_tile)
    if groups.count > 1:
        move(in_group, in_tile, tuple(lane % groups.width for lane in range(groups.lanes)))
    for (piece,) in pieces([dst]):
        copy(piece, (in_group if groups.count > 1 else in_tile).broadcast(1, columns(piece)))
