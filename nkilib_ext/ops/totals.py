"""Sums along an axis."""

import itertools

import nki.isa as nisa
import nki.language as nl

from ..block.checks import FLOATS
from ..block.operators import VECTOR, combine
from ..block.rows import fold
from ..block.scratch import Scratch, Tile
from ..block.transfers import dma
from ..primitives.core.copies import convert
from ..primitives.core.dtypes import WORD_INTEGERS, size_of
from .cores import exchange, this_core
from .layout import Job, Step, plan, steps
from .passes import Watch, converted, loads, quickly_or_carefully, tile
from .reducing import Field, Reduction, reduce_rows
from .sums import Matrices, RowSums

_NEVER_OVERFLOWS = 2.0**-32


def sum_rows(output: Tile, x: Tile) -> None:
    """From ``(outer, rows, inner)`` to ``(outer, 1, inner)``, both in HBM."""

    def carefully() -> None:
        reduce_rows([output], x, Sum(x, None))

    if x.dtype in FLOATS:
        quickly_or_carefully(lambda watch: _sum_quickly(output, x, watch), carefully)
    else:
        carefully()


def _sum_quickly(output: Tile, x: Tile, watch: Watch) -> None:
    """The Tensor Engine adds the rows and the splits of a box at once, so there are no partial results to merge."""
    job = Job(size_of(x.dtype), most_elements=16384 // size_of(x.dtype), merging_ns=0.5)
    boxes, rows, shares_rows = plan(x.shape, job)
    all_steps = [sorted(its_steps, key=lambda step: step.groups.start) for its_steps in steps(boxes, rows, job)]
    matrices = Matrices()
    tiles = loads(x, boxes, all_steps)
    for box, its_steps in zip(boxes, all_steps, strict=True):
        same = matrices.same_problem(box.problems if box.splits > 1 else 128, x.dtype)[:, 0 : box.problems]
        totals = tile((box.problems, box.groups, box.columns))
        for groups, same_groups in itertools.groupby(its_steps, key=lambda step: step.groups):
            sums = RowSums(same, len(rows) // box.splits)
            for _ in same_groups:
                sums.add(next(tiles))
            sums.finish(totals[:, groups])
        if shares_rows:
            combine(totals, totals, exchange(totals), nl.add, Scratch())
        watch.look_at(totals)
        if not shares_rows or this_core() == 0:
            dma(box.view(output), converted(totals, output.dtype))


class Sum(Reduction):
    """For integers and for a careful pass. Floats are also summed at a scale that cannot overflow on the way."""

    def __init__(self, x: Tile, watch: Watch | None) -> None:
        super().__init__(x, watch)
        self.fields = (
            (Field(nl.float32, 0),) * 2
            if x.dtype in FLOATS
            else (Field(x.dtype if x.dtype in WORD_INTEGERS else nl.int32, 0),)
        )
        self.job = Job(size_of(x.dtype), most_elements=4096, merging_ns=2)

    def start(self, partial: list[Tile], terms: Tile, step: Step) -> None:
        parts = [terms]
        if terms.dtype in FLOATS:
            parts.append(tile(terms.shape))
            nisa.tensor_scalar(parts[1], terms, nl.multiply, _NEVER_OVERFLOWS, engine=VECTOR)
        self.merge(partial, parts)

    def merge(self, partial: list[Tile], parts: list[Tile]) -> None:
        for dst, part in zip(partial, parts, strict=True):
            fold(dst, part, nl.add, Scratch())

    def finish(self, results: list[Tile], partial: list[Tile]) -> None:
        total = partial[0]
        if self.dtype in FLOATS:
            is_lost, scaled = tile(total.shape, nl.uint8), partial[1]
            nisa.tensor_scalar(is_lost, total, nl.multiply, 0.0, op1=nl.not_equal, operand1=0.0, engine=VECTOR)
            nisa.tensor_scalar(scaled, scaled, nl.multiply, 1 / _NEVER_OVERFLOWS, engine=VECTOR)
            nisa.tensor_copy_predicated(dst=total, src=scaled, predicate=is_lost)
        convert(results[0], total)
