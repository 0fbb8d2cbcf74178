"""The gated delta rule in chunks, as in AWS's ``gdn_cte``: small matmuls, and many small DMAs that transpose."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from nkilib_ext import nisa, nki, nl

from ..case import Array, Case, Input
from .neff_doc import SCALAR, VECTOR, new, product, source
from .steps import Tensor, activate, combine, output, spans, transpose, with_scalar

WIDTH, CHUNK, BLOCK, GROUP = 128, 64, 16, 8  # a chunk has four blocks of tokens, and a group up to eight chunks
BLOCKS = CHUNK // BLOCK
F32, BF16 = nl.float32, nl.bfloat16


class Chunk(NamedTuple):
    keys_across: Tensor
    decay: Tensor  # since the chunk began
    decays: Tensor  # between each pair of tokens
    log_decay_row: Tensor


def _cast(tile: Tensor, dtype: str, engine: nisa.engine) -> Tensor:
    return new(nisa.tensor_copy, tile.shape, dtype, tile, engine)


def _scaled(tile: Tensor, factor: Tensor | float, dtype: str = F32) -> Tensor:
    return new(nisa.tensor_scalar, tile.shape, dtype, tile, nl.multiply, factor, engine=SCALAR)


def _across(tile: Tensor) -> Tensor:
    return new(nisa.dma_transpose, tile.shape[::-1], tile.dtype, tile)


def _repeated(value: Tensor, columns: int) -> Tensor:
    return with_scalar(new(nisa.memset, (value.shape[0], columns), F32, 1.0), nl.multiply, value)


def _masked(tile: Tensor, step: int, compare: Any, offset: int = 0) -> Tensor:
    return new(nisa.affine_select, tile.shape, tile.dtype, [[step, tile.shape[1]]], -step, tile, 0.0, compare, offset)


def _staged(tile: Tensor) -> Tensor:
    tensor = output(tile.shape, tile.dtype)
    nisa.dma_copy(tensor, tile)
    return tensor


def _in_blocks(tensor: Tensor) -> Tensor:
    """A chunk's tokens, with its four blocks side by side."""
    return tensor.reshape_dim(0, (BLOCKS, BLOCK)).permute((1, 0, 2))


def _prepare(k: Tensor, v: Tensor, strength: Tensor, log_decay: Tensor, outputs: list[Tensor]) -> Chunk:
    """Write a chunk's triangular system, and its two right-hand sides."""
    strength = new(nisa.dma_copy, (CHUNK, 1), F32, strength)
    row, decay, rows = _across(log_decay), activate(nl.exp, log_decay), _repeated(log_decay, CHUNK)
    decays = activate(nl.exp, with_scalar(combine(rows, nl.subtract, transpose(rows)), nl.minimum, 0.0))
    keys = _across(k)
    overlaps = new(nisa.tensor_tensor, decays.shape, F32, product(keys, keys), decays, nl.multiply)
    overlaps = _scaled(overlaps, with_scalar(strength, nl.multiply, -1.0))
    nisa.tensor_copy(outputs[0], _masked(overlaps, -1, nl.greater_equal, -1), VECTOR)
    nisa.tensor_scalar(outputs[1], _scaled(k, strength), nl.multiply, decay, engine=SCALAR)
    nisa.tensor_scalar(outputs[2], v, nl.multiply, strength, engine=SCALAR)
    return Chunk(keys, decay, decays, row)


def _inverse(block: Tensor, across: Tensor, identity: Tensor) -> Tensor:
    """The transpose of the inverse of one less a nilpotent block, by doubling."""
    inverse = _cast(identity, BF16, SCALAR)
    for remaining in reversed(range(4)):
        inverse = combine(inverse, nl.add, product(block, inverse))
        if remaining:
            across, block = [_cast(each, BF16, SCALAR) for each in (product(block, across), product(across, block))]
    return inverse


def _solve(systems: Tensor, sides: list[Tensor], identity: Tensor) -> list[Tensor]:
    """All of a group's systems at once, a block at a time. Each chunk has 16 lanes, which it reaches through HBM."""
    lanes = systems.shape[1] // BLOCKS
    bands = list(zip(spans(lanes, BLOCK), spans(sides[0].shape[1], WIDTH), strict=True))
    grid = new(nisa.memset, (lanes, BLOCKS, BLOCKS, lanes), BF16, 0.0)
    staged = _staged(systems)
    for (band, _), columns in zip(bands, spans(systems.shape[1], CHUNK), strict=True):
        nisa.dma_copy(grid[band, :, :, band], _in_blocks(staged[:, columns]).reshape_dim(2, (BLOCKS, BLOCK)))
    across = {(i, j): _across(grid[:, i, j]) for i in range(BLOCKS) for j in range(i + 1)}
    staged = [_staged(side) for side in sides]
    stacks, solved = ([nl.ndarray((lanes, BLOCKS, WIDTH), F32) for _ in sides] for _ in range(2))
    for band, columns in bands:
        for stack, tensor in zip(stacks, staged, strict=True):
            nisa.dma_copy(stack[band], _in_blocks(tensor[:, columns]))
    for i in range(BLOCKS):
        rests = [_cast(stack[:, i], F32, VECTOR) for stack in stacks]
        sums = [nl.ndarray((lanes, WIDTH), F32, nl.psum) for _ in sides if i]
        for j in range(i):
            for total, known in zip(sums, solved, strict=True):
                nisa.nc_matmul(total, across[i, j], _cast(known[:, j], BF16, VECTOR), accumulate=j > 0)
        for rest, total in zip(rests, sums, strict=False):
            nisa.tensor_tensor(rest, rest, total, nl.add)
        inverse = _inverse(grid[:, i, i], across[i, i], identity[:lanes, :lanes])
        products = [product(inverse, rest) for rest in [_cast(rest, BF16, SCALAR) for rest in rests]]
        for known, each in zip(solved, products, strict=True):
            nisa.tensor_copy(known[:, i], each, VECTOR)
    staged = [output(side.shape, F32) for side in sides]
    for band, columns in bands:
        for tensor, known in zip(staged, solved, strict=True):
            nisa.dma_copy(_in_blocks(tensor[:, columns]), known[band])
    return [new(nisa.dma_copy, each.shape, dtype, each) for each, dtype in zip(staged, (BF16, F32), strict=True)]


def _advance(state: Tensor, chunk: Chunk, q: Tensor, k: Tensor, w: Tensor, u: Tensor) -> Tensor:
    """Take the state past a chunk, and return the chunk's result."""
    before, queries, last = _cast(state, BF16, VECTOR), _across(q), chunk.log_decay_row[:, CHUNK - 1 :]
    earlier = _scaled(product(queries, before), with_scalar(chunk.decay, nl.multiply, WIDTH**-0.5))
    scores = combine(_cast(product(queries, chunk.keys_across), F32, SCALAR), nl.multiply, chunk.decays)
    scores = _masked(scores, -1, nl.greater_equal)
    nisa.tensor_copy(state, _scaled(state, _across(activate(nl.exp, _repeated(last, WIDTH)))), VECTOR)
    to_the_end = activate(nl.exp, combine(_repeated(last, CHUNK), nl.subtract, chunk.log_decay_row))
    keys = _scaled(k, _across(to_the_end), BF16)
    values = _cast(combine(u, nl.subtract, product(_across(w), before)), BF16, VECTOR)
    within = _scaled(product(_across(_cast(scores, BF16, VECTOR)), values), WIDTH**-0.5)
    nisa.tensor_copy(state, combine(state, nl.add, product(keys, values)), VECTOR)
    return combine(earlier, nl.add, within)


@nki.jit
def delta_chunks(q: Tensor, k: Tensor, v: Tensor, strengths: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
    result, last_states = output(q.shape, BF16), output((q.shape[0], WIDTH, WIDTH), F32)
    triangle = _masked(new(nisa.memset, (CHUNK, CHUNK), BF16, 1.0), 1, nl.greater_equal)
    identity = _masked(new(nisa.memset, (GROUP * BLOCK, GROUP * BLOCK), BF16, 1.0), -1, nl.equal)
    for batch in range(q.shape[0]):
        state = new(nisa.memset, (WIDTH, WIDTH), F32, 0.0)
        for group in spans(q.shape[1], GROUP * CHUNK):
            count = (group.stop - group.start) // CHUNK
            tokens = [slice(group.start + i * CHUNK, group.start + (i + 1) * CHUNK) for i in range(count)]
            views = [each[batch, group].reshape_dim(0, (count, CHUNK)).permute((1, 0, 2)) for each in (k, v, q)]
            keys, values, queries = (new(nisa.dma_copy, view.shape, BF16, view) for view in views)
            systems = nl.ndarray((CHUNK, count * CHUNK), BF16)
            sides = [nl.ndarray((CHUNK, count * WIDTH), F32) for _ in range(2)]
            gate = new(nisa.dma_copy, (CHUNK, count), F32, gates[batch].ap([[1, CHUNK], [CHUNK, count]], group.start))
            logs = _cast(product(triangle, _cast(gate, BF16, VECTOR)), F32, VECTOR)
            chunks = []
            for i, own in enumerate(spans(count * WIDTH, WIDTH)):
                outputs = [systems[:, nl.ds(i * CHUNK, CHUNK)], *(side[:, own] for side in sides)]
                chunks.append(
                    _prepare(keys[:, i], values[:, i], strengths[batch, tokens[i]], logs[:, i : i + 1], outputs)
                )
            w, u = _solve(systems, sides, identity)
            for i, own in enumerate(spans(count * WIDTH, WIDTH)):
                rows = _advance(state, chunks[i], queries[:, i], keys[:, i], w[:, own], u[:, own])
                nisa.dma_copy(result[batch, tokens[i]], rows)
        nisa.dma_copy(last_states[batch], _scaled(state, 1.0))
    return result, last_states


def reference(q: Array, k: Array, v: Array, strengths: Array, gates: Array) -> Array:
    state, result = np.zeros((len(q), WIDTH, WIDTH)), np.zeros(q.shape)
    for token in range(q.shape[1]):
        state *= np.exp(gates[:, token, None, None])
        error = (v[:, token] - np.einsum("bk,bkv->bv", k[:, token], state)) * strengths[:, token, None]
        state += k[:, token, :, None] * error[:, None, :]
        result[:, token] = np.einsum("bk,bkv->bv", q[:, token], state) * WIDTH**-0.5
    return result


def operands(batch: int, length: int) -> list[Input]:
    rows = Input((batch, length, WIDTH), ml_dtypes.bfloat16, -0.1, 0.1)
    return [rows, rows, rows, Input((batch, length), low=0), Input((batch, length), ml_dtypes.bfloat16, -0.1, 0)]


_MEASURED_US = {(1, 128): 48.5, (1, 256): 67.5, (32, 64): 1185.0, (32, 128): 1351.4, (32, 2304): 14779.0}
CASES = [
    Case(
        name=f"Delta rule in chunks, {batch} x {length}",
        source=source("gdn_cte"),
        measured_us=measured_us,
        kernel=delta_chunks,
        reference=reference,
        operands=operands,
        sizes={"batch": batch, "length": length},
        samples={} if batch == 1 else {"batch": (4, 12) if length < GROUP * CHUNK else (1, 2)},
        small={"batch": 1, "length": min(length, 128)},
    )
    for (batch, length), measured_us in _MEASURED_US.items()
]
