"""Scans along rows, one element after another, as a loop would go. All arithmetic is float32's."""

from collections.abc import Callable

import nki.isa as nisa

from ...chips import LANES
from ...prices import Kind
from .copies import copy, fill
from .groups import Groups
from .operators import Operator
from .prices import hold_ns, vector_ns, wait_ns
from .scratch import Scratch
from .tiles import Tile

# (results, rows, start): start is a number, or has one float32 for each row
ScanRows = Callable[[Tile, Tile, Tile | float], None]


def _by_group_ns(groups: Groups, blocks: int) -> float:
    return blocks * groups.count * hold_ns(Kind.SCAN, groups.width) + wait_ns()


def _by_position_ns(groups: Groups, blocks: int) -> float:
    return groups.width * (vector_ns(blocks * groups.count) + wait_ns())


def scan_rows_ns(groups: Groups, blocks: int) -> float:
    return min(_by_group_ns(groups, blocks), _by_position_ns(groups, blocks))


def prepare_scan_rows(groups: Groups, operator: Operator, inclusive: bool, blocks: int, scratch: Scratch) -> ScanRows:
    """Each group's part of a row is scanned apart. The results must not lie on the rows."""
    op, width, shift = operator.op, groups.width, 0 if inclusive else 1
    by_group = _by_group_ns(groups, blocks) <= _by_position_ns(groups, blocks)
    identities = scratch.constant(fill, width if by_group else 1, operator.dtype, LANES, operator.identity)

    def scan(results: Tile, rows: Tile, start: Tile | float) -> None:
        heads = results[:, :, 0::width]
        starts = start.broadcast(2, groups.count) if isinstance(start, Tile) else start
        if not inclusive and isinstance(starts, Tile):
            copy(heads, starts)
        elif not inclusive and not isinstance(starts, Tile):
            fill(heads, starts)
        if by_group:
            for block in range(rows.shape[1]):
                for first, size in groups.spans():
                    if size > shift:
                        nisa.tensor_tensor_scan(
                            dst=results[:, block, first + shift : first + size],
                            data0=rows[:, block, first : first + size - shift],
                            data1=identities[0 : rows.shape[0], 0 : size - shift],
                            initial=start[:, block, :] if isinstance(start, Tile) else float(start),
                            op0=op,
                            op1=op,
                        )
            return
        # With many short groups it is quicker to take one position of all of them at a time.
        vector, length = nisa.engine.vector, groups.lanes
        if inclusive and isinstance(starts, Tile):
            nisa.tensor_tensor(dst=heads, data1=rows[:, :, 0::width], data2=starts, op=op, engine=vector)
        elif inclusive and not isinstance(starts, Tile):
            nisa.tensor_scalar(dst=heads, data=rows[:, :, 0::width], op0=op, operand0=float(starts), engine=vector)
        for position in range(1, width):
            before, values = (
                results[:, :, position - 1 : length - 1 : width],
                rows[:, :, position - shift : length - shift : width],
            )
            nisa.tensor_tensor(dst=results[:, :, position::width], data1=before, data2=values, op=op, engine=vector)

    return scan
