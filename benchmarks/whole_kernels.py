"""Each kernel's modelled time at a real model's size, beside its floor, its goal and AWS's kernel for the same job."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernels.column_argmax import column_argmax
from kernels.column_cumsum import column_cumsum
from kernels.column_reduce import column_reduce
from kernels.column_rmsnorm import column_rmsnorm
from kernels.column_softmax import column_softmax
from kernels.decode_attention import decode_attention
from kernels.divergent import divergent
from kernels.gated_recurrence import gated_recurrence
from kernels.moe_dispatch import moe_dispatch
from kernels.rope import rope
from kernels.router_topk import router_topk
from kernels.sample import sample
from kernels.scale_bias import scale_bias
from kernels.sharded_softmax import sharded_softmax
from nkilib_ext import nisa, nki, nl, profile

from . import library_kernels as aws
from .floors import floor_ns
from .library_kernels import LibraryKernel, ones
from .tables import Table, verdict

Arguments = Callable[[int, int], tuple[Any, ...]]

# The kernels whose first argument is a matrix of any size. label: kernel, its arguments for a shape, and a usual shape
KERNELS: dict[str, tuple[Any, Arguments, tuple[int, int]]] = {
    "`scale_bias`": (scale_bias, lambda r, c: (ones(r, c), ones(1, c), ones(1, c)), (4096, 2048)),
    "`column_reduce` add": (column_reduce, lambda r, c: (ones(r, c), nl.add), (4096, 2048)),
    "`column_reduce` maximum": (column_reduce, lambda r, c: (ones(r, c), nl.maximum), (4096, 2048)),
    "`column_softmax`": (column_softmax, lambda r, c: (ones(r, c),), (4096, 2048)),
    "`column_rmsnorm`": (column_rmsnorm, lambda r, c: (ones(r, c), ones(r, 1), 1e-6), (4096, 2048)),
    "`column_cumsum`": (column_cumsum, lambda r, c: (ones(r, c),), (4096, 2048)),
    "`column_argmax`": (column_argmax, lambda r, c: (ones(r, c),), (65536, 32)),
    "`router_topk`, k = 8": (router_topk, lambda r, c: (ones(r, c), 8), (128, 4096)),
    "`rope`": (rope, lambda r, c: (ones(r, c), ones(r // 2, c), ones(r // 2, c), False), (128, 8192)),
    "`rope`, interleaved": (rope, lambda r, c: (ones(r, c), ones(r // 2, c), ones(r // 2, c), True), (128, 8192)),
    "`divergent`": (divergent, lambda r, c: (ones(r, c),), (4096, 2048)),
}


class Goal(NamedTuple):
    text: str
    limit_ns: Callable[[float], float]  # given the floor
    rivals: tuple[LibraryKernel, ...] = ()  # shown below our row


def over_floor(factor: float) -> Goal:
    return Goal(f"{factor}x the floor", lambda floor: factor * floor)


def within_us(microseconds: float) -> Goal:
    return Goal(f"{microseconds} us", lambda floor: 1000 * microseconds)


def over_aws(factor: float, rival: LibraryKernel, *also_shown: LibraryKernel) -> Goal:
    return Goal(f"{factor:.3g}x AWS's", lambda floor: factor * rival.times().modelled, (rival, *also_shown))


class Case(NamedTuple):
    """A row of the table. Its goal is for one core of Trn2, on the better engine if the kernel takes ``engine``."""

    label: str
    shape: str
    kernel: Any
    arguments: Callable[[], tuple[Any, ...]]
    goal: Goal | None


def _matrix_case(label: str, goal: Goal | None, shape: tuple[int, int] | None = None) -> Case:
    kernel, arguments, usual = KERNELS[label]
    rows, columns = shape or usual
    return Case(label, f"{rows} x {columns}", kernel, lambda: arguments(rows, columns), goal)


CASES = [
    _matrix_case("`scale_bias`", over_floor(1.6)),
    _matrix_case("`column_reduce` add", over_floor(1.25)),
    _matrix_case("`column_reduce` maximum", over_floor(1.25)),
    _matrix_case("`column_softmax`", over_floor(2.1)),
    _matrix_case("`column_rmsnorm`", over_floor(1.7)),
    _matrix_case("`column_cumsum`", over_floor(1.7)),
    _matrix_case("`column_argmax`", over_aws(1, aws.MAX_OF_ONE), (65536, 1)),
    _matrix_case("`column_argmax`", over_aws(1, aws.MAX_OF_32)),
    _matrix_case("`router_topk`, k = 8", within_us(30)),
    _matrix_case("`rope`", over_aws(1 / 1.2, aws.ROPE, aws.ROPE_IN_QUARTERS)),
    _matrix_case("`rope`, interleaved", over_aws(1 / 1.2, aws.ROPE_INTERLEAVED)),
    _matrix_case("`divergent`", None),
    Case(
        "`decode_attention`, 32 and 8 heads",
        "8192 x 128",
        decode_attention,
        lambda: (ones(32, 128), ones(8, 8192, 128), ones(8, 8192, 128), np.array([[8192]], np.int32)),
        over_floor(1.3),
    ),
    Case(
        "`gated_recurrence`",
        "4096 x 2048",
        gated_recurrence,
        lambda: (ones(4096, 2048), ones(4096, 2048), (np.arange(4096) % 300 == 0).astype(np.int32).reshape(-1, 1)),
        over_floor(1.8),
    ),
    Case(
        "`sharded_softmax`, one rank",
        "16032 x 32",
        sharded_softmax,
        lambda: (ones(16032, 32), nki.collectives.ReplicaGroup([[0]])),
        None,
    ),
    Case(
        "`sample`, k = 50",
        "4 x 128256",
        sample,
        lambda: (ones(4, 128256), np.full((4, 1), 0.5, np.float32), 0.8, 50, 0.9),
        over_aws(1.25, aws.TOPK),
    ),
    Case(
        "`moe_dispatch`, 8 of 128 experts",
        "512 x 2048",
        moe_dispatch,
        lambda: (ones(512, 2048), np.arange(4096, dtype=np.int32).reshape(512, 8) % 128, 128),
        over_floor(1.7),
    ),
]


class Figures(NamedTuple):
    floor_ns: float
    reports: dict[nisa.engine, dict[str, Any]]  # on one core

    @property
    def better_engine(self) -> nisa.engine:
        return min(self.reports, key=lambda engine: self.reports[engine]["modelled_ns"])

    @property
    def best(self) -> dict[str, Any]:
        return self.reports[self.better_engine]

    def meets(self, goal: Goal) -> bool:
        return bool(self.best["modelled_ns"] <= goal.limit_ns(self.floor_ns))


def _profiled(case: Case, engine: nisa.engine, cores: int) -> tuple[Any, dict[str, Any]]:
    options = {} if engine == nisa.engine.unknown else {"engine": engine}
    result, report = profile(case.kernel[cores], "trn2")(*case.arguments(), **options)
    return result, report.to_dict()


def _sizes(values: Any) -> tuple[int, ...]:
    values = values if isinstance(values, tuple) else (values,)
    return tuple(each.nbytes for each in values if isinstance(each, np.ndarray))


def figures_of(case: Case, engines: tuple[nisa.engine, ...] = (nisa.engine.unknown, nisa.engine.tensor)) -> Figures:
    """On each of these engines, if the kernel offers a choice."""
    reports = {}
    for engine in engines if "engine" in inspect.signature(case.kernel).parameters else [nisa.engine.unknown]:
        result, reports[engine] = _profiled(case, engine, cores=1)
    return Figures(floor_ns(_sizes(case.arguments()), _sizes(result)), reports)


def _us(*nanoseconds: float) -> str:
    return " / ".join(f"{each / 1000:.1f}" for each in nanoseconds)


def _our_row(case: Case) -> list[str]:
    figures = figures_of(case)
    times = {engine: _us(each["modelled_ns"], each["cautious_ns"]) for engine, each in figures.reports.items()}
    best_ns = figures.best["modelled_ns"]
    # The floor speaks for DMA, whose transfers overlap each other.
    busiest, use = next(each for each in figures.best["engines"].items() if each[0] != "dma")
    return [
        case.label,
        case.shape,
        _us(figures.floor_ns),
        times[nisa.engine.unknown],
        times.get(nisa.engine.tensor, ""),
        _us(_profiled(case, figures.better_engine, cores=2)[1]["modelled_ns"]),
        f"{best_ns / figures.floor_ns:.2f}x",
        f"{busiest} {use['busy_ns'] / best_ns:.0%}",
        case.goal.text if case.goal else "",
        verdict(figures.meets(case.goal)) if case.goal else "",
    ]


def _their_row(rival: LibraryKernel) -> list[str]:
    modelled, cautious, two_cores = rival.times()
    return [f"AWS's {rival.label}", rival.shape, "", _us(modelled, cautious), "", _us(two_cores), "", "", "", ""]


def kernel_table() -> Table:
    rows = []
    for case in CASES:
        rows.append(_our_row(case))
        if case.goal:
            rows.extend(map(_their_row, case.goal.rivals))
    headings = ["Kernel", "Shape", "Floor", "Default", "Tensor Engine", "Two cores", "Over the floor", "Busiest engine"]
    return Table("kernels", [*headings, "Goal", ""], rows)
