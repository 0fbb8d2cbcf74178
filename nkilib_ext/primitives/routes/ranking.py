"""Top-k by transposing 128 columns at a time, so that ``max8`` can search along the lanes."""

from typing import Optional

import nki.isa as nisa
import nki.language as nl

from ..core.copies import copy, fill, transpose
from ..core.scratch import Scratch, reserve
from ..core.tiles import columns, pieces, starts_on_lane_zero
from ..core.types import LANES, Alloc, Op, Tile, round_up
from .tensor_engine import transpose_into

_FOUND = 8  # by each search
_BLOCKS = 4  # of 128 columns at a time: a bank of PSUM
_BLOCK_WORDS = 8 * LANES + 2 * _FOUND  # the most that the three stages take for one block


def rank_by_transposing(
    dst: Tile, dst_lane: Tile, src: Tile, smallest: bool, by_tensor: bool, alloc: Optional[Alloc]
) -> None:
    """The largest, or smallest, of each column of values that float32 holds."""
    blocks = pieces([dst, dst_lane, src], LANES)
    scratch = reserve(alloc, min(_BLOCKS, len(blocks)) * _BLOCK_WORDS, nl.float32 if by_tensor else None)
    k = dst.shape[0]
    for first in range(0, len(blocks), _BLOCKS):
        # Each stage runs over several blocks before the next, so that the engines overlap and no result is awaited.
        scratch.used = 0
        batch = blocks[first : first + _BLOCKS]
        rows = []
        for i in range(len(batch)):
            rows.append(_rows(batch[i][2], smallest, i, scratch))
        found = []
        for i in range(len(batch)):
            found.append(_search(rows[i], k, scratch))
        for i in range(len(batch)):
            _deliver(batch[i][0], found[i][0][:, 0:k], nl.multiply, -1.0 if smallest else 1.0, i, scratch)
            # A NaN matches nothing, and its index is then all ones.
            _deliver(batch[i][1], found[i][1][:, 0:k], nl.minimum, float(src.shape[0] - 1), i, scratch)


def _transpose(dst: Tile, src: Tile, bank: int, block: int, scratch: Scratch) -> None:
    if scratch.psum is None:
        transpose(dst, src)
    else:
        transpose_into(dst, src, scratch.bank(bank)[:, block * LANES : (block + 1) * LANES])


def _rows(src: Tile, negate: bool, block: int, scratch: Scratch) -> Tile:
    """The block transposed, in float32, and padded to the eight elements that a search needs."""
    lanes = src.shape[0]
    count = columns(src)
    values = src
    in_reach = len(src.shape) == 2 if scratch.psum is None else starts_on_lane_zero(src)
    if src.dtype != nl.float32 or not in_reach or negate:
        values = scratch.take(count, nl.float32)[0:lanes]
        nisa.tensor_scalar(
            dst=values, data=src, op0=nl.multiply, operand0=-1.0 if negate else 1.0, engine=nisa.engine.vector
        )
    rows = scratch.take(max(lanes, _FOUND), nl.float32)[0:count]
    if lanes < _FOUND:
        fill(rows, float("-inf"))  # after every lane, so it loses every tie
    _transpose(rows[:, 0:lanes], values, 0, block, scratch)
    return rows


def _search(rows: Tile, k: int, scratch: Scratch) -> list[Tile]:
    """The k largest of each row, and their places."""
    count = rows.shape[0]
    values = scratch.take(round_up(k, _FOUND), nl.float32)[0:count]
    places = scratch.take(round_up(k, _FOUND), nl.uint32)[0:count]
    if k > _FOUND:
        # Striking out with -inf hides which -inf is real, so those are looked up in a twin struck out with +inf.
        twin = scratch.take(rows.shape[1], nl.float32)[0:count]
        twin_places = scratch.take(_FOUND, nl.uint32)[0:count]
        lowest = scratch.take(_FOUND, nl.uint8)[0:count]
        copy(twin, rows)
    for first in range(0, k, _FOUND):
        eight = values[:, first : first + _FOUND]
        nisa.max8(dst=eight, src=rows)
        nisa.nc_find_index8(dst=places[:, first : first + _FOUND], data=rows, vals=eight)
        if first > 0:
            nisa.nc_find_index8(dst=twin_places, data=twin, vals=eight)
            nisa.tensor_scalar(dst=lowest, data=eight, op0=nl.equal, operand0=float("-inf"))
            nisa.tensor_copy_predicated(dst=places[:, first : first + _FOUND], src=twin_places, predicate=lowest)
        if first + _FOUND < k:
            nisa.nc_match_replace8(dst=rows, data=rows, vals=eight, imm=float("-inf"))
            nisa.nc_match_replace8(dst=twin, data=twin, vals=eight, imm=float("inf"))
    return [values, places]


def _deliver(dst: Tile, found: Tile, op: Op, operand: float, block: int, scratch: Scratch) -> None:
    """Apply a last operation, and transpose back into dst."""
    count, k = found.shape
    dtype = dst.dtype if scratch.psum is None else nl.float32
    finished = found
    if found.dtype != dtype or op != nl.multiply or operand != 1.0:
        finished = scratch.take(k, dtype)[0:count]
        nisa.tensor_scalar(dst=finished, data=found, op0=op, operand0=operand, engine=nisa.engine.vector)
    if len(dst.shape) == 2 or scratch.psum is not None:
        _transpose(dst, finished, 1, block, scratch)
    else:
        used = scratch.used
        flat = scratch.take(count, dtype)[0:k]
        transpose(flat, finished)
        copy(dst, flat)
        scratch.used = used
