"""Copies, shuffles, fills and small transposes, each in its fastest bit-exact form and for tiles of any width.

Where a function takes ``engine``, that is the caller's choice. Unless it is ``vector``, the Scalar Engine may help.
"""

import nki.isa as nisa
import nki.language as nl

from .dtypes import FLOATS, WORD_INTEGERS, signed_maximum, size_of
from .prices import FEWEST_TO_REPACK, WAIT, copy_ns, is_trn1, scalar_copy_ns
from .tiles import MAX_COUNT, can_view, columns, pieces
from .types import QUADRANT, Tile


def _repacks_as(dst: Tile, src: Tile, dtype: str) -> bool:
    """Whether a move between these tiles can travel as another dtype, and is long enough to gain."""
    pays = src.dtype == dst.dtype and src.dtype != dtype and columns(src) > FEWEST_TO_REPACK
    return pays and can_view(dst, dtype) and can_view(src, dtype)


def _carried(dst: Tile, src: Tile, dtype: str) -> list[list[Tile]]:
    """Both tiles in pieces that one instruction can address, seen as ``dtype`` where that pays."""
    if _repacks_as(dst, src, dtype):
        return pieces([dst.view(dtype), src.view(dtype)], MAX_COUNT)
    return pieces([dst, src], MAX_COUNT)


def _as_words(dst: Tile, src: Tile) -> list[list[Tile]]:
    return _carried(dst, src, nl.int32 if size_of(src.dtype) < 4 else src.dtype)


def copy(dst: Tile, src: Tile) -> None:
    """On the Vector Engine: bit for bit between equal dtypes, else converting."""
    # From Trn2 on, 16-bit floats are the one type that AWS promises to copy at two words a cycle.
    for piece in _as_words(dst, src) if is_trn1() else _carried(dst, src, nl.bfloat16):
        nisa.tensor_copy(dst=piece[0], src=piece[1], engine=nisa.engine.vector)


def convert(dst: Tile, src: Tile) -> None:
    """As ``copy``, but it wraps between int32 and uint32, where the engines would saturate."""
    if dst.dtype == src.dtype or dst.dtype not in WORD_INTEGERS or src.dtype not in WORD_INTEGERS:
        copy(dst, src)
    elif can_view(src, dst.dtype):
        copy(dst, src.view(dst.dtype))
    else:
        copy(dst.view(src.dtype), src)


def scalar_helps(engine: nisa.engine) -> bool:
    """Whether the Scalar Engine may copy. On Trn1 its copies are not exact."""
    return engine != nisa.engine.vector and not is_trn1()


def travels_singly(dst: Tile, src: Tile) -> bool:
    """Whether a wide move of a small dtype must go element by element, because a tile is not laid out in words."""
    return size_of(src.dtype) < 4 and columns(src) > FEWEST_TO_REPACK and not _repacks_as(dst, src, nl.int32)


def copy_aside(dst: Tile, src: Tile, engine: nisa.engine) -> None:
    """A copy that leaves the Vector Engine free, if the Scalar Engine may help."""
    if scalar_helps(engine) and dst.dtype == src.dtype:
        for piece in _as_words(dst, src):
            nisa.tensor_copy(dst=piece[0], src=piece[1], engine=nisa.engine.scalar)
    else:
        copy(dst, src)


def _scalar_share(copies: int, count: int, dtype: str, engine: nisa.engine) -> int:
    """How many of these equal copies the Scalar Engine takes, so that both engines finish soonest."""
    if not scalar_helps(engine):
        return 0
    by_scalar = scalar_copy_ns(count, dtype)
    by_vector = copy_ns(count, dtype)
    share = 0
    while (share + 1) * by_scalar < (copies - share) * by_vector:
        share += 1
    return share


def copy_all(dsts: list[Tile], srcs: list[Tile], engine: nisa.engine) -> None:
    """Copies of one width that do not depend on each other, dealt out to both engines."""
    share = _scalar_share(len(dsts), columns(srcs[0]), srcs[0].dtype, engine)
    for i in range(len(dsts)):
        # The Scalar Engine's copies are spread evenly among the others.
        if (i + 1) * share // len(dsts) > i * share // len(dsts):
            copy_aside(dsts[i], srcs[i], engine)
        else:
            copy(dsts[i], srcs[i])


def copy_all_ns(copies: int, count: int, dtype: str, engine: nisa.engine) -> float:
    share = _scalar_share(copies, count, dtype, engine)
    return max(share * scalar_copy_ns(count, dtype), (copies - share) * copy_ns(count, dtype))


def in_whole_words(count: float) -> int:
    """So many columns, rounded down so that the next one starts on a word, whatever the dtype."""
    return int(count) // 4 * 4


def _vector_columns(count: int, dtype: str, engine: nisa.engine) -> int:
    """How many columns of one copy the Vector Engine takes, so that both engines finish together."""
    if not scalar_helps(engine):
        return count
    vector_rate = copy_ns(1, dtype) - copy_ns(0, dtype)
    scalar_rate = scalar_copy_ns(1, dtype) - scalar_copy_ns(0, dtype)
    share = in_whole_words((scalar_copy_ns(count, dtype) - copy_ns(0, dtype)) / (vector_rate + scalar_rate))
    return share if count - share > FEWEST_TO_REPACK else count


def copy_together(dst: Tile, src: Tile, engine: nisa.engine) -> None:
    """One copy, of which each engine takes some columns."""
    split = _vector_columns(columns(src), src.dtype, engine)
    flat = len(dst.shape) == 2 and len(src.shape) == 2
    if split < columns(src) and flat and dst.dtype == src.dtype:
        copy(dst[:, 0:split], src[:, 0:split])
        copy_aside(dst[:, split:], src[:, split:], engine)
    else:
        copy(dst, src)


def copy_together_ns(count: int, dtype: str, engine: nisa.engine) -> float:
    return copy_ns(_vector_columns(count, dtype, engine), dtype)


def doublings(lanes: int, filled: int) -> list[int]:
    """The lanes that are filled before each copy, if every copy doubles them."""
    before = []
    while filled < lanes:
        before.append(filled)
        filled *= 2
    return before


def _doubling_ns(lanes: int, filled: int, count: int, dtype: str, engine: nisa.engine) -> float:
    return len(doublings(lanes, filled)) * (WAIT + copy_together_ns(count, dtype, engine))


def _at_once_ns(lanes: int, filled: int, count: int, dtype: str, engine: nisa.engine) -> float:
    return WAIT + copy_all_ns((lanes - 1) // filled, count, dtype, engine)


def repeat_ns(lanes: int, filled: int, count: int, dtype: str, engine: nisa.engine) -> float:
    if filled >= lanes:
        return 0.0
    return min(_at_once_ns(lanes, filled, count, dtype, engine), _doubling_ns(lanes, filled, count, dtype, engine))


def repeat(tile: Tile, filled: int, engine: nisa.engine = nisa.engine.vector) -> None:
    """Fill a tile with copies of its first 32 or 64 lanes: all at once if it has few columns, else by doubling."""
    lanes = tile.shape[0]
    if 2 * filled < lanes:
        at_once = _at_once_ns(lanes, filled, columns(tile), tile.dtype, engine)
        if at_once < _doubling_ns(lanes, filled, columns(tile), tile.dtype, engine):
            _repeat_at_once(tile, filled, engine)
            return
    for first in doublings(lanes, filled):
        size = min(first, lanes - first)
        copy_together(tile[first : first + size], tile[0:size], engine)


def _repeat_at_once(tile: Tile, filled: int, engine: nisa.engine) -> None:
    dsts = []
    srcs = []
    for first in range(filled, tile.shape[0], filled):
        size = min(filled, tile.shape[0] - first)
        dsts.append(tile[first : first + size])
        srcs.append(tile[0:size])
    copy_all(dsts, srcs, engine)


def shuffle(dst: Tile, src: Tile, mask: list[int]) -> None:
    for piece in _as_words(dst, src):
        nisa.nc_stream_shuffle(dst=piece[0], src=piece[1], shuffle_mask=mask)


def fill(dst: Tile, value: float) -> None:
    """In a 32-bit integer tile the value may have either signedness, so -1 stands for uint32's all ones."""
    if dst.dtype == nl.uint32 and value < 0:
        dst = dst.view(nl.int32)
    elif dst.dtype == nl.int32 and value > signed_maximum(nl.int32):
        dst = dst.view(nl.uint32)
    for piece in pieces([dst], MAX_COUNT):
        nisa.memset(dst=piece[0], value=float(value) if dst.dtype in FLOATS else int(value))


def number_lanes(column: Tile) -> None:
    """Give each lane its own number. The column must start on lane 0, as scratch does."""
    nisa.iota(dst=column, pattern=[[0, 1]], channel_multiplier=1)


def transpose(dst: Tile, src: Tile) -> None:
    """Transpose up to 128 x 128 on the Vector Engine, 32 x 32 at a time.

    A src that repeats its elements must consist of whole blocks of 32 x 32; AWS's kernels give no shorter one.
    """
    lanes, count = src.shape
    for lane in range(0, lanes, QUADRANT):
        last_lane = min(lane + QUADRANT, lanes)
        for column in range(0, count, QUADRANT):
            end = min(column + QUADRANT, count)
            block = src[lane:last_lane, column:end]
            nisa.nc_transpose(dst=dst[column:end, lane:last_lane], data=block, engine=nisa.engine.vector)
