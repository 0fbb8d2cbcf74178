"""One row, or one column, to every lane."""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from .checks import check_columns, check_engine, check_lanes, check_move, check_range, check_same_dtype, check_tile
from .core.groups import Groups, groups_of
from .core.moving import move
from .core.running import Limits, run_cheapest
from .core.types import Alloc, Tile, lane_range
from .masks import make_groups
from .router import move_limits, route
from .routes.matmul import Band, BandMatmul, fixed_lane, matmul_limits
from .routes.spreading import LoadAndMove, TransposedColumn, column_to_rows
from .routes.transposed import transposed_dtype


def stream_shuffle_broadcast(src: Tile, dst: Tile) -> None:
    """Give every lane of ``dst`` lane 0 of ``src``, by ``nc_stream_shuffle`` with a zero mask.

        lane  0 1 2 3
        src   a b c d
        dst   a a a a

    A drop-in for the function of this name in AWS's NKI Library. Like it, and unlike every other primitive here,
    it takes ``src`` first: pass both by keyword.

    Args:
        src: 2-D tile in SBUF or PSUM. Only lane 0 is read, so it may be ``dst`` with only that lane written.
        dst: 2-D tile with ``src``'s columns and dtype, and 1 to 128 lanes.

    Example:
        stream_shuffle_broadcast(src=bias_row, dst=bias)

    Cost: for 128 lanes, one shuffle and a few copies, which the Vector and Scalar Engines share: at most six
    instructions, and no scratch.
    """
    name = "stream_shuffle_broadcast"
    check_move(name, dst, src)
    assert len(src.shape) == 2, f"{name}: src and dst must be 2-D, got {src.shape} and {dst.shape}. Use broadcast"
    # Wherever src lies in dst, it is only given its own value.
    move(dst, src[0:1], [0] * dst.shape[0], nisa.engine.unknown)


def broadcast(
    dst: Tile,
    src: Tile,
    lane: int = 0,
    width: Optional[int] = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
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
    check_tile("broadcast", "dst", dst)
    in_hbm = isinstance(src, nl.NkiTensor) and nl.is_hbm(src.buffer)
    if not in_hbm:
        check_tile("broadcast", "src", src)
    elif len(src.shape) == 1:
        src = src.expand_dim(0)
    check_columns("broadcast", "dst", dst, "src", src)
    check_same_dtype("broadcast", "dst", dst, "src", src)
    check_engine("broadcast", engine, src.dtype)
    groups = make_groups("broadcast", dst.shape[0], width)
    if width is None:
        lane = check_range("broadcast", "lane", lane, 0, src.shape[0] - 1)
    else:
        check_lanes("broadcast", "src", src, groups.lanes, "as dst has, when width is given")
        role = "lane, which every group must have,"
        lane = check_range("broadcast", role, lane, 0, groups.size(groups.lanes - 1) - 1)

    if in_hbm:
        _load_rows(dst, src, lane, groups, alloc)
    elif engine != nisa.engine.tensor:
        route(dst, src, _sources(groups, lane), alloc, engine)
    else:
        tiles = {"dst": dst, "src": src, "initial": None}
        run_cheapest([_by_matmul(groups, lane, src.dtype)], tiles, matmul_limits(alloc))


def _by_matmul(groups: Groups, lane: int, dtype: str) -> BandMatmul:
    if groups.count > 1:
        return BandMatmul(Band(groups, groups.width, first=fixed_lane(lane), last=fixed_lane(lane)), dtype)
    # The matrix sees only the one lane, so the others may hold anything.
    band = Band(groups_of(lanes=1, width=1), groups.lanes, first=fixed_lane(0), last=fixed_lane(0))
    return BandMatmul(band, dtype, lanes=[lane])


def _sources(groups: Groups, lane: int) -> list[int]:
    sources = []
    for each in range(groups.lanes):
        sources.append(groups.start(each) + lane)
    return sources


def _load_rows(dst: Tile, src: Tile, lane: int, groups: Groups, alloc: Optional[Alloc]) -> None:
    lanes = _sources(groups, lane)
    if groups.count == 1:
        src = src[lane : lane + 1].broadcast(0, groups.lanes)  # a DMA repeats a row of HBM by itself
        lanes = lane_range(0, groups.lanes)
        if nl.is_sbuf(dst.buffer):
            nisa.dma_copy(dst=dst, src=src)
            return
    run_cheapest([LoadAndMove(lanes, src.dtype)], {"dst": dst, "src": src}, move_limits(alloc, src.dtype))


def broadcast_column(
    dst: Tile, src: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Optional[Alloc] = None
) -> None:
    """Give every lane of ``dst`` the column ``src`` as its row: ``dst[i, j] = src[j, 0]``.

    Args:
        dst: ``(P, N)`` tile with ``src``'s dtype.
        src: ``(N, 1)`` tile.
        engine: ``nisa.engine.tensor`` does it in one transpose. It takes floats only.
        alloc: Source of scratch: 3 KiB a lane on the Tensor Engine, and otherwise none.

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
    check_engine(name, engine, src.dtype)
    if engine == nisa.engine.tensor:
        run_cheapest([TransposedColumn(transposed_dtype(src.dtype))], {"dst": dst, "src": src}, Limits(alloc, engine))
    else:
        column_to_rows(dst, src, engine)
