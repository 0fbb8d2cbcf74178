"""The modelled cost of one call, or of its baseline: its own instructions alone, on tiles already in SBUF."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..chips import LANES
from ..profiler.schedule import Schedule
from ..sim.machine.errors import SimulationError
from ..sim.machine.launching.launch import as_kernel, launch
from ..sim.machine.options import Options
from ..sim.machine.run import current
from ..sim.machine.trace.events import Event
from . import device
from .calls import DEFAULT, Call
from .entries import case_of
from .entry import Baseline, Case
from .trials import prepare


@dataclass
class Price:
    instructions: list[Event]
    timing: Schedule
    is_whole: bool  # false if tracing stopped early, so that the figures are lower bounds

    @property
    def plain(self) -> float:
        return self.timing.plain.total

    @property
    def in_order(self) -> float:
        return self.timing.in_order.total

    @property
    def cautious(self) -> float:
        return self.timing.cautious.total

    def to_dict(self) -> dict[str, Any]:
        return {
            "instructions": len(self.instructions),
            "modelled_ns": self.plain,
            "cautious_ns": self.cautious,
            "in_order_ns": self.in_order,
            "unpriced": 0,  # every instruction has a price, but version 1 has this key
            "is_whole": self.is_whole,
        }


def price_kernel(
    kernel: Any, args: tuple[Any, ...], target: str | None, limit: int | None = None, cores: int = 1
) -> Price:
    """The kernel's instructions, but for those of ``loaded`` and ``stored``. Tracing stops after ``limit`` of them."""
    options = Options(target, record=True) if limit is None else Options(target, record=True, max_instructions=limit)

    def until_the_limit(*arguments: Any) -> bool:
        try:
            kernel(*arguments)
        except SimulationError:
            if limit is None or current().run.issued < limit:
                raise
            return False
        return True

    is_whole, trace = launch(as_kernel(until_the_limit)[cores], args, {}, options)  # whatever the environment says
    own = [each for each in trace.instructions if each.primitive is not None or each.site.file != device.__file__]
    return Price(own, Schedule(own, trace.target), is_whole)


def price_case(
    case: Case, target: str | None = None, function: Callable[..., None] | None = None, limit: int | None = None
) -> Price:
    """With a function, that is priced in the primitive's place. ``limit`` is as for ``price_kernel``."""
    key, *tensors = prepare(case, blank=True).kernel_arguments(function)
    dtypes = tuple(case.form(operand).dtype for operand in case.operands)
    with_loads = None if limit is None else limit + len(tensors)
    return price_kernel(device.call_only, (key, dtypes, *tensors), target, with_loads)


def price(call: Call, shape: tuple[int, ...], dtype: str, target: str | None = None) -> Price:
    return price_case(case_of(call, shape, dtype), target)


def baselines_for(case: Case) -> dict[str, Baseline]:
    """The hand-written forms that do this call's work, by name, the plain one first."""
    return {baseline.name: baseline for baseline in case.entry.baselines if baseline.applies(case)}


def by_hand(baseline: Baseline, case: Case) -> Case:
    """What the baseline computes in this case's place. Baselines are written for 128 lanes and one free axis."""
    call = baseline.computes(case) if baseline.computes else case.call.but(engine=DEFAULT, partitions=None)
    return case_of(call, (LANES, math.prod(case.tile.shape[1:])), case.tile.dtype)


def price_baseline(name: str, call: Call, shape: tuple[int, ...], dtype: str, target: str | None = None) -> Price:
    case = case_of(call, shape, dtype)
    baseline = baselines_for(case)[name]
    return price_case(by_hand(baseline, case), target, baseline.function)
