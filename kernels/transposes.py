"""Transposes on the Tensor Engine, for the kernels that keep their data transposed between steps.

Trn1 transposes by a matmul. There the result is float32, and an infinity or NaN spoils its column.
"""

from nkilib_ext import nisa, nl

from .cores import is_trn1
from .tiling import Tile, tile


def pieces(first: int, end: int, size: int) -> list[slice]:
    """The range in slices of this size. The last may be shorter."""
    return [slice(start, min(start + size, end)) for start in range(first, end, size)]


def transposed_in_psum(blocks: list[Tile]) -> Tile:
    """Blocks of the same width, each at most 128 x 128, transposed and side by side. Only the last may be short."""
    lanes = sum(block.shape[0] for block in blocks)
    result = tile((blocks[0].shape[1], lanes), nl.float32 if is_trn1() else blocks[0].dtype, nl.psum)
    for place, block in zip(pieces(0, lanes, blocks[0].shape[0]), blocks, strict=True):
        nisa.nc_transpose(dst=result[:, place], data=block, engine=nisa.engine.tensor)
    return result


def transposed(blocks: list[Tile], dtype: str) -> Tile:
    """The same in SBUF, where the Scalar Engine copies it."""
    in_psum = transposed_in_psum(blocks)
    result = tile(in_psum.shape, dtype)
    nisa.activation(dst=result, op=nl.copy, data=in_psum)
    return result
