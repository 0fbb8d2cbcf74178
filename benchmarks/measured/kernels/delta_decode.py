"""One step of the gated delta rule, as in AWS's ``gdn_tkg``: small instructions, with broadcasts by shuffles."""

import ml_dtypes
import numpy as np

from nkilib_ext import nisa, nki, nl

from ..case import Array, Case, Input
from .neff_doc import SCALAR, new, product, source, spread
from .steps import Tensor, activate, output

WIDTH = 128  # of a key and of a value
F32, BF16 = nl.float32, nl.bfloat16
EPSILON = 1e-6


def _gates(a: Tensor, b: Tensor, rates: Tensor, offsets: Tensor, own: slice) -> tuple[Tensor, Tensor]:
    """Each head's decay and its strength of update, on every lane."""
    heads = own.stop - own.start
    decays, strengths = (new(nisa.memset, (WIDTH, heads), F32, 0.0) for _ in range(2))
    nisa.dma_copy(decays[0:1], a.reshape((1, a.size))[:, own])
    nisa.dma_copy(strengths[0:1], b.reshape((1, b.size))[:, own])
    repeated = [[0, a.shape[0] // rates.shape[0]], [1, rates.shape[0]]]
    rate, offset = (new(nisa.dma_copy, (1, a.shape[0]), F32, each.ap(repeated))[:, own] for each in (rates, offsets))
    step = new(nisa.tensor_tensor, (1, heads), F32, decays[0:1], offset, nl.add)
    nisa.activation(step, nl.softplus, step)
    nisa.scalar_tensor_tensor(decays[0:1], step, nl.multiply, -1.0, nl.multiply, activate(nl.exp, rate))
    spread(decays, decays)
    spread(strengths, strengths)
    return activate(nl.exp, decays), activate(nl.sigmoid, strengths)


def _inverse_norms(*tiles: Tensor) -> list[Tensor]:
    ones = new(nisa.memset, (WIDTH, 1), BF16, 1.0)
    sums = [product(ones, squares) for squares in [activate(nl.square, tile) for tile in tiles]]
    norms = [nl.ndarray(tile.shape, F32) for tile in tiles]
    for norm, total in zip(norms, sums, strict=True):
        nisa.activation(norm[0:1], nl.rsqrt, total, bias=EPSILON)
    for norm in norms:
        spread(norm, norm)
    return norms


def _gated_norm(dst: Tensor, read: Tensor, weight: Tensor, gate: Tensor) -> None:
    row, total = new(nisa.tensor_copy, (1, WIDTH), F32, read, SCALAR), nl.ndarray((1, 1), F32)
    new(nisa.activation_reduce, (1, WIDTH), F32, nl.square, row, nl.add, total)
    nisa.activation(total, nl.rsqrt, total, scale=1 / WIDTH, bias=EPSILON)
    scaled = new(nisa.scalar_tensor_tensor, (1, WIDTH), F32, row, nl.multiply, total, nl.multiply, weight)
    nisa.tensor_tensor(dst, scaled, activate(nl.silu, gate), nl.multiply)


@nki.jit
def delta_step(*tensors: Tensor) -> tuple[Tensor, Tensor]:
    q, k, v, b, a, rates, offsets, z, weight, state = tensors
    result, new_state = output(v.shape, BF16), output(state.shape, F32)
    heads = q.shape[0] // nl.num_programs(0)
    own = slice(nl.program_id(0) * heads, (nl.program_id(0) + 1) * heads)
    flat = slice(own.start * WIDTH, own.stop * WIDTH)

    def as_row(tensor: Tensor, dtype: str) -> Tensor:
        return new(nisa.dma_copy, (1, heads * WIDTH), dtype, tensor.reshape((1, tensor.size))[:, flat])

    queries, keys = (new(nisa.dma_copy, (WIDTH, heads), BF16, each[own].permute((1, 0))) for each in (q, k))
    values, gates = as_row(v, F32), as_row(z, F32)
    weights, key_rows = new(nisa.dma_copy, (1, WIDTH), F32, weight.reshape((1, WIDTH))), as_row(k, BF16)
    decays, strengths = _gates(a, b, rates, offsets, own)
    query_norms, key_norms = _inverse_norms(queries, keys)
    nisa.tensor_tensor(keys, keys, key_norms, nl.multiply)
    queries = new(
        nisa.scalar_tensor_tensor, queries.shape, BF16, queries, nl.multiply, WIDTH**-0.5, nl.multiply, query_norms
    )
    states = new(nisa.dma_copy, (WIDTH, heads * WIDTH), F32, state[own].permute((1, 0, 2)))
    rounded, results = nl.ndarray(states.shape, BF16), nl.ndarray((1, heads * WIDTH), BF16)
    for head in range(heads):
        column, span = slice(head, head + 1), slice(head * WIDTH, (head + 1) * WIDTH)
        memory, key_row = states[:, span], key_rows[:, span]
        nisa.tensor_scalar(key_row, key_row, nl.multiply, key_norms[0:1, column])
        nisa.tensor_scalar(memory, memory, nl.multiply, decays[:, column])
        nisa.tensor_copy(rounded[:, span], memory, SCALAR)
        recalled = product(keys[:, column], rounded[:, span])
        error = new(nisa.tensor_tensor, (1, WIDTH), F32, values[:, span], recalled, nl.subtract)
        error = new(nisa.tensor_scalar, (1, WIDTH), F32, error, nl.multiply, strengths[0:1, column])
        update = product(key_row, new(nisa.tensor_copy, (1, WIDTH), BF16, error, SCALAR))
        nisa.tensor_tensor(memory, memory, update, nl.add)
        nisa.tensor_copy(rounded[:, span], memory, SCALAR)
        _gated_norm(results[:, span], product(queries[:, column], rounded[:, span]), weights, gates[:, span])
    nisa.dma_copy(result.reshape((1, result.size))[:, flat], results)
    nisa.dma_copy(new_state[own].permute((1, 0, 2)), states)
    return result, new_state


def reference(*arrays: Array) -> Array:
    q, k, v, b, a, rates, offsets, z, weight, state = arrays
    q, k = (each / np.sqrt((each**2).sum(1, keepdims=True) + EPSILON) for each in (q, k))
    decays = np.exp(-np.exp(np.resize(rates, len(a))) * np.log1p(np.exp(a + np.resize(offsets, len(a)))))
    state = state * decays[:, None, None]
    error = (v - np.einsum("hk,hkv->hv", k, state)) / (1 + np.exp(-b))[:, None]
    read = np.einsum("hk,hkv->hv", q * WIDTH**-0.5, state + k[:, :, None] * error[:, None, :])
    return np.asarray(read / np.sqrt((read**2).mean(1, keepdims=True) + EPSILON) * weight * z / (1 + np.exp(-z)))


def operands(heads: int) -> list[Input]:
    rows, each, shared = Input((heads, WIDTH), ml_dtypes.bfloat16), Input((heads,)), Input((heads // 2,))
    return [rows, rows, rows, each, each, shared, shared, rows, Input((WIDTH,)), Input((heads, WIDTH, WIDTH))]


CASES = [
    Case(
        name=f"Delta rule decoding, 24 heads, {name}",
        source=source("gdn_tkg"),
        measured_us=measured_us,
        kernel=delta_step[cores],
        reference=reference,
        operands=operands,
        sizes={"heads": 24},
        small={"heads": 4},
    )
    for cores, name, measured_us in ((1, "one core", 153.5), (2, "two cores", 76.1))
]
