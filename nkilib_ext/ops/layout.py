"""How a tensor is laid over the lanes, to work along any one of its axes.

Any axis is the middle one of ``(outer, rows, inner)``. The ``outer * inner`` problems are covered with *boxes*. In a
box, each lane holds a few consecutive outer indices, its *groups*, and a run of inner ones, its *columns*. Where that
would leave lanes idle, the rows are *split* among them too. A box is worked through in *steps* of
``(lanes, groups, rows, columns)``. A step is loaded in *chunks* of its rows, so that work can start on the first.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..block.scratch import BANK, Tile
from ..chips import LANES
from ..primitives.core.tiles import ceil_div, spans
from .cores import core_count, shares, this_core

_MOST_RESULTS = 2048  # a lane, in one box
_CHUNKS, _SHORTEST_CHUNK = 8, 512  # of a step; elements a lane
_EXCHANGE_NS = 2000
_SMALL_STORE = 32  # bytes; shorter runs are stored one after another, whichever lanes they come from


class Job(NamedTuple):
    """What the layout needs to know of an op. The times are rough, and only have to rank the layouts."""

    element_bytes: int
    most_elements: int  # that a lane may load in one step
    element_ns: float  # of the busiest engine, for each element of a lane
    merging_ns: float  # what each step adds, for each of its columns
    chunks_from: int = BANK + 1  # columns. With fewer, short steps overlap as well, and cost little to merge.
    first_chunked: int = 2**16  # elements in the first step of chunks, for work that needs a whole step loaded
    stores_rows: bool = False

    def takes_left_over(self, columns: int) -> bool:
        """Whether the rows that the splits leave over are a chunk of the last step, and not a step of their own."""
        return columns >= self.chunks_from and not self.stores_rows

    def overhead_ns(self, columns: int) -> float:
        """Of one step. An instruction's fixed time is that of about 150 columns."""
        return self.merging_ns * (columns + 150)

    def step_elements(self, columns: int) -> tuple[int, int]:
        """The fewest that pay for a step's overhead where nothing overlaps with it, and the most that are of use."""
        if columns >= self.chunks_from:
            return min(self.first_chunked, self.most_elements), self.most_elements
        fewest = int(2 * self.overhead_ns(columns))
        return min(max(fewest, 256), self.most_elements), min(max(4 * fewest, 4096), self.most_elements)


class Step(NamedTuple):
    groups: slice
    first_row: int
    splits: int  # which take ``rows`` each, one after another. A box's last step may have fewer than the box.
    rows: int
    left_over: int = 0  # rows after those, one for each of the first splits. They are the step's last chunk.


@dataclass(frozen=True)
class Box:
    """Lane ``split * problems + p`` holds part p of the box, counting along the inner axis first."""

    outer: range
    inner: range
    groups: int
    columns: int
    splits: int

    @property
    def problems(self) -> int:
        """The lanes of one split."""
        return len(self.outer) // self.groups * (len(self.inner) // self.columns)

    @property
    def lanes(self) -> int:
        return self.splits * self.problems

    def chunks(self, step: Step, job: Job) -> list[tuple[Step, slice]]:
        """Each is some rows of every split of a step. None is larger than the first."""
        size = step.rows
        if self.columns >= job.chunks_from and step.groups.stop - step.groups.start == 1:
            size = ceil_div(size, max(1, min(_CHUNKS, size * self.columns // _SHORTEST_CHUNK)))
        chunks = [(step, rows) for rows in spans(step.rows, size)]
        if step.left_over:
            chunks.append((Step(step.groups, step.first_row + step.splits * step.rows, step.left_over, 1), slice(0, 1)))
        return chunks

    def shape(self, step: Step, rows: slice) -> tuple[int, int, int, int]:
        return step.splits * self.problems, step.groups.stop - step.groups.start, rows.stop - rows.start, self.columns

    def view(self, tensor: Tile, step: Step | None = None, some_rows: slice = slice(None)) -> Tile:
        """The elements of a chunk in an ``(outer, rows, inner)`` tensor, in a tile's order. By default, of row 0."""
        groups, first, splits, rows, _ = step or Step(slice(0, self.groups), 0, 1, 1)
        view = tensor[
            self.outer.start : self.outer.stop, first : first + splits * rows, self.inner.start : self.inner.stop
        ]
        view = view.reshape_dim(2, (-1, self.columns)).reshape_dim(1, (splits, rows)).reshape_dim(0, (-1, self.groups))
        view = view[:, groups, :, some_rows].permute((2, 0, 4, 1, 3, 5))
        for axis in (4, 3, 2, 1, 0):
            if view.shape[axis] == 1 and (axis > 0 or splits * self.problems > 1):
                view = view.squeeze_dim(axis)
        return view


class Part(NamedTuple):
    """One core's part of a job."""

    outer: range
    rows: range
    inner: range
    shares_rows: bool = False  # the other core has the same problems, and the other rows
    is_all: bool = False  # the other core does the same, so both know when to branch without asking each other

    @property
    def is_spare(self) -> bool:
        """Whether core 0 has the same results, and stores them."""
        return (self.shares_rows or self.is_all) and this_core() == 1


def own_part(shape: tuple[int, ...], job: Job) -> Part:
    """Two cores cut whichever axis gains most. For a small job that is none, since they would have to exchange."""
    outer, rows, inner = map(range, shape)
    cuts = [[Part(outer, rows, inner, is_all=True)] * 2]
    if core_count() == 2:
        cuts.append([Part(each, rows, inner) for each in shares(len(outer))])
        cuts.append([Part(outer, rows, each) for each in shares(len(inner), 16)])
        halves = [Part(outer, each, inner, shares_rows=True) for each in shares(len(rows))]
        if len(rows) > 1 and len(outer) < 8 and all(box.splits > 1 for box in cover(shape, halves[0], job)):
            cuts.append(halves)

    def ns(part: Part) -> float:
        sizes = len(part.outer), len(part.rows), len(part.inner), len(inner)
        exchanges = 1.5 if part.shares_rows else 0 if part.is_all else 1
        return _estimate(_best_grid(*sizes, job), *sizes, job) + exchanges * _EXCHANGE_NS

    return min(cuts, key=lambda parts: ns(parts[0]))[this_core()]


def cover(shape: tuple[int, ...], part: Part, job: Job) -> list[Box]:
    """Cores that share the rows get the same boxes, though core 0 may have one row more."""
    return _cover(part.outer, shape[1] // (1 + part.shares_rows), part.inner, shape[2], job)


def steps(boxes: list[Box], rows: range, job: Job) -> list[list[Step]]:
    """The steps of each box, row after row. Those near either end are short, since no work overlaps with them."""
    sizes = [box.groups * (len(rows) // box.splits) * box.columns for box in boxes]
    before, after, result = 0, sum(sizes), []
    for box, size in zip(boxes, sizes, strict=True):
        after -= size
        result.append(list(_steps(box, rows, job, before, after)))
        before += size
    return result


def _steps(box: Box, rows: range, job: Job, before: int, after: int) -> Iterator[Step]:
    depth, left_over = divmod(len(rows), box.splits)
    group_size = depth * box.columns
    if box.groups > 2 and group_size <= job.most_elements:
        most = min(job.most_elements, BANK * depth // rows_in_a_run(depth, box.columns), max(8192, group_size))
        for groups in _cuts(box.groups, group_size, 2048, most, before, after):
            yield Step(groups, rows.start, 1, depth)
        return
    fewest, most = job.step_elements(box.columns)
    together = box.groups if box.groups * box.columns <= BANK and box.groups * group_size <= 2048 else 1
    joins = job.takes_left_over(box.columns)  # and then the last step need not be short
    for cut in _cuts(depth, box.columns, fewest, most, before, after + 2 * most * joins):
        first, last_rows = rows.start + cut.start * box.splits, left_over * (joins and cut.stop == depth)
        for group in range(0, box.groups, together):
            yield Step(slice(group, group + together), first, box.splits, cut.stop - cut.start, last_rows)
    if left_over and not joins:
        yield Step(slice(0, 1), rows.stop - left_over, left_over, 1)


def rows_in_a_run(rows: int, columns: int) -> int:
    """How many rows of each group a matmul should take together, since it reads lone elements at half speed."""
    return 2 if columns == 1 and rows >= 10 else 1


def _cuts(count: int, unit: int, fewest: int, most: int, before: int, after: int) -> Iterator[slice]:
    """Runs of things of ``unit`` elements, which double from the start of the job and halve towards its end."""
    first = 0
    while first < count:
        left = count - first
        wanted = min(before + first * unit + fewest, (after + left * unit) // 2)
        size = max(1, min(max(wanted, fewest), most) // unit)
        if 2 * left <= 3 * size:  # leave no short remainder
            size = left if left * unit <= max(most, unit) else (left + 1) // 2
        yield slice(first, first + size)
        first += size


class _Grid(NamedTuple):
    outer_lanes: int
    inner_lanes: int
    columns: int
    splits: int


def _cover(outer: range, rows: int, inner: range, whole_inner: int, job: Job) -> list[Box]:
    """Boxes of one kind over as much as they cover exactly, and then other kinds over what is left."""
    if not outer or not inner:
        return []
    outer_lanes, inner_lanes, columns, splits = _best_grid(len(outer), rows, len(inner), whole_inner, job)
    width, count = inner_lanes * columns, len(outer) // outer_lanes
    covered_outer, covered_inner = count * outer_lanes, len(inner) // width * width
    most = _groups(rows, columns, splits, job)
    boxes = []
    for group in range(0, count, most):
        groups = min(most, count - group)
        mine = outer[group * outer_lanes : (group + groups) * outer_lanes]
        boxes += [Box(mine, inner[at : at + width], groups, columns, splits) for at in range(0, covered_inner, width)]
    boxes += _cover(outer[covered_outer:], rows, inner[:covered_inner], whole_inner, job)
    return boxes + _cover(outer, rows, inner[covered_inner:], whole_inner, job)


def _groups(rows: int, columns: int, splits: int, job: Job) -> int:
    """The most in one box: enough to fill a few steps, and for the results to be stored quickly."""
    if splits > 1:
        return 1
    filling = 2 * job.most_elements // (rows * columns)
    return min(max(filling, math.ceil(_SMALL_STORE / 2 / columns)), _MOST_RESULTS // columns)


@functools.lru_cache(maxsize=1024)
def _best_grid(outer: int, rows: int, inner: int, whole_inner: int, job: Job) -> _Grid:
    grids = []
    for inner_lanes in range(1, min(LANES, inner) + 1):
        runs = inner_lanes * math.ceil(inner / (inner_lanes * BANK))
        columns = inner // runs
        if 0 < inner % runs * job.element_bytes < _SMALL_STORE:  # so narrow a strip would be slow to move
            columns = (inner - _SMALL_STORE // job.element_bytes) // runs
        for outer_lanes in range(1, min(LANES // inner_lanes, outer) + 1 if columns > 0 else 0):
            most = min(rows, LANES // (outer_lanes * inner_lanes))
            even = next(splits for splits in range(most, 0, -1) if rows % splits == 0)
            grids += [_Grid(outer_lanes, inner_lanes, columns, splits) for splits in {1, even, most}]
    return min(grids, key=lambda grid: _estimate(grid, outer, rows, inner, whole_inner, job))


def _estimate(grid: _Grid, outer: int, rows: int, inner: int, whole_inner: int, job: Job) -> float:
    """Rough nanoseconds on Trn2. The weights were fitted to rank grids as the cost model does."""
    outer_lanes, inner_lanes, columns, splits = grid
    strips, narrow = divmod(inner, inner_lanes * columns)
    (count, short), depth = divmod(outer, outer_lanes), rows // splits

    def row_ns(columns: int) -> float:
        """For every lane to load one row, work on it, and perhaps store it."""
        size, step = columns * job.element_bytes, job.step_elements(columns)[1]
        run = size
        if columns == whole_inner:
            run = min(columns * depth * (count if splits == 1 else 1), step) * job.element_bytes
        moving = size / run * max(run / 23 + 6, 12) * 8
        if job.stores_rows:
            moving += size / run * LANES * 20 if run < _SMALL_STORE else moving
        working = columns * (job.element_ns + job.overhead_ns(columns) / 2 / min(step, columns * depth * count))
        return max(moving, working) + min(moving, working) * 2 / 3

    def merging_ns(columns: int) -> float:
        return job.merging_ns * (columns + 60)

    def crossing_ns(columns: int) -> float:
        return 400 + 0.75 * merging_ns(columns)

    box_ns = merging_ns(columns)
    if splits > 1:
        has_extra_step = rows % splits > 0 and not job.takes_left_over(columns)
        box_ns += crossing_ns(columns) + 1.5 * merging_ns(columns) * has_extra_step
    elif columns * count * job.element_bytes < _SMALL_STORE:
        box_ns += outer_lanes * inner_lanes * 15
    boxes = ceil_div(count, _groups(rows, columns, splits, job))
    total = strips * (count * ceil_div(rows, splits) * row_ns(columns) + boxes * box_ns)
    # What the grid leaves over either splits its rows among all the lanes, or leaves some idle.
    for problems, width in ((short * strips * inner_lanes, columns), (outer * (narrow > 0), narrow)):
        if problems:
            one_ns = rows * row_ns(width)
            split_ns = 1.1 * problems / LANES * one_ns + 1.5 * crossing_ns(width)
            total += min(split_ns, ceil_div(problems, LANES) * one_ns + merging_ns(width))
    return total
