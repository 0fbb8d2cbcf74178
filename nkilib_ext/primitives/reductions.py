"""Reductions across lanes."""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from .checks import check_lanes, check_pair, uses_tensor_engine
from .core.combine import EXTREMES, Operator, make_operator, operator_in
from .core.groups import Groups, make_groups
from .core.scratch import Scratch, reserve
from .core.tiles import columns, pieces
from .core.types import Alloc, Lanes, Op, Tile
from .routes.butterfly import butterfly, butterfly_words
from .routes.tensor_engine import PIECE, band, extreme, extreme_words, matrix_scratch, multiply, transposed_dtype

_PIECE = 2048  # columns; four float32 tiles of them are 32 KiB


def reduce(
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int] = None,
    mask: Optional[Lanes] = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """Combine the lanes of each group, column by column. Group g's result goes to lane g.

        lane  0 1 2 3 | 4 5      op=nl.add, width=4
        src   1 2 3 4 | 5 6
        dst   10 11

    Floats accumulate in float32 and round once. Integers are exact, and wrap at 32 bits. On the default engine a
    column's bits depend on neither the other columns nor the target, and equal ``all_reduce``'s.

    Args:
        dst: Tile with one lane for each group, and ``src``'s free shape. For floats, any float dtype; for a sum or
            product of integers, int32 or uint32; otherwise ``src``'s dtype.
        src: Tile of 1 to 128 lanes.
        op: ``nl.add``, ``multiply``, ``maximum``, ``minimum``, ``bitwise_and``, ``bitwise_or`` or ``bitwise_xor``.
        width: Lanes in a group; the last may be short. By default the whole tile.
        mask: The lanes that take part. Others never affect a result; a group with none gives ``op``'s identity.
        engine: ``nisa.engine.tensor`` is several times faster, for sums, maxima and minima of floats. Its sums are
            within ``P * 2**-23 * sum(abs(src))`` before they are rounded to ``dst``, and need finite data in every
            lane: one infinity or NaN, even masked out, can turn every result of its column into NaN. Its maxima
            and minima are exact, and take infinities from Trn2 on; on Trn1 they too spoil their column.
        alloc: Source of scratch: at most 32 KiB a lane of SBUF, and two banks of PSUM on the Tensor Engine.

    Cost: about 7 Vector cycles a float32 column on a wide tile; never more than ``all_reduce`` on a whole tile.
    """
    _reduce("reduce", dst, src, op, width, mask, engine, False, alloc)


def all_reduce(
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int] = None,
    mask: Optional[Lanes] = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """As ``reduce``, but every lane gets its group's result, masked-out lanes too. ``dst`` has ``src``'s shape.

        lane  0 1 2 3 | 4 5      op=nl.maximum, width=4
        src   1 4 3 2 | 6 5
        dst   4 4 4 4 | 6 6

    On the Tensor Engine, one infinity or NaN in any lane can turn a whole column of sums into NaN; see ``reduce``.
    """
    _reduce("all_reduce", dst, src, op, width, mask, engine, True, alloc)


def _reduce(
    name: str,
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int],
    mask: Optional[Lanes],
    engine: nisa.engine,
    everywhere: bool,
    alloc: Optional[Alloc],
) -> None:
    check_pair(name, dst, src)
    groups = make_groups(name, src.shape[0], width, mask)
    if everywhere:
        check_lanes(name, "dst", dst, groups.lanes, "as src has")
    else:
        check_lanes(name, "dst", dst, groups.count, "one for each group")
    by_tensor = uses_tensor_engine(name, engine, src.dtype)
    operator = make_operator(name, op, dst.dtype, src.dtype)
    if by_tensor and op == nl.add:
        scratch = matrix_scratch(alloc, src)
        matrix = band(groups, groups.width if everywhere else 1, [0, 0], [0, groups.width - 1], src.dtype, scratch)
        multiply(dst, src, matrix, None, None, scratch)
        return
    if by_tensor:
        assert op in EXTREMES, (
            f"{name}: the Tensor Engine's route offers nl.add, maximum and minimum, got nl.multiply. "
            f"Leave engine out for products"
        )
        operator = operator_in(op, transposed_dtype(src.dtype))
    cuts = pieces([dst, src], PIECE if by_tensor else _PIECE)
    scratch = reserve_for_reduction(alloc, columns(cuts[0][0]), len(cuts[0][0].shape) == 2, 0, operator, by_tensor)
    for piece in cuts:
        reduce_piece(piece[0], piece[1], groups, operator, everywhere, scratch)


def reserve_for_reduction(
    alloc: Optional[Alloc], count: int, flat: bool, words: int, operator: Operator, by_tensor: bool
) -> Scratch:
    """Scratch for ``reduce_piece`` on ``count`` columns, and ``words`` more."""
    if by_tensor:
        return reserve(alloc, words + extreme_words(count), operator.dtype)
    return reserve(alloc, words + butterfly_words(count, flat))


def reduce_piece(dst: Tile, src: Tile, groups: Groups, operator: Operator, everywhere: bool, scratch: Scratch) -> None:
    """Reduce one piece, by the route that the scratch was reserved for."""
    if scratch.psum is None:
        butterfly(dst, src, groups, operator, everywhere, scratch)
    else:
        extreme(dst, src, groups, operator, everywhere, scratch)
