"""What the kernels from NKIBench share. All are float32, with static descriptors, and were timed on Trn1.

Most originals are the compiler's own output for a NumPy function, which is why they look as they do.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

from nkilib_ext import nisa, nl

from ..case import Case, Source
from . import steps
from .steps import BANK, LANES, STATIC, Tensor, activate, combine, spans, sum_of_products, transpose, with_scalar

WIDE = 2 * BANK  # the columns of most transfers

SOURCE = Source(
    credit="NKIBench, by Genghan Zhang and others",
    repository="zhang677/AccelOpt",
    revision="47e29a7c24704e3c3e534b5bcbf39cfac3f831e3",
    path="experiments/full_complete_local/profile_results.csv",
    timing="The mean of the profiler's `total_time`, with static descriptors",
    includes_launch=True,
)
case = partial(Case, source=SOURCE, target="trn1")


def load(src: Tensor) -> Tensor:
    return steps.load(src, STATIC)


def store(dst: Tensor, tile: Tensor) -> None:
    nisa.dma_copy(dst, tile, dge_mode=STATIC)


def load_stack(strip: Tensor) -> list[Tensor]:
    """A tile for every 128 rows."""
    return [load(strip[rows, :]) for rows in spans(strip.shape[0], LANES)]


def transposes(tile: Tensor) -> list[Tensor]:
    """Every 128 columns, transposed and copied back to SBUF."""
    return [steps.copy(transpose(tile[:, columns])) for columns in spans(tile.shape[1], LANES)]


def load_transposed(block: Tensor) -> list[Tensor]:
    """``block.T`` as a tile for every 128 of its rows."""
    height, width = block.shape
    turned = nl.ndarray((LANES, width // LANES, height), block.dtype)
    for rows in spans(height, LANES):
        tile = load(block[rows, :])
        for index, columns in enumerate(spans(width, LANES)):
            nisa.tensor_copy(turned[:, index, rows], transpose(tile[:, columns]))
    return [turned[:, index, :] for index in range(width // LANES)]


def product(lefts: Iterable[Tensor], rights: Iterable[Tensor]) -> Tensor:
    return sum_of_products(zip(lefts, rights, strict=True))


def store_product(dst: Tensor, lefts: list[Tensor], rights: list[Tensor]) -> None:
    """Multiplies a bank at a time, and stores the banks together."""
    packed = steps.like(dst)
    for bank in spans(dst.shape[1], BANK):
        nisa.tensor_copy(packed[:, bank], product(lefts, (right[:, bank] for right in rights)))
    store(dst, packed)


def sigmoid(tile: Tensor, zero: Tensor) -> Tensor:
    return reciprocal(with_scalar(activate(nl.exp, tile, scale=-1.0, bias=zero), nl.add, 1.0))


def reciprocal(tile: Tensor) -> Tensor:
    result = steps.like(tile)
    nisa.reciprocal(result, tile)
    return result


def reduce_into(running: Tensor | None, op: Any, tile: Tensor) -> Tensor:
    """Reduces each lane of ``tile``, and combines that with the result so far, if there is one."""
    column = nl.ndarray((tile.shape[0], 1), tile.dtype)
    nisa.tensor_reduce(column, op, tile, axis=1)
    return column if running is None else combine(running, op, column)
