"""The one-input instructions, each in its fastest bit-exact form and for tiles of any width."""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from .dtypes import FLOATS, size_of
from .tiles import MAX_COUNT, can_view, columns, flattened, pieces
from .types import QUADRANT, Tile

MIN_CYCLES = 64  # no instruction takes fewer


def is_trn1() -> bool:
    return nisa.get_nc_version() == nisa.nc_version.gen2


def _carrier(dst: Tile, src: Tile, dtype: str) -> Optional[str]:
    """``dtype``, if a move between these tiles can travel as it and is long enough to gain."""
    pays = src.dtype == dst.dtype and src.dtype != dtype and columns(src) > MIN_CYCLES
    return dtype if pays and can_view(dst, dtype) and can_view(src, dtype) else None


def _copy_carrier(dst: Tile, src: Tile) -> Optional[str]:
    # From Trn2 on, the Vector Engine copies four 16-bit floats a cycle, against one element of any other type.
    return _carrier(dst, src, nl.int32 if is_trn1() else nl.bfloat16)


def _shuffle_carrier(dst: Tile, src: Tile) -> Optional[str]:
    return _carrier(dst, src, nl.int32) if size_of(src.dtype) < 4 else None


def _carried(dst: Tile, src: Tile, carrier: Optional[str]) -> list[list[Tile]]:
    if carrier is None:
        return pieces([dst, src], MAX_COUNT)
    return pieces([dst.view(carrier), src.view(carrier)], MAX_COUNT)


def copy(dst: Tile, src: Tile) -> None:
    """Bit for bit between equal dtypes, else converting."""
    for piece in _carried(dst, src, _copy_carrier(dst, src)):
        nisa.tensor_copy(dst=piece[0], src=piece[1], engine=nisa.engine.vector)


def shuffle(dst: Tile, src: Tile, mask: list[int]) -> None:
    for piece in _carried(dst, src, _shuffle_carrier(dst, src)):
        nisa.nc_stream_shuffle(dst=piece[0], src=piece[1], shuffle_mask=mask)


def copy_cycles(tile: Tile) -> int:
    """What a copy within this tile costs."""
    tile = flattened(tile)
    count = columns(tile)
    if not is_trn1() and can_view(tile, nl.bfloat16):
        count = count * size_of(tile.dtype) // 8
    elif _copy_carrier(tile, tile) is not None:
        count = count * size_of(tile.dtype) // 4
    return max(MIN_CYCLES, count)


def shuffle_cycles(dst: Tile, src: Tile) -> int:
    packed = _shuffle_carrier(dst, src) is not None
    return max(MIN_CYCLES, columns(src) * size_of(src.dtype) // 4 if packed else columns(src))


def fill(dst: Tile, value: float) -> None:
    for piece in pieces([dst], MAX_COUNT):
        nisa.memset(dst=piece[0], value=float(value) if dst.dtype in FLOATS else int(value))


def repeat(tile: Tile, filled: int) -> None:
    """Fill a tile with copies of its first 32 or 64 lanes, by doubling."""
    while filled < tile.shape[0]:
        count = min(filled, tile.shape[0] - filled)
        copy(tile[filled : filled + count], tile[0:count])
        filled *= 2


def transpose(dst: Tile, src: Tile) -> None:
    """Transpose up to 128 x 128 on the Vector Engine, 32 x 32 at a time."""
    for lane in range(0, src.shape[0], QUADRANT):
        lanes = min(lane + QUADRANT, src.shape[0])
        for column in range(0, src.shape[1], QUADRANT):
            end = min(column + QUADRANT, src.shape[1])
            nisa.nc_transpose(
                dst=dst[column:end, lane:lanes], data=src[lane:lanes, column:end], engine=nisa.engine.vector
            )


def column_to_rows(dst: Tile, column: Tile) -> None:
    """Give every lane of dst the column as its row. Transposing a column that repeats also broadcasts it."""
    lanes = dst.shape[0]
    # Each further quadrant costs a transpose for every 32 columns, or its share of two copies.
    direct = lanes if column.shape[0] <= QUADRANT else min(lanes, QUADRANT)
    transpose(dst[0:direct], column.broadcast(1, direct))
    repeat(dst, direct)
