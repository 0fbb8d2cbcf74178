"""Transposes, for the kernels that keep their data transposed between steps."""

from nkilib_ext import nisa, nl

from .cores import is_trn1
from .tiling import Tile, pieces, tile

_SQUARE = 32  # the most that the Vector Engine transposes at once


def transposed_in_psum(blocks: list[Tile]) -> Tile:
    """Blocks of the same width, each at most 128 x 128, transposed and side by side. Only the last may be short.

    Trn1's Tensor Engine does it by a matmul. There the result is float32, and an infinity or NaN spoils its column.
    """
    first, last = blocks[0], blocks[len(blocks) - 1]
    lanes = first.shape[0] * (len(blocks) - 1) + last.shape[0]
    result = tile((first.shape[1], lanes), nl.float32 if is_trn1() else first.dtype, nl.psum)
    places = pieces(result, 1, first.shape[0])
    for i in range(len(blocks)):
        nisa.nc_transpose(dst=places[i], data=blocks[i], engine=nisa.engine.tensor)
    return result


def transposed(blocks: list[Tile], dtype: str) -> Tile:
    """The same in SBUF, where the Scalar Engine copies it."""
    in_psum = transposed_in_psum(blocks)
    result = tile(in_psum.shape, dtype)
    nisa.activation(dst=result, op=nl.copy, data=in_psum)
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
