"""What the kernels that neuron-neff-doc timed have in common. They are AWS's, compiled by NKI 0.6."""

from typing import Any

from nkilib_ext import nisa, nl

from ..case import Source
from .steps import Tensor

SCALAR, VECTOR = nisa.engine.scalar, nisa.engine.vector


def source(experiment: str, held_out: bool = False) -> Source:
    return Source(
        credit="OswaldHe's neuron-neff-doc",
        repository="OswaldHe/neuron-neff-doc",
        revision="7578f98bed20e81b730d49485a647eed96a364f6",
        path="experiments/README.md",
        timing=f"The median of the profiler's `total_exec_time`, for `{experiment}`",
        includes_launch=False,
        held_out=held_out,
    )


def new(instruction: Any, shape: tuple[int, ...], dtype: str, *args: Any, **options: Any) -> Tensor:
    """A new tile, written by one instruction."""
    tile = nl.ndarray(shape, dtype)
    instruction(tile, *args, **options)
    return tile


def product(stationary: Tensor, moving: Tensor) -> Tensor:
    result = nl.ndarray((stationary.shape[1], moving.shape[1]), nl.float32, nl.psum)
    nisa.nc_matmul(result, stationary, moving, accumulate=False)
    return result


def spread(dst: Tensor, row: Tensor) -> None:
    """AWS's broadcast: a shuffle for each quadrant."""
    for start in range(0, dst.shape[0], 32):
        nisa.nc_stream_shuffle(dst[start : start + 32], row[0:1], [0] * 32)
