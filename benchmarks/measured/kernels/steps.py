"""Steps that the measured kernels share. Each issues one instruction, into a new tile, unless it says otherwise."""

from collections.abc import Iterable, Sequence
from typing import Any

from nkilib_ext import nisa, nl

Tensor = Any

LANES = 128
BANK = 512  # the float32 columns of a PSUM bank, and so of one matmul

# The compiler's flag --disable-dge has every DMA's descriptors made before the kernel runs. This is NKI's word for it.
STATIC = nisa.dge_mode.none
COMPILERS_CHOICE = nisa.dge_mode.unknown


def spans(size: int, step: int) -> list[slice]:
    """``range(size)`` in pieces of ``step``, of which the last may be shorter."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def output(shape: Sequence[int], dtype: str) -> Tensor:
    return nl.ndarray(tuple(shape), dtype, nl.shared_hbm)


def like(tile: Tensor) -> Tensor:
    return nl.ndarray(tile.shape, tile.dtype)


def load(src: Tensor, descriptors: nisa.dge_mode = COMPILERS_CHOICE) -> Tensor:
    tile = like(src)
    nisa.dma_copy(tile, src, dge_mode=descriptors)
    return tile


def copy(src: Tensor, dtype: str | None = None) -> Tensor:
    tile = nl.ndarray(src.shape, dtype or src.dtype)
    nisa.tensor_copy(tile, src)
    return tile


def combine(left: Tensor, op: Any, right: Tensor) -> Tensor:
    tile = like(left)
    nisa.tensor_tensor(tile, left, right, op=op)
    return tile


def with_scalar(data: Tensor, op: Any, scalar: Tensor | float) -> Tensor:
    tile = like(data)
    nisa.tensor_scalar(tile, data, op0=op, operand0=scalar)
    return tile


def activate(op: Any, data: Tensor, *, scale: Tensor | float = 1.0, bias: Tensor | None = None) -> Tensor:
    tile = like(data)
    nisa.activation(tile, op=op, data=data, scale=scale, bias=bias)
    return tile


def transpose(tile: Tensor) -> Tensor:
    """On the Tensor Engine, so the result is in PSUM."""
    result = nl.ndarray(tile.shape[::-1], tile.dtype, nl.psum)
    nisa.nc_transpose(result, tile, engine=nisa.engine.tensor)
    return result


def sum_of_products(pairs: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """A matmul for each pair of a stationary and a moving tile, added up in PSUM.

    Pairs are taken one at a time, so the loads of a generator fall between the matmuls.
    """
    total = None
    for stationary, moving in pairs:
        is_first = total is None
        if total is None:
            total = nl.ndarray((stationary.shape[1], moving.shape[1]), nl.float32, nl.psum)
        nisa.nc_matmul(total, stationary, moving, accumulate=not is_first)
    return total


def on_every_lane(row: Tensor, ones: Tensor) -> Tensor:
    """A row broadcast into PSUM by a matmul for each bank, as the profiles show the compiler doing."""
    rows = nl.ndarray((LANES, row.shape[1]), nl.float32, nl.psum)
    for bank in spans(row.shape[1], BANK):
        nisa.nc_matmul(rows[:, bank], ones, row[:, bank], is_stationary_onezero=True, accumulate=False)
    return rows
