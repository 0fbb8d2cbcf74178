"""Where undefined data, or a NaN, entered a computation, so that an error about an output can name the cause."""

from typing import NamedTuple

import numpy as np

from ..dtypes import Array
from ..errors import Rule, Site, find_caller
from ..memory import CLEAN, FIRST_NAN, READ_NAN, UNWRITTEN
from ..regions import Allocation


class Fault(NamedTuple):
    """A kind of data that must not reach an output."""

    name: str
    rule: Rule
    way_out: str


UNINITIALISED = Fault(
    "uninitialised data",
    Rule.UNINITIALISED,
    "write those lanes and columns first (nisa.memset), or leave them out of the call and the store",
)
MADE_NAN = Fault("a NaN", Rule.NAN, "look at that instruction's inputs with print(tile) or nkilib_ext.peek(tile)")


class Origin(NamedTuple):
    event: str  # what happened, worded to follow "It was"
    site: Site
    fault: Fault


class Origins:
    """Gives each origin the mark that its data carries from then on."""

    def __init__(self) -> None:
        self._undefined: dict[Origin, int] = {}
        self._nans: dict[Origin, int] = {}
        self.stores: dict[tuple[Allocation, int], Site] = {}  # where each mark first reached each tensor in HBM

    def mark_for(self, event: str, fault: Fault = UNINITIALISED) -> int:
        """The mark of data that becomes undefined here."""
        return _mark(Origin(event, find_caller().site, fault), self._undefined, range(UNWRITTEN + 1, FIRST_NAN))

    def mark_for_nan(self, place: str) -> int:
        """The mark of a NaN that the current instruction makes."""
        caller = find_caller()
        inside = f" (inside {caller.library_function})" if caller.library_function else ""
        event = f"made by {caller.nki_function}{inside} in {place}, from inputs that had none"
        return _mark(Origin(event, caller.site, MADE_NAN), self._nans, range(FIRST_NAN, READ_NAN))

    def mark_for_read(self, tensor: Allocation, role: str, unwritten_lanes: Array) -> int:
        """The mark of unwritten elements that the current instruction reads."""
        caller = find_caller()
        reader = caller.library_function or f"{caller.nki_function} as {role}"
        part = f"unwritten elements in {_in_words(unwritten_lanes)}" if tensor.on_chip else "unwritten elements"
        return self.mark_for(f"first read by {reader}, from {part} of {tensor}")

    def note_store(self, tensor: Allocation, marks: Array) -> None:
        for mark in np.flatnonzero(np.bincount(marks.ravel())[:CLEAN]):
            self.stores.setdefault((tensor, int(mark)), find_caller().site)

    def of(self, mark: int) -> Origin | None:
        return next((origin for origin, known in (self._undefined | self._nans).items() if known == mark), None)


def _mark(origin: Origin, known: dict[Origin, int], marks: range) -> int:
    """Once the marks run out, all further origins share the last."""
    if origin not in known and len(known) + 1 < len(marks):
        known[origin] = marks[len(known)]
    return known.get(origin, marks[-1])


def _in_words(lanes: Array) -> str:
    """Such as "lane 127" or "lanes 0-3, 64-127"."""
    lanes = np.unique(lanes)
    runs = np.split(lanes, np.flatnonzero(np.diff(lanes) > 1) + 1)
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:4]]
    return f"lane{'s' * (len(lanes) > 1)} {', '.join(ranges)}{' and more' * (len(runs) > 4)}"
