"""Running sums along the middle axis of a tensor.

Each lane runs down its rows one after another, from the sum of all earlier rows. Where lanes split the rows, that
start comes from the totals of the earlier splits and steps. Cores that share the rows take turns at the steps.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import nki.isa as nisa
import nki.language as nl

from ..block.checks import FLOATS
from ..block.operators import GPSIMD, VECTOR, combine
from ..block.reductions import sum_each_lane
from ..block.rows import fold, scan_in_place
from ..block.scans import SUM_SCALE
from ..block.scratch import Scratch, Tile
from ..block.transfers import ahead, dma
from ..chips import LANES
from ..primitives.core.copies import convert, evict, fill
from ..primitives.core.dtypes import size_of
from ..primitives.core.tiles import ceil_div
from .cores import exchange, this_core
from .crossing import back_to_lanes, splits_as_rows
from .layout import Box, Job, Step, cover, own_part, steps
from .passes import Watch, loads, only_if, tile
from .sums import Matrices, RowSums

_ROW_CYCLES = 180  # that a row waits for the one before it


def running_sums(result: Tile, x: Tile) -> None:
    """Between two ``(outer, rows, inner)`` tensors in HBM."""
    size, is_float, rows = size_of(x.dtype), x.dtype in FLOATS, x.shape[1]
    job = Job(size, 8192 if size == 2 else 4096, element_ns=1.6, merging_ns=2, stores_rows=True)
    if is_float:
        job = job._replace(chunks_from=_ROW_CYCLES, first_chunked=2048)
    part, dtype = own_part(x.shape, job), nl.float32 if is_float else result.dtype

    def prepared(boxes: list[Box], watch: Watch | None) -> Iterator[tuple[Box, Step, list[Tile], Tile | None]]:
        """Each step's chunks, and what its lanes start from unless that is the end of their last step."""
        all_steps, matrices = steps(boxes, range(rows // (1 + part.shares_rows)), job), Matrices()
        if part.shares_rows:
            all_steps = [_in_turns(its_steps, rows) for its_steps in all_steps]
        tiles = loads(x, boxes, all_steps, job)
        for box, its_steps in zip(boxes, all_steps, strict=True):
            starts = None
            if box.splits > 1:
                starts = _ByMatmul(box, matrices, watch) if watch else _ByTransposing(box, dtype)
            for step, chunks in zip(its_steps, tiles, strict=False):
                is_paired = part.shares_rows and step.first_row < rows - rows % 2
                yield box, step, chunks, starts.of_step(chunks, is_paired) if starts else None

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
            if end is not None and box.splits == 1 and step.first_row + step.rows < rows:
                ends[step.groups.start] = tile(end.shape, dtype)
                convert(ends[step.groups.start], end)

    boxes = cover(x.shape, part, job)
    split = [box for box in boxes if box.splits > 1]
    if is_float and (split or not part.is_all):
        run(boxes, watch := Watch(infinities=True))
        only_if(watch.flag(is_common=part.is_all), lambda: run(split, None))
    else:
        run(boxes, None)


def _in_turns(steps_of_half: list[Step], rows: int) -> list[Step]:
    """Core 0 takes each step, and then core 1 takes one like it. An odd row at the end is core 0's."""
    own = [
        each._replace(first_row=2 * each.first_row + this_core() * each.splits * each.rows) for each in steps_of_half
    ]
    return own + [Step(slice(0, 1), rows - 1, 1, 1)] * (rows % 2 == 1 and this_core() == 0)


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


class _Starts(ABC):
    """What each lane of a box starts from, step after step."""

    def of_step(self, chunks: list[Tile], is_paired: bool) -> Tile:
        """If it ``is_paired``, the other core takes a like step, and core 0's comes first."""
        own = self.totals(chunks)
        if not is_paired:
            return self.advance(own)
        theirs = exchange(own)
        return [self.advance(each) for each in ((theirs, own) if this_core() else (own, theirs))][this_core()]

    @abstractmethod
    def totals(self, chunks: list[Tile]) -> Tile:
        """Of each lane's rows."""

    @abstractmethod
    def advance(self, totals: Tile) -> Tile:
        """For each lane, the sum of the earlier splits' totals and of all those of earlier calls."""


class _ByMatmul(_Starts):
    def __init__(self, box: Box, matrices: Matrices, watch: Watch) -> None:
        self._matrices, self._watch = matrices, watch
        self._same, self._earlier = (
            matrices.same_problem(box.problems, nl.float32),
            matrices.earlier_split(box.problems),
        )
        self._seen = Scratch().full((box.lanes, 1, box.columns), 0.0)  # by each lane, in earlier steps

    def totals(self, chunks: list[Tile]) -> Tile:
        lanes, _, rows, columns = chunks[0].shape
        totals = tile((lanes, 1, columns))
        if columns == 1 and rows < 1024:
            sum_each_lane(totals[:, 0], chunks[0][:, 0, :, 0], Scratch())
        else:
            sums = RowSums(self._matrices.same_problem(LANES, chunks[0].dtype), rows * len(chunks))
            for chunk in chunks:
                sums.add(chunk)
            sums.finish(totals)
        return totals

    def advance(self, totals: Tile) -> Tile:
        (lanes, _, columns), seen, starts = totals.shape, self._seen, tile(totals.shape)
        product = nl.ndarray((LANES, columns), dtype=nl.float32, buffer=nl.psum)[0:lanes]
        for turn, (matrix, terms) in enumerate(((self._same, seen), (self._earlier, totals))):
            stationary = matrix[0 : terms.shape[0], 0:lanes]
            nisa.nc_matmul(product, stationary, terms, is_stationary_onezero=True, accumulate=turn > 0)
        evict(starts, product)
        nisa.tensor_tensor(seen[0:lanes], seen[0:lanes], totals, nl.add, engine=GPSIMD)
        self._watch.look_at(starts)
        return starts


class _ByTransposing(_Starts):
    """Floats are scaled as in ``block.scan``, so that a total overflows only if a result does."""

    def __init__(self, box: Box, dtype: str) -> None:
        self._box, self._dtype = box, dtype
        self._carry = tile((min(box.columns, LANES), ceil_div(box.columns, LANES), 1, box.problems), dtype)
        fill(self._carry, 0)

    def totals(self, chunks: list[Tile]) -> Tile:
        totals = tile((chunks[0].shape[0], 1, self._box.columns), self._dtype)
        if self._dtype != nl.float32:
            fold(totals, chunks[0], nl.add, Scratch())
            return totals
        for turn, terms in enumerate(chunks):
            in_order = tile(terms.shape)
            _scan(in_order, self._scaled(terms, SUM_SCALE), totals if turn else None)
            convert(totals, in_order[:, :, terms.shape[2] - 1])
        return totals

    def advance(self, totals: Tile) -> Tile:
        by_split, carry = splits_as_rows(totals, self._box.problems), self._carry
        height, blocks, splits, problems = by_split.shape
        sums = tile((height, blocks, 1 + splits, problems), self._dtype)
        convert(sums[:, :, 0:1], carry)
        _scan(sums[:, :, 1:], by_split, carry[:, :, 0])
        convert(carry, sums[:, :, splits:])
        return self._scaled(back_to_lanes(sums[:, :, 0:splits].flatten_dims(2, 3), self._box.columns), 1 / SUM_SCALE)

    def _scaled(self, values: Tile, scale: float) -> Tile:
        if self._dtype != nl.float32:
            return values
        result = tile(values.shape)
        nisa.tensor_scalar(result, values, nl.multiply, scale, engine=VECTOR)
        return result
