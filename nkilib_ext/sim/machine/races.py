"""Finds races between the two cores of a launch, on the tensors in HBM that they share.

The cores run one after the other between barriers, but on a device they run at once. So what one core does to a byte
must not matter to the other until a barrier: it may store what the other stores, or what was there, and nothing else.
"""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .dtypes import UNSIGNED_OF_SIZE, Array
from .errors import Rule, Site, find_caller, refuse, warn
from .memory import Memory
from .regions import Region

# What one core has done to a byte since the last barrier. Core 1's flags lie four bits above core 0's.
_READ, _WROTE, _CHANGED, _CHANGED_ITS_OWN = 1, 2, 4, 8


class View(Protocol):
    """The part of an operand that is needed here."""

    @property
    def memory(self) -> Memory: ...

    @property
    def region(self) -> Region: ...

    def take(self, storage: Array, dtype: np.dtype[Any]) -> Array:
        """Its elements, as (lanes, count), in another array that is laid out like its memory."""

    def put(self, storage: Array, values: Array) -> None:
        """Store (lanes, count) values there."""

    def bits(self) -> Array: ...


class _Access(NamedTuple):
    view: View
    program: int
    writes: bool
    site: Site
    meetings: int  # how often the cores had met before it


class _History:
    """The accesses to one tensor since the last barrier on it."""

    def __init__(self) -> None:
        self.accesses: list[_Access] = []
        self.flags: Array | None = None  # for each byte; a tensor that is only read never needs them


class Races:
    def __init__(self, hostile: bool) -> None:
        self._hostile = hostile
        self._histories: dict[Memory, _History] = {}
        self._meetings = 0
        self._half_passed: set[Hashable] = set()  # meetings that one core has gone on from, and the other not yet

    def read(self, view: View, program: int) -> None:
        history = self._histories.setdefault(view.memory, _History())
        access = _Access(view, program, False, find_caller().site, self._meetings)
        if history.flags is not None:
            flags = _Flags(history.flags, view, program)
            racing = flags.theirs(_CHANGED_ITS_OWN) | (flags.theirs(_CHANGED) & ~flags.mine(_WROTE))
            if racing.any():
                self._report(history, access, racing)
                return
            flags.add(_READ)
        history.accesses.append(access)

    def wrote(self, view: View, program: int, written: Array, changed: Array) -> None:
        """Note a store. For each element, the masks say whether it was stored and whether it is now different."""
        history = self._histories.setdefault(view.memory, _History())
        access = _Access(view, program, True, find_caller().site, self._meetings)
        if history.flags is None:
            history.flags = np.zeros_like(view.memory.data)
            for earlier in history.accesses:
                _Flags(history.flags, earlier.view, earlier.program).add(_READ)
        flags = _Flags(history.flags, view, program)
        racing = (changed & flags.theirs(_READ | _WROTE)) | (written & flags.theirs(_CHANGED_ITS_OWN))
        if racing.any():
            self._report(history, access, racing)
            return
        changed_its_own = changed & flags.mine(_WROTE)
        flags.add(
            written * np.uint8(_WROTE) | changed * np.uint8(_CHANGED) | changed_its_own * np.uint8(_CHANGED_ITS_OWN)
        )
        history.accesses.append(access)

    def pass_meeting(self, meeting: Hashable, ordered: Iterable[Memory]) -> None:
        """Each core calls this as it goes on from a meeting, with the tensors that the meeting is a barrier on."""
        if meeting in self._half_passed:
            self._half_passed.remove(meeting)
            return
        self._half_passed.add(meeting)
        self._meetings += 1
        for memory in ordered:
            self._histories.pop(memory, None)

    def _report(self, history: _History, access: _Access, racing: Array) -> None:
        other = _culprit(history, access, racing)
        tensor = access.view.region.allocation
        verbs = ["writes" if each.writes else "reads" for each in (access, other)]
        clash = "different values to the same bytes of" if access.writes and other.writes else "bytes of"
        problem = f"race: core {access.program} {verbs[0]} {clash} {tensor} that core {other.program} {verbs[1]}"
        problem += f" at {other.site}"
        way_out = "give each core its own part, or call nki.lnc.core_barrier(tensor, (0, 1)) on both cores in between"
        if other.meetings == self._meetings:
            refuse(Rule.RACE, problem, way_out)
        # AWS promises an order only for the tensor that a barrier names.
        problem += "; the cores met between, but not on it"
        if self._hostile:
            refuse(Rule.RACE, problem, way_out)
        warn(Rule.RACE, problem, way_out)
        del self._histories[access.view.memory]


class _Flags:
    """The flags of the elements of one view, as one core sees them."""

    def __init__(self, storage: Array, view: View, program: int) -> None:
        self._storage, self._view = storage, view
        self._word = UNSIGNED_OF_SIZE[view.bits().itemsize]
        self._every_byte = int.from_bytes(b"\1" * self._word.itemsize)
        self._words = view.take(storage, self._word)
        self._my_shift, self._their_shift = 4 * program, 4 * (1 - program)

    def _any(self, flags: int) -> Array:
        return np.asarray(self._words & self._word.type(flags * self._every_byte) != 0)

    def mine(self, flags: int) -> Array:
        return self._any(flags << self._my_shift)

    def theirs(self, flags: int) -> Array:
        return self._any(flags << self._their_shift)

    def add(self, flags: Array | int) -> None:
        spread = np.asarray(flags, self._word) * self._word.type(self._every_byte << self._my_shift)
        self._view.put(self._storage, self._words | spread)


def _culprit(history: _History, access: _Access, racing: Array) -> _Access:
    """The other core's last write to the bytes in question, or failing that its last read of them."""
    suspect = np.zeros_like(access.view.memory.data)
    word = UNSIGNED_OF_SIZE[access.view.bits().itemsize]
    access.view.put(suspect, racing * word.type(np.iinfo(word).max))
    theirs = [each for each in reversed(history.accesses) if each.program != access.program]
    theirs.sort(key=lambda each: not each.writes)
    return next(each for each in theirs if each.view.take(suspect, each.view.bits().dtype).any())
