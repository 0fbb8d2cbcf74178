"""The mean and the variance along an axis."""

import math

import nki.isa as nisa
import nki.language as nl

from ..block.operators import VECTOR, are_nan
from ..block.reductions import sum_each_lane
from ..block.rows import fold
from ..block.scratch import Scratch, Tile
from ..chips import LANES
from ..primitives.core.copies import convert, fill
from ..primitives.core.dtypes import HALF_FLOATS, size_of
from ..primitives.core.operators import Op
from ..primitives.core.tiles import ceil_div
from .layout import Job, Step
from .passes import Watch, tile
from .reducing import Field, Reduction, Rest
from .sums import RowSums, differences_in_chunks, for_each_row, less, long_rows

_SAMPLE = 16  # a pivot is the mean of one row in this many, so it lies within 4 standard deviations of the mean
_CAREFUL_SCALE = 0.25  # so that no difference of two terms overflows


class Moments(Reduction):
    """A partial result is a weight, a pivot near the mean, and the sums of the deviations from it and of their squares.

    Deviations are as small as the spread, however large the mean is. The pivot of equal terms is exactly their value.
    """

    fields: tuple[Field, ...] = (Field(nl.float32, 0),) * 4
    watches_results = True

    def __init__(self, x: Tile, watch: Watch | None) -> None:
        super().__init__(x, watch)
        self.job = Job(
            size_of(x.dtype), most_elements=32768 // size_of(x.dtype), merging_ns=17, element_ns=1.85, chunks_from=2
        )

    def start(self, partial: list[Tile], chunks: list[Tile], step: Step) -> Rest | None:
        (weight, pivot, deviations, squares), terms = partial, chunks[0]
        fill(weight, step.rows)
        longer = slice(chunks[-1].shape[0])  # the lanes with a row that is left over, if there are any
        if step.left_over:
            fill(weight[longer], step.rows + 1)
        _write_pivot(pivot, terms[:, :, 0 : min(terms.shape[2], ceil_div(step.rows, _SAMPLE))])
        # Where the mean dwarfs the spread, 16-bit terms have an exact sum, and that is the quicker one to form.
        sums_terms = terms.dtype in HALF_FLOATS
        sums = []
        if rows := long_rows(terms):
            negated = tile(pivot.shape)
            nisa.tensor_scalar(negated, pivot, nl.multiply, -1.0, engine=VECTOR)
            for group, row in enumerate(rows):
                bias, total = negated[:, group], deviations[:, group]
                nisa.activation_reduce(tile(row.shape, nl.bfloat16), nl.square, row, nl.add, squares[:, group], bias)
                if sums_terms:
                    sum_each_lane(total, row, Scratch())
                else:
                    nisa.tensor_scalar_reduce(tile(row.shape, nl.bfloat16), row, nl.add, bias, nl.add, total)
        else:
            sums = [RowSums(self.matrices.same_problem(LANES, dtype), step.rows) for dtype in (terms.dtype, nl.float32)]
            for chunk, differences in differences_in_chunks(chunks, pivot):
                squared = tile(chunk.shape)
                nisa.activation(dst=squared, op=nl.square, data=differences)
                sums[0].add(chunk if sums_terms else differences)
                sums[1].add(squared)

        def rest() -> None:
            for each, dst in zip(sums, (deviations, squares), strict=False):
                each.finish(dst)
            if sums_terms:
                nisa.scalar_tensor_tensor(deviations, pivot, nl.multiply, -float(step.rows), nl.add, deviations)
                if step.left_over:
                    _apply(nl.subtract, deviations[longer], pivot[longer], deviations[longer])

        return rest

    def merge(self, partial: list[Tile], parts: list[Tile]) -> None:
        weight, pivot, deviations, squares = partial[0:4]
        weights, pivots, all_deviations, all_squares = parts[0:4]
        _sum(weight, weights)
        inverse, step = tile(weight.shape), tile(weight.shape)
        nisa.reciprocal(dst=inverse, data=weight)
        _sum(step, _apply(nl.multiply, weights, less(pivots, pivots[:, :, 0])))
        _apply(nl.add, pivots[:, :, 0], _apply(nl.multiply, step, inverse), pivot)
        # Each part's sums are moved to the new pivot.
        distances = less(pivots, pivot)
        moved = _apply(nl.add, all_deviations, _apply(nl.multiply, weights, distances))
        _sum(deviations, moved)
        _sum(
            squares, _apply(nl.add, all_squares, _apply(nl.multiply, distances, _apply(nl.add, all_deviations, moved)))
        )

    def finish(self, results: list[Tile], partial: list[Tile]) -> None:
        assert self.watch
        _write_results(results, partial, 1 / self.rows)
        self.watch.look_at(results[1])


class CarefulMoments(Moments):
    """Each term is a partial result of its own, with a weight of 1 / n, so that only a variance too large overflows.

    An infinity makes the deviations NaN. So a fifth field holds the plain mean, which is the result in that case.
    """

    fields = (Field(nl.float32, 0),) * 5

    def __init__(self, x: Tile, watch: Watch | None) -> None:
        super().__init__(x, watch)
        self.job = Job(size_of(x.dtype), most_elements=4096, element_ns=16, merging_ns=17)

    def start(self, partial: list[Tile], chunks: list[Tile], step: Step) -> None:
        (terms,) = chunks

        def repeated(value: float) -> Tile:
            return for_each_row(Scratch().full(partial[0].shape, value), terms)

        pivots, shares, zeros = tile(terms.shape), tile(terms.shape), repeated(0.0)
        nisa.tensor_scalar(pivots, terms, nl.multiply, _CAREFUL_SCALE, engine=VECTOR)
        nisa.tensor_scalar(shares, pivots, nl.multiply, 1 / self.rows, engine=VECTOR)
        self.merge(partial, [repeated(1 / self.rows), pivots, zeros, zeros, shares])

    def merge(self, partial: list[Tile], parts: list[Tile]) -> None:
        _sum(partial[4], parts[4])
        super().merge(partial, parts)

    def finish(self, results: list[Tile], partial: list[Tile]) -> None:
        (mean, variance), plain = results, partial[4]
        _write_results(results, partial, 1.0)
        nisa.tensor_copy_predicated(dst=mean, src=plain, predicate=are_nan(mean, Scratch()))
        nisa.tensor_scalar(mean, mean, nl.multiply, 1 / _CAREFUL_SCALE, engine=VECTOR)
        # The variance is NaN if a term is not finite, and else infinite where its sums overflowed.
        nisa.tensor_copy_predicated(dst=variance, src=math.inf, predicate=are_nan(variance, Scratch()))
        zero_or_nan = _apply(nl.subtract, plain, plain)
        nisa.scalar_tensor_tensor(variance, variance, nl.multiply, _CAREFUL_SCALE**-2, nl.add, zero_or_nan)


def _write_pivot(pivot: Tile, terms: Tile) -> None:
    """The mean of these rows, rounded to their dtype."""
    first, count = terms[:, :, 0], terms.shape[2]
    if count > 1:
        total, rounded = tile(pivot.shape), tile(pivot.shape, terms.dtype)
        _sum(total, less(terms[:, :, 1:count], first))
        nisa.scalar_tensor_tensor(rounded, total, nl.multiply, 1 / count, nl.add, first)
        first = rounded
    convert(pivot, first)


def _write_results(results: list[Tile], partial: list[Tile], share: float) -> None:
    _, pivot, deviations, squares = partial[0:4]
    nisa.scalar_tensor_tensor(results[0], deviations, nl.multiply, share, nl.add, pivot)
    correction = tile(pivot.shape)
    nisa.activation(dst=correction, op=nl.square, data=deviations, scale=share)
    nisa.scalar_tensor_tensor(results[1], squares, nl.multiply, share, nl.subtract, correction)


def _sum(dst: Tile, terms: Tile) -> None:
    fold(dst, terms, nl.add, Scratch())


def _apply(op: Op, left: Tile, right: Tile, dst: Tile | None = None) -> Tile:
    dst = tile(left.shape) if dst is None else dst
    nisa.tensor_tensor(dst=dst, data1=left, data2=right, op=op, engine=VECTOR)
    return dst
