"""Sums along an axis."""

import itertools

import nki.isa as nisa
import nki.language as nl

from ..block.checks import FLOATS
from ..block.operators import VECTOR, combine
from ..block.rows import fold
from ..block.scratch import Scratch, Tile
from ..block.transfers import dma
from ..chips import LANES
from ..primitives.core.copies import convert
from ..primitives.core.dtypes import WORD_INTEGERS, size_of
from .cores import exchange
from .layout import Job, Part, Step, cover, own_part, steps
from .passes import Watch, converted, loads, only_if, tile
from .reducing import Field, Reduction, one_pass, reduce_rows
from .sums import Matrices, RowSums

_NEVER_OVERFLOWS = 2.0**-32


def sum_rows(output: Tile, x: Tile) -> None:
    """From ``(outer, rows, inner)`` to ``(outer, 1, inner)``, both in HBM."""
    if x.dtype not in FLOATS:
        reduce_rows([output], x, lambda watch: Sum(x, watch), infinities=False)
        return
    job = Job(size_of(x.dtype), most_elements=16384 // size_of(x.dtype), merging_ns=0.5, element_ns=0.125)
    part, watch = own_part(x.shape, job), Watch(infinities=True)
    _sum_quickly(output, x, part, job, watch)
    flag = watch.flag(is_common=part.is_all or part.shares_rows)
    only_if(flag, lambda: one_pass([output], x, Sum(x, None), part))


def _sum_quickly(output: Tile, x: Tile, part: Part, job: Job, watch: Watch) -> None:
    """The Tensor Engine adds the rows and the splits of a box at once, so there are no partial results to merge."""
    boxes, matrices = cover(x.shape, part, job), Matrices()
    all_steps = [sorted(its_steps, key=lambda step: step.groups.start) for its_steps in steps(boxes, part.rows, job)]
    tiles = loads(x, boxes, all_steps, job)
    for box, its_steps in zip(boxes, all_steps, strict=True):
        same = matrices.same_problem(box.problems if box.splits > 1 else LANES, x.dtype)[:, 0 : box.problems]
        totals = tile((box.problems, box.groups, box.columns))
        for groups, same_groups in itertools.groupby(its_steps, key=lambda step: step.groups):
            sums = RowSums(same, x.shape[1] // (1 + part.shares_rows) // box.splits)
            for _ in same_groups:
                sums.add(*next(tiles))
            sums.finish(totals[:, groups])
        if part.shares_rows:
            combine(totals, totals, exchange(totals), nl.add, Scratch())
        watch.look_at(totals)
        if not part.is_spare:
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
        self.job = Job(size_of(x.dtype), most_elements=4096, merging_ns=2, element_ns=2)

    def start(self, partial: list[Tile], chunks: list[Tile], step: Step) -> None:
        (terms,) = chunks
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
