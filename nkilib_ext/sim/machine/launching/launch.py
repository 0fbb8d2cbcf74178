"""Running a kernel: arrays in, each program in turn, checked outputs back."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ....chips import find_target
from ....warning import SimulationWarning
from ..checks.lifetimes import check_memory
from ..checks.origins import Origins
from ..checks.races import Races
from ..checks.replays import RacesByRank, Replay, refuse_harmful
from ..errors import WARNED, Rule, SimulationError, refuse, users_frames
from ..options import Options
from ..run import ACTIVE, Core, Run
from ..trace.events import Trace
from ..turns import CoreId, Turns
from .arguments import Arguments
from .jit_options import check_jit_options, configured_cores
from .removed_arguments import refuse_if_removed
from .torch_calls import hidden_from_dynamo

__tracebackhide__ = True  # pytest shows the user's frames, not these
Function = Callable[..., Any]
_observers: list[Callable[[Trace], None]] = []
# Given a kernel's name and a function that counts its instructions so far, a watcher gives a context to run it in.
Watcher = Callable[[str, Callable[[], int]], AbstractContextManager[None]]
_watchers: list[Watcher] = []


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


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Let the watcher follow every launch, in any thread, while it runs."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


class Call(NamedTuple):
    """The arguments of one chip."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@hidden_from_dynamo
def launch(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options) -> tuple[Any, Trace]:
    """Run a kernel on one chip. The trace holds its instructions only if ``record`` or an observer asked for them."""
    return launch_on_ranks(kernel, [Call(args, kwargs)], options)[0]


def launch_on_ranks(kernel: Kernel, calls: Sequence[Call], options: Options) -> list[tuple[Any, Trace]]:
    """Run a kernel on one chip for each call, all at once, and give the result and the trace of each."""
    observers = list(_observers)
    token, warned = ACTIVE.set(None), WARNED.set(set())
    try:
        chips = _chips(kernel, calls, replace(options, record=True) if observers else options)
        outcome = _run(chips)
        races = [chip.run.races for chip in chips if chip.run.races is not None]
        is_cut_short = isinstance(outcome, SimulationError) and Rule.LIMIT.value in str(outcome)
        if any(each.found for each in races) and not is_cut_short:
            refuse_harmful(races, _summary(chips, outcome), functools.partial(_replay, kernel, calls, options))
        for each in races:
            each.warn()
        if isinstance(outcome, SimulationError):
            raise outcome
        results = outcome
        for chip in chips:
            chip.arguments.write_back()
    except (AssertionError, SimulationWarning) as error:  # a rule was broken, so the frames to look at are the user's
        raise error.with_traceback(users_frames(error.__traceback__))  # noqa: B904, it is the same error
    except TypeError as error:
        refuse_if_removed(error)
        raise
    finally:
        ACTIVE.reset(token)
        WARNED.reset(warned)
    for observer in observers:
        for _, trace in results:
            observer(trace)
    return results


def _chips(kernel: Kernel, calls: Sequence[Call], options: Options) -> list["_Chip"]:
    turns, origins, target = Turns(), Origins(), find_target(options.target)
    grid = kernel.programs or configured_cores(target)
    chips = []
    for rank, call in enumerate(calls):
        trace = Trace(kernel.name, target, grid or 1)
        recorded = trace if options.record else None
        run = Run(target, options, trace.programs, grid is not None, recorded, turns, origins, rank, len(calls))
        run.races = Races(options.hostile) if run.programs > 1 else None
        chips.append(_Chip(kernel, run, trace, call))
    return chips


def _run(chips: list["_Chip"]) -> list[tuple[Any, Trace]] | SimulationError:
    """An error is returned, since a race may turn out to be its cause."""
    try:
        with ExitStack() as stack:
            for watcher in _watchers:
                stack.enter_context(watcher(chips[0].kernel.name, lambda: sum(chip.run.issued for chip in chips)))
            returned = chips[0].run.turns.run({core: job for chip in chips for core, job in chip.jobs().items()})
        return [(chip.check_and_unload(returned), chip.trace) for chip in chips]
    except SimulationError as error:
        for chip in chips:
            if chip.run.races is not None:
                chip.run.races.abandon()
        return error


def _replay(kernel: Kernel, calls: Sequence[Call], options: Options, races: RacesByRank, alternates: bool) -> object:
    ACTIVE.set(None)
    chips = _chips(kernel, calls, replace(options, record=False))
    for chip in chips:
        chip.run.races = Replay(races[chip.run.rank], chip.run.origins, alternates)
    return _summary(chips, _run(chips))


def _summary(chips: list["_Chip"], outcome: object) -> object:
    """What two runs are compared by."""
    if isinstance(outcome, SimulationError):
        return str(outcome)
    return [chip.run.races.contents(chip.trace.results) for chip in chips if chip.run.races]


class _Chip:
    """One chip's part in a launch: its arguments, and a program for each of its cores."""

    def __init__(self, kernel: Kernel, run: Run, trace: Trace, call: Call) -> None:
        self.kernel, self.run, self.trace = kernel, run, trace
        self.arguments = Arguments(run, kernel.function, call.args, call.kwargs)
        self.cores = [Core(run, program) for program in range(run.programs)]
        trace.tiles = [core.tiles for core in self.cores]

    def jobs(self) -> dict[CoreId, Callable[[], Any]]:
        return {core.id: functools.partial(self._run_program, core) for core in self.cores}

    def _run_program(self, core: Core) -> Any:
        ACTIVE.set(core)
        with np.errstate(all="ignore"):  # infinities and NaN are ordinary results on the device
            return self.kernel.function(*self.arguments.args, **self.arguments.kwargs)

    def check_and_unload(self, returned: dict[CoreId, Any]) -> Any:
        """The kernel's result, which is what its last program returned."""
        ACTIVE.set(self.cores[-1])
        self.run.branches.finish()
        if self.run.races is not None:
            self.run.races.finish()
        result = self.arguments.unload(returned[self.cores[-1].id], self.trace)
        for core in self.cores:
            check_memory(core.tiles, self.run.target)
        return result
