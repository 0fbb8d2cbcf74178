"""The modelled time of a measured kernel, without simulating all of it.

Once a loop is in its steady state, every further trip adds the same time. So a kernel is profiled at two small trip
counts of a loop, and the line through them is extended to the measured count. With nested loops the same is done for
each in turn, which takes a run for each combination of the counts.
"""

import warnings
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nkilib_ext import profile

from .case import Case, Sizes


class Priced(NamedTuple):
    case: Case
    modelled_us: float
    in_full_us: float | None = None  # the same with nothing extended, where that was simulated

    @property
    def ratio(self) -> float:
        return self.modelled_us / self.case.measured_us

    @property
    def error(self) -> float:
        return abs(self.ratio - 1)

    @property
    def factor(self) -> float:
        """How many times too fast or too slow the model is."""
        return max(self.ratio, 1 / self.ratio)


def extend(figure: Callable[[Sizes], float], samples: Mapping[str, tuple[int, int]], sizes: Sizes) -> float:
    """``figure(sizes)``, from its values at the samples alone. Exact if it is linear in each sampled size."""
    if not samples:
        return figure(sizes)
    (name, (low, high)), *others = samples.items()
    at_low, at_high = (extend(figure, dict(others), {**sizes, name: value}) for value in (low, high))
    return at_low + (at_high - at_low) * (sizes[name] - low) / (high - low)


def report_at(case: Case, sizes: Sizes) -> dict[str, Any]:
    arguments = case.arguments(sizes, lambda each: np.ones(each.shape, each.dtype))
    with warnings.catch_warnings():
        # Some originals keep more tiles live than SBUF holds, and left it to the compiler to reorder or spill them.
        warnings.filterwarnings("ignore", ".*tiles that are live together")
        return profile(case.kernel, case.target)(*arguments, **case.options)[1].to_dict()


def modelled_us(case: Case, *, in_full: bool = False) -> float:
    """The model's time for what was measured. ``in_full`` simulates every instruction and extends nothing."""

    @cache
    def profiled_us(**sizes: int) -> float:
        report = report_at(case, sizes)
        launch_ns = report["launch_ns"] if case.source.includes_launch else 0
        return float(report["modelled_ns"] + launch_ns) / 1000

    def run_us(sizes: Sizes) -> float:
        return extend(lambda sample: profiled_us(**sample), {} if in_full else case.samples, sizes)

    subtracted = run_us({**case.sizes, **case.shorter_run}) if case.shorter_run else 0
    return run_us(case.sizes) - subtracted
