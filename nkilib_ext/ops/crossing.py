"""Brings the splits of a box together: their lanes become rows, which are reduced or scanned like any others."""

import nki.isa as nisa

from ..block.scratch import Tile
from ..chips import LANES
from ..primitives.core.copies import convert, fill
from ..primitives.core.tiles import ceil_div
from ..primitives.move.transposes import transpose
from .cores import exchange, this_core
from .passes import tile


def splits_as_rows(src: Tile, problems: int) -> Tile:
    """From ``(splits * problems, 1, columns)`` to ``(128 columns, blocks of those, splits, problems)``."""
    lanes, _, columns = src.shape
    height = min(columns, LANES)
    result = tile((height, ceil_div(columns, height), lanes), src.dtype)
    if columns % height:
        fill(result[:, result.shape[1] - 1], 1)  # never stored, but finite and no cause to divide by zero
    for by_lane, by_column in _blocks(src, result):
        transpose(by_column, by_lane, nisa.engine.tensor)
    return result.reshape_dim(2, (lanes // problems, problems))


def back_to_lanes(src: Tile, columns: int) -> Tile:
    """From ``(128 columns, blocks of those, lanes)`` to ``(lanes, 1, columns)``."""
    result = tile((src.shape[2], 1, columns), src.dtype)
    for by_lane, by_column in _blocks(result, src):
        transpose(by_lane, by_column, nisa.engine.tensor)
    return result


def _blocks(by_lane: Tile, by_column: Tile) -> list[tuple[Tile, Tile]]:
    """The whole blocks of both tiles, and then the short one."""
    height = by_column.shape[0]
    whole, rest = divmod(by_lane.shape[2], height)
    pairs = [(by_lane[:, 0, 0 : whole * height].reshape_dim(1, (whole, height)), by_column[:, 0:whole])]
    if rest:
        pairs.append((by_lane[:, :, whole * height :], by_column[0:rest, whole : whole + 1]))
    return pairs


def cores_as_rows(mine: Tile) -> Tile:
    """From each core's ``(lanes, groups, rows, columns)`` to one tile with core 0's rows, and then core 1's."""
    lanes, groups, rows, columns = mine.shape
    both = tile((lanes, groups, 2, rows, columns), mine.dtype)
    convert(both[:, :, this_core()], mine)
    convert(both[:, :, 1 - this_core()], exchange(mine))
    return both.flatten_dims(2, 3)
