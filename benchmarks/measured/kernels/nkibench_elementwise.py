"""NKIBench's kernels that the Vector Engine bounds."""

import numpy as np

from nkilib_ext import nisa, nki, nl

from ..case import Array, Input
from . import mamba
from .nkibench import WIDE, case, load, reciprocal, sigmoid, store
from .steps import BANK, LANES, Tensor, activate, combine, copy, like, on_every_lane, output, spans, with_scalar


@nki.jit
def silu(x: Tensor) -> Tensor:
    """``x`` is ``(128, blocks, columns)``."""
    result = output(x.shape, x.dtype)
    zero = nl.zeros((LANES, 1), nl.float32)
    for block in range(x.shape[1]):
        for columns in spans(x.shape[2], WIDE):
            tile = load(x[:, block, columns])
            packed = like(tile)
            for half in spans(WIDE, BANK):
                nisa.tensor_tensor(packed[:, half], tile[:, half], sigmoid(tile[:, half], zero), op=nl.multiply)
            store(result[:, block, columns], packed)
    return result


def _scaled(tile: Tensor, factor: float) -> Tensor:
    return with_scalar(tile, nl.multiply, factor)


@nki.jit
def adamw(weights: Tensor, gradients: Tensor, means: Tensor, variances: Tensor) -> Tensor:
    result = output(weights.shape, weights.dtype)
    zero = nl.zeros((LANES, 1), nl.float32)
    for rows in spans(weights.shape[0], LANES):
        for columns in spans(weights.shape[1], WIDE):
            tiles = [load(each[rows, columns]) for each in (weights, means, variances, gradients)]
            packed = like(tiles[0])
            for half in spans(WIDE, BANK):
                weight, mean, variance, gradient = (tile[:, half] for tile in tiles)
                decayed = combine(weight, nl.subtract, _scaled(weight, 1e-5))
                step = _scaled(combine(_scaled(mean, 0.9), nl.add, _scaled(gradient, 0.1)), 0.01)
                kept = _scaled(variance, 0.999)
                variance = combine(kept, nl.add, combine(_scaled(gradient, 0.001), nl.multiply, gradient))
                deviation = activate(nl.sqrt, variance, scale=1000.0, bias=zero[: rows.stop - rows.start, :])
                step = combine(step, nl.multiply, reciprocal(with_scalar(deviation, nl.add, 1e-8)))
                nisa.tensor_tensor(packed[:, half], decayed, step, op=nl.subtract)
            store(result[rows, columns], packed)
    return result


def _adamw_reference(weights: Array, gradients: Array, means: Array, variances: Array) -> Array:
    deviations = np.sqrt(999 * variances + gradients**2)
    return np.asarray(weights * (1 - 1e-5) - (0.009 * means + 0.001 * gradients) / (deviations + 1e-8))


@nki.jit
def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    result = output(x.shape, x.dtype)
    half = x.shape[0] // 2
    for columns in spans(x.shape[1], BANK):
        tile, cosines, sines = (load(each[:, columns]) for each in (x, cos, sin))
        upper, lower = tile[:half, :], copy(tile[half:, :])
        upper_cos, lower_cos = combine(upper, nl.multiply, cosines), combine(lower, nl.multiply, cosines)
        upper_sin, lower_sin = combine(upper, nl.multiply, sines), combine(lower, nl.multiply, sines)
        rotated = like(tile)
        nisa.tensor_tensor(rotated[:half, :], upper_cos, lower_sin, op=nl.subtract)
        nisa.tensor_tensor(rotated[half:, :], lower_cos, upper_sin, op=nl.add)
        store(result[:, columns], rotated)
    return result


def _rope_reference(x: Array, cos: Array, sin: Array) -> Array:
    rotated = (x[:64] + 1j * x[64:]) * (cos + 1j * sin)
    return np.concatenate([rotated.real, rotated.imag])


def _times_row(tile: Tensor, row: Tensor, ones: Tensor) -> Tensor:
    """The row is too long for PSUM, so it is broadcast a bank at a time."""
    result = like(tile)
    for bank in spans(row.shape[1], BANK):
        nisa.tensor_tensor(result[:, bank], tile[:, bank], on_every_lane(row[:, bank], ones), op=nl.multiply)
    return result


@nki.jit
def long_mamba(delta: Tensor, u: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Mamba's scan with the loop over states outermost, on tiles as long as the sequence."""
    result = output(delta.shape, delta.dtype)
    ones = nl.ones((1, LANES), nl.float32)
    blocks = spans(delta.shape[0], LANES)
    totals = [nl.zeros((LANES, delta.shape[1]), delta.dtype) for _ in blocks]
    for state in spans(a.shape[1], 1):
        for channels, total in zip(blocks, totals, strict=True):
            steps = load(delta[channels, :])
            decay = activate(nl.exp, steps, scale=load(a[channels, state]))
            inputs, b_row = load(u[channels, :]), load(b[state, :])
            states = mamba.scan(decay, _times_row(combine(steps, nl.multiply, inputs), b_row, ones))
            nisa.tensor_tensor(total, total, _times_row(states, load(c[state, :]), ones), op=nl.add)
    for channels, total in zip(blocks, totals, strict=True):
        store(result[channels, :], total)
    return result


CASES = [
    case(
        name="SiLU",
        measured_us=1333.2,
        kernel=silu,
        reference=lambda x: x / (1 + np.exp(-x)),
        operands=lambda blocks, n: [Input((LANES, blocks, n))],
        sizes={"blocks": 32, "n": 7168},
        samples={"blocks": (2, 4)},
        small={"blocks": 2, "n": 1024},
    ),
    case(
        name="AdamW",
        measured_us=1999.8,
        kernel=adamw,
        reference=_adamw_reference,
        operands=lambda m, n: [*[Input((m, n))] * 3, Input((m, n), low=0)],
        sizes={"m": 10944, "n": 2048},
        samples={"m": (320, 576)},  # like the measured size, these end in half a tile
        small={"m": 192, "n": 1024},
    ),
    case(
        name="RoPE",
        measured_us=4333.0,
        kernel=rope,
        reference=_rope_reference,
        operands=lambda n: [Input((128, n)), Input((64, n)), Input((64, n))],
        sizes={"n": 64 * 4096},
        samples={"n": (8192, 16384)},
        small={"n": 1024},
    ),
    case(
        name="Long Mamba, 256 x 7168",
        measured_us=2888.7,
        spills=True,
        kernel=long_mamba,
        reference=mamba.reference,
        operands=mamba.operands,
        sizes={"channels": 256, "length": 7168, "states": 16},
        samples={"length": (512, 1024)},
        small={"length": 576, "states": 2},
    ),
]
