"""The bodies of run-time loops and branches.

AWS traces a body once, and the device repeats the instructions that it recorded. The simulator calls the body's Python
again for each iteration, so that a debugger sees every one. To give the device's result, it insists that each call
issues what the first one did, and that nothing allocated in a call outlives it.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from .errors import Rule, Site, find_caller, refuse

_CARRY_STATE = "keep what changes in a tile allocated before the loop, or compute it from the loop's scalar"


class Statement(NamedTuple):
    """An instruction with all that it fixes at trace time, or an inner loop or branch with its body."""

    call: Hashable
    site: Site
    inner: "Body | None"


@dataclass(eq=False)
class Body:
    """What the first call of a body issued."""

    site: Site
    statements: list[Statement] = field(default_factory=list)
    is_traced: bool = False
    latest: "Visit | None" = None

    def enter(self, outer: "Visit | None", iteration: int = 0) -> "Visit":
        if self.latest is not None:
            self.latest.has_ended = True
        self.latest = Visit(self, outer, iteration)
        return self.latest


@dataclass(eq=False)
class Visit:
    """One call of a body."""

    body: Body
    outer: "Visit | None"
    iteration: int = 0  # counted only for `while register:`, which has nowhere else to keep it
    issued: int = 0
    allocated: dict[object, int] = field(default_factory=dict)  # numbered, since each call makes its own
    has_ended: bool = False  # what it allocated can no longer be used

    def count(self, allocation: object) -> None:
        self.allocated.setdefault(allocation, len(self.allocated))

    def issue(self, call: Hashable, *, has_body: bool = False) -> Statement:
        statements = self.body.statements
        if not self.body.is_traced:
            site = find_caller().site
            statements.append(Statement(call, site, Body(site) if has_body else None))
        elif self.issued == len(statements):
            self._refuse_change("this call was not made by the first iteration")
        elif statements[self.issued].call != call:
            first = statements[self.issued].site
            same_line = first == find_caller().site
            other = "with other arguments" if same_line else f"the call at {first} instead"
            self._refuse_change(f"the first iteration made {'this call ' * same_line}{other}")
        self.issued += 1
        return statements[self.issued - 1]

    def finish(self) -> None:
        if self.issued < len(self.body.statements):
            self._refuse_change(f"only the first iteration made the call at {self.body.statements[self.issued].site}")
        self.body.is_traced = True

    def _refuse_change(self, change: str) -> NoReturn:
        problem = f"{change}, but the body of the run-time loop or branch at {self.body.site} is traced only once"
        refuse(Rule.TRACED_ONCE, problem, _CARRY_STATE)

    def refuse_late_use(self, role: str, allocated_at: Site) -> NoReturn:
        problem = f"{role}, made at {allocated_at}, does not outlive a call of the run-time body at {self.body.site}"
        refuse(Rule.TRACED_ONCE, problem, "allocate a tile before the loop or branch, and write to it inside")
