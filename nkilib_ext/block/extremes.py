"""Where a tile's maximum or minimum stands."""

import itertools
import math

import nki.isa as nisa
import nki.language as nl

from ..primitives.core.copies import convert, fill
from ..primitives.core.dtypes import WORD_INTEGERS
from ..primitives.core.operators import Op
from ..primitives.core.overlap import check_overlaps
from .checks import FLOATS, check_column, check_tile
from .lanes import on_every_lane, reduce_lanes
from .operators import VECTOR, are_equal
from .reductions import WIDEST
from .rows import as_rows, fold
from .scratch import Alloc, Scratch, Tile

_FEWEST_TO_SEARCH = 8  # columns, for nc_find_index8
_BEYOND = 2**22  # more than any index, and exact in float32 even when one is added


def argmax(dst: Tile, dst_index: Tile, src: Tile, alloc: Alloc | None = None) -> None:
    """A tile's largest element, and the first place where it stands. NaN counts as ``-inf``.

        src        1 7 | 3 7 | 5 6
        dst          7 |   7 | ...
        dst_index    1 |   1 | ...

    Args:
        dst: Column. For floats, any float dtype; otherwise ``src``'s.
        dst_index: Column of int32.
        src: ``(P, F)`` tile of up to 16,384 columns.
        alloc: Source of scratch: at most 8 KiB a lane, and 24 bytes for each column of ``src``.

    Example:
        block.argmax(best, token, logits)

    Cost: about 4 us, and two Vector cycles a column. 32-bit integers take three times as long.
    """
    _first_extreme("block.argmax", dst, dst_index, src, nl.maximum, Scratch(alloc))


def argmin(dst: Tile, dst_index: Tile, src: Tile, alloc: Alloc | None = None) -> None:
    """A tile's smallest element, and the first place where it stands. NaN counts as ``+inf``.

        src        4 2 | 3 2 | 5 6
        dst          2 |   2 | ...
        dst_index    1 |   1 | ...

    Args:
        dst: As for ``argmax``.
        dst_index: Column of int32.
        src: As for ``argmax``.
        alloc: Source of scratch: at most 8 KiB a lane, and 24 bytes for each column of ``src``.

    Example:
        block.argmin(least, nearest, distances)

    Cost: half a Vector cycle a column more than ``argmax``.
    """
    _first_extreme("block.argmin", dst, dst_index, src, nl.minimum, Scratch(alloc))


def _first_extreme(name: str, dst: Tile, dst_index: Tile, src: Tile, op: Op, scratch: Scratch) -> None:
    check_tile(name, "src", src, widest=WIDEST)
    check_column(name, "dst", dst, FLOATS if src.dtype in FLOATS else (src.dtype,))
    check_column(name, "dst_index", dst_index, (nl.int32,))
    check_overlaps(name, {"dst": dst, "dst_index": dst_index}, {})
    src, lanes = scratch.on_lane_zero(src), src.shape[0]
    everywhere = (max(lanes, dst.shape[0], dst_index.shape[0]), 1)
    best = scratch.tile(everywhere)
    if src.dtype in WORD_INTEGERS:
        # Float32 would round them, so the search is for the first that equals their exact extreme.
        by_lane, extreme = scratch.tile((lanes, 1), src.dtype), scratch.tile(everywhere, src.dtype)
        fold(by_lane, as_rows(src), op, scratch)
        reduce_lanes(extreme, by_lane, op, scratch)
        _first_maximum(best, dst_index, are_equal(src, extreme[0:lanes].broadcast(1, src.shape[1]), scratch), scratch)
        convert(dst, extreme[0 : dst.shape[0]])
        return
    sign = 1.0 if op == nl.maximum else -1.0
    is_float = src.dtype in FLOATS
    if sign < 0 or not is_float:
        keys = scratch.tile(src.shape, src.dtype if is_float else nl.float32)
        nisa.tensor_scalar(keys, src, nl.multiply, sign, engine=VECTOR)
        src = keys
    _first_maximum(best, dst_index, src, scratch, signed=is_float)
    nisa.tensor_scalar(dst, best[0 : dst.shape[0]], nl.multiply, sign, engine=VECTOR)


def _first_maximum(best: Tile, dst_index: Tile, keys: Tile, scratch: Scratch, signed: bool = False) -> None:
    (lanes, columns), height = keys.shape, best.shape[0]
    by_lane, places = scratch.tile((lanes, 1)), scratch.tile((lanes, 8), nl.uint32)
    numbers = _without_nan(by_lane, keys, scratch)
    lane_starts, indices = scratch.tile((height, lanes)), scratch.tile((height, lanes))
    nisa.iota(dst=lane_starts, pattern=[[columns, lanes]], offset=-_BEYOND)
    maxima = on_every_lane(by_lane, height, scratch, 0)
    nisa.nc_find_index8(dst=places, data=numbers, vals=by_lane.broadcast(1, 8))
    # Every lane now works out the least index among the lanes that hold the maximum. The others' stay beyond.
    firsts = on_every_lane(places.view(nl.float32)[:, 0:1], height, scratch, 1).view(nl.uint32)
    nisa.tensor_reduce(dst=best, op=nl.maximum, data=maxima, axis=1)
    nisa.scalar_tensor_tensor(indices, maxima, nl.equal, best, nl.multiply, lane_starts)
    nisa.scalar_tensor_tensor(indices, firsts, nl.add, float(_BEYOND), nl.add, indices)
    first = scratch.tile((height, 1), nl.int32)
    nisa.tensor_reduce(dst=first, op=nl.minimum, data=indices, axis=1)
    convert(dst_index, first[0 : dst_index.shape[0]])
    if signed:  # a maximum may return either of two zeros, so the value is read again from the place that won
        index = nisa.scalar_load(first[0:1])
        column = index - nisa.scalar_alu(index, columns, nl.divide) * columns
        nisa.tensor_copy(dst=by_lane, src=numbers[:, nl.ds(column, 1)], engine=VECTOR)
        has_won = scratch.tile(indices.shape, nl.uint16)
        nisa.tensor_tensor(has_won, indices, first.broadcast(1, lanes), nl.equal, engine=VECTOR)
        values = on_every_lane(by_lane, height, scratch, 0)
        nisa.select_reduce(indices, has_won, values, -math.inf, best, nisa.reduce_cmd.reset_reduce)


def _without_nan(maxima: Tile, keys: Tile, scratch: Scratch) -> Tile:
    """A copy with ``-inf`` for NaN, and each lane's maximum of that. The Scalar Engine finds the NaN, piece by piece.

    ``relu(-8 - key * 2^-126)`` is 0 for every key but ``-inf`` and NaN.
    """
    lanes, columns = keys.shape
    numbers = scratch.tile((lanes, max(columns, _FEWEST_TO_SEARCH)), keys.dtype)
    if columns < _FEWEST_TO_SEARCH:
        fill(numbers, -math.inf)
    bias = scratch.tile((lanes, 1))
    fill(bias, -8.0)
    edges = [0, columns // 6, columns * 3 // 8, columns * 2 // 3, columns] if columns >= 1024 else [0, columns]
    for first, end in itertools.pairwise(edges):
        flags = scratch.tile((lanes, end - first), nl.bfloat16)
        nisa.activation(dst=flags, op=nl.relu, data=keys[:, first:end], scale=-(2.0**-126), bias=bias)
        nisa.select_reduce(
            dst=numbers[:, first:end],
            predicate=flags.view(nl.uint16),
            on_true=keys[:, first:end],
            on_false=-math.inf,
            reduce_res=maxima if end == columns else None,
            reduce_cmd=nisa.reduce_cmd.reduce if first else nisa.reduce_cmd.reset_reduce,
            reverse_pred=True,
        )
    return numbers
