"""Mamba's scan, as in AWS's ``selective_scan``: wide Vector instructions, with rows broadcast by matmuls."""

import ml_dtypes
import numpy as np

from nkilib_ext import nisa, nki, nl

from ..case import Array, Case, Input
from .neff_doc import new, product, source
from .steps import BANK, LANES, Tensor, combine, copy, load, output, spans

STATES = 16
F32 = nl.float32


def _cleared_and_loaded(src: Tensor, dtype: str) -> Tensor:
    tile = new(nisa.memset, src.shape, dtype, 0.0)
    nisa.dma_copy(tile, src)
    return tile


@nki.jit
def selective_scan(x: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> tuple[Tensor, Tensor]:
    result, last_states = output(x.shape, x.dtype), output(a.shape, F32)
    for rows in spans(x.shape[0], LANES):
        rates, ones = _cleared_and_loaded(a[rows], F32), new(nisa.memset, (1, LANES), b.dtype, 1.0)
        carries = new(nisa.memset, rates.shape, F32, 0.0)
        for columns in spans(x.shape[1], BANK):
            steps, data = (_cleared_and_loaded(each[rows, columns], each.dtype) for each in (dt, x))
            driven = new(nisa.tensor_tensor, data.shape, F32, steps, data, nl.multiply)
            total = new(nisa.memset, data.shape, F32, 0.0)
            for state in spans(STATES, 1):
                decays = new(nisa.activation, data.shape, F32, nl.exp, steps, scale=rates[:, state])
                inputs = combine(driven, nl.multiply, copy(product(ones, load(b[state, columns]))))
                carry = carries[:, state]
                states = new(nisa.tensor_tensor_scan, data.shape, F32, decays, inputs, carry, nl.multiply, nl.add)
                nisa.tensor_copy(carry, states[:, BANK - 1 :])
                read = combine(copy(product(ones, load(c[state, columns]))), nl.multiply, states)
                nisa.tensor_tensor(total, total, read, nl.add)
            skipped = new(nisa.tensor_scalar, data.shape, F32, data, nl.multiply, _cleared_and_loaded(d[rows], F32))
            nisa.tensor_tensor(total, total, skipped, nl.add)
            nisa.dma_copy(result[rows, columns], total)
        nisa.dma_copy(last_states[rows], carries)
    return result, last_states


def reference(x: Array, dt: Array, a: Array, b: Array, c: Array, d: Array) -> Array:
    state, result = np.zeros(a.shape), d * x
    for token in range(x.shape[1]):
        state = np.exp(dt[:, token, None] * a) * state + np.outer(dt[:, token] * x[:, token], b[:, token])
        result[:, token] += state @ c[:, token]
    return result


def operands(channels: int, length: int) -> list[Input]:
    dtype, shape = ml_dtypes.bfloat16, (channels, length)
    rates, rows = Input((channels, STATES), dtype, high=0), Input((STATES, length), dtype)
    return [Input(shape, dtype), Input(shape, dtype, low=0), rates, rows, rows, Input((channels, 1), dtype)]


CASES = [
    Case(
        name=f"Selective scan, {channels} x {length}",
        source=source("selective_scan", held_out=True),
        measured_us=measured_us,
        kernel=selective_scan,
        reference=reference,
        operands=operands,
        sizes={"channels": channels, "length": length},
        samples={"channels": (LANES, 2 * LANES)},
        small={"channels": LANES, "length": 2 * BANK},
    )
    for channels, length, measured_us in ((768, 1024, 602.6), (2560, 4096, 7920.0))
]
