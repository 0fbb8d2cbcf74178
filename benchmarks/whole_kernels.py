"""Each kernel's modelled time at a real model's size, beside its floor."""

import inspect
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from kernels.column_argmax import column_argmax
from kernels.column_cumsum import column_cumsum
from kernels.column_reduce import column_reduce
from kernels.column_rmsnorm import column_rmsnorm
from kernels.column_softmax import column_softmax
from kernels.divergent import divergent
from kernels.rope import rope
from kernels.router_topk import router_topk
from kernels.scale_bias import scale_bias
from nkilib_ext import nisa, nl, profile
from nkilib_ext.profiler.model.transfers import DMA_ENGINES
from nkilib_ext.sim.machine.targets import TRN2

from .tables import Table

Arguments = Callable[[int, int], tuple[Any, ...]]


def _ones(*shape: int) -> Any:
    return np.ones(shape, ml_dtypes.bfloat16)


# label: kernel, its arguments for a shape, and a real model's shape
KERNELS: dict[str, tuple[Any, Arguments, tuple[int, int]]] = {
    "`scale_bias`": (scale_bias, lambda r, c: (_ones(r, c), _ones(1, c), _ones(1, c)), (4096, 2048)),
    "`column_reduce` add": (column_reduce, lambda r, c: (_ones(r, c), nl.add), (4096, 2048)),
    "`column_reduce` maximum": (column_reduce, lambda r, c: (_ones(r, c), nl.maximum), (4096, 2048)),
    "`column_softmax`": (column_softmax, lambda r, c: (_ones(r, c),), (4096, 2048)),
    "`column_rmsnorm`": (column_rmsnorm, lambda r, c: (_ones(r, c), _ones(r, 1), 1e-6), (4096, 2048)),
    "`column_cumsum`": (column_cumsum, lambda r, c: (_ones(r, c),), (4096, 2048)),
    "`column_argmax`": (column_argmax, lambda r, c: (_ones(r, c),), (150000, 32)),
    "`router_topk`, k = 8": (router_topk, lambda r, c: (_ones(r, c), 8), (128, 4096)),
    "`rope`": (rope, lambda r, c: (_ones(r, c), _ones(r // 2, c), _ones(r // 2, c), False), (128, 8192)),
    "`divergent`": (divergent, lambda r, c: (_ones(r, c),), (4096, 2048)),
}


def kernel_table() -> Table:
    rows = []
    for label, (kernel, arguments, shape) in KERNELS.items():
        has_choice = "engine" in inspect.signature(kernel).parameters
        for options in [{}, {"engine": nisa.engine.tensor}][: 1 + has_choice]:
            args = arguments(*shape)
            result, report = profile(kernel, "trn2")(*args, **options)
            arrays = [
                each
                for each in (*args, *(result if isinstance(result, tuple) else [result]))
                if hasattr(each, "nbytes")
            ]
            floor = sum(each.nbytes for each in arrays) / (DMA_ENGINES * TRN2.dma_bytes_per_ns)
            one, two = report.to_dict(), profile(kernel[2], "trn2")(*args, **options)[1].to_dict()
            engine, busiest = next(iter(one["engines"].items()))
            rows.append(
                [
                    label + ", Tensor Engine" * bool(options),
                    f"{shape[0]} x {shape[1]}",
                    f"{floor / 1000:.1f}",
                    f"{one['modelled_ns'] / 1000:.1f} / {one['cautious_ns'] / 1000:.1f}",
                    f"{one['modelled_ns'] / floor:.2f}x / {one['cautious_ns'] / floor:.2f}x",
                    f"{engine} {busiest['busy_ns'] / one['modelled_ns']:.0%}",
                    f"{two['modelled_ns'] / 1000:.1f} / {two['cautious_ns'] / 1000:.1f}",
                    f"{one['memory']['sbuf']['peak_bytes'] / 1024:.0f}",
                ]
            )
    headings = ["Kernel", "Shape", "Floor", "Time", "Over the floor", "Busiest engine", "Two cores", "SBUF KiB"]
    return Table("kernels", headings, rows)
