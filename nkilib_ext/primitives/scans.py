"""Running sums, and their kin, across lanes."""

from typing import Optional, Union

import nki.isa as nisa
import nki.language as nl

from .checks import check_columns, check_constant, check_lanes, check_pair, check_tile, uses_tensor_engine
from .core.combine import convert, make_operator
from .core.copies import fill
from .core.dtypes import FLOATS, WORD_INTEGERS
from .core.groups import make_groups
from .core.scratch import reserve
from .core.tiles import columns, pieces
from .core.types import Alloc, Op, Tile
from .router import route_apart
from .routes.narrow_prefix import narrow_prefix, narrow_prefix_words, pays_to_transpose
from .routes.prefix import Scan, prefix, prefix_words
from .routes.tensor_engine import band, matrix_scratch, multiply

_PIECE = 1024  # columns


def inclusive_scan(
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int] = None,
    reverse: bool = False,
    initial: Union[Tile, float, None] = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """Give each lane the combination of itself and all earlier lanes of its group, column by column.

        lane  0 1 2 3 | 4 5      op=nl.add, width=4
        src   1 2 3 4 | 5 6
        dst   1 3 6 10 | 5 11

    Args:
        dst: Tile with ``src``'s shape. Its dtype, the operators and the arithmetic are ``reduce``'s.
        src: Tile of 1 to 128 lanes.
        op: As for ``reduce``.
        width: Lanes in a group; the last may be short. By default the whole tile.
        reverse: Run from each group's last lane to its first.
        initial: A number, or a tile of one lane, folded into every lane of every group. To scan more than 128 rows,
            pass the last lane of the previous tile's result.
        engine: ``nisa.engine.tensor`` is several times faster, for sums of floats, within ``reduce``'s bound. It
            needs finite data: one infinity or NaN can turn its whole column into NaN, earlier lanes included.
        alloc: Source of scratch: at most 32 KiB a lane of SBUF, and two banks of PSUM on the Tensor Engine.

    Cost: about 15 Vector cycles a float32 column on a wide tile.
    """
    _scan("inclusive_scan", dst, src, op, width, reverse, initial, engine, True, alloc)


def exclusive_scan(
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int] = None,
    reverse: bool = False,
    initial: Union[Tile, float, None] = None,
    engine: nisa.engine = nisa.engine.unknown,
    alloc: Optional[Alloc] = None,
) -> None:
    """As ``inclusive_scan``, shifted by a lane: a group's first lane gets ``initial``, or ``op``'s identity.

        lane  0 1 2 3 | 4 5      op=nl.add, width=4
        src   1 2 3 4 | 5 6
        dst   0 1 3 6 | 0 5

    Nothing is subtracted, so on the default engine an infinity reaches only the lanes after its own. On the Tensor
    Engine one infinity or NaN can turn its whole column into NaN.
    """
    _scan("exclusive_scan", dst, src, op, width, reverse, initial, engine, False, alloc)


def _scan(
    name: str,
    dst: Tile,
    src: Tile,
    op: Op,
    width: Optional[int],
    reverse: bool,
    initial: Union[Tile, float, None],
    engine: nisa.engine,
    inclusive: bool,
    alloc: Optional[Alloc],
) -> None:
    check_pair(name, dst, src)
    check_lanes(name, "dst", dst, src.shape[0], "as src has")
    assert reverse in (False, True), f"{name}: reverse must be True or False, got {reverse!r}"
    by_tensor = uses_tensor_engine(name, engine, src.dtype)
    scan = Scan(
        make_groups(name, src.shape[0], width), make_operator(name, op, dst.dtype, src.dtype), inclusive, reverse
    )
    _check_initial(name, initial, dst, src)
    if by_tensor:
        assert op == nl.add, (
            f"{name}: the Tensor Engine's route scans with nl.add only, got {op!r}. Leave engine out for this op"
        )
        _by_matmul(dst, src, initial, scan, alloc)
    else:
        _by_shuffles(dst, src, initial, scan, alloc)


def _check_initial(name: str, initial: Union[Tile, float, None], dst: Tile, src: Tile) -> None:
    if isinstance(initial, nl.NkiTensor):
        check_tile(name, "initial", initial)
        check_lanes(name, "initial", initial, 1, "which all groups share")
        check_columns(name, "initial", initial, "src", src)
        assert initial.dtype in (FLOATS if dst.dtype in FLOATS else (dst.dtype, src.dtype)), (
            f"{name}: initial must hold floats if src does, else have dst's or src's dtype, got {initial.dtype}"
        )
    elif initial is not None:
        check_constant(name, "initial", initial, dst.dtype)


def _by_matmul(dst: Tile, src: Tile, initial: Union[Tile, float, None], scan: Scan, alloc: Optional[Alloc]) -> None:
    width = scan.groups.width
    gap = 0 if scan.inclusive else 1
    first = [1, gap] if scan.reverse else [0, 0]
    last = [0, width - 1] if scan.reverse else [1, -gap]
    scratch = matrix_scratch(alloc, src)
    multiply(dst, src, band(scan.groups, width, first, last, src.dtype, scratch), initial, None, scratch)


def _by_shuffles(dst: Tile, src: Tile, initial: Union[Tile, float, None], scan: Scan, alloc: Optional[Alloc]) -> None:
    cuts = pieces([dst, src, initial] if isinstance(initial, nl.NkiTensor) else [dst, src], _PIECE)
    words = 0
    for piece in cuts:
        count = columns(piece[0])
        words = max(words, narrow_prefix_words(count) if pays_to_transpose(count, scan) else prefix_words(count, scan))
    scratch = reserve(alloc, words)
    dtype = scan.operator.dtype
    for piece in cuts:
        scratch.used = 0
        count = columns(piece[0])
        start = None
        if initial is not None:
            start = scratch.take(count, dtype)[0 : dst.shape[0]]
            if isinstance(initial, nl.NkiTensor):
                convert(start[0:1], piece[2])
                route_apart(start, start[0:1], [0] * dst.shape[0])
            else:
                fill(start.view(dst.dtype) if dtype in WORD_INTEGERS else start, initial)
        evaluate = narrow_prefix if pays_to_transpose(count, scan) else prefix
        evaluate(piece[0], piece[1], start, scan, scratch)
