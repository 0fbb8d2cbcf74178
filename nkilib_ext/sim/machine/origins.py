"""Where undefined data entered a computation, so that an error about an output can name the cause."""

from typing import NamedTuple

import numpy as np

from .dtypes import Array
from .errors import Site, find_caller
from .memory import CLEAN
from .regions import Allocation

_LAST_MARK = CLEAN - 1


class Origin(NamedTuple):
    event: str  # what happened, worded to follow "It was"
    site: Site


class Origins:
    """Gives each origin the mark that its data carries from then on."""

    def __init__(self) -> None:
        self._marks: dict[Origin, int] = {}
        self.stores: dict[tuple[Allocation, int], Site] = {}  # where each mark first reached each tensor in HBM

    def mark_for(self, event: str) -> int:
        """The mark of data that becomes undefined here. Past 253 distinct places, they all share the last."""
        origin = Origin(event, find_caller().site)
        if origin not in self._marks and len(self._marks) + 1 == _LAST_MARK:
            return _LAST_MARK
        return self._marks.setdefault(origin, len(self._marks) + 1)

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
        return next((origin for origin, known in self._marks.items() if known == mark), None)


def _in_words(lanes: Array) -> str:
    """Such as "lane 127" or "lanes 0-3, 64-127"."""
    lanes = np.unique(lanes)
    runs = np.split(lanes, np.flatnonzero(np.diff(lanes) > 1) + 1)
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:4]]
    return f"lane{'s' * (len(lanes) > 1)} {', '.join(ranges)}{' and more' * (len(runs) > 4)}"
