"""Finds races between the two cores of a launch, on the tensors in HBM that they share.

The simulated cores take turns, but on a device they run at once. So between two barriers, the order of the cores must
not matter: neither may read a byte that the other changes, and a byte that both write must end up the same.
Where that fails, the race is noted here, and ``replays.py`` finds out whether its data reaches an output.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..dtypes import SIZE, UNSIGNED_OF_SIZE, Array
from ..errors import Rule, SimulationError, Site, describe, find_caller, warn
from ..memory import Memory
from ..regions import Allocation, Region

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

    def footprint(self) -> "View":
        """The same elements, without any copy of their values."""

    def read_from(self, memory: Memory) -> None:
        """Show the same elements of another memory."""


class Access(NamedTuple):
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

    def add(self, storage: Array, flags: Array | np.uint8) -> None:
        self.put(storage, self.take(storage) | flags)

    def clear(self, storage: Array) -> None:
        self.put(storage, np.zeros_like(self.take(storage)))

    def mine(self, flags: int) -> np.uint8:
        return np.uint8(flags << 4 * self.program)

    def theirs(self, flags: int) -> np.uint8:
        return np.uint8(flags << 4 * (1 - self.program))


def blank(memory: Memory) -> Array:
    """A zero for each byte. The system provides the pages only when they are used."""
    return np.zeros(memory.data.size, np.uint8)


@dataclass(eq=False)
class Race:
    """The bytes of an access whose values depend on the order of the cores."""

    period: tuple[int, int]  # the tensor's number, and how many barriers on it came before
    access: Access
    racing: Array  # a mask over its bytes
    reader: int | None  # the core that reads them, or None if the two cores leave different values there
    candidates: list[Access]  # the other core's access is the last that fits among the first ``count`` of these
    count: int
    # For each byte that can have just two values, their exclusive or. 0 for the rest, and None if there is no reader.
    difference: Array | None = None

    def error(self) -> SimulationError:
        return SimulationError(describe(Rule.RACE, self.problem(), _WAY_OUT, self.access.site))

    def problem(self) -> str:
        access, suspect = self.access, blank(self.access.view.memory)
        access.put(suspect, self.racing)
        wanted = (1 - access.program, self.reader in (None, access.program))
        earlier = reversed(self.candidates[: self.count])
        other = next(each for each in earlier if (each.program, each.writes) == wanted and each.take(suspect).any())
        verbs = ["writes" if each.writes else "reads" for each in (access, other)]
        what = "different values to the same bytes" if self.reader is None else "bytes"
        return (
            f"race: core {access.program} {verbs[0]} {what} of {access.view.region.allocation} "
            f"that core {other.program} {verbs[1]} at {other.site}"
        ) + "; the cores met between, but not on it" * (access.meetings != other.meetings)


class _Disputes(NamedTuple):
    """The bytes whose last values from the two cores differ. A later store may still bring them to agree."""

    latest_writer: Array  # for each byte, 0 if it is not in dispute, or else 1 + the core whose value it holds
    overwritten: Array  # the other core's value
    was_defined: Array  # whether that was defined


class History:
    """The accesses to one tensor since the last barrier on it. A barrier costs as much as they did, and no more."""

    def __init__(self, memory: Memory, number: int) -> None:
        self.memory, self.period = memory, (number, 0)
        self.allocation: Allocation | None = None  # known once it is written
        self.accesses: list[Access] = []
        self.races: list[Race] = []
        self.flags: Array | None = None  # for each byte; a tensor that is only read never needs them
        self.difference = blank(memory)  # what the last change did to a byte, if that was and stayed defined
        self.disputes: _Disputes | None = None
        self.noted: Array | None = None  # for each byte, a bit for each core whose reading is already in ``races``
        self._recent: Array | None = None  # the flags of accesses[_first_recent:_seen]
        self._first_recent = self._seen = 0

    def flags_since_meeting(self) -> Array:
        """Who has read and written each byte since the cores last met, on whatever tensor."""
        if self._recent is None:
            self._recent = blank(self.memory)
        for place in range(self._seen, len(self.accesses)):
            access = self.accesses[place]
            if access.meetings != self.accesses[self._first_recent].meetings:
                for old in self.accesses[self._first_recent : place]:
                    old.clear(self._recent)
                self._first_recent = place
            access.add(self._recent, access.mine(_WROTE if access.writes else _READ))
        self._seen = len(self.accesses)
        return self._recent

    def last_written_at_once(self) -> Array:
        """For each byte, whether the two cores' last writes to it have no meeting between them."""
        writers = blank(self.memory)
        for _, group in groupby((each for each in self.accesses if each.writes), key=lambda each: each.meetings):
            accesses = list(group)
            for access in accesses:
                access.clear(writers)
            for access in accesses:
                access.add(writers, np.uint8(1 << access.program))
        return np.asarray(writers == 0b11)

    def note_disputes(self, access: Access, by_both: Array, old: tuple[Array, Array], new: tuple[Array, Array]) -> None:
        """``old`` and ``new`` hold the bytes, and whether each is defined."""
        if self.disputes is None:
            self.disputes = _Disputes(*(blank(self.memory) for _ in range(3)))
        latest_writer, *kept = before = [access.take(each) for each in self.disputes]
        me = 1 + access.program
        theirs = [np.where(latest_writer == me, *choices) for choices in zip(kept, old, strict=True)]
        differs = (new[0] != theirs[0]) | (new[1] != theirs[1])
        for storage, after, unchanged in zip(self.disputes, (me * differs, *theirs), before, strict=True):
            access.put(storage, np.where(by_both, after, unchanged))

    def adds(self, race: Race, reader: int) -> bool:
        """Keep a race if it has new bytes, so that a loop over the same ones takes no more memory."""
        if self.noted is None:
            self.noted = blank(self.memory)
        bit = np.uint8(1 << reader)
        if (race.access.take(self.noted)[race.racing] & bit).all():
            return False
        race.access.add(self.noted, race.racing * bit)
        self.races.append(race)
        return True

    def pass_barrier(self) -> None:
        if self.flags is not None:
            for race in self.races:
                flags = race.access.take(self.flags)
                writers = flags & (_WROTE | _WROTE << 4)
                once = (writers != _WROTE | _WROTE << 4) & (flags & (_CHANGED_ITS_OWN | _CHANGED_ITS_OWN << 4) == 0)
                race.difference = race.access.take(self.difference) * once
            for access in self.accesses:
                access.clear(self.flags)
        self.period = (self.period[0], self.period[1] + 1)
        self.accesses, self.races = [], []
        self.noted = self.disputes = self._recent = None
        self._first_recent = self._seen = 0


class Races:
    def __init__(self, hostile: bool) -> None:
        self.found: list[Race] = []  # each is an error if its data reaches an output
        self._hostile = hostile
        self._histories: dict[Memory, History] = {}
        self._meetings = 0
        self._half_passed: set[Hashable] = set()  # meetings that one core has gone on from, and the other not yet
        self._ordered: dict[Site, Race] = {}  # the first of each line, among those with a meeting between the accesses

    def _history(self, memory: Memory) -> History:
        if memory not in self._histories:
            self._histories[memory] = History(memory, len(self._histories))
        return self._histories[memory]

    def read(self, view: View, program: int) -> None:
        """Note a read that is about to be made."""
        history = self._history(view.memory)
        access = Access(view.footprint(), program, False, find_caller().site, self._meetings)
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
            self._note_reading(history, access, racing)

    def wrote(self, view: View, program: int, old_bits: Array, written: Array, defined: tuple[Array, Array]) -> None:
        """Note a store that has been made. The masks say which elements it stored, and which were and are defined."""
        history = self._history(view.memory)
        if history.flags is None:
            history.allocation, history.flags = view.region.allocation, blank(view.memory)
            for earlier in history.accesses:
                earlier.add(history.flags, earlier.mine(_READ))
        access = Access(view.footprint(), program, True, find_caller().site, self._meetings)
        history.accesses.append(access)
        old, new, flags = old_bits.view(np.uint8), access.take(view.memory.data), access.take(history.flags)
        stored, was, now = (_for_each_byte(mask, old_bits.dtype) for mask in (written, *defined))
        changed = (old != new) | (was != now)
        again = flags & access.mine(_WROTE) != 0
        added = stored * access.mine(_WROTE) | changed * access.mine(_CHANGED)
        access.put(history.flags, flags | added | (changed & again) * access.mine(_CHANGED_ITS_OWN))
        difference = access.take(history.difference)
        if was.any() or difference.any():
            access.put(history.difference, difference * ~changed | (old ^ new) * (was & now))
        by_both = stored & (flags & access.theirs(_WROTE) != 0)
        if by_both.any() and (history.disputes is not None or changed.any()):
            history.note_disputes(access, by_both, (old, was), (new, now))
        self._note_reading(history, access, changed & (flags & access.theirs(_READ) != 0))

    def pass_meeting(self, meeting: Hashable, ordered: Iterable[Memory]) -> None:
        """Each core calls this as it goes on from a meeting, with the tensors that the meeting is a barrier on."""
        if meeting in self._half_passed:
            self._half_passed.remove(meeting)
            return
        self._half_passed.add(meeting)
        self._meetings += 1
        for memory in ordered:
            self._settle(self._history(memory))

    def finish(self) -> None:
        """The end of the kernel is a barrier on every tensor."""
        for history in self._histories.values():
            self._settle(history)

    def abandon(self) -> None:
        """The run has failed, so no dispute is final. But what it has read may be the cause."""
        for history in self._histories.values():
            history.pass_barrier()

    def contents(self, outputs: Iterable[Region]) -> list[bytes]:
        """What these parts of shared tensors hold, if the kernel wrote to them."""
        written = {each.allocation: each.memory.data for each in self._histories.values()}
        return [
            np.ndarray(
                part.shape, f"u{SIZE[part.dtype]}", written[part.allocation], part.start_byte, part.strides
            ).tobytes()
            for part in outputs
            if part.allocation in written
        ]

    def _settle(self, history: History) -> None:
        if history.disputes is not None:
            disputed, at_once = history.disputes.latest_writer, history.last_written_at_once().view(np.uint8)
            for access in reversed(history.accesses):
                if access.writes and access.program == 1 and (racing := access.take(disputed) != 0).any():
                    access.clear(disputed)
                    self._note(history, access, None, racing, access.take(at_once) != 0)
        history.pass_barrier()

    def _note_reading(self, history: History, access: Access, racing: Array) -> None:
        """Note the race of a read with an earlier write, or of a write with an earlier read, if any bytes have one."""
        if racing.any():
            reader, theirs = (1 - access.program, _READ) if access.writes else (access.program, _WROTE)
            at_once = access.take(history.flags_since_meeting()) & access.theirs(theirs) != 0
            self._note(history, access, reader, racing, at_once)

    def _note(self, history: History, access: Access, reader: int | None, racing: Array, at_once: Array) -> None:
        """AWS promises an order only for the tensor that a barrier names, but its kernels rely on any meeting."""
        concurrent = racing if self._hostile else racing & at_once
        race = Race(history.period, access, concurrent, reader, history.accesses, len(history.accesses))
        if concurrent.any() and (reader is None or history.adds(race, reader)):
            self.found.append(race)
        if (ordered := racing & ~concurrent).any():
            self._ordered.setdefault(access.site, replace(race, racing=ordered))

    def warn(self) -> None:
        """This comes after the errors, which it would hide where warnings are raised."""
        for site, race in self._ordered.items():
            warn(Rule.RACE, race.problem(), _WAY_OUT, site)


def _for_each_byte(mask: Array, word: np.dtype[Any]) -> Array:
    """Much faster than ``np.repeat``."""
    ones: Array = np.multiply(mask, word.type(np.iinfo(word).max // 0xFF), order="C")
    return ones.view(np.bool_)
