"""Running sums along the middle axis of a tensor.

Each lane runs down its rows one after another, from the sum of all earlier rows. Where lanes split the rows, that
start comes from the totals of the earlier splits and steps.
"""

from collections.abc import Callable, Iterator

import nki.isa as nisa
import nki.language as nl

from ..block.checks import FLOATS
from ..block.operators import VECTOR, combine
from ..block.reductions import sum_each_lane
from ..block.rows import fold, scan_in_place
from ..block.scans import SUM_SCALE
from ..block.scratch import Scratch, Tile
from ..block.transfers import dma
from ..chips import LANES
from ..primitives.core.copies import convert, evict, fill
from ..primitives.core.dtypes import size_of
from .cores import core_count, meet, this_core
from .crossing import back_to_lanes, splits_as_rows
from .layout import Box, Job, Step, plan, steps
from .passes import Watch, loads, quickly_or_carefully, tile
from .rows import ahead
from .sums import Matrices, RowSums
from .tensors import output
from .totals import sum_rows

Starts = Callable[[Tile], Tile]  # from the tile of a box's next step to what each of its lanes starts from


def running_sums(result: Tile, x: Tile) -> None:
    """Between two ``(outer, rows, inner)`` tensors in HBM."""
    job = Job(size_of(x.dtype), most_elements=8192 if size_of(x.dtype) == 2 else 4096, merging_ns=2, stores_rows=True)
    boxes, rows, shares_rows = plan(x.shape, job)
    dtype, before = nl.float32 if x.dtype in FLOATS else result.dtype, None
    if shares_rows:  # both cores add up the first half, which the second then starts from
        before = output((x.shape[0], 1, x.shape[2]), dtype)
        sum_rows(before, x[:, 0 : rows.start if this_core() else rows.stop])
        meet(before)

    def prepared(boxes: list[Box], watch: Watch | None) -> Iterator[tuple[Box, Step, Tile, Tile | None]]:
        """Each step's tile, and what its lanes start from unless that is the end of their last step."""
        all_steps, matrices = steps(boxes, rows, job), Matrices()
        tiles = loads(x, boxes, all_steps)
        for box, its_steps in zip(boxes, all_steps, strict=True):
            first = None
            if before is not None and this_core() == 1:
                first = tile((box.problems, box.groups, box.columns), dtype)
                dma(first, box.view(before))
            if box.splits > 1:
                starts = _by_matmul(box, first, matrices, watch) if watch else _by_transposing(box, first, dtype)
            for step, terms in zip(its_steps, tiles, strict=False):
                yield (
                    box,
                    step,
                    terms,
                    starts(terms) if box.splits > 1 else None if first is None else first[:, step.groups],
                )

    def run(boxes: list[Box], watch: Watch | None) -> None:
        ends: dict[int, Tile] = {}  # of the last step of each group
        for box, step, terms, start in ahead(prepared(boxes, watch), 1):
            sums = tile(terms.shape, dtype)
            _scan(sums, terms, ends.pop(step.groups.start, start))
            if box.splits == 1 and step.first_row + step.rows < rows.stop:
                ends[step.groups.start] = tile(sums[:, :, 0].shape, dtype)
                convert(ends[step.groups.start], sums[:, :, step.rows - 1])
            if dtype != result.dtype:
                sums, unrounded = tile(sums.shape, result.dtype), sums
                evict(sums, unrounded)
            dma(box.view(result, step), sums)

    split = [box for box in boxes if box.splits > 1]
    if x.dtype in FLOATS and (split or core_count() == 2):
        quickly_or_carefully(lambda watch: run(boxes, watch), lambda: run(split, None))
    else:
        run(boxes, None)


def _scan(dst: Tile, terms: Tile, start: Tile | None) -> None:
    """Down the rows of ``(lanes, groups, rows, columns)``. Floats are added strictly in order."""
    _, groups, rows, columns = terms.shape
    if dst.dtype != nl.float32:
        convert(dst, terms)
        if start is not None:
            combine(dst[:, :, 0], start, dst[:, :, 0], nl.add, Scratch())
        scan_in_place(dst, nl.add, Scratch())
    elif 180 * rows < groups * columns * (130 + rows):  # in cycles: a row at a time is twice as fast, but has to wait
        for row in range(rows):
            if start is None:
                convert(dst[:, :, row], terms[:, :, row])
            else:
                combine(dst[:, :, row], start, terms[:, :, row], nl.add, Scratch())
            start = dst[:, :, row]
    else:
        command = nisa.reduce_cmd.reset_reduce if start is None else nisa.reduce_cmd.load_reduce
        for group in range(groups):
            for column in range(columns):
                first = None if start is None else start[:, group, column : column + 1]
                sums, run = dst[:, group, :, column], terms[:, group, :, column]
                nisa.tensor_scalar_cumulative(sums, run, nl.multiply, nl.add, 1.0, imm1=first, reduce_cmd=command)


def _by_matmul(box: Box, first: Tile | None, matrices: Matrices, watch: Watch) -> Starts:
    same, earlier = matrices.same_problem(box.problems, nl.float32), matrices.earlier_split(box.problems)
    seen = Scratch().full((box.lanes, 1, box.columns), 0.0)  # by each lane, in earlier steps
    if first is not None:
        convert(seen[0 : box.problems], first)

    def starts(terms: Tile) -> Tile:
        lanes = terms.shape[0]
        totals, result = tile((lanes, 1, box.columns)), tile((lanes, 1, box.columns))
        if box.columns == 1 and terms.shape[2] < 1024:
            sum_each_lane(totals[:, 0], terms[:, 0, :, 0], Scratch())
        else:
            sums = RowSums(matrices.same_problem(LANES, terms.dtype), terms.shape[2])
            sums.add(terms)
            sums.finish(totals)
        product = nl.ndarray((LANES, box.columns), dtype=nl.float32, buffer=nl.psum)[0:lanes]
        nisa.nc_matmul(product, same[0 : box.lanes, 0:lanes], seen, is_stationary_onezero=True, accumulate=False)
        nisa.nc_matmul(product, earlier[0:lanes, 0:lanes], totals, is_stationary_onezero=True, accumulate=True)
        evict(result, product)
        nisa.tensor_tensor(seen[0:lanes], seen[0:lanes], totals, nl.add, engine=nisa.engine.gpsimd)
        watch.look_at(result)
        return result

    return starts


def _by_transposing(box: Box, first: Tile | None, dtype: str) -> Starts:
    """Floats are scaled as in ``block.scan``, so that a total overflows only if a result does."""

    def scaled(values: Tile, scale: float) -> Tile:
        if dtype != nl.float32:
            return values
        result = tile(values.shape)
        nisa.tensor_scalar(result, values, nl.multiply, scale, engine=VECTOR)
        return result

    if first is None:
        first = tile((box.problems, 1, box.columns), dtype)
        fill(first, 0)
    carry = splits_as_rows(scaled(first, SUM_SCALE), box.problems)

    def starts(terms: Tile) -> Tile:
        if dtype == nl.float32:
            in_order = tile(terms.shape)
            _scan(in_order, scaled(terms, SUM_SCALE), None)
            totals = in_order[:, :, terms.shape[2] - 1]
        else:
            totals = tile((terms.shape[0], 1, box.columns), dtype)
            fold(totals, terms, nl.add, Scratch())
        by_split = splits_as_rows(totals, box.problems)
        height, blocks, splits, problems = by_split.shape
        sums = tile((height, blocks, 1 + splits, problems), dtype)
        convert(sums[:, :, 0:1], carry)
        _scan(sums[:, :, 1:], by_split, carry[:, :, 0])
        convert(carry, sums[:, :, splits:])
        return scaled(back_to_lanes(sums[:, :, 0:splits].flatten_dims(2, 3), box.columns), 1 / SUM_SCALE)

    return starts
