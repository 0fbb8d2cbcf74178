"""Finds out whether the data of a race reaches an output, by running the kernel again with the race's other outcome.

AWS's kernels read rows of a cache that the other core is writing, and give them the weight 0. The marks of undefined
data cannot show that this is harmless, since 0 times an undefined value may be NaN. But a byte that changes once has
only two values, so a replay reads the one that the first run did not. Any other byte of a race becomes undefined.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ..dtypes import SIZE, Array
from ..memory import CLEAN, Memory
from .origins import Origins
from .races import History, Race, Races, View, blank

__tracebackhide__ = True  # pytest shows the user's frames, not these
RacesByRank = dict[int, list[Race]]


class Replay(Races):
    """Stands in for ``Races`` in a second run. If it ``alternates``, only every other element has its other value."""

    def __init__(self, races: Sequence[Race], origins: Origins, alternates: bool) -> None:
        super().__init__(hostile=False)
        self._origins, self._alternates, self._reads = origins, alternates, 0
        self._races: dict[tuple[tuple[int, int], int | None], list[Race]] = defaultdict(list)
        for race in races:
            self._races[race.period, race.reader].append(race)
        # For a tensor and its reader, until the next barrier: which bytes race, and how their two values differ.
        self._racing: dict[tuple[Memory, int], tuple[Array, Array]] = {}
        self._seen: dict[Memory, Memory] = {}  # a tensor as the latest instructions that read it saw it

    def read(self, view: View, program: int) -> None:
        memory = view.memory
        races = self._races.get((self._history(memory).period, program))
        if races is None:
            return
        if (memory, program) not in self._racing:
            self._racing[memory, program] = _combined(races, memory)
        access = races[0].access._replace(view=view)
        racing, difference = map(access.take, self._racing[memory, program])
        if not racing.any():
            return
        marks = np.full_like(racing, CLEAN) if memory.clean else access.take(memory.all_marks())
        marks[(racing != 0) & (difference == 0)] = self._mark()
        if self._alternates:
            self._reads += 1
            lanes, places = np.ogrid[: racing.shape[0], : racing.shape[1]]
            difference[(self._reads + lanes + places // SIZE[view.region.dtype]) % 2 == 0] = 0
        if memory not in self._seen:
            self._seen[memory] = Memory(1, memory.data.size)
        seen = self._seen[memory]
        access.put(seen.data, access.take(memory.data) ^ difference)
        access.put(seen.all_marks(), marks)
        view.read_from(seen)

    def wrote(self, view: View, program: int, old_bits: Array, written: Array, defined: tuple[Array, Array]) -> None:
        self._history(view.memory).allocation = view.region.allocation

    def _settle(self, history: History) -> None:
        for race in self._races.get((history.period, None), ()):
            marks = history.memory.all_marks()
            race.access.put(marks, np.where(race.racing, self._mark(), race.access.take(marks)))
        for program in (0, 1):
            self._racing.pop((history.memory, program), None)
        history.pass_barrier()

    def _mark(self) -> int:
        return self._origins.mark_for("left undefined by a race")


def _combined(races: list[Race], memory: Memory) -> tuple[Array, Array]:
    racing, difference = blank(memory), blank(memory)
    for race in races:
        assert race.difference is not None
        race.access.add(racing, race.racing)
        race.access.add(difference, race.difference * race.racing)
    return racing, difference


def refuse_harmful(by_rank: list[Races], outcome: object, replay: Callable[[RacesByRank, bool], object]) -> None:
    """Raise the error of the first race that changes the run's outcome, if one does."""
    found = [(rank, race) for rank, each in enumerate(by_rank) for race in each.found]

    def first_change_it(count: int) -> bool:
        races: RacesByRank = defaultdict(list)
        for rank, race in found[:count]:
            races[rank].append(race)
        try:
            # Alternating finds a kernel that is right with all old or all new values, but not with some of each.
            return any(replay(races, alternates) != outcome for alternates in (False, True))
        except Exception:
            return True  # the first run did not fail so

    if first_change_it(len(found)):
        culprit = bisect_left(range(1, len(found)), True, key=first_change_it)
        raise found[culprit][1].error() from None
