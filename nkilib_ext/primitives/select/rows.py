"""Selection along the rows of a transposed tile: work for ``core.rows``, which hands each group to a search.

A *search* takes ``(height, n, width)``: in each lane, n groups side by side, without NaN. It writes the k best values
of each, and returns their *places*, which count from the start of the group. It may overwrite the groups.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.copies import copy, evict, fill, scalar_helps
from ..core.prices import copy_ns, fill_ns, vector_ns, wait_ns
from ..core.routes import Run
from ..core.scratch import Scratch
from ..core.staging import Input, Need, Output, straight
from ..core.tiles import Tile, split
from .job import VECTOR, Selection, replace_nan, replace_nan_ns

Find = Callable[[Tile, Tile], Tile]  # (values, groups) -> places


class Search(Protocol):
    """``count`` is the most groups in a lane."""

    @property
    def width(self) -> int:
        """To which each group is padded, with the worst value. The padding comes last, so it never wins."""

    def cost(self, count: int) -> float: ...

    def prepare(self, count: int, scratch: Scratch) -> Find: ...


def take_groups(count: int, length: int, dtype: str, scratch: Scratch) -> Callable[[Tile], Tile]:
    """Scratch for ``length`` elements a group, as a function that cuts it to the lanes and groups of a tile."""
    room = scratch.take(count * length, dtype)
    return lambda like: split(room[0 : like.shape[0], 0 : like.shape[1] * length], length)


def take_ramp(length: int, step: int, first: int, dtype: str, scratch: Scratch) -> Callable[[Tile], Tile]:
    """Likewise, with ``first + step * place`` in every group."""
    ramp = scratch.constant(_write_ramp, length, dtype, LANES, step, first)
    return lambda like: ramp[0 : like.shape[0]].expand_dim(1).broadcast(1, like.shape[1])


def _write_ramp(ramp: Tile, step: int, first: int) -> None:
    nisa.iota(dst=ramp, pattern=[[step, ramp.shape[1]]], offset=first)


def _as_groups(rows: Tile, length: int) -> Tile:
    return rows if rows.shape[2] == length else split(rows.flatten_dims(1, 2), length)


@dataclass(frozen=True)
class SearchRows:
    job: Selection
    search: Search
    has_nan: bool

    @property
    def is_padded(self) -> bool:
        return self.job.groups.count * self.search.width > self.job.groups.lanes

    def needs(self) -> Sequence[Need]:
        job, results = self.job, straight(self.job.dst_lanes)
        # The Tensor Engine takes one dtype for all, and every float holds the number of a lane.
        lane_dtype = job.dtype if job.engine == nisa.engine.tensor else job.lane_dtype
        src = Input(dtype=job.dtype, lanes=straight(job.groups.lanes))
        return Output(dtype=job.dtype, lanes=results), Output(dtype=lane_dtype, lanes=results), src

    def cost(self, count: int) -> float:
        job, elements = self.job, count * self.job.groups.lanes
        total = self.search.cost(count * job.groups.count)
        total += replace_nan_ns(elements, job.dtype) if self.has_nan else 0
        total += fill_ns(elements) + copy_ns(elements, job.dtype) + wait_ns() if self.is_padded else 0
        is_aside = job.groups.count == 1 and scalar_helps(job.engine)
        return total + (0 if is_aside else vector_ns(count * job.dst_lanes))

    def prepare(self, count: int, scratch: Scratch) -> Run:
        job, width, k = self.job, self.search.width, self.job.k
        groups, worst = job.groups, job.operator.identity
        find = self.search.prepare(count * groups.count, scratch)
        is_nan = take_groups(count, groups.lanes, nl.uint16, scratch) if self.has_nan else None
        padded = take_groups(count, groups.count * width, job.dtype, scratch) if self.is_padded else None
        starts = take_ramp(groups.count, groups.width, 0, nl.float32, scratch) if groups.count > 1 else None
        # A sort of a short last group has results for its padding too.
        dtypes = [need.dtype for need in self.needs()[0:2] if need.dtype and groups.count * k > job.dst_lanes]
        longer = [take_groups(count, groups.count * k, dtype, scratch) for dtype in dtypes]

        def run(dst: Tile, dst_lane: Tile, rows: Tile) -> None:
            if is_nan:
                replace_nan(rows, rows, worst, is_nan(rows))
            if padded:
                rows = _pad(padded(rows), rows, groups.width, width, worst)
            values, lanes = [each(rows) for each in longer] or (dst, dst_lane)
            places = find(_as_groups(values, k), _as_groups(rows, width))
            if starts:
                places = places.reshape_dim(1, (rows.shape[1], groups.count))
                firsts = starts(rows).expand_dim(3).broadcast(3, k)
                nisa.tensor_tensor(dst=split(lanes, k), data1=places, data2=firsts, op=nl.add, engine=VECTOR)
            else:
                evict(lanes, places, job.engine)
            if longer:
                copy(dst, values[:, :, 0 : job.dst_lanes])
                copy(dst_lane, lanes[:, :, 0 : job.dst_lanes])

        return run


def _pad(padded: Tile, rows: Tile, width: int, padded_width: int, worst: float) -> Tile:
    whole, rest = divmod(rows.shape[2], width)
    fill(padded, worst)
    copy(split(padded, padded_width)[:, :, 0:whole, 0:width], split(rows[:, :, 0 : whole * width], width))
    if rest:
        copy(split(padded, padded_width)[:, :, whole, 0:rest], rows[:, :, whole * width :])
    return padded
