"""The device code that makes any call of the catalogue. It keeps to the Python that NKI's parser accepts."""

from dataclasses import dataclass
from typing import Any, Optional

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
    alloc_position: Optional[int]


def _apply(function: Any, a: list[Any]) -> None:
    """``function(*a)``, which NKI's parser lacks."""
    if len(a) == 1:
        function(a[0])
    elif len(a) == 2:
        function(a[0], a[1])
    elif len(a) == 3:
        function(a[0], a[1], a[2])
    elif len(a) == 4:
        function(a[0], a[1], a[2], a[3])
    elif len(a) == 5:
        function(a[0], a[1], a[2], a[3], a[4])
    elif len(a) == 6:
        function(a[0], a[1], a[2], a[3], a[4], a[5])
    elif len(a) == 7:
        function(a[0], a[1], a[2], a[3], a[4], a[5], a[6])
    elif len(a) == 8:
        function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7])
    elif len(a) == 9:
        function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8])
    else:
        assert len(a) == 10, f"a primitive has at most 10 parameters, got {len(a)}"
        function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9])


def issue(invocation: Invocation, tiles: list[Tile], alloc: Optional[Alloc]) -> None:
    """Make the call on these tiles: the outputs first, and then the inputs."""
    arguments = list(invocation.arguments)
    for i in range(len(tiles)):
        arguments[invocation.tile_positions[i]] = tiles[i]
    if invocation.alloc_position is not None:
        arguments[invocation.alloc_position] = alloc
    _apply(invocation.function, arguments)


def loaded(tensor: Tile, dtype: Optional[str] = None) -> Tile:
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
