"""The routes among which a selection chooses."""

from typing import Any

import nki.isa as nisa

from ..core.dtypes import FLOATS, WORD_INTEGERS
from ..core.prices import is_trn1
from ..core.running import Route
from ..core.types import LANES, QUADRANT
from .choices import Choice
from .eights import EIGHT
from .ranking import BestOfEach, RankFloats
from .ranking_integers import BestWords, RankIntegers
from .search_in_rows import Rows, SearchByVector
from .search_transposed import SearchByTensor, SearchInPsum
from .swap_sort import SwapNeighbours
from .winners import find_winners


def selection_routes(job: Choice, has_flags: bool) -> list[Route]:
    """``has_flags`` says that the mask is a tile. Only k = 1 can have a mask."""
    if job.engine == nisa.engine.tensor and is_trn1():
        # There an infinity is safe on the Tensor Engine only if the Vector Engine splits and joins every float, which
        # takes it about as long as the whole job.
        job = Choice(job.groups, job.k, job.operator, nisa.engine.vector, job.is_sort)
    routes: list[Route] = []
    if not has_flags and not job.groups.is_masked():
        for search in _searches(job):
            if job.engine == nisa.engine.tensor:
                routes.append(SearchInPsum(job, search))
                routes.append(SearchByTensor(Rows(job, search, LANES)))
            else:
                for height in (LANES, 2 * QUADRANT, QUADRANT):
                    routes.append(SearchByVector(Rows(job, search, height)))
    if job.k == 1:
        routes.append(find_winners(job, has_flags))
    return routes


def _searches(job: Choice) -> list[Any]:
    dtype = job.operator.dtype
    if dtype in WORD_INTEGERS:
        return [RankIntegers(job)] if job.is_sort else [BestWords(job)]
    if job.k == 1 and job.groups.width >= EIGHT:
        return [BestOfEach(job)]
    by_eights: Any = RankFloats(job) if dtype in FLOATS else RankIntegers(job)
    return [by_eights, SwapNeighbours(job)] if job.groups.width <= 2 * EIGHT else [by_eights]
