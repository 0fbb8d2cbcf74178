"""Gives a sequence another number of elements a lane. Only a DMA can do that, and only by way of HBM."""

import nki.isa as nisa
import nki.language as nl

from .operators import VECTOR
from .scratch import Scratch, Tile, private
from .transfers import dma, matching_parts


def relayout(dst: Tile, src: Tile, scratch: Scratch) -> None:
    """Copy a sequence bit for bit, as far as both tiles reach."""
    if dst.shape[1] == src.shape[1]:
        lanes = min(dst.shape[0], src.shape[0])
        nisa.tensor_copy(dst=dst[0:lanes], src=src[0:lanes], engine=VECTOR)
    else:
        from_hbm(dst, to_hbm(src, scratch)[0 : min(dst.size, src.size)], scratch)


def to_hbm(src: Tile, scratch: Scratch) -> Tile:
    """The tile's elements, as a flat tensor in this core's own HBM."""
    flat = private((src.size,), src.dtype)
    dma(flat.reshape(src.shape), src if nl.is_sbuf(src.buffer) else scratch.on_lane_zero(src))
    return flat


def from_hbm(dst: Tile, flat: Tile, scratch: Scratch) -> None:
    """Load the first elements of a tile. One in PSUM, which no DMA reaches, must be loaded whole."""
    loaded = dst if nl.is_sbuf(dst.buffer) else scratch.tile(dst.shape, dst.dtype)
    for on_chip, in_hbm in matching_parts(loaded, flat):
        dma(on_chip, in_hbm)
    if loaded is not dst:
        nisa.tensor_copy(dst=dst, src=loaded, engine=VECTOR)
