"""The routes among which a selection chooses."""

import nki.isa as nisa
import nki.language as nl

from ...chips import LANES
from ..core.dtypes import WORD_INTEGERS
from ..core.prices import per_chip
from ..core.routes import Route
from ..core.rows import TensorRows, VectorRows
from ..core.vector_transposes import HEIGHTS
from .digits import PackedKeys, TwoHalves
from .eights import EIGHT, ManyRounds, OneRound
from .job import Selection, WithoutNan
from .rows import Search, SearchRows
from .swaps import SwapNeighbours
from .winners import Winners, WinnersInRows

_BATCH_ELEMENTS = 512  # of rows in a lane: enough to hide the waits between a search's instructions


@per_chip
def selection_routes(job: Selection) -> tuple[Route, ...]:
    if job.has_flags or job.groups.left_out:
        return (Winners(job),)
    routes: list[Route] = [Winners(job)] if job.k == 1 else []
    for search in _searches(job):
        routes += _transposing(SearchRows(job, search, has_nan=job.is_float))
        if job.is_float:  # a narrow tile has fewer elements in a lane than its rows have
            for route in _transposing(SearchRows(job, search, has_nan=False)):
                routes.append(WithoutNan(route, job, route.batch * LANES if isinstance(route, TensorRows) else None))
    return tuple(routes)


def _searches(job: Selection) -> list[Search]:
    if job.dtype in WORD_INTEGERS:
        return [TwoHalves(job, by_sorting=False), TwoHalves(job, by_sorting=True)]
    searches: list[Search] = [OneRound(job)] if job.k <= EIGHT else []
    if job.k == 1:
        searches += [WinnersInRows(job)] if job.is_float else []
    elif job.dtype != nl.float32:
        searches += [PackedKeys(job)]
    elif job.k > EIGHT:
        searches += [ManyRounds(job)]
    return searches + ([SwapNeighbours(job)] if job.groups.width <= 2 * EIGHT else [])


def _transposing(work: SearchRows) -> list[Route]:
    job = work.job
    if job.engine != nisa.engine.tensor:
        most = max(1, _BATCH_ELEMENTS // (job.groups.count * work.search.width))
        return [VectorRows(work, job.engine, height, most) for height in HEIGHTS]
    only_reads = not work.has_nan and not isinstance(work.search, SwapNeighbours)
    in_psum = only_reads and (job.groups.count == 1 or job.groups.lanes == LANES)  # there, rows lie 128 apart
    return [TensorRows(work, batch, in_psum) for batch in (1, 2, 4)]
