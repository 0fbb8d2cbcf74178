"""The steps that the softmaxes share. They give 0 for ``-inf``, even in a column of nothing else."""

from nkilib_ext import nisa, nl

from .tiling import Tile, along_rows, tile

LOWEST = -3.4028234663852886e38  # of float32. A peak is raised to this, so that -inf is never taken from -inf.
HIGHEST = 3.4028234663852886e38
# A column of -inf sums to 0, and any other to at least 1. Adding this leaves the others alone, and NaN as it is.
NEVER_ZERO = 2.0**-40


def exponentials(block: Tile, peak: Tile) -> Tile:
    result = tile(block.shape)
    nisa.tensor_tensor(dst=result, data1=block, data2=along_rows(peak, block), op=nl.subtract)
    nisa.activation(dst=result, op=nl.exp, data=result)
    return result


def invert_sums(sums: Tile) -> None:
    """In place. No sum of such exponentials comes near 2^42, where this reciprocal's range ends."""
    nisa.tensor_scalar(dst=sums, data=sums, op0=nl.add, operand0=NEVER_ZERO)
    nisa.activation(dst=sums, op=nl.reciprocal, data=sums)


def store_scaled(view: Tile, powers: Tile, scale: Tile) -> None:
    block = tile(view.shape, view.dtype)
    nisa.tensor_tensor(dst=block, data1=powers, data2=along_rows(scale, block), op=nl.multiply)
    nisa.dma_copy(dst=view, src=block)
