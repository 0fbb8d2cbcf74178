"""NKIBench's kernels that the Tensor Engine bounds."""

import numpy as np

from nkilib_ext import nisa, nki, nl

from ..case import Array, Input
from .nkibench import (
    WIDE,
    case,
    load,
    load_stack,
    load_transposed,
    product,
    reduce_into,
    sigmoid,
    store,
    store_product,
    transposes,
)
from .steps import (
    BANK,
    LANES,
    Tensor,
    activate,
    combine,
    copy,
    like,
    on_every_lane,
    output,
    spans,
    transpose,
    with_scalar,
)

_EPSILON = 1e-5


@nki.jit
def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Transposes the whole of ``left`` again for each strip of ``right``."""
    result = output((left.shape[0], right.shape[1]), left.dtype)
    for columns in spans(right.shape[1], WIDE):
        rights = load_stack(right[:, columns])
        for rows in spans(left.shape[0], LANES):
            lefts = [tile for k in spans(left.shape[1], WIDE) for tile in transposes(load(left[rows, k]))]
            store_product(result[rows, columns], lefts, rights)
    return result


@nki.jit
def transposed_matmul(left: Tensor, right: Tensor) -> Tensor:
    """Both operands are ``(128, blocks, columns)``, and are contracted over their first two axes."""
    result = output((left.shape[2], right.shape[2]), left.dtype)
    for block in spans(left.shape[2], WIDE):
        lefts = [load(left[:, k, block]) for k in range(left.shape[1])]
        for columns in spans(right.shape[2], WIDE):
            rights = [load(right[:, k, columns]) for k in range(right.shape[1])]
            for rows in spans(block.stop - block.start, LANES):
                store_product(result[block, columns][rows, :], [tile[:, rows] for tile in lefts], rights)
    return result


def _normalise(x: Tensor, zero: Tensor) -> list[Tensor]:
    """128 rows over their root mean square, transposed. They are loaded once for the sum and once to be scaled."""
    tile, mean, halves = load(x), None, spans(x.shape[1], BANK)
    for half in halves:
        squares = activate(nl.square, tile[:, half], bias=zero)
        mean = reduce_into(mean, nl.add, with_scalar(squares, nl.multiply, 1 / x.shape[1]))
    factor, tile = activate(nl.rsqrt, mean, bias=zero), load(x)
    return [each for half in halves for each in transposes(with_scalar(tile[:, half], nl.multiply, factor))]


@nki.jit
def norm_matmul(x: Tensor, weights: Tensor) -> Tensor:
    result = output((x.shape[0], weights.shape[1]), x.dtype)
    zero = nl.zeros((LANES, 1), nl.float32)
    row_tiles = spans(x.shape[0], LANES)
    for block in spans(len(row_tiles), 8):
        normalised = [(rows, _normalise(x[rows, :], zero)) for rows in row_tiles[block]]
        for columns in spans(weights.shape[1], WIDE):
            rights = load_stack(weights[:, columns])
            for rows, lefts in normalised:
                store_product(result[rows, columns], lefts, rights)
    return result


def _norm_with_gain(tile: Tensor, gain: Tensor, ones: Tensor) -> Tensor:
    total = reduce_into(None, nl.add, activate(nl.square, tile))
    mean = with_scalar(with_scalar(total, nl.multiply, 1 / tile.shape[1]), nl.add, _EPSILON)
    scaled = with_scalar(tile, nl.multiply, activate(nl.rsqrt, mean))
    nisa.tensor_tensor(scaled, scaled, on_every_lane(gain, ones), op=nl.multiply)
    return scaled


def _times_strip(tile: Tensor, strip: Tensor) -> Tensor:
    """The older ``nl.matmul`` as it was written: a load and a transpose before every matmul."""
    blocks = spans(strip.shape[0], LANES)
    return product((copy(transpose(tile[:, k])) for k in blocks), (load(strip[k, :]) for k in blocks))


@nki.jit
def add_norm_matmul(x: Tensor, weights: Tensor, residual: Tensor, gain: Tensor) -> Tensor:
    result = output((x.shape[0], weights.shape[1]), x.dtype)
    gains, ones = load(gain), nl.ones((1, LANES), nl.float32)
    for rows in spans(x.shape[0], LANES):
        normalised = _norm_with_gain(combine(load(x[rows, :]), nl.add, load(residual[rows, :])), gains, ones)
        for columns in spans(weights.shape[1], BANK):
            store(result[rows, columns], copy(_times_strip(normalised, weights[:, columns])))
    return result


@nki.jit
def matmul_add_norm(x: Tensor, weights: Tensor, residual: Tensor, gain: Tensor) -> Tensor:
    result = output(residual.shape, x.dtype)
    gains, ones = load(gain), nl.ones((1, LANES), nl.float32)
    for rows in spans(x.shape[0], LANES):
        tile, products = load(x[rows, :]), like(result[rows, :])
        for columns in spans(weights.shape[1], BANK):
            nisa.tensor_copy(products[:, columns], copy(_times_strip(tile, weights[:, columns])))
        store(result[rows, :], _norm_with_gain(combine(products, nl.add, load(residual[rows, :])), gains, ones))
    return result


@nki.jit
def swiglu(x: Tensor, up: Tensor, down: Tensor, gate: Tensor) -> Tensor:
    """Keeps the whole gate projection in SBUF, and passes the hidden layer through HBM."""
    result = output((x.shape[0], down.shape[1]), x.dtype)
    strips, tokens, units = spans(up.shape[1], WIDE), spans(x.shape[0], BANK), spans(WIDE, LANES)
    hidden = nl.ndarray((len(tokens), up.shape[1], BANK), x.dtype, nl.private_hbm)
    zero = nl.zeros((LANES, 1), nl.float32)
    gated = []
    for strip in strips:
        weights = load_stack(gate[:, strip])
        for rows in tokens:
            inputs = load_transposed(x[rows, :])
            gated += [copy(product((tile[:, unit] for tile in weights), inputs)) for unit in units]
    for strip in strips:
        weights = load_stack(up[:, strip])
        for index, rows in enumerate(tokens):
            inputs = load_transposed(x[rows, :])
            for unit in units:
                raised, gate_tile = product((tile[:, unit] for tile in weights), inputs), gated.pop(0)
                opening = combine(gate_tile, nl.multiply, sigmoid(gate_tile, zero))
                store(hidden[index, strip, :][unit, :], combine(opening, nl.multiply, raised))
    weights = load_stack(down)
    for index, block in enumerate(tokens):
        inputs = load_stack(hidden[index])
        for rows in spans(BANK, LANES):
            store_product(result[block, :][rows, :], [tile[:, rows] for tile in inputs], weights)
    return result


@nki.jit
def lora(x: Tensor, weights: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """``x @ weights + x @ a @ b``, computed transposed. Keeps the whole of the second term in SBUF."""
    result = output((x.shape[0], weights.shape[1]), x.dtype)
    strips, tokens, units = spans(weights.shape[1], WIDE), spans(x.shape[0], BANK), spans(WIDE, LANES)
    a_tiles, corrections = load_stack(a), {}
    for group in spans(len(tokens), 4):
        reduced = {}
        for rows in tokens[group]:
            inputs = [tile for k in spans(x.shape[1], WIDE) for tile in load_transposed(x[rows, k])]
            reduced[rows.start] = copy(product(a_tiles, inputs))
        for strip in strips:
            b_tile = load(b[:, strip])
            for first, tile in reduced.items():
                corrections[strip.start, first] = [copy(product([b_tile[:, unit]], [tile])) for unit in units]
    for strip in strips:
        sums = [[nl.zeros((LANES, BANK), x.dtype) for _ in units] for _ in tokens]
        for k in spans(x.shape[1], 10 * LANES):
            tiles, part = load_stack(weights[k, strip]), x[:, k]
            for rows, totals in zip(tokens, sums, strict=True):
                inputs = [
                    tile for half in spans(part.shape[1], 5 * LANES) for tile in load_transposed(part[rows, half])
                ]
                for unit, total in zip(units, totals, strict=True):
                    nisa.tensor_tensor(total, total, product((tile[:, unit] for tile in tiles), inputs), op=nl.add)
        for rows, totals in zip(tokens, sums, strict=True):
            for unit, total, correction in zip(units, totals, corrections.pop((strip.start, rows.start)), strict=True):
                whole = combine(total, nl.add, correction)
                for piece in spans(BANK, LANES):
                    store(result[rows, strip][piece, unit], copy(transpose(whole[:, piece])))
    return result


def _rms_norm(x: Array, epsilon: float) -> Array:
    return np.asarray(x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + epsilon))


def _swiglu_reference(x: Array, up: Array, down: Array, gate: Array) -> Array:
    gated = x @ gate
    return np.asarray((gated / (1 + np.exp(-gated)) * (x @ up)) @ down)


CASES = [
    case(
        name="Matmul",
        measured_us=35199.7,
        kernel=matmul,
        reference=np.matmul,
        operands=lambda m, k, n: [Input((m, k)), Input((k, n))],
        sizes={"m": 4096, "k": 5120, "n": 12288},
        samples={"m": (128, 256), "n": (1024, 2048)},
        small={"m": 256, "k": 256, "n": 1024},
    ),
    case(
        name="Transposed matmul",
        measured_us=9610.3,
        kernel=transposed_matmul,
        reference=lambda left, right: np.tensordot(left, right, axes=((0, 1), (0, 1))),
        operands=lambda m, k, n: [Input((LANES, k // LANES, m)), Input((LANES, k // LANES, n))],
        sizes={"m": 4096, "k": 2048, "n": 10944},
        samples={"m": (1024, 2048), "n": (704, 1728)},  # like the measured size, these end in 704 columns
        small={"m": 256, "k": 256, "n": 704},
    ),
    case(
        name="RMSNorm then matmul",
        measured_us=1055.8,
        kernel=norm_matmul,
        reference=lambda x, weights: _rms_norm(x, 0) @ weights,
        operands=lambda m, k, n: [Input((m, k)), Input((k, n))],
        sizes={"m": 4096, "k": 1024, "n": 2048},
        samples={"m": (1024, 2048)},
        small={"m": 256, "n": 512},
    ),
    case(
        name="Residual RMSNorm then matmul",
        measured_us=1221.9,
        kernel=add_norm_matmul,
        reference=lambda x, weights, residual, gain: (_rms_norm(x + residual, _EPSILON) * gain) @ weights,
        operands=lambda m, k, n: [Input((m, k)), Input((k, n)), Input((m, k)), Input((1, k))],
        sizes={"m": 4096, "k": 1024, "n": 2048},
        samples={"m": (256, 512)},
        small={"m": 256, "k": 256, "n": 1024},
    ),
    case(
        name="Matmul then residual RMSNorm",
        measured_us=2666.6,
        kernel=matmul_add_norm,
        reference=lambda x, weights, residual, gain: _rms_norm(x @ weights + residual, _EPSILON) * gain,
        operands=lambda m, k, n: [Input((m, k)), Input((k, n)), Input((m, n)), Input((1, n))],
        sizes={"m": 4096, "k": 2048, "n": 2048},
        samples={"m": (256, 512)},
        small={"m": 256, "k": 256, "n": 1024},
    ),
    case(
        name="SwiGLU",
        measured_us=4221.8,
        spills=True,
        kernel=swiglu,
        reference=_swiglu_reference,
        operands=lambda m, k, n: [Input((m, k)), Input((k, n)), Input((n, k)), Input((k, n))],
        sizes={"m": 4096, "k": 1024, "n": 3072},
        samples={"m": (512, 1024)},
        small={"m": 1024, "k": 128, "n": 1024},
    ),
    case(
        name="LoRA",
        measured_us=30166.4,
        spills=True,
        kernel=lora,
        reference=lambda x, weights, a, b: x @ (weights + a @ b),
        operands=lambda m, k, n: [Input((m, k)), Input((k, n)), Input((k, LANES)), Input((LANES, n))],
        sizes={"m": 4096, "k": 5120, "n": 12288},
        samples={"m": (512, 1024), "n": (1024, 2048)},
        small={"m": 512, "k": 256, "n": 2048},
    ),
]
