"""Runs a reduction along the middle axis of a tensor.

Each step of rows gives a *partial* result. Partial results are merged within each lane, then across the lanes that
split the rows, and then across the cores.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from ..block.scratch import Tile
from ..block.transfers import dma
from ..primitives.core.copies import fill
from .cores import this_core
from .crossing import back_to_lanes, cores_as_rows, splits_as_rows
from .layout import Box, Job, Step, plan, steps
from .passes import Watch, loads, tile
from .sums import Matrices

_MOST_WAITING = 1024  # elements a lane, of partial results that are not yet merged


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

    def __init__(self, x: Tile, watch: Watch | None) -> None:
        self.dtype, self.rows, self.watch = x.dtype, x.shape[1], watch
        self.matrices = Matrices()

    @abstractmethod
    def start(self, partial: list[Tile], terms: Tile, step: Step) -> None:
        """From a ``(lanes, groups, rows, columns)`` tile of the tensor, with at most 512 groups and columns."""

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


def reduce_rows(outputs: list[Tile], x: Tile, reduction: Reduction) -> None:
    """From ``(outer, rows, inner)`` to outputs of ``(outer, 1, inner)``, all in HBM."""
    boxes, rows, shares_rows = plan(x.shape, reduction.job)
    all_steps = steps(boxes, rows, reduction.job)
    tiles = loads(x, boxes, all_steps)
    for box, its_steps in zip(boxes, all_steps, strict=True):
        partial = _within_lanes(box, its_steps, tiles, reduction)
        if box.splits > 1:
            partial = reduction.merged([splits_as_rows(field, box.problems) for field in partial])
        if shares_rows:
            partial = reduction.merged([cores_as_rows(field.expand_dim(2)) for field in partial])
        results = [tile(partial[0].shape, output.dtype) for output in outputs]
        reduction.finish(results, partial)
        if shares_rows and this_core() == 1:
            continue
        for output, result in zip(outputs, results, strict=True):
            is_in_order = box.splits == 1 or box.columns == 1
            dma(box.view(output), result if is_in_order else back_to_lanes(result, box.columns))


def _within_lanes(box: Box, its_steps: list[Step], tiles: Iterator[Tile], reduction: Reduction) -> list[Tile]:
    rounds = [list(same_rows) for _, same_rows in itertools.groupby(its_steps, key=lambda step: step.first_row)]
    places = min(len(rounds), max(3, _MOST_WAITING // (box.groups * box.columns)))
    shape = (box.lanes, box.groups, places, box.columns)
    waiting, used = reduction.room(shape), 0
    for same_rows in rounds:
        if used == places:
            full, waiting, used = waiting, reduction.room(shape), 1
            reduction.merge([field[:, :, 0] for field in waiting], full)
        lanes = same_rows[0].splits * box.problems
        if lanes < box.lanes:
            for field, room in zip(reduction.fields, waiting, strict=True):
                fill(room[:, :, used], field.of_no_rows)
        for step in same_rows:
            reduction.start([field[0:lanes, step.groups, used] for field in waiting], next(tiles), step)
        used += 1
    return reduction.merged([field[:, :, 0:used] for field in waiting])
