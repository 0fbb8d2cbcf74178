"""Each worked kernel's modelled time at a real model's size, beside its floor."""

import functools
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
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
from nkilib_ext import nisa, nki, nl
from nkilib_ext.catalog.examples import normal
from nkilib_ext.catalog.pricing import price_kernel

from .tables import Row, Section, microseconds
from .times import FLOOR_HEADINGS, Floor, Times

Arguments = Callable[[int, int], tuple[Any, ...]]


def ones(*shape: int) -> Any:
    return np.ones(shape, ml_dtypes.bfloat16)


def _logits(*shape: int) -> Any:
    """For a kernel whose time may depend on its data."""
    return normal(shape, "bfloat16").array(np.random.default_rng(0))


# The kernels whose first argument is a matrix of any size. label: kernel, its arguments for a shape, and a usual shape
KERNELS: dict[str, tuple[Any, Arguments, tuple[int, int]]] = {
    "`scale_bias`": (scale_bias, lambda r, c: (ones(r, c), ones(1, c), ones(1, c)), (4096, 2048)),
    "`column_reduce` add": (column_reduce, lambda r, c: (ones(r, c), nl.add), (4096, 2048)),
    "`column_reduce` maximum": (column_reduce, lambda r, c: (ones(r, c), nl.maximum), (4096, 2048)),
    "`column_softmax`": (column_softmax, lambda r, c: (ones(r, c),), (4096, 2048)),
    "`column_rmsnorm`": (column_rmsnorm, lambda r, c: (ones(r, c), ones(r, 1), 1e-6), (4096, 2048)),
    "`column_cumsum`": (column_cumsum, lambda r, c: (ones(r, c),), (4096, 2048)),
    "`column_argmax`": (column_argmax, lambda r, c: (ones(r, c),), (65536, 32)),
    "`router_topk`, k = 8": (router_topk, lambda r, c: (_logits(r, c), 8), (128, 4096)),
    "`rope`": (rope, lambda r, c: (ones(r, c), ones(r // 2, c), ones(r // 2, c), False), (128, 8192)),
    "`rope`, interleaved": (rope, lambda r, c: (ones(r, c), ones(r // 2, c), ones(r // 2, c), True), (128, 8192)),
    "`divergent`": (divergent, lambda r, c: (ones(r, c),), (4096, 2048)),
}


class Case(NamedTuple):
    label: str
    kernel: Any
    arguments: Callable[[], tuple[Any, ...]]

    @property
    def takes_engine(self) -> bool:
        return "engine" in inspect.signature(self.kernel).parameters


@functools.cache
def matrix_case(label: str, shape: tuple[int, int]) -> Case:
    kernel, arguments, _ = KERNELS[label]
    return Case(f"{label}, {shape[0]} x {shape[1]}", kernel, partial(arguments, *shape))


CASES = [
    *(matrix_case(label, usual) for label, (_, _, usual) in KERNELS.items()),
    Case(
        "`decode_attention`, 32 and 8 heads, 8192 x 128",
        decode_attention,
        lambda: (ones(32, 128), ones(8, 8192, 128), ones(8, 8192, 128), np.array([[8192]], np.int32)),
    ),
    Case(
        "`gated_recurrence`, 4096 x 2048",
        gated_recurrence,
        lambda: (ones(4096, 2048), ones(4096, 2048), (np.arange(4096) % 300 == 0).astype(np.int32).reshape(-1, 1)),
    ),
    Case(
        "`sharded_softmax`, one rank, 16032 x 32",
        sharded_softmax,
        lambda: (ones(16032, 32), nki.collectives.ReplicaGroup([[0]])),
    ),
    Case(
        "`sample`, k = 50, 4 x 128256",
        sample,
        lambda: (_logits(4, 128256), np.full((4, 1), 0.5, np.float32), 0.8, 50, 0.9),
    ),
    Case(
        "`moe_dispatch`, 8 of 128 experts, 512 x 2048",
        moe_dispatch,
        lambda: (ones(512, 2048), np.arange(4096, dtype=np.int32).reshape(512, 8) % 128, 128),
    ),
]


@functools.cache
def run(case: Case, cores: int = 1) -> tuple[Times, Floor]:
    """On the Tensor Engine, if the kernel offers it."""
    kernel = partial(case.kernel, engine=nisa.engine.tensor) if case.takes_engine else case.kernel
    price = price_kernel(kernel, case.arguments(), "trn2", cores=cores)
    return Times.of(price), Floor.of(price)


def _figures(case: Case) -> list[str]:
    (times, floor), (shared, _) = run(case), run(case, cores=2)
    default = microseconds(price_kernel(case.kernel, case.arguments(), "trn2").plain) if case.takes_engine else ""
    return [*map(microseconds, (times.plain, times.cautious, shared.plain)), *floor.cells(), default]


def kernels() -> Section:
    ours, default = ("Modelled", "Cautious", "Two cores"), "Default engine"
    rows = [Row(case.label, partial(_figures, case)) for case in CASES]
    return Section("kernels", ["Kernel", *ours, *FLOOR_HEADINGS, default], rows, guarded=(*ours, default))
