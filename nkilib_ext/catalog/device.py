"""The device code that makes any call of the catalogue.

A kernel's parameters are tensors, None and plain constants, because AWS's compiler is not known to take anything
else: it makes a constant of a tuple, even one of arrays.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import nki
import nki.isa as nisa
import nki.language as nl

Tile = nl.NkiTensor
Alloc = Callable[[tuple[int, ...], str, Any], Tile]
Op = Callable[..., Any]
OPS = {
    "add": nl.add,
    "multiply": nl.multiply,
    "maximum": nl.maximum,
    "minimum": nl.minimum,
    "bitwise_and": nl.bitwise_and,
    "bitwise_or": nl.bitwise_or,
    "bitwise_xor": nl.bitwise_xor,
}


class Invocation(NamedTuple):
    """A function and its arguments in order, with gaps for what exists only inside the kernel."""

    function: Callable[..., None]
    arguments: tuple[object, ...]
    tile_positions: tuple[int, ...]  # where each tile goes: the outputs first, and then the inputs
    outputs: int
    alloc_position: int | None
    in_hbm: tuple[int, ...] = ()  # which of the tiles, by their order, are tensors in HBM instead


_INVOCATIONS: dict[str, Invocation] = {}


def register(invocation: Invocation) -> str:
    """The key by which a kernel finds the invocation.

    A closure would not do: AWS's caches look only at a kernel's source and arguments, and would serve the first case
    for all. The kernels of github.com/trnsci/trnsparse take such keys too.
    """
    key = hashlib.sha256(repr(invocation).encode()).hexdigest()
    _INVOCATIONS[key] = invocation
    return key


def issue(key: str, tiles: Sequence[Tile], alloc: Alloc | None) -> Sequence[Tile]:
    """Make the registered call on these tiles, the outputs first and then the inputs. Returns the outputs."""
    invocation = _INVOCATIONS[key]
    arguments = list(invocation.arguments)
    for position, tile in zip(invocation.tile_positions, tiles, strict=True):
        arguments[position] = tile
    if invocation.alloc_position is not None:
        arguments[invocation.alloc_position] = alloc
    invocation.function(*arguments)
    return tiles[: invocation.outputs]


def given(*tensors: Tile | None) -> list[Tile]:
    return [tensor for tensor in tensors if tensor is not None]


def loaded(tensor: Tile, dtype: str | None = None) -> Tile:
    tile = nl.ndarray(tensor.shape, dtype=tensor.dtype if dtype is None else dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=tile, src=tensor)
    return tile


def stored(tile: Tile) -> Tile:
    tensor = nl.ndarray(tile.shape, dtype=tile.dtype, buffer=nl.shared_hbm)
    nisa.dma_copy(dst=tensor, src=tile)
    return tensor


def _in_private_hbm(tensor: Tile) -> Tile:
    """Each core gets a copy of its own, which it may write."""
    copy = nl.ndarray(tensor.shape, dtype=tensor.dtype, buffer=nl.private_hbm)
    nisa.dma_copy(dst=copy, src=tensor)
    return copy


@nki.jit
def call_and_store(
    key: str, a: Tile, b: Tile | None = None, c: Tile | None = None, d: Tile | None = None
) -> tuple[Tile, ...]:
    """Load every operand, make the call, and return the outputs. On two cores both work, and the first one stores."""
    in_hbm, results = _INVOCATIONS[key].in_hbm, []
    tiles = [(_in_private_hbm if i in in_hbm else loaded)(tensor) for i, tensor in enumerate(given(a, b, c, d))]
    for tile in issue(key, tiles, None):
        result = nl.ndarray(tile.shape, dtype=tile.dtype, buffer=nl.shared_hbm)
        if nl.program_ndim() == 0 or nl.program_id(0) == 0:
            nisa.dma_copy(dst=result, src=tile)
        results.append(result)
    return tuple(results)


def call_only(key: str, dtypes: tuple[str, ...], *tensors: Tile) -> None:
    """For pricing, so never compiled. The tiles take ``dtypes``, because NumPy has no tfloat32."""
    issue(key, [loaded(tensor, dtype) for tensor, dtype in zip(tensors, dtypes, strict=True)], None)
