"""One row, or one column, to every lane."""

import warnings

import nki.isa as nisa
import nki.language as nl

from ...chips import QUADRANT
from ...warning import SimulationWarning
from ..core.checks import (
    check_columns,
    check_float_engine,
    check_lanes,
    check_move,
    check_range,
    check_same_dtype,
    check_tile,
)
from ..core.copies import as_words, copying_engine
from ..core.dtypes import tensor_engine_dtype
from ..core.groups import Groups, make_groups
from ..core.matmul import MATMUL_LIMITS, Band, BandMatmul
from ..core.overlap import check_overlaps, may_overlap
from ..core.prices import per_chip
from ..core.repeats import shuffle_and_repeat, shuffle_and_repeat_ns
from ..core.routes import run
from ..core.staging import straight
from ..core.tiles import KEEP, Alloc, Tile, ceil_div, pieces, spans
from ..core.vector_transposes import replicate_column
from .routes import MOVE_LIMITS, LoadAndMove, ReplicateByTensor, move_lanes


def stream_shuffle_broadcast(src: Tile, dst: Tile) -> None:
    """Give every lane of ``dst`` lane 0 of ``src``, by ``nc_stream_shuffle`` with a zero mask.

        lane  0 1 2 3
        src   a b c d
        dst   a a a a

    A drop-in for the function of this name in AWS's NKI Library. Like it, and unlike every other primitive here,
    it takes ``src`` first: pass both by keyword. A ``dst`` of one lane with a taller ``src`` gets a warning.

    Args:
        src: 2-D tile in SBUF or PSUM. Only lane 0 is read, so it may be ``dst`` with only that lane written.
        dst: 2-D tile with ``src``'s columns and dtype, and 1 to 128 lanes.

    Example:
        stream_shuffle_broadcast(src=bias_row, dst=bias)

    Cost: for 128 lanes, one shuffle and a few copies, which the Vector and Scalar Engines share: at most six
    instructions, and no scratch.
    """
    _check_stream_shuffle_broadcast(src, dst)
    # Wherever src lies in dst, it is only given its own value.
    for piece, row in pieces([dst, src[0:1]]):
        engine = copying_engine(piece, row, nisa.engine.unknown)
        lanes = _lanes_to_shuffle(piece.shape[0], piece.shape[1], piece.dtype, engine)

        def shuffle(dst: Tile, row: Tile, lanes: int = lanes) -> None:
            dst, row = as_words(dst, row)
            for quadrant in spans(lanes, QUADRANT):
                # A shuffle spans whole quadrants, so it must be told to keep the lanes beyond a short dst.
                zero_mask = [0] * (quadrant.stop - quadrant.start) + [KEEP] * (-quadrant.stop % QUADRANT)
                nisa.nc_stream_shuffle(dst=dst[quadrant], src=row, shuffle_mask=zero_mask)

        shuffle_and_repeat(piece, row, shuffle, ceil_div(lanes, QUADRANT), lanes, engine)


@per_chip
def _lanes_to_shuffle(lanes: int, count: int, dtype: str, engine: nisa.engine) -> int:
    """Usually one quadrant, which copies then repeat. A few columns may be quicker to shuffle into each."""

    def cost(shuffled: int) -> float:
        return shuffle_and_repeat_ns(ceil_div(shuffled, QUADRANT), lanes, shuffled, count, dtype, engine)[0]

    return min(lanes, min(lanes, QUADRANT), key=cost)


def _check_stream_shuffle_broadcast(src: Tile, dst: Tile) -> None:
    name = "stream_shuffle_broadcast"
    check_move(name, dst, src)
    assert len(src.shape) == 2, f"{name}: src and dst must be 2-D, got {src.shape} and {dst.shape}. Use broadcast"
    if dst.shape[0] == 1 < src.shape[0] and not may_overlap(dst, src):  # AWS's function allows it too
        warnings.warn(
            f"{name} takes (src, dst), in that order, and here dst has one lane but src has {src.shape[0]}. "
            f"If they are swapped, pass both by keyword. If only lane 0 is to be copied, pass src[0:1]",
            SimulationWarning,
            stacklevel=3,
        )


def broadcast(
    dst: Tile,
    src: Tile,
    lane: int = 0,
    width: int | None = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Alloc | None = None,
) -> None:
    """``dst[i] = src[lane]``. With ``width``, each group takes its own ``lane``.

        lane  0 1 2 3 | 4 5 6 7      lane=1, width=4
        src   a b c d | e f g h
        dst   b b b b | f f f f

    Args:
        dst: Tile with ``src``'s free shape and dtype.
        src: Tile of any number of lanes, or a tensor in HBM, which is read by DMA whatever the engine. With
            ``width`` it has ``dst``'s lanes.
        lane: The lane to take, counted within the group. Every group must have it.
        width: Lanes in a group. By default the whole tile.
        engine: ``nisa.engine.tensor`` takes floats. It multiplies, so the lane must be finite, and with ``width`` every
            lane.
        alloc: Source of scratch: at most 16 KiB a lane.

    Example:
        broadcast(last_row, tile, lane=127)

    Cost: as ``stream_shuffle_broadcast``, from any lane. With ``width``, one shuffle if it divides 32 and the tile
    is whole quadrants, and otherwise several. From HBM, one DMA, and then that move if there are groups.
    """
    name = "broadcast"
    check_tile(name, "dst", dst)
    in_hbm = isinstance(src, Tile) and nl.is_hbm(src.buffer)
    if not in_hbm:
        check_tile(name, "src", src)
    elif len(src.shape) == 1:
        src = src.expand_dim(0)
    check_columns(name, "dst", dst, "src", src)
    check_same_dtype(name, "dst", dst, "src", src)
    check_overlaps(name, {"dst": dst}, {"src": src})
    check_float_engine(name, engine, src.dtype)
    groups = make_groups(name, dst.shape[0], width)
    if width is None:
        lane = check_range(name, "lane", lane, 0, src.shape[0] - 1)
    else:
        check_lanes(name, "src", src, groups.lanes, "as dst has, when width is given")
        lane = check_range(name, "lane, which every group must have,", lane, 0, groups.size(groups.lanes - 1) - 1)
    sources = tuple([first + lane for first, size in groups.spans() for _ in range(size)])

    if in_hbm and groups.count == 1:
        src, sources = src[lane : lane + 1].broadcast(0, groups.lanes), straight(groups.lanes)  # a DMA repeats a row
    if in_hbm and groups.count == 1 and nl.is_sbuf(dst.buffer):
        nisa.dma_copy(dst=dst, src=src)
    elif in_hbm:
        run([LoadAndMove(sources, src.dtype)], [dst, src], alloc, MOVE_LIMITS)
    elif engine == nisa.engine.tensor:
        run([_by_matmul(groups, lane, tensor_engine_dtype(src.dtype))], [dst, src, None], alloc, MATMUL_LIMITS)
    else:
        move_lanes(dst, src, sources, alloc, engine)


def _by_matmul(groups: Groups, lane: int, dtype: str) -> BandMatmul:
    if groups.count > 1:
        return BandMatmul(Band.fixed(groups, groups.width, lane, lane), dtype)
    # The matrix sees only the one lane, so the others may hold anything.
    return BandMatmul(Band.fixed(Groups(1, 1), groups.lanes, 0, 0), dtype, lanes=(lane,), vector_is_free=False)


def broadcast_column(
    dst: Tile, src: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Alloc | None = None
) -> None:
    """Give every lane of ``dst`` the column ``src`` as its row: ``dst[i, j] = src[j, 0]``.

    Args:
        dst: ``(P, N)`` tile with ``src``'s dtype.
        src: ``(N, 1)`` tile.
        engine: ``nisa.engine.tensor`` does it in one transpose. It takes floats only.
        alloc: Source of scratch: at most 5 KiB a lane on the Tensor Engine, and otherwise none.

    Example:
        broadcast_column(maxima_as_rows, maxima)

    Cost: a transpose for every 32 of ``N``, a shuffle if the last is short, and up to three copies. The Tensor
    Engine takes one transpose and one copy, or two of each on Trn1.
    """
    name = "broadcast_column"
    check_tile(name, "dst", dst)
    check_tile(name, "src", src)
    assert tuple(src.shape[1:]) == (1,) and tuple(dst.shape[1:]) == (src.shape[0],), (
        f"{name}: src must be (N, 1) and dst (P, N), got src {src.shape} and dst {dst.shape}"
    )
    check_same_dtype(name, "dst", dst, "src", src)
    check_overlaps(name, {"dst": dst}, {"src": src})
    check_float_engine(name, engine, src.dtype)
    if engine == nisa.engine.tensor:
        run([ReplicateByTensor(tensor_engine_dtype(src.dtype))], [dst, src], alloc)
    else:
        replicate_column(dst, src, engine)
