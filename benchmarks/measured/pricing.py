"""The modelled time of a measured kernel, without simulating all of it.

Once a loop is in its steady state, every further trip adds the same time. So a kernel is profiled at two small trip
counts of a loop, and the line through them is extended to the measured count. With nested loops the same is done for
each in turn, which takes a run for each combination of the counts.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nkilib_ext import SimulationWarning, profile

from .case import Case, OutsideCase, Sizes, Timing
from .outside.checkouts import importable
from .recorded import Result


class Run(NamedTuple):
    """One profile of a kernel."""

    us: float
    has_shuffles: bool


def extend(figure: Callable[[Sizes], float], samples: Mapping[str, tuple[int, int]], sizes: Sizes) -> float:
    """``figure(sizes)``, from its values at the samples alone. Exact if it is linear in each sampled size."""
    if not samples:
        return figure(sizes)
    (name, (low, high)), *others = samples.items()
    at_low, at_high = (extend(figure, dict(others), {**sizes, name: value}) for value in (low, high))
    return at_low + (at_high - at_low) * (sizes[name] - low) / (high - low)


def _run(case: Timing, kernel: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Run:
    with warnings.catch_warnings():
        # Some originals do what AWS's pages forbid, or keep more tiles live than SBUF holds and let the compiler cope.
        warnings.simplefilter("ignore", SimulationWarning)
        report = profile(kernel, case.target)(*arguments, **options)[1].to_dict()
    ns = report["modelled_ns"] + report["launch_ns"] * case.source.includes_launch
    return Run(ns / 1000, any(each["name"] == "nc_stream_shuffle" for each in report["instructions"]))


def _extended(case: Case, in_full: bool) -> Run:
    runs = []

    @cache
    def profiled_us(**sizes: int) -> float:
        arguments = case.arguments(sizes, lambda each: np.ones(each.shape, each.dtype))
        runs.append(_run(case, case.kernel, arguments, case.options))
        return runs[-1].us

    def run_us(sizes: Sizes) -> float:
        return extend(lambda sample: profiled_us(**sample), {} if in_full else case.samples, sizes)

    subtracted = run_us({**case.sizes, **case.shorter_run}) if case.shorter_run else 0
    return Run(run_us(case.sizes) - subtracted, any(each.has_shuffles for each in runs))


def price(case: Case | OutsideCase, in_full: bool = False) -> Result:
    """The model's time for what was measured. ``in_full`` simulates every instruction and extends nothing."""
    if isinstance(case, Case):
        run = _extended(case, in_full and not case.spills)
    else:
        with importable(case):
            run = _run(case, *case.call(), {})
    return Result(case.measured_us, round(run.us, 3), case.source.held_out, run.has_shuffles)
