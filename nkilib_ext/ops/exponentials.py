"""The logarithm of the sum of exponentials along an axis."""

import math

import nki.isa as nisa
import nki.language as nl

from ..block.exponentials import add_logarithm, clamp
from ..block.operators import VECTOR
from ..block.rows import fold
from ..block.scratch import Scratch, Tile
from ..chips import LANES
from ..primitives.core.dtypes import size_of
from .layout import Job, Step
from .passes import Watch, tile
from .reducing import Field, Reduction
from .sums import FoldedSums, RowSums, chunks, less, long_rows


class LogSumExp(Reduction):
    """A partial result is the maximum, and the sum of ``exp(term - maximum)``."""

    fields = (Field(nl.float32, -math.inf), Field(nl.float32, 0))

    def __init__(self, x: Tile, watch: Watch | None) -> None:
        super().__init__(x, watch)
        self.job = Job(size_of(x.dtype), step_bytes=32768, weight=3)

    def start(self, partial: list[Tile], terms: Tile, step: Step) -> None:
        shift = _shift(partial[0], terms)
        if rows := long_rows(terms):
            nisa.tensor_scalar(shift, shift, nl.multiply, -1.0, engine=VECTOR)
            for group, row in enumerate(rows):
                unused = tile(row.shape, nl.bfloat16)
                nisa.activation_reduce(unused, nl.exp, row, nl.add, partial[1][:, group], bias=shift[:, group])
            return
        sums = RowSums(self.matrices.same_problem(LANES, nl.float32), terms.shape[2]) if self.watch else FoldedSums()
        for chunk in chunks(terms):
            sums.add(_exponentials(chunk, shift))
        sums.finish(partial[1])

    def merge(self, partial: list[Tile], parts: list[Tile]) -> None:
        sums = _exponentials(parts[0], _shift(partial[0], parts[0]))
        nisa.tensor_tensor(dst=sums, data1=sums, data2=parts[1], op=nl.multiply, engine=VECTOR)
        fold(partial[1], sums, nl.add, Scratch())

    def finish(self, results: list[Tile], partial: list[Tile]) -> None:
        if self.watch:
            self.watch.for_infinity_or_nan(partial[1])
        add_logarithm(results[0], partial[0], partial[1], Scratch(), may_be_nan=self.watch is None)


def _shift(maxima: Tile, terms: Tile) -> Tile:
    """Write the maxima of the rows, and return what to subtract from those."""
    fold(maxima, terms, nl.maximum, Scratch())
    shift = tile(maxima.shape)
    clamp(shift, maxima)
    return shift


def _exponentials(terms: Tile, shift: Tile) -> Tile:
    differences = less(terms, shift)
    nisa.activation(dst=differences, op=nl.exp, data=differences)
    return differences
