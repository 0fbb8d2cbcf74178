"""Chooses how to find the first k of each row, and falls back if a shortcut fails."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import nki.language as nl

from ...primitives.core.dtypes import WORD_INTEGERS
from ...primitives.core.tiles import ceil_div
from ..checks import FLOATS
from ..cores import core_count, launched_cores, this_core
from ..scratch import Tile
from . import all_pairs, group_maxima, lane_search, shortlist, sorted_rows
from .workspace import Workspace

MAX_K = 2048


class Job(NamedTuple):
    rows: int
    length: int
    k: int
    dtype: str
    descending: bool
    signed: bool  # whether the sign of a zero matters
    may_fail: bool  # whether a route is allowed that may need a second one


class Plan(NamedTuple):
    ns: float
    route: Callable[..., None]
    may_fail: bool = False
    group_size: int = 0


@functools.lru_cache(maxsize=4096)
def plan(job: Job) -> Plan:
    return min(plans(job), key=lambda each: each.ns)


def plans(job: Job) -> Iterator[Plan]:
    rows, length, k, dtype, descending, signed, may_fail = job
    yield Plan(sorted_rows.sorting_ns(rows, length, k, dtype), sorted_rows.sort_rows)
    if length <= all_pairs.LONGEST:
        yield Plan(all_pairs.ranking_ns(rows, length), all_pairs.rank_rows)
    if not descending or k == length:  # a sort is no slower for any data
        return
    if dtype not in WORD_INTEGERS and (may_fail or not signed) and length <= lane_search.LONGEST:
        yield Plan(lane_search.searching_ns(rows, length, k, dtype), lane_search.search_lanes, may_fail=signed)
    if dtype not in WORD_INTEGERS and may_fail and shortlist.can_shortlist(length, k):
        yield Plan(shortlist.shortlisting_ns(rows, length, k), shortlist.shortlist_rows, may_fail=True)
    for size in (size for size in group_maxima.SIZES if 2 * k * size <= length):
        groups = ceil_div(length, size)
        of_maxima = job._replace(length=groups, signed=False)
        in_order = of_maxima._replace(length=k, dtype=group_maxima.index_dtype(groups), descending=False)
        parts = [plan(each) for each in (of_maxima, in_order, job._replace(length=k * size))]
        ns = group_maxima.grouping_ns(rows, length, k, dtype) + sum(part.ns for part in parts)
        yield Plan(ns, group_maxima.search_groups, any(part.may_fail for part in parts), size)


def first_of_rows(
    values: Tile, indices: Tile, src: Tile, descending: bool, shares: list[range], work: Workspace, signed: bool = True
) -> None:
    """The first k of a stable sort of each row, from HBM to HBM. Each core takes its share of the rows.

    Without ``signed``, a zero may come back as the other one. Two cores must both make the call, with shares of the
    same lengths, since they take its branch together.
    """
    # Trn1's cores write the same results, so neither may replace the other's by wrong ones, even for a moment.
    may_fail, own = launched_cores() == core_count(), shares[this_core()]
    signed = signed and src.dtype in FLOATS
    job = Job(0, src.shape[1], values.shape[1], src.dtype, descending, signed, may_fail)
    jobs = [job._replace(rows=len(rows)) for rows in shares if rows]

    def run(failed: Tile | None) -> None:
        if own:
            rows = slice(own.start, own.stop)
            _search(failed, work, values[rows], indices[rows], src[rows], descending, signed)

    with work.scope():
        failed = work.full((1, 1), 0, nl.int32) if any(plan(job).may_fail for job in jobs) else None
        run(failed)
        if failed is not None:
            work.branch(failed, lambda: run(None))


def _search(
    failed: Tile | None, work: Workspace, values: Tile, indices: Tile, src: Tile, descending: bool, signed: bool
) -> None:
    chosen = plan(Job(src.shape[0], src.shape[1], values.shape[1], src.dtype, descending, signed, failed is not None))
    arguments: dict[Callable[..., None], tuple[object, ...]] = {
        sorted_rows.sort_rows: (descending,),
        all_pairs.rank_rows: (descending,),
        lane_search.search_lanes: (failed if signed else None,),
        shortlist.shortlist_rows: (failed, signed),
        group_maxima.search_groups: (chosen.group_size, signed, functools.partial(_search, failed, work)),
    }
    with work.scope():
        chosen.route(values, indices, src, *arguments[chosen.route], work)
