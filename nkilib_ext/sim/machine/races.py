"""Finds races between the two cores of a launch, on the tensors in HBM that they share.

The simulated cores take turns, but on a device they run at once. So between two barriers, the order of the cores must
not matter: neither may read a byte that the other changes, and a byte that both write must end up the same.
"""

from collections.abc import Hashable, Iterable
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np

from .dtypes import SIZE, UNSIGNED_OF_SIZE, Array
from .errors import Rule, SimulationError, Site, describe, find_caller, warn
from .memory import Memory
from .regions import Region

# What one core has done to a byte since the last barrier. Core 1's flags lie four bits above core 0's.
_READ, _WROTE, _CHANGED, _CHANGED_ITS_OWN = 1, 2, 4, 8
_WAY_OUT = "give each core its own part, or call nki.lnc.core_barrier(tensor, (0, 1)) on both cores in between"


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


class _Access(NamedTuple):
    view: View
    program: int
    writes: bool
    site: Site
    meetings: int  # how often the cores had met before it

    def take(self, storage: Array) -> Array:
        """A copy of its bytes in an array that is laid out like the tensor, as (lanes, bytes)."""
        return self.view.take(storage, UNSIGNED_OF_SIZE[SIZE[self.view.region.dtype]]).copy().view(np.uint8)

    def put(self, storage: Array, values: Array) -> None:
        self.view.put(storage, values.astype(np.uint8, copy=False).view(UNSIGNED_OF_SIZE[SIZE[self.view.region.dtype]]))

    def mine(self, flags: int) -> np.uint8:
        return np.uint8(flags << 4 * self.program)

    def theirs(self, flags: int) -> np.uint8:
        return np.uint8(flags << 4 * (1 - self.program))


class _Disputes(NamedTuple):
    """The bytes whose last values from the two cores differ. A later store may still bring them to agree."""

    latest_writer: Array  # for each byte, 0 if it is not in dispute, or else 1 + the core whose value it holds
    overwritten: Array  # the other core's value


class _History:
    """The accesses to one tensor since the last barrier on it."""

    def __init__(self) -> None:
        self.accesses: list[_Access] = []
        self.flags: Array | None = None  # for each byte; a tensor that is only read never needs them
        self.disputes: _Disputes | None = None

    def latest(self, program: int, suspect: Array) -> _Access:
        """That core's last write to any of the suspect bytes of the tensor, or failing that its last read of one."""
        accesses = [each for each in reversed(self.accesses) if each.program == program]
        return next(each for each in sorted(accesses, key=lambda each: not each.writes) if each.take(suspect).any())

    def last_written_at_once(self, memory: Memory) -> Array:
        """For each byte, whether the two cores' last writes to it have no meeting between them."""
        at_once = np.zeros(memory.data.shape, np.bool_)
        for _, accesses in groupby((each for each in self.accesses if each.writes), key=lambda each: each.meetings):
            writers = np.zeros_like(memory.data)
            for access in accesses:
                access.put(writers, access.take(writers) | np.uint8(1 << access.program))
            at_once = np.where(writers == 0, at_once, writers == 0b11)
        return at_once


class Races:
    def __init__(self, hostile: bool) -> None:
        self._hostile = hostile
        self._histories: dict[Memory, _History] = {}
        self._meetings = 0
        self._half_passed: set[Hashable] = set()  # meetings that one core has gone on from, and the other not yet

    def read(self, view: View, program: int) -> None:
        history = self._histories.setdefault(view.memory, _History())
        access = _Access(view, program, False, find_caller().site, self._meetings)
        history.accesses.append(access)
        if history.flags is None:
            return
        flags = access.take(history.flags)
        access.put(history.flags, flags | access.mine(_READ))
        if (flags & access.theirs(_WROTE)).any():
            # What the other core stored is safe to read only if this core stored the same, and neither stored more.
            stored_too = flags & access.mine(_WROTE) != 0
            racing = flags & np.where(stored_too, access.theirs(_CHANGED_ITS_OWN), access.theirs(_CHANGED)) != 0
            if history.disputes is not None:
                racing |= access.take(history.disputes.latest_writer) != 0
            self._report_any(history, access, racing)

    def wrote(self, view: View, program: int, old_bits: Array, written: Array, newly_defined: Array) -> None:
        """Note a store that has been made. The masks say which elements it stored, and which were undefined before."""
        history = self._histories.setdefault(view.memory, _History())
        if history.flags is None:
            history.flags = np.zeros_like(view.memory.data)
            for earlier in history.accesses:
                earlier.put(history.flags, earlier.take(history.flags) | earlier.mine(_READ))
        access = _Access(view, program, True, find_caller().site, self._meetings)
        history.accesses.append(access)
        old, new, flags = old_bits.view(np.uint8), access.take(view.memory.data), access.take(history.flags)
        stored, defined = (np.repeat(mask, old_bits.itemsize, axis=1) for mask in (written, newly_defined))
        changed = (old != new) | defined
        again = flags & access.mine(_WROTE) != 0
        added = stored * access.mine(_WROTE) | changed * access.mine(_CHANGED)
        access.put(history.flags, flags | added | (changed & again) * access.mine(_CHANGED_ITS_OWN))
        by_both = stored & (flags & access.theirs(_WROTE) != 0)
        if by_both.any() and (history.disputes is not None or (old != new).any()):
            _note_disputes(history, access, by_both, old, new)
        self._report_any(history, access, changed & (flags & access.theirs(_READ) != 0))

    def pass_meeting(self, meeting: Hashable, ordered: Iterable[Memory]) -> None:
        """Each core calls this as it goes on from a meeting, with the tensors that the meeting is a barrier on."""
        if meeting in self._half_passed:
            self._half_passed.remove(meeting)
            return
        self._half_passed.add(meeting)
        self._meetings += 1
        self._settle(ordered)

    def finish(self) -> None:
        """The end of the kernel is a barrier on every tensor."""
        self._settle(list(self._histories))

    def _settle(self, memories: Iterable[Memory]) -> None:
        for memory in memories:
            history = self._histories.pop(memory, None)
            if history is not None and history.disputes is not None and history.disputes.latest_writer.any():
                # A race with no meeting at all between its writes is an error, so a milder one must not hide it.
                disputed = history.disputes.latest_writer != 0
                worst = disputed & history.last_written_at_once(memory)
                first = np.zeros_like(memory.data)
                first[(worst if worst.any() else disputed).argmax()] = 1
                self._report(history.latest(1, first), history.latest(0, first))

    def _report_any(self, history: _History, access: _Access, racing: Array) -> None:
        if racing.any():
            suspect = np.zeros_like(access.view.memory.data)
            access.put(suspect, racing)
            self._report(access, history.latest(1 - access.program, suspect))
            del self._histories[access.view.memory]  # it was only a warning, and one is enough

    def _report(self, access: _Access, other: _Access) -> None:
        verbs = ["writes" if each.writes else "reads" for each in (access, other)]
        what = "different values to the same bytes" if access.writes and other.writes else "bytes"
        problem = (
            f"race: core {access.program} {verbs[0]} {what} of {access.view.region.allocation} "
            f"that core {other.program} {verbs[1]} at {other.site}"
        )
        # AWS promises an order only for the tensor that a barrier names.
        met_between = access.meetings != other.meetings
        problem += "; the cores met between, but not on it" * met_between
        if self._hostile or not met_between:
            raise SimulationError(describe(Rule.RACE, problem, _WAY_OUT, access.site))
        warn(Rule.RACE, problem, _WAY_OUT, access.site)


def _note_disputes(history: _History, access: _Access, by_both: Array, old: Array, new: Array) -> None:
    if history.disputes is None:
        history.disputes = _Disputes(*(np.zeros_like(access.view.memory.data) for _ in range(2)))
    latest_writer, overwritten = map(access.take, history.disputes)
    me = 1 + access.program
    theirs = np.where(latest_writer == me, overwritten, old)
    access.put(history.disputes.latest_writer, np.where(by_both, me * (new != theirs), latest_writer))
    access.put(history.disputes.overwritten, np.where(by_both, theirs, overwritten))
