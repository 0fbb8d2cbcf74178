"""The simulator's and the profiler's own speed: measured, on this CPU."""

import gc
import time
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nkilib_ext import nisa, nl, profile, simulate
from nkilib_ext.catalog.device import stored
from nkilib_ext.catalog.examples import Example, integers, normal
from nkilib_ext.catalog.layers import LAYER_ENTRIES
from nkilib_ext.catalog.pricing import price_kernel

from .tables import Row, Section

_SWAP = [lane ^ 1 for lane in range(32)]
_SWAPPED = np.arange(128) ^ 1
_SHORT_REPEATS = 10  # of a timing so short that another process can spoil several in a row
# An instruction on tiles (dst, a, b), and the bare NumPy operation on arrays (a, b)
_OPERATIONS: dict[str, tuple[Callable[..., None], Callable[..., Any]]] = {
    "tensor_tensor": (lambda dst, a, b: nisa.tensor_tensor(dst, a, b, nl.add), np.add),
    "tensor_scalar": (lambda dst, a, b: nisa.tensor_scalar(dst, a, nl.multiply, 2.0), lambda a, b: a * 2),
    "tensor_copy": (lambda dst, a, b: nisa.tensor_copy(dst, a), lambda a, b: a.copy()),
    "nc_stream_shuffle": (lambda dst, a, b: nisa.nc_stream_shuffle(dst, a, _SWAP), lambda a, b: a[_SWAPPED]),
    "activation": (lambda dst, a, b: nisa.activation(dst, nl.exp, a), lambda a, b: np.exp(a)),
}


def _seconds(action: Callable[[], object], number: int = 1, repeat: int = 2) -> float:
    return min(timeit.repeat(action, gc.enable, time.process_time, repeat, number)) / number


def _peak_bytes(action: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _instruction_seconds(instruction: Callable[..., None], x: Any, number: int) -> float:
    def kernel(x: nl.NkiTensor) -> float:
        tiles = nl.load(x), nl.load(x), nl.load(x)
        return _seconds(lambda: instruction(*tiles), number, _SHORT_REPEATS)

    return float(simulate(kernel)(x))


def _chain(x: nl.NkiTensor, instructions: int) -> nl.NkiTensor:
    total = nl.load(x)
    for _ in range(instructions // 2):
        partner = nl.ndarray(x.shape, x.dtype)
        nisa.nc_stream_shuffle(partner, total, _SWAP)
        nisa.tensor_tensor(total, total, partner, nl.maximum)
    return stored(total)


def _columns(x: nl.NkiTensor, instructions: int) -> nl.NkiTensor:
    """Many strided views of one tile: the profiler's hardest case."""
    tile = nl.zeros((128, 32, instructions // 40), x.dtype)
    for i in range(instructions):
        column = tile[:, :, i % tile.shape[2]]
        nisa.tensor_scalar(column, column, nl.add, 1.0)
    return stored(tile)


def _printed_profile(kernel: Callable[..., Any], x: Any, instructions: int) -> str:
    return str(profile(kernel)(x, instructions)[1])


def _instruction_figures(instruction: Callable[..., None], bare: Callable[..., Any]) -> list[str]:
    small, large = np.ones((128, 8), np.float32), np.ones((128, 4096), np.float32)
    by_numpy = _seconds(partial(bare, large, large.copy()), 40, _SHORT_REPEATS)
    ratio = _instruction_seconds(instruction, large, 40) / by_numpy
    return [f"{_instruction_seconds(instruction, small, 500) * 1e6:.0f} us", f"{ratio:.1f}x"]


def simulator() -> Section:
    rows = [Row(f"`{name}`", partial(_instruction_figures, *pair)) for name, pair in _OPERATIONS.items()]
    return Section("simulator", ["Simulating", "128 x 8", "128 x 4096, over NumPy"], rows)


def _profiler_figures(kernel: Callable[..., Any]) -> list[str]:
    x = np.ones((128, 8), np.float32)
    short, long = (partial(_printed_profile, kernel, x, count) for count in (500, 5_000))
    profiled, plain = _seconds(long), _seconds(partial(simulate(kernel), x, 5_000))
    ratios = profiled / plain, profiled / _seconds(short), _peak_bytes(long) / _peak_bytes(short)
    return [f"{ratio:.1f}x" for ratio in ratios]


def profiler() -> Section:
    headings = ["Profiling 5,000 instructions", "Time over simulating", "Time over 500", "Memory over 500"]
    kernels = {"A chain": _chain, "Strided columns": _columns}
    return Section(
        "profiler", headings, [Row(name, partial(_profiler_figures, each)) for name, each in kernels.items()]
    )


# An op, the shorter of its two lengths, and its arguments for a length
_GROWING: tuple[tuple[str, int, Callable[[int], Example]], ...] = (
    ("ops.sum", 1_000_000, lambda length: Example(x=normal((length,)))),
    ("ops.cumsum", 1_000_000, lambda length: Example(x=normal((length,)))),
    ("ops.topk", 200_000, lambda length: Example(x=normal((1, length), "bfloat16"), k=256)),
    ("ops.sort", 16_384, lambda length: Example(x=normal((length,)))),
    ("ops.bincount", 100_000, lambda length: Example(keys=integers((length,), 0, 256), bins=256)),
)


def _growth_figures(name: str, *examples: Example) -> list[str]:
    figures = []
    for example in examples:
        kernel, arguments = LAYER_ENTRIES[name].launch(example.drawn())
        action = partial(simulate(kernel, "trn2"), *arguments)
        figures.append((price_kernel(kernel, arguments, "trn2").plain, _seconds(action), _peak_bytes(action)))
    return [f"{after / before:.1f}x" for before, after in zip(*figures, strict=True)]


def growth() -> Section:
    rows = [
        Row(f"`{name}`, from {length:,}", partial(_growth_figures, name, example(length), example(10 * length)))
        for name, length, example in _GROWING
    ]
    return Section(
        "growth", ["At ten times the length", "Modelled time", "Simulator's time", "Simulator's memory"], rows
    )
