"""Maxima and minima along an axis, and where they stand."""

import math

import nki.isa as nisa
import nki.language as nl

from ..block.checks import FLOATS
from ..block.operators import GPSIMD, VECTOR, are_equal, are_nan, operator_for
from ..block.rows import fold
from ..block.scratch import BANK, Scratch, Tile
from ..primitives.core.copies import convert
from ..primitives.core.dtypes import size_of
from ..primitives.core.operators import Op
from .layout import Job, Step
from .passes import Watch, tile
from .reducing import Field, Reduction
from .sums import for_each_row

# An index is kept as the float32 whose bits are this less the index. Those floats are normal and in order, so their
# maximum finds the first index exactly, however far beyond 2^24 it lies.
_FIRST_KEY = 0x7F7FFFFF
_MOST_SLABS = 16


class Extreme(Reduction):
    """AWS does not say what a maximum does with NaN, so a careful pass keeps a flag of where it met one."""

    def __init__(self, x: Tile, watch: Watch | None, op: Op) -> None:
        super().__init__(x, watch)
        self.op, self.flags_nan = op, watch is None and x.dtype in FLOATS
        self.fields = (Field(x.dtype, operator_for(op, x.dtype).identity), *[Field(nl.uint16, 0)] * self.flags_nan)
        self.job = Job(size_of(x.dtype), step_bytes=16384, weight=1)

    def start(self, partial: list[Tile], terms: Tile, step: Step) -> None:
        if self.watch:
            self.watch.for_nan(terms)
        self.merge(partial, [terms, are_nan(terms, Scratch())] if self.flags_nan else [terms])

    def merge(self, partial: list[Tile], parts: list[Tile]) -> None:
        for dst, part, op in zip(partial, parts, (self.op, nl.maximum), strict=False):
            fold(dst, part, op, Scratch())

    def finish(self, results: list[Tile], partial: list[Tile]) -> None:
        convert(results[0], partial[0])
        if self.flags_nan:
            nisa.tensor_copy_predicated(dst=results[0], src=math.nan, predicate=partial[1])


class FirstExtreme(Reduction):
    """A partial result is the extreme and the key of its first index. A careful pass replaces NaN before it looks."""

    def __init__(self, x: Tile, watch: Watch | None, op: Op) -> None:
        super().__init__(x, watch)
        self.op = op
        self.fields = (Field(x.dtype, operator_for(op, x.dtype).identity), Field(nl.float32, 0))
        self.job = Job(size_of(x.dtype), step_bytes=8192 * min(2, size_of(x.dtype)), weight=3)

    def start(self, partial: list[Tile], terms: Tile, step: Step) -> None:
        extreme, key = partial
        if self.watch:
            self.watch.for_nan(terms)
        elif terms.dtype in FLOATS:
            nisa.tensor_copy_predicated(
                dst=terms, src=operator_for(self.op, terms.dtype).identity, predicate=are_nan(terms, Scratch())
            )
        fold(extreme, terms, self.op, Scratch())
        row = self._first_row(are_equal(terms, for_each_row(extreme, terms), Scratch()), step.splits)
        _subtract_from(key.view(nl.int32), _FIRST_KEY - step.first_row, row)

    def _first_row(self, flags: Tile, splits: int) -> Tile:
        """Where the first 1 stands, counted from the first row of the step.

        The Tensor Engine adds up slabs of rows, each with a quarter of the weight of the one before. The exponent of
        a sum then names its first slab with a 1, and only one slab's worth is left for the Vector Engine to search.
        """
        lanes, groups, rows, columns = flags.shape
        depth = min(BANK // (groups * columns), -(-rows // _MOST_SLABS))
        shape, flat = (lanes, groups, depth, columns), (lanes, groups * depth * columns)
        sums = nl.ndarray((nl.tile_size.pmax, *shape[1:]), dtype=nl.float32, buffer=nl.psum)[0:lanes]
        for slab, first in enumerate(range(0, rows, depth)):
            count, weight = min(depth, rows - first), self.matrices.scaled_identity(-2 * slab)[0:lanes, 0:lanes]
            nisa.nc_matmul(sums[:, :, 0:count], weight, flags[:, :, first : first + count], accumulate=slab > 0)
        exponents = tile(flat, nl.uint32)  # 127 - 2 * slab
        nisa.tensor_scalar(exponents, sums.view(nl.uint32), nl.right_shift, 23, engine=VECTOR)
        last_places, places = tile(flat), tile(flat)
        pattern = [[0, groups], [2, depth], [0, columns]]
        nisa.iota(dst=last_places, pattern=pattern, offset=127 * depth)
        nisa.scalar_tensor_tensor(places, exponents, nl.multiply, -float(depth), nl.add, last_places)  # twice each row
        least, row = (
            places.reshape((lanes, groups, columns)) if depth == 1 else tile((lanes, groups, columns)),
            tile((lanes, groups, columns), nl.int32),
        )
        if depth > 1:
            fold(least, places.reshape(shape), nl.minimum, Scratch())
        before: Tile | float = 0.0
        if splits > 1:
            before = tile((lanes, 1))
            nisa.tensor_scalar(
                before, self.matrices.splits(lanes // splits)[0:lanes], nl.multiply, float(rows), engine=VECTOR
            )
        nisa.tensor_scalar(row, least, nl.multiply, 0.5, op1=nl.add, operand1=before, engine=VECTOR)
        return row

    def merge(self, partial: list[Tile], parts: list[Tile]) -> None:
        fold(partial[0], parts[0], self.op, Scratch())
        wins, keys = are_equal(parts[0], for_each_row(partial[0], parts[0]), Scratch()), tile(parts[1].shape)
        nisa.tensor_tensor(keys, parts[1], wins, nl.multiply, engine=VECTOR)
        fold(partial[1], keys, nl.maximum, Scratch())

    def finish(self, results: list[Tile], partial: list[Tile]) -> None:
        _subtract_from(results[0], _FIRST_KEY, partial[1].view(nl.int32))


def _subtract_from(dst: Tile, number: int, words: Tile) -> None:
    numbers = Scratch().full((dst.shape[0], 1), number, nl.int32).broadcast(1, math.prod(dst.shape[1:]))
    nisa.tensor_tensor(dst=dst, data1=numbers, data2=words, op=nl.subtract, engine=GPSIMD)
