"""The logarithm of the sum of exponentials along an axis."""

import math

import nki.isa as nisa
import nki.language as nl

from ..block.exponentials import LARGEST, LEAST_SUM, add_logarithm, clamp
from ..block.operators import VECTOR
from ..block.rows import fold
from ..block.scratch import Scratch, Tile
from ..chips import LANES
from ..primitives.core.dtypes import size_of
from .layout import Job, Step
from .passes import Watch, tile
from .reducing import Field, Reduction, Rest
from .sums import FoldedSums, RowSums, differences_in_chunks, fold_chunks, less, long_rows


class LogSumExp(Reduction):
    """A partial result is the maximum, and the sum of ``exp(term - maximum)``."""

    fields = (Field(nl.float32, -math.inf), Field(nl.float32, 0))
    watches_results = True

    def __init__(self, x: Tile, watch: Watch | None) -> None:
        super().__init__(x, watch)
        self.job = Job(
            size_of(x.dtype),
            most_elements=32768 // size_of(x.dtype),
            merging_ns=6,
            element_ns=1.85,
            chunks_from=2,
            first_chunked=4096,
        )

    def start(self, partial: list[Tile], chunks: list[Tile], step: Step) -> Rest | None:
        shift = self._shift(partial[0], chunks)
        if rows := long_rows(chunks[0]):
            nisa.tensor_scalar(shift, shift, nl.multiply, -1.0, engine=VECTOR)
            for group, row in enumerate(rows):
                unused = tile(row.shape, nl.bfloat16)
                nisa.activation_reduce(unused, nl.exp, row, nl.add, partial[1][:, group], bias=shift[:, group])
            return None
        sums = RowSums(self.matrices.same_problem(LANES, nl.float32), step.rows) if self.watch else FoldedSums()
        for _, differences in differences_in_chunks(chunks, shift):
            nisa.activation(dst=differences, op=nl.exp, data=differences)
            sums.add(differences)
        return lambda: sums.finish(partial[1])

    def merge(self, partial: list[Tile], parts: list[Tile]) -> None:
        sums = less(parts[0], self._shift(partial[0], parts[0:1]))
        nisa.activation(dst=sums, op=nl.exp, data=sums)
        nisa.tensor_tensor(dst=sums, data1=sums, data2=parts[1], op=nl.multiply, engine=VECTOR)
        fold(partial[1], sums, nl.add, Scratch())

    def finish(self, results: list[Tile], partial: list[Tile]) -> None:
        maxima, sums = partial
        if not self.watch:
            add_logarithm(results[0], maxima, sums, Scratch())
            return
        lanes, logarithms = sums.shape[0], tile(sums.shape)
        least = Scratch().full((lanes, 1), LEAST_SUM)
        nisa.activation_reduce(logarithms, nl.log, sums, nl.add, self.watch.column(lanes), bias=least)
        nisa.tensor_tensor(dst=results[0], data1=logarithms, data2=maxima, op=nl.add, engine=VECTOR)

    def _shift(self, maxima: Tile, chunks: list[Tile]) -> Tile:
        """Write the maxima of the rows, and return what to subtract. A quick pass lets ``+inf`` make its sum NaN."""
        fold_chunks(maxima, chunks, nl.maximum)
        shift = tile(maxima.shape)
        clamp(shift, maxima, highest=math.inf if self.watch else LARGEST)
        return shift
