"""Where the functions of this layer get their temporary tiles."""

import math
from typing import Any

import nki.isa as nisa
import nki.language as nl

from ..chips import LANES, PSUM_BANK_BYTES
from ..primitives.core.copies import copy, fill
from ..primitives.core.scratch import request
from ..primitives.core.tiles import Alloc as Alloc
from ..primitives.core.tiles import Tile as Tile

BANK = PSUM_BANK_BYTES // 4  # float32 columns


class Scratch:
    """The scratch of one call, from the caller's ``alloc`` or else from ``nl.ndarray``.

    Every tile is cut from one of 128 lanes, so it starts on lane 0 and can meet any other in an instruction.
    """

    def __init__(self, alloc: Alloc | None = None) -> None:
        self.alloc = alloc
        self._banks: dict[int, Tile] = {}

    def tile(self, shape: tuple[int, ...], dtype: str = nl.float32) -> Tile:
        """A new tile in SBUF. An ``alloc`` gets nothing back before the call ends, so a loop reuses its tiles."""
        return self._allocate((LANES, *shape[1:]), dtype, nl.sbuf)[0 : shape[0]]

    def full(self, shape: tuple[int, ...], value: float, dtype: str = nl.float32) -> Tile:
        filled = self.tile(shape, dtype)
        fill(filled, value, nisa.engine.gpsimd)
        return filled

    def bank(self, number: int) -> Tile:
        """Bank 0 or 1 of PSUM, as (128, 512) float32. A number always gives the same tile."""
        assert number in (0, 1), f"a block function has banks 0 and 1 of PSUM, got {number}"
        if number not in self._banks:
            self._banks[number] = self._allocate((LANES, BANK), nl.float32, nl.psum)
        return self._banks[number]

    def on_lane_zero(self, tile: Tile) -> Tile:
        """The caller's tile if it can meet scratch in an instruction, or else a copy that can.

        Only a tile of over 64 lanes is sure to start on lane 0. One in PSUM is copied too, since many instructions
        read only SBUF.
        """
        if tile.shape[0] > LANES // 2 and nl.is_sbuf(tile.buffer):
            return tile
        moved = self.tile(tile.shape, tile.dtype)
        copy(moved, tile)
        return moved

    def _allocate(self, shape: tuple[int, ...], dtype: str, buffer: Any) -> Tile:
        return request(self.alloc, math.prod(shape[1:]), dtype, buffer).reshape(shape)


def private(shape: tuple[int, ...], dtype: str = nl.float32) -> Tile:
    """Scratch in this core's own HBM."""
    return nl.ndarray(shape, dtype=dtype, buffer=nl.private_hbm)
