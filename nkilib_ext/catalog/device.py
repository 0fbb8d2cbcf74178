"""The device code that makes any call of the catalogue."""

from dataclasses import dataclass
from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl

from ..primitives.core.types import Alloc, Tile

OPS = {
    "add": nl.add,
    "multiply": nl.multiply,
    "maximum": nl.maximum,
    "minimum": nl.minimum,
    "bitwise_and": nl.bitwise_and,
    "bitwise_or": nl.bitwise_or,
    "bitwise_xor": nl.bitwise_xor,
}


@dataclass(frozen=True)
class Invocation(nl.NKIObject):
    """A function and its arguments in order, with gaps for what exists only inside the kernel."""

    function: Any
    arguments: tuple[Any, ...]
    tile_positions: tuple[int, ...]  # where each tile goes: the outputs first, and then the inputs
    outputs: int
    alloc_position: int | None


def issue(invocation: Invocation, tiles: list[Tile], alloc: Alloc | None) -> None:
    """Make the call on these tiles: the outputs first, and then the inputs."""
    arguments = list(invocation.arguments)
    for i in range(len(tiles)):
        arguments[invocation.tile_positions[i]] = tiles[i]
    if invocation.alloc_position is not None:
        arguments[invocation.alloc_position] = alloc
    invocation.function(*arguments)


def loaded(tensor: Tile, dtype: str | None = None) -> Tile:
    tile = nl.ndarray(tensor.shape, dtype=tensor.dtype if dtype is None else dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=tile, src=tensor)
    return tile


def stored(tile: Tile) -> Tile:
    tensor = nl.ndarray(tile.shape, dtype=tile.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=tensor, src=tile)
    return tensor


@nki.jit
def call_and_store(tensors: tuple[Tile, ...], invocation: Invocation) -> Any:
    """Load every operand, make the call, and return the outputs. On two cores both work, and the first one stores."""
    tiles = []
    for tensor in tensors:
        tiles.append(loaded(tensor))
    issue(invocation, tiles, None)
    results = []
    for i in range(invocation.outputs):
        result = nl.ndarray(tiles[i].shape, dtype=tiles[i].dtype, buffer=nl.shared_hbm)
        if nl.program_ndim() == 0 or nl.program_id(0) == 0:
            nisa.dma_copy(dst=result, src=tiles[i])
        results.append(result)
    return tuple(results)


@nki.jit
def call_only(tensors: tuple[Tile, ...], dtypes: tuple[str, ...], invocation: Invocation) -> None:
    """For pricing. The tiles take ``dtypes``, because NumPy has no tfloat32."""
    tiles = []
    for i in range(len(tensors)):
        tiles.append(loaded(tensors[i], dtypes[i]))
    issue(invocation, tiles, None)
