"""Rows of a table, by their indices."""

from collections.abc import Iterator

import nki
import nki.isa as nisa

from ..block.checks import ANY_DTYPE, INTEGERS
from ..block.operators import VECTOR
from ..block.scratch import Scratch, Tile
from ..block.transfers import ahead, dma
from .cores import meet, share
from .indices import gather_rows, replace_outside
from .rows import cut, cuts_for, row_tiles, strips
from .tensors import check_result, check_tensor, output, reshaped

_WIDEST = 2048  # elements of a lane


@nki.jit
def take(table: Tile, indices: Tile) -> Tile:
    """``table[indices]``, bit for bit. An index that names no row, as any negative one does, gives zeros.

    Args:
        table: Any dtype. Its rows lie along axis 0, and may have any shape.
        indices: Integers, of any shape.

    Returns:
        ``table``'s dtype, of shape ``indices.shape + table.shape[1:]``.

    Example:
        embedded = ops.take(embeddings, token_ids)

    Cost: reading and writing the rows, but at least 0.7 us for each 128 of them, however narrow they are. A few wide
    rows are spread over the lanes only as far as their width can be halved, so an odd one takes as long as 128.
    Scratch: under 48 KiB a lane.
    """
    check_tensor("ops.take", "table", table, ANY_DTYPE)
    check_tensor("ops.take", "indices", indices, INTEGERS)
    count, width = indices.size, table.size // table.shape[0]
    check_result("ops.take", "the result", count, width)
    result = output((*indices.shape, *table.shape[1:]), table.dtype)
    gathered = _gathered(result.reshape((count, width)), reshaped(table, (table.shape[0], width)), indices)
    for on_chip, in_hbm in ahead(gathered, 3):
        dma(in_hbm, on_chip)
    meet(result)
    return result


def _gathered(result: Tile, table: Tile, indices: Tile) -> Iterator[tuple[Tile, Tile]]:
    """Tiles with this core's rows, each with its place in the result."""
    flat, own, row_count = reshaped(indices, (indices.size,)), share(indices.size), table.shape[0]
    cuts = cuts_for(own, table)
    result, table = cut(result, cuts), cut(table, cuts)
    tiles = row_tiles(own, _WIDEST // table.shape[1], cuts)
    for tile, wanted in zip(tiles, ahead((tile.indices(flat, 1) for tile in tiles), 4), strict=True):
        replace_outside(wanted, row_count)
        tile.follow_cuts(wanted)
        for strip in strips(range(table.shape[1]), _WIDEST):
            rows = Scratch().tile((tile.lanes, tile.depth, strip.stop - strip.start), table.dtype)
            nisa.memset(dst=rows, value=0, engine=VECTOR)
            for i in range(tile.depth):
                gather_rows(rows[:, i], table[:, strip], wanted, i)
            yield from tile.parts(rows, result[:, strip])
