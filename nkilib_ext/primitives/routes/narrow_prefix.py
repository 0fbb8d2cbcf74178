"""The tree of ``prefix``, evaluated along the lanes of a transposed tile. A narrow float scan needs half the steps so.

A *position* counts lanes in the order of the scan. Position -1 holds the identity.
"""

from typing import Optional

import nki.language as nl

from ..core.combine import store
from ..core.copies import copy, transpose
from ..core.scratch import Scratch
from ..core.tiles import columns
from ..core.types import LANES, Tile, round_up
from .prefix import BLOCK, Scan


def pays_to_transpose(count: int, scan: Scan) -> bool:
    """The other operators may take a shorter tree instead."""
    return scan.operator.depends_on_order() and scan.groups.count == 1 and scan.groups.lanes > 1 and count <= LANES


def narrow_prefix_words(count: int) -> int:
    return 2 * count + LANES + 1


def narrow_prefix(dst: Tile, src: Tile, initial: Optional[Tile], scan: Scan, scratch: Scratch) -> None:
    operator = scan.operator
    lanes = scan.groups.lanes
    size = scan.groups.block(LANES)
    block = scan.groups.block(BLOCK)
    staged = scratch.take(columns(src), nl.float32)[0:lanes]
    if src.dtype != nl.float32 or len(src.shape) > 2:
        copy(staged, src)
        src = staged
    rows = scratch.take(size + 1, nl.float32)[0 : columns(src)]
    operator.fill_identity(rows)
    first = size - round_up(lanes, block) if scan.reverse else 1
    transpose(rows[:, first : first + lanes], src)

    gap = 1
    while gap < block:
        _add_earlier(rows, 2 * gap - 1, gap, scan)
        gap *= 2
    _scan_blocks(_every(rows, block - 1, block, scan), scan)
    while gap > 1:
        gap //= 2
        _add_earlier(rows, gap - 1, gap, scan)

    if not scan.inclusive:
        first += 1 if scan.reverse else -1
    direct = initial is None and dst.dtype == nl.float32 and len(dst.shape) == 2
    transpose(dst if direct else staged, rows[:, first : first + lanes])
    if initial is not None:
        operator.combine(staged, staged, initial)
    if not direct:
        store(dst, staged)


def _every(rows: Tile, position: int, step: int, scan: Scan) -> Tile:
    """One position of each run of ``step``."""
    size = rows.shape[1] - 1
    first = step - 1 - position if scan.reverse else 1 + position
    return rows[:, first : first + size - step + 1 : step]


def _add_earlier(rows: Tile, position: int, gap: int, scan: Scan) -> None:
    later = _every(rows, position, 2 * gap, scan)
    scan.operator.combine(later, later, _every(rows, position - gap, 2 * gap, scan))


def _scan_blocks(totals: Tile, scan: Scan) -> None:
    distance = 1
    while distance < totals.shape[1]:
        runs = totals.reshape_dim(1, (totals.shape[1] // (2 * distance), 2, distance))
        later = runs[:, :, 0:1, :] if scan.reverse else runs[:, :, 1:2, :]
        carry = runs[:, :, 1:2, 0:1] if scan.reverse else runs[:, :, 0:1, distance - 1 : distance]
        scan.operator.combine(later, later, carry.broadcast(3, distance))
        distance *= 2
