"""Runs a reduction along the middle axis of a tensor.

Each step of rows gives a *partial* result. Partial results are merged within each lane, then across the lanes that
split the rows, and then across the cores.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from ..block.checks import FLOATS
from ..block.scratch import Tile
from ..block.transfers import dma
from ..primitives.core.copies import fill
from .crossing import back_to_lanes, cores_as_rows, splits_as_rows
from .layout import Box, Job, Part, Step, cover, own_part, steps
from .passes import Watch, loads, only_if, tile
from .sums import Matrices

_MOST_WAITING = 1024  # elements a lane, of partial results that are not yet merged

Rest = Callable[[], None]


class Field(NamedTuple):
    """One of the numbers in a partial result."""

    dtype: str
    of_no_rows: float


class Reduction(ABC):
    """A partial result is a ``(lanes, groups, columns)`` tile for each field.

    With a ``watch`` the pass is a quick one, and tells it of any value that may make a result wrong.
    """

    fields: tuple[Field, ...]
    job: Job
    watches_results = False  # rather than the terms

    def __init__(self, x: Tile, watch: Watch | None) -> None:
        self.dtype, self.rows, self.watch = x.dtype, x.shape[1], watch
        self.matrices = Matrices()

    @abstractmethod
    def start(self, partial: list[Tile], chunks: list[Tile], step: Step) -> Rest | None:
        """From a step's ``(lanes, groups, rows, columns)`` tiles, with at most 512 groups and columns.

        Work that would have to wait for another engine is returned, and done after the next step has started.
        """

    @abstractmethod
    def merge(self, partial: list[Tile], parts: list[Tile]) -> None:
        """From partial results that lie in rows. The first row stands for at least one of the tensor's."""

    @abstractmethod
    def finish(self, results: list[Tile], partial: list[Tile]) -> None: ...

    def room(self, shape: tuple[int, ...]) -> list[Tile]:
        return [tile(shape, field.dtype) for field in self.fields]

    def merged(self, parts: list[Tile]) -> list[Tile]:
        lanes, groups, rows, columns = parts[0].shape
        if rows == 1:
            return [part[:, :, 0] for part in parts]
        partial = self.room((lanes, groups, columns))
        self.merge(partial, parts)
        return partial


def reduce_rows(outputs: list[Tile], x: Tile, reduction: Callable[[Watch | None], Reduction], infinities: bool) -> None:
    """From ``(outer, rows, inner)`` to outputs of ``(outer, 1, inner)``, all in HBM."""
    watch = Watch(infinities) if x.dtype in FLOATS else None
    first = reduction(watch)
    part = own_part(x.shape, first.job)  # for both passes, so that neither core overwrites the other's results
    one_pass(outputs, x, first, part)
    if watch:
        flag = watch.flag(is_common=part.is_all or (part.shares_rows and first.watches_results))
        only_if(flag, lambda: one_pass(outputs, x, reduction(None), part))


def one_pass(outputs: list[Tile], x: Tile, reduction: Reduction, part: Part) -> None:
    boxes = cover(x.shape, part, reduction.job)
    all_steps = steps(boxes, part.rows, reduction.job)
    tiles = loads(x, boxes, all_steps, reduction.job)
    later: list[Rest | None] = []
    for box, its_steps in zip(boxes, all_steps, strict=True):
        rounds = [list(same_rows) for _, same_rows in itertools.groupby(its_steps, key=lambda step: step.first_row)]
        places = min(len(rounds), max(3, _MOST_WAITING // (box.groups * box.columns)))
        shape = (box.lanes, box.groups, places, box.columns)
        waiting, used = reduction.room(shape), 0
        for same_rows in rounds:
            if used == places:
                full, waiting, used = waiting, reduction.room(shape), 1
                later.append(functools.partial(reduction.merge, [field[:, :, 0] for field in waiting], full))
            lanes = same_rows[0].splits * box.problems
            if lanes < box.lanes:
                for field, room in zip(reduction.fields, waiting, strict=True):
                    fill(room[:, :, used], field.of_no_rows)
            for step in same_rows:
                rest = reduction.start([field[0:lanes, step.groups, used] for field in waiting], next(tiles), step)
                _do(later)
                later = [rest]
            used += 1
        parts = [field[:, :, 0:used] for field in waiting]
        later.append(functools.partial(_finish_box, outputs, box, parts, reduction, part))
    _do(later)


def _do(work: list[Rest | None]) -> None:
    for rest in filter(None, work):
        rest()


def _finish_box(outputs: list[Tile], box: Box, parts: list[Tile], reduction: Reduction, part: Part) -> None:
    partial = reduction.merged(parts)
    if box.splits > 1:
        partial = reduction.merged([splits_as_rows(field, box.problems) for field in partial])
    if part.shares_rows:
        partial = reduction.merged([cores_as_rows(field.expand_dim(2)) for field in partial])
    results = [tile(partial[0].shape, output.dtype) for output in outputs]
    reduction.finish(results, partial)
    if not part.is_spare:
        is_in_order = box.splits == 1 or box.columns == 1
        for output, result in zip(outputs, results, strict=True):
            dma(box.view(output), result if is_in_order else back_to_lanes(result, box.columns))
