"""The state of one simulation. It lives in a context variable, so threads and failed runs share nothing."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from .dtypes import Array
from .errors import Rule, Site, find_caller, refuse, warn
from .events import Allocation, MemoryRegion, Trace
from .loose_ends import LooseEnds
from .memory import CLEAN, Memory
from .targets import Target

if TYPE_CHECKING:
    from .tensor import NkiTensor

_LAST_ORIGIN = CLEAN - 1


class Origin(NamedTuple):
    """Where undefined data entered the computation."""

    event: str
    site: Site


@dataclass
class Run:
    """What the programs of one launch share."""

    target: Target
    hostile: bool
    programs: int
    has_grid: bool
    trace: Trace | None
    origins: dict[Origin, int] = field(default_factory=dict)
    stores: dict[tuple[Allocation, int], Site] = field(default_factory=dict)  # where each mark reached HBM
    shared: list["NkiTensor"] = field(default_factory=list)  # shared_hbm tensors, in the order of allocation
    loose_ends: LooseEnds = field(default_factory=LooseEnds)

    def mark_for(self, event: str) -> int:
        """The mark of data that becomes undefined here. Past 253 distinct places, they all share the last."""
        origin = Origin(event, find_caller().site)
        if origin not in self.origins and len(self.origins) + 1 == _LAST_ORIGIN:
            return _LAST_ORIGIN
        return self.origins.setdefault(origin, len(self.origins) + 1)

    def origin_of(self, mark: int) -> Origin | None:
        return next((origin for origin, known in self.origins.items() if known == mark), None)


@dataclass
class Core:
    """One program of a launch, with its own SBUF, PSUM and engine registers."""

    run: Run
    program: int
    shared_allocated: int = 0
    placed: dict[MemoryRegion, Memory] = field(default_factory=dict)
    psum_writers: dict[Allocation, Array] = field(default_factory=dict)  # by byte: see Operand.writers
    accumulators: dict[str, tuple[Array, Array]] = field(default_factory=dict)  # by engine: values and marks


ACTIVE: ContextVar[Core | None] = ContextVar("nki_core", default=None)


def current() -> Core:
    core = ACTIVE.get()
    if core is None:
        refuse(Rule.LAUNCH, "no kernel is running", "call it inside a kernel, and run that with simulate(kernel)(...)")
    return core


def frown(rule: Rule, problem: str, way_out: str) -> None:
    """For what AWS's pages forbid but its own kernels do: a warning, or in hostile mode an error."""
    if current().run.hostile:
        refuse(rule, problem, way_out)
    warn(rule, problem, way_out)
