"""Transposes, for the kernels that keep their data transposed between steps."""

from collections.abc import Callable

from nkilib_ext import nisa, nl

from .cores import is_trn1
from .tiling import Tile, copy_aside, pieces, tile

_SQUARE = 32  # the most that the Vector Engine transposes at once


def transposed_in_psum(blocks: list[Tile]) -> Tile:
    """Blocks of the same width, each at most 128 x 128, transposed and side by side. Only the last may be short.

    Trn1's Tensor Engine does it by a matmul. There the result is float32, and an infinity or NaN spoils its column.
    """
    first, lanes = blocks[0], sum(block.shape[0] for block in blocks)
    result = tile((first.shape[1], lanes), nl.float32 if is_trn1() else first.dtype, nl.psum)
    for place, block in zip(pieces(result, 1, first.shape[0]), blocks, strict=True):
        nisa.nc_transpose(dst=place, data=block, engine=nisa.engine.tensor)
    return result


def transposed(blocks: list[Tile], dtype: str, copy: Callable[[Tile, Tile], None] = copy_aside) -> Tile:
    """The same in SBUF, and an infinity or NaN spoils nothing on any target. ``copy`` takes it out of PSUM."""
    source = transposed_in_halves(blocks) if is_trn1() else transposed_in_psum(blocks)
    if source.buffer == nl.sbuf and source.dtype == dtype:
        return source
    result = tile(source.shape, dtype)
    copy(result, source)
    return result


def transposed_in_halves(blocks: list[Tile]) -> Tile:
    """For Trn1. Every 16 bits travel as a whole number, which a matmul by the identity keeps."""
    result = tile((blocks[0].shape[1], sum(block.shape[0] for block in blocks)), blocks[0].dtype)
    halves = 2 if result.dtype == nl.float32 else 1
    for half in range(halves):
        numbers = [tile(block.shape) for block in blocks]
        for number, block in zip(numbers, blocks, strict=True):
            nisa.activation(dst=number, op=nl.copy, data=block.view(nl.uint16)[:, half::halves])
        copy_aside(result.view(nl.uint16)[:, half::halves], transposed_in_psum(numbers))
    return result


def transposed_exactly(source: Tile) -> Tile:
    """On the Vector Engine, which is slower, but keeps every bit of any dtype on every target."""
    lanes, columns = source.shape
    result = tile((columns, lanes), source.dtype)
    for i in range(0, lanes, _SQUARE):
        for j in range(0, columns, _SQUARE):
            square = source[i : min(i + _SQUARE, lanes), j : min(j + _SQUARE, columns)]
            turned = result[j : j + square.shape[1], i : i + square.shape[0]]
            nisa.nc_transpose(dst=turned, data=square, engine=nisa.engine.vector)
    return result
