"""The default engine's scan of one piece: Brent and Kung's tree over blocks of up to 8 lanes, Sklansky's above.

On the way up, pairs of lanes are combined; on the way down, each pair splits its prefix again. Both the inclusive and
the exclusive prefix travel down, so that the one is the other shifted by a lane, bit for bit.
"""

from dataclasses import dataclass
from typing import Optional

import nki.language as nl

from ..core.combine import (
    Operator,
    across_bit,
    combine_with,
    half_of,
    load,
    store,
    trade_halves,
    worth_halving,
    xor_partners,
)
from ..core.copies import shuffle
from ..core.groups import Groups
from ..core.scratch import Scratch, typed
from ..core.tiles import columns, starts_on_lane_zero
from ..core.types import KEEP, QUADRANT, Tile, round_up
from ..router import route_apart

BLOCK = 8


@dataclass
class Scan(nl.NKIObject):
    groups: Groups
    operator: Operator
    inclusive: bool
    reverse: bool


@dataclass
class Level(nl.NKIObject):
    """What the way down needs from the way up."""

    bit: int
    values: Tile  # before the pairs were combined
    earlier: Optional[Tile]  # if the columns were halved: the values of each pair's earlier lane
    spare: Tile


def _level_columns(count: int, scan: Scan) -> list[int]:
    """The columns going into the first level, and coming out of each."""
    counts = [count]
    while 1 << len(counts) <= scan.groups.block(BLOCK):
        if worth_halving(count, scan.operator.dtype):
            count = half_of(count)
        elif not scan.operator.depends_on_order():  # else the tree must not depend on the columns
            break
        counts.append(count)
    return counts


def prefix_words(count: int, scan: Scan) -> int:
    """The scratch that scanning a piece of this many columns takes."""
    counts = _level_columns(count, scan)
    words = 3 * count + counts[len(counts) - 1]
    for each in counts[1:]:
        words += 4 * each
    return words


def prefix(dst: Tile, src: Tile, initial: Optional[Tile], scan: Scan, scratch: Scratch) -> None:
    """Scan src into dst. ``initial`` is in scratch, in the operator's dtype, and on every lane."""
    operator = scan.operator
    groups = scan.groups
    counts = _level_columns(columns(src), scan)
    block = 1 << (len(counts) - 1)
    needed = round_up(groups.lanes, block)
    lanes = round_up(needed, QUADRANT)
    loaded = scratch.take_words(counts[0])
    values = src
    if block == 1 or src.dtype != operator.dtype or groups.lanes != lanes or not starts_on_lane_zero(src):
        values = load(loaded, loaded, src, groups.active, needed, operator)

    levels = []
    for level in range(len(counts) - 1):
        sums = scratch.take(counts[level + 1], operator.dtype)[0:lanes]
        levels.append(_up(sums, values, 1 << level, scan, scratch))
        values = sums
    spare = scratch.take_words(values.shape[1])
    _scan_blocks(values, block, needed, spare, scan)
    prefixes = [values, values]  # inclusive, exclusive
    if block > 1 or not scan.inclusive:
        prefixes[1] = typed(spare, values.shape[1], operator.dtype)[0:lanes]
        operator.fill_identity(prefixes[1])
        route_apart(prefixes[1][0:needed], values, _earlier_blocks(block, needed, 0, scan))

    for level in range(len(levels) - 1, 0, -1):
        exclusive = scratch.take(counts[level], operator.dtype)[0:lanes]
        prefixes = _down([levels[level].values, exclusive], prefixes, levels[level], scan)
    wanted = 0 if scan.inclusive else 1
    direct = False
    if block > 1:
        direct = counts[1] < counts[0] and initial is None and len(dst.shape) == 2
        direct = direct and dst.dtype == operator.dtype and groups.lanes == lanes
        outputs: list[Optional[Tile]] = [None, None]
        outputs[wanted] = dst if direct else typed(loaded, counts[0], operator.dtype)[0:lanes]
        prefixes = _down(outputs, prefixes, levels[0], scan)
    if initial is not None:
        operator.combine(prefixes[wanted][0 : groups.lanes], prefixes[wanted], initial)
    if not direct:
        store(dst, prefixes[wanted])


def _up(sums: Tile, values: Tile, bit: int, scan: Scan, scratch: Scratch) -> Level:
    lanes, count = sums.shape
    spare = scratch.take_words(count)
    if count == values.shape[1]:
        combine_with(sums, values, xor_partners(lanes, bit), False, spare, scan.operator)
        return Level(bit, values, None, typed(spare, count, sums.dtype)[0:lanes])
    low = typed(spare, count, sums.dtype)[0:lanes]
    high = scratch.take(count, sums.dtype)[0:lanes]
    trade_halves(low, high, values[:, 0:count], values[:, count:], bit, False)
    scan.operator.combine(sums, low, high)
    return Level(bit, values, high if scan.reverse else low, low)


def _down(outputs: list[Optional[Tile]], prefixes: list[Tile], level: Level, scan: Scan) -> list[Tile]:
    """From the prefixes of pairs to those of their lanes, for each kind that has an output."""
    # The inclusive prefix of a pair's earlier lane, which is also the exclusive prefix of its later one.
    middle = level.spare
    scan.operator.combine(middle, prefixes[1], level.values if level.earlier is None else level.earlier)
    earlier_lanes = level.bit if scan.reverse else 0
    results = prefixes.copy()
    for kind in range(2):
        output = outputs[kind]
        if output is None:
            continue
        if level.earlier is None:
            flip = kind * level.bit
            shuffle(prefixes[kind], middle, across_bit(level.bit, earlier_lanes ^ flip, flip))
        else:
            pair = [middle, prefixes[0]] if kind == 0 else [prefixes[1], middle]
            if scan.reverse:
                pair.reverse()
            half = middle.shape[1]
            trade_halves(output[:, 0:half], output[:, half:], pair[0], pair[1], level.bit, False)
            results[kind] = output
    return results


def _scan_blocks(values: Tile, block: int, lanes: int, spare: Tile, scan: Scan) -> None:
    """Sklansky's scan, in place, over blocks: each lane of a block has a problem of its own."""
    operator = scan.operator
    if operator.op == nl.add and operator.depends_on_order():
        operator = Operator(nl.add, operator.dtype, -0.0)  # adding +0.0 to a lane with no partner would change -0.0
    distance = 1
    while distance * block < scan.groups.width:
        partners = _earlier_blocks(block, lanes, distance, scan)
        combine_with(values[0:lanes], values, partners, True, spare, operator)
        distance *= 2


def _earlier_blocks(block: int, lanes: int, distance: int, scan: Scan) -> list[int]:
    """For each lane, its twin in the last block of the previous run of ``distance``; for 0, in the previous block."""
    groups = scan.groups
    width = round_up(groups.width, block)
    partners = []
    for lane in range(lanes):
        start = lane - lane % width
        place = (lane - start) // block
        if scan.reverse:
            place = min(width, lanes - start) // block - 1 - place
        back = place % distance + 1 if distance > 0 else 1
        paired = place // distance % 2 == 1 if distance > 0 else place > 0
        partners.append(lane + (back if scan.reverse else -back) * block if paired else KEEP)
    return partners
