"""The largest k of many short rows. Each row lies in one lane, where the Vector Engine finds eight at a time."""

import math

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ...primitives.core.dtypes import size_of
from ...primitives.core.tiles import ceil_div, round_up, spans, split
from ..checks import FLOATS
from ..scratch import Tile
from ..transfers import ahead
from .transfers import load_rows, store_rows
from .words import lift_worst, worst
from .workspace import Workspace, repeated
from .zeros import doubt_zeros

EIGHT = 8  # a search gives so many, among at least as many
LONGEST = 8192
_FIRST, _USUAL = 512, 2048  # columns of a tile
_LOWEST = -3.4028234663852886e38  # of float32; as a 16-bit float it is -inf again


def searching_ns(rows: int, length: int, k: int, dtype: str) -> float:
    """Roughly, on Trn2."""
    rounds, length, turns = ceil_div(k, EIGHT), max(length, EIGHT), ceil_div(rows, LANES)
    step = 90 + 110 * (turns == 1)
    searching = (3 * rounds - 1) * (step + 1.04 * length)
    mending = rounds * (2 * step + 90 * rounds / 2) if _needs_mending(k, dtype) else 0
    return 3500 + turns * (searching + mending + 1.4 * length) + 0.35 * size_of(dtype) * length * (1 + (rows < 8))


def _needs_mending(k: int, dtype: str) -> bool:
    return k > EIGHT and dtype == nl.float32


def search_lanes(values: Tile, indices: Tile, src: Tile, failed: Tile | None, work: Workspace) -> None:
    """All three are matrices in HBM with the same rows. Float32 must hold every value of ``src``.

    Given a flag, it sets that if a zero may have the wrong sign.
    """
    (rows, length), k = src.shape, values.shape[1]
    span, found = max(length, EIGHT), round_up(k, EIGHT)
    parts = _parts(rows, ceil_div(_USUAL, span), ceil_div(_FIRST, span))
    buffers = [work.tile((LANES, span * max(depth for _, depth in parts)), src.dtype) for _ in parts[0:2]]

    def load(turn: int) -> Tile:
        part, depth = parts[turn]
        tile = buffers[turn % 2][0 : ceil_div(part.stop - part.start, depth), 0 : depth * span]
        load_rows(tile, src[part], span, worst(src.dtype, descending=True), work)
        return tile

    for (part, _), tile in zip(parts, ahead(map(load, range(len(parts))), 1), strict=True):
        with work.scope():
            best, places = _search(split(tile, span), k, work)
            store_rows(values[part], best, found, work)
            store_rows(indices[part], places.view(nl.int32), found, work)
            if failed is not None:
                doubt_zeros(failed, tile, best, work)


def _parts(rows: int, deepest: int, depth: int) -> list[tuple[slice, int]]:
    """The rows of each tile, and how many a lane has. The first tiles are small, so that the search starts soon."""
    parts, first = [], 0
    while first < rows:
        end = min(rows, first + LANES * depth)
        parts.append((slice(first, end), ceil_div(end - first, LANES)))
        first, depth = end, min(2 * depth, deepest)
    return parts


def _search(rows: Tile, k: int, work: Workspace) -> tuple[Tile, Tile]:
    """From ``(P, D, length)`` to values and indices, each with D runs of k, rounded up to eights."""
    # What has been found is marked with -inf, so a second round needs the data above that. Float32 has room there.
    dtype = rows.dtype if rows.dtype in FLOATS and k <= EIGHT else nl.float32
    shape, left = (rows.shape[0], rows.shape[1] * round_up(k, EIGHT)), work.tile(rows.shape, dtype)
    best, places = work.tile(shape, dtype), work.tile(shape, nl.uint32)
    by_row = [split(each, round_up(k, EIGHT)) for each in (best, places)]
    if rows.dtype in FLOATS:
        lift_worst(left, rows, -math.inf if dtype == rows.dtype else _LOWEST, work)
    else:
        work.copy(rows, left)
    is_lowest = work.scalar(left[:, :, 0:k], nl.equal, -math.inf) if _needs_mending(k, rows.dtype) else None
    _take_eights(left, *by_row)
    if is_lowest is not None:
        _mend(by_row[1][:, :, 0:k], by_row[0][:, :, 0:k], is_lowest, work)
    return best if dtype == rows.dtype else work.copy(best, rows.dtype), places


def _take_eights(left: Tile, best: Tile, places: Tile | None = None) -> None:
    """The rows of a lane take turns, so that no instruction waits for the one before it."""
    rows = range(left.shape[1])
    for eight in spans(best.shape[2], EIGHT):
        for row in rows:
            nisa.max8(dst=best[:, row, eight], src=left[:, row])
        if places is not None:
            for row in rows:
                nisa.nc_find_index8(dst=places[:, row, eight], data=left[:, row], vals=best[:, row, eight])
        if eight.stop < best.shape[2]:
            for row in rows:
                nisa.nc_match_replace8(dst=left[:, row], data=left[:, row], vals=best[:, row, eight], imm=-math.inf)


def _mend(places: Tile, best: Tile, is_lowest: Tile, work: Workspace) -> None:
    """Find where each -inf among the best was, since no float32 is left to tell a mark from it.

    All that are wanted lie in the first k columns. A second search lists those in order, after a stand-in for each
    result that was larger.
    """
    lanes, rows, k = best.shape
    keys, found = work.tile((lanes, rows, 2 * k)), work.tile((lanes, rows, round_up(k, EIGHT)))
    is_wrong = work.scalar(best, nl.equal, -math.inf, out=nl.uint16)
    work.scalar(best, nl.greater, -math.inf, nl.multiply, float(k), out=keys[:, :, 0:k])
    work.pair(is_lowest, nl.multiply, repeated(work.iota((lanes, k), (0, -1), k), 1, rows), out=keys[:, :, k:])
    _take_eights(keys, found)
    right = work.scalar(found[:, :, 0:k], nl.multiply, -1.0, nl.add, float(k), out=nl.uint32)
    nisa.tensor_copy_predicated(dst=places, src=right, predicate=is_wrong)
