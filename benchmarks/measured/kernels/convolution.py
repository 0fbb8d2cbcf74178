"""Xavier Gonzalez's convolution with max pooling, for Stanford's CS149: 256 to 256 channels, 224 x 224, 3 x 3."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nkilib_ext import nisa, nki, nl

from ..case import Array, Case, Input
from .steps import LANES, STATIC, Tensor, combine, copy, load, output, spans, sum_of_products, transpose
from .streaming import GONZALEZ


def _load_filters(weights: Tensor) -> Tensor:
    """Indexed by input channel, output channel, their two blocks, and the filter's row and column."""
    outs, ins, height, width = weights.shape
    filters = nl.ndarray((LANES, LANES, outs // LANES, ins // LANES, height, width), weights.dtype)
    for (o, out_block), (i, in_block) in product(enumerate(spans(outs, LANES)), enumerate(spans(ins, LANES))):
        nisa.dma_copy(filters[:, :, o, i, :, :], weights[out_block, in_block, :, :], dge_mode=STATIC)
        for y, x in product(range(height), range(width)):
            tap = filters[:, :, o, i, y, x]
            nisa.tensor_copy(tap, copy(transpose(tap)))
    return filters


@nki.jit
def convolve(image: Tensor, weights: Tensor, bias: Tensor, pool: int) -> Tensor:
    """One row of the result at a time. Every row of the image passes through the same tile."""
    outs, ins, filter_height, filter_width = weights.shape
    height, width = image.shape[1] - filter_height + 1, image.shape[2] - filter_width + 1
    result = output((outs, height // pool, width // pool), image.dtype)
    line = nl.ndarray((LANES, image.shape[2]), image.dtype)
    window = nl.ndarray((LANES, pool, width), image.dtype)
    filters = _load_filters(weights)

    def taps(out_block: int, top: int) -> Iterator[tuple[Tensor, Tensor]]:
        for (in_block, channels), y in product(enumerate(spans(ins, LANES)), range(filter_height)):
            nisa.dma_copy(line, image[channels, top + y, :], dge_mode=STATIC)
            for x in range(filter_width):
                yield filters[:, :, out_block, in_block, y, x], line[:, x : x + width]

    for (out_block, channels), row in product(enumerate(spans(outs, LANES)), range(height // pool)):
        for p in range(pool):
            nisa.tensor_copy(window[:, p, :], sum_of_products(taps(out_block, row * pool + p)))
        squares = window.reshape((LANES, pool, width // pool, pool)).permute((0, 2, 1, 3))
        pooled = nl.ndarray((LANES, width // pool), image.dtype)
        nisa.tensor_reduce(pooled, nl.maximum, squares, axis=(2, 3))
        biases = load(bias[channels, :], STATIC).broadcast(1, width // pool)
        nisa.dma_copy(result[channels, row, :], combine(pooled, nl.add, biases), dge_mode=STATIC)
    return result


def reference(image: Array, weights: Array, bias: Array, pool: int) -> Array:
    patches = sliding_window_view(image, weights.shape[2:], axis=(1, 2))
    full = np.einsum("ihwyx,oiyx->ohw", patches, weights, optimize=True) + bias[:, :, None]
    outs, height, width = full.shape
    return np.asarray(full.reshape(outs, height // pool, pool, width // pool, pool).max(axis=(2, 4)))


def _operands(dtype: str, pool: int, height: int, width: int) -> list[Input | int]:
    return [Input((256, height, width), dtype), Input((256, 256, 3, 3), dtype), Input((256, 1), dtype), pool]


def _case(dtype: str, *, pool: int, measured_us: float) -> Case:
    return Case(
        name=f"Convolution, {dtype}{', pooled' if pool > 1 else ''}, static",
        source=GONZALEZ,
        target="trn2",
        measured_us=measured_us,
        kernel=convolve,
        reference=reference,
        operands=partial(_operands, dtype, pool),
        sizes={"height": 224, "width": 224},
        samples={"height": (10, 18)},
        small={"height": 4, "width": 8},
    )


CASES = [
    _case("float16", pool=1, measured_us=824),
    _case("float16", pool=2, measured_us=825),
    _case("float32", pool=1, measured_us=3832),
    _case("float32", pool=2, measured_us=3830),
]
