"""Copies, shuffles and fills, each in its fastest bit-exact form. Their tiles are pieces that one instruction spans.

Where a function takes ``engine``, that is the caller's choice. Unless it is ``vector``, the Scalar Engine may help.
"""

from collections.abc import Sequence

import nki.isa as nisa
import nki.language as nl

from ...chips import Feature
from .dtypes import FLOATS, WORD_INTEGERS, size_of
from .prices import FEWEST_TO_PACK, chip, copies_as_itself, copy_ns, per_chip, scalar_copy_ns
from .tiles import Tile, columns, is_in_words, is_packed


def as_words(dst: Tile, src: Tile) -> tuple[Tile, Tile]:
    """Both tiles as 32-bit integers, where that is possible and makes a move between them faster."""
    is_small = size_of(src.dtype) < 4 and dst.dtype == src.dtype
    if is_small and columns(src) > FEWEST_TO_PACK and is_in_words(dst) and is_in_words(src):
        return dst.view(nl.int32), src.view(nl.int32)
    return dst, src


def copy(dst: Tile, src: Tile) -> None:
    """On the Vector Engine: bit for bit between equal dtypes, else converting."""
    if not copies_as_itself(src.dtype):
        dst, src = as_words(dst, src)
    nisa.tensor_copy(dst=dst, src=src, engine=nisa.engine.vector)


def convert(dst: Tile, src: Tile) -> None:
    """As ``copy``, but it wraps between int32 and uint32, where the engines would saturate."""
    if dst.dtype == src.dtype or dst.dtype not in WORD_INTEGERS or src.dtype not in WORD_INTEGERS:
        copy(dst, src)
    elif is_packed(src):
        copy(dst, src.view(dst.dtype))
    else:
        copy(dst.view(src.dtype), src)


def shuffle(dst: Tile, src: Tile, mask: Sequence[int]) -> None:
    dst, src = as_words(dst, src)
    nisa.nc_stream_shuffle(dst=dst, src=src, shuffle_mask=list(mask))


def fill(dst: Tile, value: float, engine: nisa.engine = nisa.engine.vector) -> None:
    if dst.dtype in WORD_INTEGERS and not 0 <= value < 2**31 and dst.dtype != nl.int32:
        dst = dst.view(nl.int32)  # NKI's integers are signed
    number = float(value) if dst.dtype in FLOATS else (int(value) + 2**31) % 2**32 - 2**31
    nisa.memset(dst=dst, value=number, engine=engine)


def number_lanes(column: Tile) -> None:
    """Give each lane its own number. The column must start on lane 0, as scratch does."""
    nisa.iota(dst=column, pattern=[[0, 1]], channel_multiplier=1)


def scalar_helps(engine: nisa.engine) -> bool:
    """Whether the Scalar Engine may copy. On Trn1 its copies are not exact."""
    return engine != nisa.engine.vector and chip().has(Feature.SCALAR_ENGINE_COPY)


def copying_engine(dst: Tile, src: Tile, engine: nisa.engine) -> nisa.engine:
    """The caller's choice, or the Vector Engine where small elements that lie apart make the Scalar Engine too slow."""
    if size_of(src.dtype) == 4 or columns(src) <= FEWEST_TO_PACK or (is_in_words(dst) and is_in_words(src)):
        return engine
    return nisa.engine.vector


def copy_aside(dst: Tile, src: Tile, engine: nisa.engine) -> None:
    """A copy that leaves the Vector Engine free, if the Scalar Engine may help."""
    if dst.dtype == src.dtype and scalar_helps(engine):
        dst, src = as_words(dst, src)
        nisa.tensor_copy(dst=dst, src=src, engine=nisa.engine.scalar)
    else:
        copy(dst, src)


def evict(dst: Tile, psum: Tile, engine: nisa.engine = nisa.engine.unknown) -> None:
    """Copy, usually out of PSUM, and convert if need be: by the Scalar Engine if it may help."""
    nisa.tensor_copy(dst=dst, src=psum, engine=nisa.engine.scalar if scalar_helps(engine) else nisa.engine.vector)


@per_chip
def _scalar_copies(copies: int, count: int, dtype: str, engine: nisa.engine) -> int:
    """How many of these equal copies the Scalar Engine takes, so that both engines finish soonest."""
    shares = range(copies + 1 if scalar_helps(engine) else 1)
    return min(shares, key=lambda share: _shared_ns(share, copies, count, dtype))


def _shared_ns(share: int, copies: int, count: int, dtype: str) -> float:
    return max(share * scalar_copy_ns(count, dtype), (copies - share) * copy_ns(count, dtype))


def copy_all(pairs: Sequence[tuple[Tile, Tile]], engine: nisa.engine) -> None:
    """Copies ``(dst, src)`` of one width that do not depend on each other, dealt out evenly to both engines."""
    copies, first = len(pairs), pairs[0][1]
    share = _scalar_copies(copies, columns(first), first.dtype, engine)
    for index, (dst, src) in enumerate(pairs):
        if (index + 1) * share // copies > index * share // copies:
            copy_aside(dst, src, engine)
        else:
            copy(dst, src)


def copy_all_ns(copies: int, count: int, dtype: str, engine: nisa.engine) -> float:
    return _shared_ns(_scalar_copies(copies, count, dtype, engine), copies, count, dtype)


@per_chip
def _vector_columns(count: int, dtype: str, engine: nisa.engine) -> int:
    """How many columns of one copy the Vector Engine takes, in whole words, so that both engines finish together."""
    if not scalar_helps(engine):
        return count
    by_vector, by_scalar = copy_ns(count, dtype), scalar_copy_ns(count, dtype)
    lead, lag = by_scalar - copy_ns(0, dtype), by_vector - scalar_copy_ns(0, dtype)
    share = int(count * lead / (lead + lag)) // 4 * 4
    return share if count - share > FEWEST_TO_PACK and share > FEWEST_TO_PACK else count


def copy_together(dst: Tile, src: Tile, engine: nisa.engine) -> None:
    """One copy, of which each engine takes some columns."""
    share = _vector_columns(columns(src), src.dtype, engine)
    if share < columns(src) and len(dst.shape) == len(src.shape) == 2 and dst.dtype == src.dtype:
        copy(dst[:, 0:share], src[:, 0:share])
        copy_aside(dst[:, share:], src[:, share:], engine)
    else:
        copy(dst, src)


def copy_together_ns(count: int, dtype: str, engine: nisa.engine) -> float:
    return copy_ns(_vector_columns(count, dtype, engine), dtype)
