"""The rules of a matmul on part of the Tensor Engine's array, and of one with two rows in each lane."""

from collections.abc import Sequence
from typing import NamedTuple

from ...chips import LANES, QUADRANT, Feature
from ..machine.dtypes import FLOATS, SIZE
from ..machine.errors import Rule, refuse
from ..machine.run import warn_or_refuse
from ..machine.tensors.layout import whole
from ..machine.tensors.operand import Operand
from . import rules
from .enums import matmul_perf_mode

_FLOAT8 = frozenset(dtype for dtype in FLOATS if SIZE[dtype] == 1)


class ArrayTile(NamedTuple):
    """A part of the array of 128 x 128 multipliers."""

    row: int
    column: int
    rows: int
    columns: int

    def occupied(self) -> "ArrayTile | None":
        """The part that it takes from other matmuls, or None for all of the array."""
        rows, columns = _side(self.rows), _side(self.columns)
        return None if rows == columns == LANES else self._replace(rows=rows, columns=columns)


def _side(length: int) -> int:
    return next(side for side in (QUADRANT, 2 * QUADRANT, LANES) if side >= length)


def _is_unset(value: object) -> bool:
    return value is None or (isinstance(value, Sequence) and not value)


def _pair(role: str, value: object) -> list[int]:
    if not isinstance(value, Sequence) or len(value) != 2:
        refuse(Rule.ARGUMENT, f"{role} is {value!r}", "pass both tile_position and tile_size, as (row, column) pairs")
    return [whole(each, role) for each in value]


def checked_tile(position: object, size: object) -> ArrayTile | None:
    """The part of the array that a matmul asks for, or None for all of it."""
    if _is_unset(position) and _is_unset(size):
        return None
    tile = ArrayTile(*_pair("tile_position", position), *_pair("tile_size", size))
    for start, length in ((tile.row, tile.rows), (tile.column, tile.columns)):
        if length not in range(16, LANES + 1, 16):  # AWS's kernel gdn_cte passes any of these
            refuse(Rule.ARGUMENT, f"tile_size is {size}", "use 32, 64 or 128 for each side")
        if length <= QUADRANT:
            rules.needs(Feature.QUARTER_TILES, "use 64")
        if start not in range(0, LANES, _side(length)):
            problem = f"tile_position {position} is not where a tile of {size} starts"
            refuse(Rule.ARGUMENT, problem, f"use multiples of tile_size, below {LANES}")
    return None if tile.rows == tile.columns == LANES else tile


def check_tile(tile: ArrayTile, stationary: Operand, dst: Operand) -> None:
    if stationary.lanes > tile.rows or dst.lanes > tile.columns:
        problem = f"{stationary} does not fit tile_size ({tile.rows}, {tile.columns})"
        refuse(Rule.SIZE, problem, "use a larger tile_size, or split the matmul")
    # AWS states no such rule. But its kernels keep it, and the array's rows and columns are wired to lanes.
    for operand, start in ((stationary, tile.row), (dst, tile.column)):
        allocation = operand.region.allocation
        movable = not allocation.placed and allocation.lanes <= LANES // 2  # the compiler could put it in line
        if not movable and operand.region.start_lane != start:
            problem = f"{operand} starts on lane {operand.region.start_lane}, but tile_position puts it on {start}"
            warn_or_refuse(Rule.START_LANE, problem, "start the inputs on the tile's row, and dst on its column")


def is_double_row(mode: object, inputs: Sequence[Operand], tile: ArrayTile | None, *, is_transpose: bool) -> bool:
    """Whether ``perf_mode`` asks for two rows in each lane. If so, the inputs are checked for it."""
    if isinstance(mode, str):  # as AWS's library passes it
        mode = matmul_perf_mode.__members__.get(mode, mode)
    if rules.member("perf_mode", mode, matmul_perf_mode) is matmul_perf_mode.none:
        return False
    rules.needs(Feature.DOUBLE_ROW, "issue one matmul for each of the two rows")
    if is_transpose or (tile is not None and tile.columns != LANES):
        refuse(Rule.ARGUMENT, "double_row goes with neither is_transpose nor column tiles", "leave one of them out")
    for operand in inputs:
        rules.dtype_in(operand, _FLOAT8)
        if len(operand.shape) < 3 or operand.shape[1] != 2:
            refuse(Rule.SIZE, f"{operand} does not hold two rows a lane", "give it the shape (lanes, 2, columns)")
    return True
