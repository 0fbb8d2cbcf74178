"""The simulator's and the profiler's own speed: the only figures here that are measured, and on this CPU."""

import functools
import gc
import timeit
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

from nkilib_ext import nisa, nl, profile, simulate

from .tables import Table, verdict
from .whole_kernels import KERNELS

_SWAP = [lane ^ 1 for lane in range(32)]
_SWAPPED = np.arange(128) ^ 1
_SHORT_REPEATS = 25  # of a timing so short that another process can spoil several in a row
# An instruction on tiles (dst, a, b), and the bare NumPy operation on arrays (a, b)
_OPERATIONS: dict[str, tuple[Callable[..., None], Callable[..., Any]]] = {
    "tensor_tensor": (lambda dst, a, b: nisa.tensor_tensor(dst, a, b, nl.add), np.add),
    "tensor_scalar": (lambda dst, a, b: nisa.tensor_scalar(dst, a, nl.multiply, 2.0), lambda a, b: a * 2),
    "tensor_copy": (lambda dst, a, b: nisa.tensor_copy(dst, a), lambda a, b: a.copy()),
    "nc_stream_shuffle": (lambda dst, a, b: nisa.nc_stream_shuffle(dst, a, _SWAP), lambda a, b: a[_SWAPPED]),
    "activation": (lambda dst, a, b: nisa.activation(dst, nl.exp, a), lambda a, b: np.exp(a)),
}


def _seconds(action: Callable[[], object], number: int = 1, repeat: int = 5) -> float:
    return min(timeit.repeat(action, gc.enable, number=number, repeat=repeat)) / number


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
    y = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    nl.store(y, total)
    return y


def _columns(x: nl.NkiTensor, instructions: int) -> None:
    """Many strided views of one tile: the profiler's hardest case."""
    tile = nl.zeros((128, 32, instructions // 40), x.dtype)
    for i in range(instructions):
        column = tile[:, :, i % tile.shape[2]]
        nisa.tensor_scalar(column, column, nl.add, 1.0)


def _printed_profile(kernel: Callable[..., Any], x: Any, instructions: int) -> str:
    return str(profile(kernel)(x, instructions)[1])


def simulator_table() -> Table:
    small, large = np.ones((128, 8), np.float32), np.ones((128, 4096), np.float32)
    rows = []
    for name, (instruction, bare) in _OPERATIONS.items():
        microseconds = _instruction_seconds(instruction, small, 1000) * 1e6
        ratio = _instruction_seconds(instruction, large, 40) / _seconds(
            functools.partial(bare, large, large.copy()), 40, _SHORT_REPEATS
        )
        rows.append([f"`{name}`, 128 x 8", "50 us", f"{microseconds:.0f} us", verdict(microseconds <= 50)])
        rows.append([f"`{name}`, 128 x 4096, over NumPy", "3x", f"{ratio:.1f}x", verdict(ratio <= 3)])
    for name, kernel in (("a chain", _chain), ("strided columns", _columns)):
        short, long = (functools.partial(_printed_profile, kernel, small, count) for count in (2_000, 20_000))
        profiled, plain = (
            _seconds(long, repeat=3),
            _seconds(functools.partial(simulate(kernel), small, 20_000), repeat=3),
        )
        for label, limit, ratio in (
            ("20,000 instructions, over simulating them", 4, profiled / plain),
            ("time, 20,000 over 2,000", 12, profiled / _seconds(short, repeat=3)),
            ("memory, 20,000 over 2,000", 12, _peak_bytes(long) / _peak_bytes(short)),
        ):
            rows.append([f"Profiling {name}: {label}", f"{limit}x", f"{ratio:.1f}x", verdict(ratio <= limit)])
    return Table("simulator", ["What", "Goal", "Measured", ""], rows)


def growth_table() -> Table:
    rows = []
    for label, (kernel, arguments, (height, _)) in KERNELS.items():
        shapes = [(128, 4096), (128, 40960)] if height == 128 else [(4096, 512), (40960, 512)]
        figures = []
        for shape in shapes:
            args = arguments(*shape)
            action = functools.partial(simulate(kernel, "trn2"), *args)
            modelled = profile(kernel, "trn2")(*args)[1].to_dict()["modelled_ns"]
            figures.append((modelled, _seconds(action), _peak_bytes(action)))
        growth = (f"{after / before:.1f}x" for before, after in zip(*figures, strict=True))
        rows.append([label, f"{shapes[0][0]} x {shapes[0][1]} to {shapes[1][0]} x {shapes[1][1]}", *growth])
    return Table("growth", ["Kernel", "Shapes", "Modelled time", "Simulator's time", "Simulator's memory"], rows)
