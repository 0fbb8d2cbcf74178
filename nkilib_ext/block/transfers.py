"""Between a tile and a flat tensor in HBM."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

import nki.isa as nisa
import nki.language as nl

from ..primitives.core import copies
from .checks import FLOATS, check_constant, check_output, check_tile
from .scratch import Tile

Item = TypeVar("Item")


def load(dst: Tile, src: Tile, fill: float = 0) -> None:
    """Lay a flat tensor over a tile, lane after lane, and fill the rest of the tile.

        src   1 2 3 4 5      fill=0, into 3 lanes of 2
        dst   1 2 | 3 4 | 5 0

    Args:
        dst: ``(P, F)`` tile in SBUF.
        src: Tensor in HBM of at most ``P * F`` elements: one axis, or several that are contiguous. It has ``dst``'s
            dtype, or both hold floats.
        fill: What the rest of the tile gets. Choose what the next step ignores, such as ``-inf`` before a maximum.

    Example:
        block.load(tile, logits[first : first + count], fill=-math.inf)

    Cost: one DMA, and another if the last lane is short. A tile that is not full is filled first. No scratch.
    """
    check_output("block.load", "dst", dst)
    flat = _checked_flat("block.load", "src", src, "dst", dst)
    fill = check_constant("block.load", "fill", fill, dst.dtype)
    if flat.size < dst.size:
        lanes, rest = divmod(flat.size, dst.shape[1])
        copies.fill(dst[:, rest:] if lanes == dst.shape[0] - 1 else dst, fill)
    for on_chip, in_hbm in matching_parts(dst, flat):
        dma(on_chip, in_hbm)


def store(dst: Tile, src: Tile) -> None:
    """Write the first elements of a tile, lane after lane, to a flat tensor.

        src   1 2 | 3 4 | 5 0      into a tensor of 5
        dst   1 2 3 4 5

    Args:
        dst: Tensor in HBM of at most ``P * F`` elements: one axis, or several that are contiguous. It has ``src``'s
            dtype, or both hold floats.
        src: ``(P, F)`` tile in SBUF.

    Example:
        block.store(result[first : first + count], tile)

    Cost: one DMA, and another if the last lane is short. No scratch.
    """
    check_tile("block.store", "src", src)
    for on_chip, in_hbm in matching_parts(src, _checked_flat("block.store", "dst", dst, "src", src)):
        dma(in_hbm, on_chip)


def dma(dst: Tile, src: Tile) -> None:
    """A DMA with static descriptors, which are the quickest to issue, unless an address is known only at run time."""
    is_static = not (dst.is_indirect() or src.is_indirect())
    nisa.dma_copy(dst=dst, src=src, dge_mode=nisa.dge_mode.none if is_static else nisa.dge_mode.unknown)


def ahead(items: Iterable[Item], distance: int) -> Iterator[Item]:
    """Take each item from a generator so many turns early, starting now, so that its loads are under way in time."""
    later = iter(items)
    waiting = deque(islice(later, distance))

    def in_turn() -> Iterator[Item]:
        for item in later:
            waiting.append(item)
            yield waiting.popleft()
        yield from waiting

    return in_turn()


def matching_parts(tile: Tile, flat: Tile) -> list[tuple[Tile, Tile]]:
    """The full lanes and the short one, each with its part of the flat tensor."""
    width = tile.shape[1]
    lanes, rest = divmod(flat.size, width)
    parts = []
    if lanes:
        parts.append((tile[0:lanes], flat[0 : lanes * width].reshape_dim(0, (lanes, width))))
    if rest:
        parts.append((tile[lanes : lanes + 1, 0:rest], flat[lanes * width :].reshape_dim(0, (1, rest))))
    return parts


def _checked_flat(name: str, role: str, tensor: Tile, tile_role: str, tile: Tile) -> Tile:
    assert nl.is_sbuf(tile.buffer), f"{name}: {tile_role} must be in SBUF, since no DMA reaches PSUM"
    assert isinstance(tensor, nl.NkiTensor), f"{name}: {role} must be a tensor in HBM, got {tensor!r}"
    assert nl.is_hbm(tensor.buffer), f"{name}: {role} must be a tensor in HBM, got a tile"
    assert tensor.dtype == tile.dtype or (tensor.dtype in FLOATS and tile.dtype in FLOATS), (
        f"{name}: {role} must have {tile_role}'s dtype, {tile.dtype}, unless both hold floats, got {tensor.dtype}"
    )
    assert tensor.size <= tile.size, (
        f"{name}: {role} has {tensor.size} elements, but {tile_role}, of shape {tile.shape}, holds only {tile.size}"
    )
    if len(tensor.shape) == 1:
        return tensor
    assert tensor.is_contiguous(), (
        f"{name}: {role} must be flat or contiguous, got shape {tensor.shape} with strides {tensor.strides}"
    )
    return tensor.reshape((tensor.size,))
