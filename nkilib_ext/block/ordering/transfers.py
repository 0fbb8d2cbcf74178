"""Between a matrix in HBM and a tile in which a row starts every ``span`` elements."""

from ...primitives.core.copies import fill
from ...primitives.core.dtypes import size_of
from ...primitives.core.tiles import split
from ..scratch import Tile, private
from ..transfers import dma, matching_parts
from .workspace import Workspace

_FEW_ROWS = 8
_SHORT_BYTES = 512  # of a row; a DMA spends more on each shorter run than a copy on the chip does


def load_rows(tile: Tile, matrix: Tile, span: int, padding: float, work: Workspace) -> None:
    if matrix.size < tile.size:
        fill(tile, padding)
    with work.scope():
        if packed := _packed(tile, matrix, span, work):
            load_rows(packed[0], matrix, matrix.shape[1], padding, work)
            work.copy(split(packed[0], matrix.shape[1]), packed[1])
        elif _is_ragged(tile, matrix, span):
            padded = _in_hbm(tile, span)
            dma(padded[0 : matrix.shape[0], 0 : matrix.shape[1]], matrix)
            dma(tile, padded.reshape(tile.shape))
        else:
            for on_chip, off_chip in _parts(tile, matrix, span):
                dma(on_chip, off_chip)


def store_rows(matrix: Tile, tile: Tile, span: int, work: Workspace) -> None:
    if _is_ragged(tile, matrix, span):
        dma(matrix, _in_hbm(tile, span)[0 : matrix.shape[0], 0 : matrix.shape[1]])
        return
    with work.scope():
        if packed := _packed(tile, matrix, span, work):
            tile, span = packed[0], matrix.shape[1]
            work.copy(packed[1], split(tile, span))
        for on_chip, off_chip in _parts(tile, matrix, span):
            dma(off_chip, on_chip)


def _is_ragged(tile: Tile, matrix: Tile, span: int) -> bool:
    """Whether many rows each take several lanes and leave a gap. Each would then need DMAs of its own."""
    return span > max(tile.shape[1], matrix.shape[1]) and matrix.shape[0] > _FEW_ROWS


def _in_hbm(tile: Tile, span: int) -> Tile:
    copy = private(tile.shape, tile.dtype)
    dma(copy, tile)
    return copy.reshape((tile.size // span, span))


def _packed(tile: Tile, matrix: Tile, span: int, work: Workspace) -> tuple[Tile, Tile] | None:
    """Where a lane has several short rows with gaps between them: a tile without the gaps, and a view of the rows."""
    length, depth = matrix.shape[1], tile.shape[1] // span
    if depth < 2 or length == span or length * size_of(matrix.dtype) >= _SHORT_BYTES:
        return None
    return work.tile((tile.shape[0], depth * length), tile.dtype), split(tile, span)[:, :, 0:length]


def _parts(tile: Tile, matrix: Tile, span: int) -> list[tuple[Tile, Tile]]:
    """Matching parts of both, for one DMA each."""
    (rows, length), columns = matrix.shape, tile.shape[1]
    if span <= columns:
        depth, by_row = columns // span, split(tile, span)[:, :, 0:length]
        lanes, rest = divmod(rows, depth)
        parts = [(by_row[0:lanes], matrix[0 : lanes * depth].reshape_dim(0, (lanes, depth)))] if lanes else []
        if rest:
            parts.append((by_row[lanes : lanes + 1, 0:rest], matrix[lanes * depth :].reshape_dim(0, (1, rest))))
        return parts
    lanes = span // columns
    if length == span and matrix.is_contiguous():
        return [(tile[0 : rows * lanes], matrix.reshape((rows * lanes, columns)))]
    return [part for row in range(rows) for part in matching_parts(tile[row * lanes : (row + 1) * lanes], matrix[row])]


def interleaved_parts(tile: Tile, matrix: Tile) -> list[tuple[Tile, Tile]]:
    """Matching parts of a matrix and of a ``(P, rows, F)`` tile, over whose lanes every row is laid."""
    width = tile.shape[2]
    lanes, rest = divmod(matrix.shape[1], width)
    parts = []
    if lanes:
        parts.append((tile[0:lanes], split(matrix[:, 0 : lanes * width], width).permute((1, 0, 2))))
    if rest:
        parts.append((tile[lanes : lanes + 1, :, 0:rest], matrix[:, lanes * width :].expand_dim(0)))
    return parts
