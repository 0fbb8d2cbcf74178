"""Running a kernel: arrays in, each program in turn, checked outputs back."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .arguments import Arguments
from .errors import WARNED, Rule, SimulationError, describe, refuse
from .events import Trace
from .jit_options import check_jit_options, configured_cores
from .memory import CLEAN, UNWRITTEN
from .operand import Operand
from .options import Options
from .run import ACTIVE, Core, Run
from .targets import find_target

Function = Callable[..., Any]
_observers: list[Callable[[Trace], None]] = []


class Kernel:
    """What ``@nki.jit`` makes. ``kernel[2]`` is the same kernel on two cores."""

    def __init__(self, function: Function, programs: int | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.programs = programs
        self.name: str = getattr(function, "__name__", type(function).__name__)

    def __getitem__(self, programs: int) -> "Kernel":
        if type(programs) is not int or programs not in (1, 2):
            refuse(Rule.LAUNCH, f"{self.name} is launched on {programs!r} cores", "use kernel[1] or kernel[2]")
        return Kernel(self.function, programs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if ACTIVE.get() is not None:
            return self.function(*args, **kwargs)  # inside another kernel it is inlined
        if os.environ.get("NKI_SIMULATOR") != "1":
            problem = f"{self.name} was called as if on a Trainium, but this is nkilib_ext's embedded CPU simulator"
            way_out = f"write nkilib_ext.simulate({self.name})(...) or set NKI_SIMULATOR=1; a device needs AWS's SDK"
            refuse(Rule.LAUNCH, problem, way_out)
        return launch(self, args, kwargs, Options())[0]


def jit(fn: Function | None = None, **kwargs: Any) -> Any:
    """Mark a function as a kernel."""
    check_jit_options(kwargs)
    return jit if fn is None else as_kernel(fn)


def simulate(kernel: Function) -> Function:
    """A callable that runs the kernel on the CPU."""
    prepared = as_kernel(kernel)
    return lambda *args, **kwargs: launch(prepared, args, kwargs, Options())[0]


def simulate_kernel(kernel: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Run the kernel on the CPU at once: the spelling of AWS's older simulator."""
    return simulate(kernel)(*args, **kwargs)


def as_kernel(kernel: Function) -> Kernel:
    if not callable(kernel):
        raise TypeError(f"a kernel is a function, got {type(kernel).__name__}")
    return kernel if isinstance(kernel, Kernel) else Kernel(kernel)


@contextmanager
def observing(observer: Callable[[Trace], None]) -> Iterator[None]:
    """Hand the trace of every successful launch, in any thread, to the observer."""
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


def launch(
    kernel: Kernel,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    options: Options,
) -> tuple[Any, Trace]:
    """Run a kernel. The trace holds its instructions only if ``record`` or an observer asked for them."""
    target = find_target(options.target)
    grid = kernel.programs or configured_cores(target)
    trace = Trace(kernel.name, target, grid or 1)
    observers = list(_observers)
    run = Run(
        trace.target,
        options.hostile,
        trace.programs,
        grid is not None,
        trace if options.record or observers else None,
    )
    arguments = Arguments(run, kernel.function, args, kwargs)
    token, warned = ACTIVE.set(None), WARNED.set(set())
    try:
        with np.errstate(all="ignore"):  # infinities and NaN are ordinary results on the device
            for program in range(run.programs):
                ACTIVE.set(Core(run, program))
                returned = kernel.function(*arguments.args, **arguments.kwargs)
        result = arguments.finish(returned, trace, _check_initialised)
    finally:
        ACTIVE.reset(token)
        WARNED.reset(warned)
    for observer in observers:
        observer(trace)
    return result, trace


def _check_initialised(output: Operand, kernel: str) -> None:
    if output.memory.clean or output.byte_marks().min() == CLEAN:
        return
    marks = output.byte_marks()[0].min(axis=-1)
    first = tuple(int(i) for i in np.argwhere(marks != CLEAN)[0])
    run, allocation, mark = output.core.run, output.region.allocation, int(marks[first])
    problem = (
        f"{kernel}: uninitialised data reaches {np.count_nonzero(marks != CLEAN)} of the {marks.size} elements "
        f"of an output {output.shape}, first at {list(first)}"
    )
    if mark == UNWRITTEN:
        problem += ": no instruction wrote it"
        raise SimulationError(describe(Rule.UNINITIALISED, problem, "store every element", allocation.site))
    origin, store = run.origin_of(mark), run.stores[allocation, mark]
    problem += f". It was stored at {store}"
    problem += f", and {origin.event}" if origin else "; too many places read unwritten data to tell which this was"
    way_out = "write those lanes and columns first (nisa.memset), or leave them out of the store"
    raise SimulationError(describe(Rule.UNINITIALISED, problem, way_out, origin.site if origin else store))
