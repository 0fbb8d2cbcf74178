"""One row, or one column, to every lane."""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from .checks import (
    check_columns,
    check_lanes,
    check_move,
    check_range,
    check_same_dtype,
    check_tile,
    uses_tensor_engine,
)
from .core.copies import column_to_rows, copy, fill
from .core.dtypes import size_of
from .core.groups import Groups, make_groups
from .core.scratch import reserve, words_for
from .core.tiles import columns, pieces, starts_on_lane_zero
from .core.types import Alloc, Tile
from .router import STAGE_BYTES, route, route_apart
from .routes.tensor_engine import band, matrix_scratch, multiplied_dtype, multiply, transpose_into, transposed_dtype


def stream_shuffle_broadcast(src: Tile, dst: Tile) -> None:
    """Give every lane of ``dst`` lane 0 of ``src``, by ``nc_stream_shuffle`` with a zero mask.

    A drop-in for the function of this name in AWS's NKI Library. Like it, and unlike every other primitive here,
    it takes ``src`` first: pass both by keyword.

        lane  0 1 2 3
        src   a b c d
        dst   a a a a

    Args:
        src: 2-D tile in SBUF or PSUM. Only lane 0 is read, so it may be ``dst`` with only that lane written.
        dst: 2-D tile with ``src``'s columns and dtype, and 1 to 128 lanes.

    Cost: one shuffle and two copies for 128 lanes, or a shuffle a quadrant where the tile is narrow. No scratch.
    """
    name = "stream_shuffle_broadcast"
    check_move(name, dst, src)
    assert len(src.shape) == 2, f"{name}: src and dst must be 2-D, got {src.shape} and {dst.shape}. Use broadcast"
    route_apart(dst, src[0:1], [0] * dst.shape[0])  # wherever src lies in dst, it is only given its own value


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
        width: Lanes in a group. By default there is one group.
        engine: ``nisa.engine.tensor`` multiplies by ones instead of shuffling. It takes finite floats only, is not
            bit-exact, and with ``width`` reads every lane.
        alloc: Source of scratch: at most 16 KiB a lane of SBUF, and two banks of PSUM on the Tensor Engine.

    Cost: as ``stream_shuffle_broadcast``, from any lane.
    """
    check_tile("broadcast", "dst", dst)
    in_hbm = isinstance(src, nl.NkiTensor) and nl.is_hbm(src.buffer)
    if not in_hbm:
        check_tile("broadcast", "src", src)
    elif len(src.shape) == 1:
        src = src.expand_dim(0)
    check_columns("broadcast", "dst", dst, "src", src)
    check_same_dtype("broadcast", "dst", dst, "src", src)
    by_tensor = uses_tensor_engine("broadcast", engine, src.dtype)
    groups = make_groups("broadcast", dst.shape[0], width)
    if width is None:
        lane = check_range("broadcast", "lane", lane, 0, src.shape[0] - 1)
    else:
        check_lanes("broadcast", "src", src, groups.lanes, "as dst has, when width is given")
        role = "lane, which every group must have,"
        lane = check_range("broadcast", role, lane, 0, groups.size(groups.lanes - 1) - 1)

    if in_hbm:
        _load_rows(dst, src, lane, groups, alloc)
    elif not by_tensor:
        route(dst, src, _sources(groups, lane), alloc)
    else:
        scratch = matrix_scratch(alloc, src)
        if groups.count > 1:
            multiply(
                dst, src, band(groups, groups.width, [0, lane], [0, lane], src.dtype, scratch), None, None, scratch
            )
        else:
            ones = scratch.take(groups.lanes, multiplied_dtype(src.dtype))[0:1]
            fill(ones, 1)
            multiply(dst, src, ones, None, lane, scratch)


def _sources(groups: Groups, lane: int) -> list[int]:
    sources = []
    for each in range(groups.lanes):
        sources.append(groups.start(each) + lane)
    return sources


def _load_rows(dst: Tile, src: Tile, lane: int, groups: Groups, alloc: Optional[Alloc]) -> None:
    """A DMA repeats a row of HBM by itself, but cannot reach PSUM, nor repeat one row for each group."""
    if groups.count == 1:
        src = src[lane : lane + 1].broadcast(0, groups.lanes)
        lane = 0
        if nl.is_sbuf(dst.buffer):
            nisa.dma_copy(dst=dst, src=src)
            return
    cuts = pieces([dst, src], STAGE_BYTES // size_of(src.dtype))
    scratch = reserve(alloc, words_for(columns(cuts[0][0]), src.dtype))
    for piece in cuts:
        scratch.used = 0
        rows = scratch.take(columns(piece[0]), src.dtype)[0 : groups.lanes]
        nisa.dma_copy(dst=rows, src=piece[1])
        if groups.count == 1:
            copy(piece[0], rows)
        else:
            route_apart(piece[0], rows, _sources(groups, lane))


def broadcast_column(
    dst: Tile, src: Tile, engine: nisa.engine = nisa.engine.unknown, alloc: Optional[Alloc] = None
) -> None:
    """Give every lane of ``dst`` the column ``src`` as its row: ``dst[i, j] = src[j, 0]``.

    Args:
        dst: ``(P, N)`` tile with ``src``'s dtype.
        src: ``(N, 1)`` tile.
        engine: ``nisa.engine.tensor`` does it in one transpose. It takes floats only, and on Trn1 finite ones.
        alloc: Source of scratch: none by default; on the Tensor Engine a word of SBUF and two banks of PSUM.

    Cost: a transpose for every 32 of ``N`` and two copies; or on the Tensor Engine one transpose and one copy.
    """
    name = "broadcast_column"
    check_tile(name, "dst", dst)
    check_tile(name, "src", src)
    assert tuple(src.shape[1:]) == (1,) and tuple(dst.shape[1:]) == (src.shape[0],), (
        f"{name}: src must be (N, 1) and dst (P, N), got src {src.shape} and dst {dst.shape}"
    )
    check_same_dtype(name, "dst", dst, "src", src)
    if not uses_tensor_engine(name, engine, src.dtype):
        column_to_rows(dst, src)
        return
    dtype = transposed_dtype(src.dtype)
    scratch = reserve(alloc, 1, dtype)
    column = src
    if src.dtype != dtype or not starts_on_lane_zero(src):
        column = scratch.take(1, dtype)[0 : src.shape[0]]
        copy(column, src)
    transpose_into(dst, column.broadcast(1, dst.shape[0]), scratch.bank(0))
