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
from .cores import meet, shares, this_core
from .crossing import back_to_lanes, splits_as_rows
from .layout import Box, Job, Step, cover, own_part, steps
from .passes import Watch, loads, tile
from .rows import ahead
from .sums import Matrices, RowSums
from .tensors import output
from .totals import sum_rows

_ROW_CYCLES = 180  # that a row waits for the one before it
Starts = Callable[[list[Tile]], Tile]  # from the chunks of a box's next step to what each of its lanes starts from


def running_sums(result: Tile, x: Tile) -> None:
    """Between two ``(outer, rows, inner)`` tensors in HBM."""
    size, is_float = size_of(x.dtype), x.dtype in FLOATS
    job = Job(size, 8192 if size == 2 else 4096, element_ns=1.2, merging_ns=2, stores_rows=True)
    if is_float:
        job = job._replace(chunks_from=_ROW_CYCLES, first_chunked=2048)
    part, dtype, before = own_part(x.shape, job), nl.float32 if is_float else result.dtype, None
    if part.shares_rows:  # both cores add up the first half, which the second then starts from
        before = output((x.shape[0], 1, x.shape[2]), dtype)
        sum_rows(before, x[:, 0 : shares(x.shape[1])[0].stop])
        meet(before)

    def prepared(boxes: list[Box], watch: Watch | None) -> Iterator[tuple[Box, Step, list[Tile], Tile | None]]:
        """Each step's chunks, and what its lanes start from unless that is the end of their last step."""
        all_steps, matrices = steps(boxes, part.rows, job), Matrices()
        tiles = loads(x, boxes, all_steps, job)
        for box, its_steps in zip(boxes, all_steps, strict=True):
            first = None
            if before is not None and this_core() == 1:
                first = tile((box.problems, box.groups, box.columns), dtype)
                dma(first, box.view(before))
            if box.splits > 1:
                starts = _by_matmul(box, first, matrices, watch) if watch else _by_transposing(box, first, dtype)
            for step, chunks in zip(its_steps, tiles, strict=False):
                start = starts(chunks) if box.splits > 1 else None if first is None else first[:, step.groups]
                yield box, step, chunks, start

    def run(boxes: list[Box], watch: Watch | None) -> None:
        ends: dict[int, Tile] = {}  # of the last step of each group
        for box, step, chunks, start in ahead(prepared(boxes, watch), 1):
            end = ends.pop(step.groups.start, start)
            for terms, chunk in zip(chunks, box.chunks(step, job), strict=True):
                sums = tile(terms.shape, dtype)
                _scan(sums, terms, end)
                end = sums[:, :, terms.shape[2] - 1]
                if dtype != result.dtype:
                    sums, unrounded = tile(sums.shape, result.dtype), sums
                    evict(sums, unrounded)
                if not (part.is_all and this_core() == 1):
                    dma(box.view(result, *chunk), sums)
            if end is not None and box.splits == 1 and step.first_row + step.rows < part.rows.stop:
                ends[step.groups.start] = tile(end.shape, dtype)
                convert(ends[step.groups.start], end)

    boxes = cover(x.shape, part, job)
    split = [box for box in boxes if box.splits > 1]
    if is_float and (split or not part.is_all):
        run(boxes, watch := Watch(infinities=True))
        watch.if_noticed(lambda: run(split, None), is_common=part.is_all)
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
    elif _ROW_CYCLES * rows < groups * columns * (
        130 + rows
    ):  # in cycles: a row at a time is twice as fast, but has to wait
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

    def starts(chunks: list[Tile]) -> Tile:
        terms, lanes = chunks[0], chunks[0].shape[0]
        totals, result = tile((lanes, 1, box.columns)), tile((lanes, 1, box.columns))
        if box.columns == 1 and terms.shape[2] < 1024:
            sum_each_lane(totals[:, 0], terms[:, 0, :, 0], Scratch())
        else:
            sums = RowSums(matrices.same_problem(LANES, terms.dtype), terms.shape[2] * len(chunks))
            for chunk in chunks:
                sums.add(chunk)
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

    def starts(chunks: list[Tile]) -> Tile:
        if dtype == nl.float32:
            totals = None
            for terms in chunks:
                in_order = tile(terms.shape)
                _scan(in_order, scaled(terms, SUM_SCALE), totals)
                totals = in_order[:, :, terms.shape[2] - 1]
            assert totals is not None
        else:
            totals = tile((chunks[0].shape[0], 1, box.columns), dtype)
            fold(totals, chunks[0], nl.add, Scratch())
        by_split = splits_as_rows(totals, box.problems)
        height, blocks, splits, problems = by_split.shape
        sums = tile((height, blocks, 1 + splits, problems), dtype)
        convert(sums[:, :, 0:1], carry)
        _scan(sums[:, :, 1:], by_split, carry[:, :, 0])
        convert(carry, sums[:, :, splits:])
        return scaled(back_to_lanes(sums[:, :, 0:splits].flatten_dims(2, 3), box.columns), 1 / SUM_SCALE)

    return starts
