"""Checks that the two cores of a launch take the same run-time loops and branches.

AWS leaves anything else undefined. Its compiler refuses cores with different loops and branches (NCC_IXGM002), and
different trip counts are reported to hang a device.
"""

from collections import deque
from typing import NamedTuple, NoReturn

from ..errors import Rule, SimulationError, Site, describe, find_caller

_WAY_OUT = "make the same calls on both cores, with one condition or count; nki.lnc.sendrecv_compute can combine theirs"


class _Decision(NamedTuple):
    program: int
    what: str  # worded to follow "core 0"
    site: Site


class Branches:
    def __init__(self) -> None:
        self._unmatched: deque[_Decision] = deque()  # those of the core that is ahead

    def decide(self, program: int, what: str) -> None:
        """The n-th decision of one core must be the n-th of the other."""
        mine = _Decision(program, what, find_caller().site)
        if not self._unmatched or self._unmatched[0].program == program:
            self._unmatched.append(mine)
        elif (theirs := self._unmatched.popleft()).what != what:
            _refuse(mine, f"{theirs.what} at {theirs.site}")

    def finish(self) -> None:
        if self._unmatched:
            _refuse(self._unmatched[0], "has no such loop or branch")


def _refuse(decision: _Decision, others: str) -> NoReturn:
    problem = f"core {decision.program} {decision.what}, but core {1 - decision.program} {others}"
    raise SimulationError(describe(Rule.SAME_BRANCHES, problem, _WAY_OUT, decision.site))
