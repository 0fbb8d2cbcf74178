"""How the ops that move rows walk a matrix in bounded SBUF, and keep their loads ahead of their work."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from ..block.scratch import Tile
from ..chips import LANES
from .indices import dma_lanes, load_indices

Item = TypeVar("Item")
_MOST_ROWS_A_LANE = 16


def pieces(span: range, size: int) -> list[range]:
    """The span in pieces of this size. The last may be shorter."""
    return [span[first : first + size] for first in range(0, len(span), size)]


def strips(span: range, widest: int) -> list[slice]:
    """The span in as few pieces as will do, of nearly equal sizes, since a narrow DMA costs as much as a wide one."""
    count = max(1, -(-len(span) // widest))
    return [slice(each.start, each.stop) for each in pieces(span, max(1, -(-len(span) // count)))]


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


@dataclass(frozen=True)
class RowTile:
    """Neighbouring rows of a matrix, as a tile holds them: ``depth`` to a lane, on the lanes that a DMA needs."""

    rows: range

    @property
    def depth(self) -> int:
        return -(-len(self.rows) // LANES)

    @property
    def lanes(self) -> int:
        return dma_lanes(-(-len(self.rows) // self.depth))

    def indices(self, flat: Tile, a_row: int = 1) -> Tile:
        """Load these rows' indices, of which each has ``a_row``."""
        return load_indices(flat[self.rows.start * a_row : self.rows.stop * a_row], (self.lanes, self.depth * a_row))

    def parts(self, tile: Tile, matrix: Tile) -> list[tuple[Tile, Tile]]:
        """The full lanes of a ``(lanes, depth, columns)`` tile and the short one, each with its rows of the matrix."""
        lanes, rest = divmod(len(self.rows), self.depth)
        first, middle, end = self.rows.start, self.rows.stop - rest, self.rows.stop
        parts = [(tile[0:lanes], matrix[first:middle].reshape_dim(0, (lanes, self.depth)))]
        if rest:
            parts.append((tile[lanes : lanes + 1, 0:rest], matrix[middle:end].reshape_dim(0, (1, rest))))
        return parts


def row_tiles(rows: range, depth: int) -> list[RowTile]:
    """With about this many rows to a lane, so that narrow ones are loaded and stored in long runs."""
    return [RowTile(each) for each in pieces(rows, LANES * min(max(1, depth), _MOST_ROWS_A_LANE))]
