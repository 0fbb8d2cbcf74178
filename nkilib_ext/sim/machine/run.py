"""The state of one simulation. It lives in a context variable, so threads and failed runs share nothing."""

import time
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ...chips import Target
from .bodies import Visit
from .checks.branches import Branches
from .checks.deferred import DeferredChecks
from .checks.origins import Origins
from .checks.races import Races
from .dtypes import Array
from .errors import Rule, refuse, warn
from .memory import Memory
from .options import MAX_HBM_BYTES, MAX_INSTRUCTIONS, MAX_SECONDS, MAX_TRACE_BYTES, Options
from .regions import Allocation, MemoryRegion
from .trace.events import Event, Trace
from .turns import CoreId, Turns


@dataclass(eq=False)
class Run:
    """What the programs of one launch share, on one chip."""

    target: Target
    options: Options
    programs: int
    has_grid: bool
    trace: Trace | None
    turns: Turns = field(default_factory=Turns)  # shared with the other chips, if there are any
    origins: Origins = field(default_factory=Origins)  # likewise
    rank: int = 0
    ranks: int = 1
    shared: list[Any] = field(default_factory=list)  # the tensors in shared_hbm, in the order of allocation
    deferred: DeferredChecks = field(default_factory=DeferredChecks)
    branches: Branches = field(default_factory=Branches)
    races: Races | None = None  # only a launch on two cores looks for them
    issued: int = 0  # instructions so far, on all its cores
    seconds: float = 0  # of CPU time, likewise
    hbm_bytes: int = 0
    trace_bytes: int = 0

    @property
    def hostile(self) -> bool:
        return self.options.hostile

    def count_instruction(self) -> int:
        """The number of the instruction that is being issued, from 0."""
        if self.issued >= self.options.max_instructions:
            problem = f"the kernel issues more than {self.options.max_instructions:,} instructions"
            refuse(Rule.LIMIT, problem, MAX_INSTRUCTIONS.way_out())
        self.turns.check()
        self.issued += 1
        return self.issued - 1

    def record(self, event: Event) -> None:
        assert self.trace is not None
        self.trace_bytes += event.size()
        if self.trace_bytes > self.options.max_trace_bytes:
            problem = f"the record of {self.issued:,} instructions takes over {self.options.max_trace_bytes:,} bytes"
            refuse(Rule.LIMIT, problem, MAX_TRACE_BYTES.way_out())
        self.trace.instructions.append(event)

    def count_hbm(self, size: int) -> None:
        self.hbm_bytes += size
        if self.hbm_bytes > self.options.max_hbm_bytes:
            problem = f"the kernel's tensors take {self.hbm_bytes:,} bytes of HBM, above {self.options.max_hbm_bytes:,}"
            refuse(Rule.LIMIT, problem, MAX_HBM_BYTES.way_out())

    def check_repeating_view(self, role: str, size: int) -> None:
        """A view that repeats its elements takes little memory, but an instruction on it takes its full size."""
        if size > self.options.max_hbm_bytes:
            problem = f"{role} repeats its elements to {size:,} bytes, above {self.options.max_hbm_bytes:,}"
            refuse(Rule.LIMIT, problem, MAX_HBM_BYTES.way_out())


@dataclass(eq=False)
class Core:
    """One program of a launch, with its own SBUF, PSUM and engine registers."""

    run: Run
    program: int
    shared_allocated: int = 0
    clock: float | None = None  # the CPU time of its thread at its latest instruction
    ordered_block: object = None  # stands for the nl.no_reorder block that it is in, if any
    visit: Visit | None = None  # the call of a run-time loop's or branch's body that it is in, if any
    tiles: list[Allocation] = field(default_factory=list)
    placed: dict[MemoryRegion, Memory] = field(default_factory=dict)
    accumulators: dict[str, tuple[Array, ...]] = field(default_factory=dict)  # by engine; see isa/accumulator.py

    @property
    def id(self) -> CoreId:
        return CoreId(self.run.rank, self.program)

    def count_time(self) -> None:
        """The thread's own clock leaves out other programs, NumPy's threads, and pauses in a debugger."""
        run, before, self.clock = self.run, self.clock, time.thread_time()
        run.seconds += 0 if before is None else self.clock - before
        if run.seconds > run.options.max_seconds:
            problem = f"the kernel has not ended after {run.options.max_seconds:,} s and {run.issued:,} instructions"
            refuse(Rule.LIMIT, problem, MAX_SECONDS.way_out())

    def decide(self, what: str) -> None:
        """Note which way a run-time loop or branch goes, in words that follow "core 0"."""
        if self.run.programs > 1:
            self.run.branches.decide(self.program, what)

    def adopt(self, allocation: Allocation) -> None:
        """Tie a new allocation to the run-time body that is being called, if there is one."""
        if self.visit is not None:
            allocation.visit = self.visit
            self.visit.count(allocation)


ACTIVE: ContextVar[Core | None] = ContextVar("nki_core", default=None)


def current() -> Core:
    core = ACTIVE.get()
    if core is None:
        refuse(Rule.LAUNCH, "no kernel is running", "call it inside a kernel, and run that with simulate(kernel)(...)")
    return core


def warn_or_refuse(rule: Rule, problem: str, way_out: str) -> None:
    """For what breaks a rule but is known to work, or works here but may not on a device. Hostile mode refuses it."""
    if current().run.hostile:
        refuse(rule, problem, way_out)
    warn(rule, problem, way_out)
