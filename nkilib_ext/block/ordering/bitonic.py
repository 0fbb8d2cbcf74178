"""A bitonic sorting network over a tile of words.

The tile is read in row-major order, and cut into *runs* of a power of two, which are sorted side by side. A stage
compares the elements whose places differ in one bit. If that bit is part of the lane's number, the tile is transposed
first, so every stage works along the lanes. A merge needs one of its halves falling, and no view runs backwards. So
that half is sorted with its signs changed, and they are changed back when the merge begins.
"""

from typing import NamedTuple

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ...primitives.core.copies import copy_aside
from ...primitives.core.tiles import ceil_div, split
from ...primitives.move.transposes import transpose
from ..cores import exchange, this_core
from ..scratch import Tile
from .words import Words
from .workspace import Workspace


class Shape(NamedTuple):
    lanes: int
    columns: int
    run: int  # it divides the columns, or is a whole number of lanes

    def ns(self, words: int) -> float:
        """Roughly how long a sort takes on Trn2, which is enough to choose between shapes and routes."""
        levels, along = self.run.bit_length() - 1, min(self.run, self.columns).bit_length() - 1
        blocks, across = ceil_div(self.columns, LANES), levels - along
        stages, transposed = levels * (levels + 1) // 2, across * (across + 1) // 2
        pairs = ((stages - transposed) * self.columns + transposed * blocks * self.lanes) / 2
        comparing = 270 * stages + 2 * pairs if words == 1 else 560 * stages + 7.2 * pairs
        return comparing + 2 * across * (700 + 200 * blocks * words) + 4000 + (22 if words == 1 else 14) * self.columns


class Network:
    """Sorts tiles of one shape. Write ``words``, call ``sort``, and read ``words`` again: they will have moved."""

    def __init__(self, shape: Shape, count: int, work: Workspace) -> None:
        self._shape, self._work = shape, work
        self._lanes, self._columns = shape.lanes, shape.columns  # as the words lie now
        widest = max(shape.columns, shape.lanes if shape.run > shape.columns else 0)
        self._current, self._spare = ([work.tile((LANES, widest)) for _ in range(count)] for _ in range(2))
        if count == 2:
            self._gaps = [work.tile((LANES, ceil_div(widest, 2))) for _ in range(2)]
            self._swaps = work.tile((LANES, ceil_div(widest, 2)), nl.uint8)
        self._signs = self._first_signs()

    @property
    def words(self) -> Words:
        return self._in_use(self._current)

    def _in_use(self, tiles: list[Tile]) -> list[Tile]:
        return [tile[0 : self._lanes, 0 : self._columns] for tile in tiles]

    def _first_signs(self) -> Tile:
        """Each merge changes the signs where one bit of the place is set, so they start as the parity of those bits."""
        work, (lanes, columns, run) = self._work, self._shape
        parity = work.iota((lanes, columns), (columns, 1), dtype=nl.uint32)
        work.scalar(parity, nl.bitwise_and, max(0, run - 2), out=parity)
        for shift in (16, 8, 4, 2, 1):
            if 1 << shift < run:
                work.fused(parity, nl.right_shift, shift, nl.bitwise_xor, parity, out=parity)
        return work.scalar(parity, nl.left_shift, 31, out=parity)

    def sort(self) -> None:
        for word in self.words:
            self._work.pair(word.view(nl.uint32), nl.bitwise_xor, self._signs, out=word.view(nl.uint32))
        for level in range(self._shape.run.bit_length() - 1):
            self._merge(1 << level, restores_signs=level > 0)

    def sort_with_other_core(self) -> None:
        """Each core has one run. Core 0 ends with the first half of both, and core 1 with the second."""
        falling = self.words if this_core() else []
        self._negate(falling)
        self.sort()
        self._negate(self.words if falling else [])
        mine, theirs = self.words, [exchange(word) for word in self.words]
        kept, unused = self._in_use(self._spare), [self._work.tile(word.shape) for word in mine]
        lower, upper = (unused, kept) if this_core() else (kept, unused)
        for half in (slice(0, self._columns // 2), slice(self._columns // 2, self._columns)):
            parts = [[word[:, half] for word in each] for each in (lower, upper, mine, theirs)]
            for dst, src in ((parts[0], parts[2]), (parts[1], parts[3])):
                copy_aside(dst[-1], src[-1], nisa.engine.unknown)
            self._order(*parts)
        self._current, self._spare = self._spare, self._current
        self._merge(self._shape.run // 2, restores_signs=False)

    def _merge(self, distance: int, restores_signs: bool) -> None:
        """Merge neighbouring sequences of this length."""
        lanes, columns, _ = self._shape
        if distance >= columns:
            self._transpose(min(columns, LANES))
            self._stages(distance // columns, restores_signs)
            self._transpose(lanes)
            distance, restores_signs = columns // 2, False
        self._stages(distance, restores_signs)

    def _transpose(self, block: int) -> None:
        sources = [split(word, block) for word in self.words]
        self._lanes, self._columns = block, self._columns // block * self._lanes
        self._current, self._spare = self._spare, self._current
        for dst, src in zip(self.words, sources, strict=True):
            with self._work.scope():
                transpose(split(dst, src.shape[0]), src, nisa.engine.tensor, self._work.alloc)

    def _stages(self, distance: int, restores_signs: bool) -> None:
        if restores_signs:
            self._negate(_halves(self.words, distance)[1])
        while distance:
            results = self._in_use(self._spare)
            if len(results) == 2:
                copy_aside(results[1], self.words[1], nisa.engine.unknown)
            self._order(*_halves(results, distance), *_halves(self.words, distance))
            self._current, self._spare, distance = self._spare, self._current, distance // 2

    def _negate(self, words: Words) -> None:
        for word in words:
            self._work.scalar(word, nl.multiply, -1.0, out=word)

    def _order(self, lower: Words, upper: Words, left: Words, right: Words) -> None:
        """Put each pair in order. Low words are moved only where a pair swaps, so the results start as their copy."""
        work = self._work
        if len(left) == 1:
            work.pair(left[0], nl.minimum, right[0], out=lower[0])
            work.pair(left[0], nl.maximum, right[0], out=upper[0])
            return
        # In this order no instruction needs the result of the one before it, which would double its time.
        high_gap, low_gap, swaps = (_like(tile, left[0]) for tile in (*self._gaps, self._swaps))
        work.pair(left[0], nl.subtract, right[0], out=high_gap)
        work.pair(right[1], nl.subtract, left[1], out=low_gap)
        work.pair(left[0], nl.minimum, right[0], out=lower[0])
        work.pair(high_gap, nl.greater, low_gap, out=swaps)
        work.pair(left[0], nl.maximum, right[0], out=upper[0])
        nisa.tensor_copy_predicated(dst=lower[1], src=right[1], predicate=swaps)
        nisa.tensor_copy_predicated(dst=upper[1], src=left[1], predicate=swaps)


def _halves(words: Words, distance: int) -> tuple[Words, Words]:
    """The first and the second of each pair of elements that lie so far apart."""
    groups = [split(word, 2 * distance) for word in words]
    return [each[:, :, 0:distance] for each in groups], [each[:, :, distance:] for each in groups]


def _like(tile: Tile, like: Tile) -> Tile:
    return tile[0 : like.shape[0], 0 : like.size // like.shape[0]].reshape_dim(1, like.shape[1:])
