"""One token of grouped-query attention, over a cache whose length is known only when the kernel runs.

A run-time loop takes the cache a block at a time, and keeps a running softmax as FlashAttention does. Positions lie
across the lanes, as they do in the cache, so the softmax's maximum and sum are reductions across lanes.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nkilib_ext import all_reduce, nisa, nki, nl, simulate, transpose, where
from nkilib_ext.tiling import Tile, check_matrix, core_count, exchange, load, output, pieces, this_core, tile

Scalar = Any  # an integer that may be known only when the kernel runs
LANES = 128
BANK = 512  # float32 columns of PSUM that one matmul may write
LOWEST = -3.4028234663852886e38  # of float32. The peak starts here, so that -inf is never taken from -inf.
MAX_HEAD_SIZE = 4096
HEADS_AT_ONCE = 64
BLOCK_ELEMENTS = 8192  # of keys that a lane holds at a time, and as many of values
FLOAT16_LIFT = 11.0  # exp of it is nearly the largest float16. Without it, weights below 3e-8 would round to 0.
DMA_ELEMENTS = 1024  # in a lane; a DMA of fewer takes longer to issue than to run


@nki.jit
def decode_attention(q: Tile, k: Tile, v: Tile, length: Tile) -> Tile:
    """``softmax(q @ k.T * d**-0.5) @ v`` over the first ``length`` positions of the cache.

    ``q`` and the result are ``(heads, d)``, and ``k`` and ``v`` ``(kv_heads, cache, d)``, all of one dtype.
    Neighbouring heads share a kv head. ``length`` is a ``(1, 1)`` int32 tensor, and the cache beyond it may hold
    anything. A length above the cache's size counts as that size, and one of 0 or less gives zeros. So does
    a head whose scores are all ``-inf``.
    """
    check_arguments(q, k, v, length)
    y = output(q.shape, q.dtype)
    kv_heads, cache, d = k.shape
    group = q.shape[0] // kv_heads
    valid = at_most(at_least(nisa.scalar_load(load(length)), 0), cache)
    kv_heads_at_once = max(1, min(8, HEADS_AT_ONCE // group, BLOCK_ELEMENTS // d))
    for first in range(0, kv_heads, kv_heads_at_once):
        end = min(first + kv_heads_at_once, kv_heads)
        results, queries = (pieces(each[first * group : end * group], 0, HEADS_AT_ONCE) for each in (y, q))
        for result, query in zip(results, queries, strict=True):
            attend(result, query, k[first:end], v[first:end], valid)
    return y


def check_arguments(q: Tile, k: Tile, v: Tile, length: Tile) -> None:
    name = "decode_attention"
    check_matrix(name, "q", q)
    check_matrix(name, "length", length, (1, 1), (nl.int32,))
    heads, d = q.shape
    assert d <= MAX_HEAD_SIZE, f"{name}: the head size must be at most {MAX_HEAD_SIZE}, got {d}"
    for role, cache in (("k", k), ("v", v)):
        assert isinstance(cache, nl.NkiTensor), f"{name}: {role} must be an array, got {cache!r}"
        assert tuple(cache.shape[2:]) == (d,), f"{name}: {role} must be (kv_heads, cache, {d}), got {cache.shape}"
        assert cache.dtype == q.dtype, f"{name}: {role} must have q's dtype {q.dtype}, got {cache.dtype}"
    assert v.shape == k.shape, f"{name}: v must have k's shape {k.shape}, got {v.shape}"
    assert heads % k.shape[0] == 0, f"{name}: q's {heads} heads must be a multiple of the {k.shape[0]} kv heads"


def attend(y: Tile, q: Tile, k: Tile, v: Tile, length: Scalar) -> None:
    """Two cores take alternate blocks, so that they share the work even of a single kv head."""
    kv_heads, cache, d = k.shape
    rows = rows_a_lane(q.shape[0], kv_heads, cache, d)
    block = min(rows * LANES, cache)
    first, step = this_core() * block, core_count() * block
    # Both cores loop up to here, as they must take the same branches. Only the blocks after it can pass the length.
    looped = nisa.scalar_alu(at_least(length - 1, 0), step, nl.divide) * step

    # Position `lane * rows + row` of a block is at [lane, kv_head, row], so that a lane's rows make one long run.
    keys, values = (tile((LANES, kv_heads, rows, d), k.dtype) for _ in range(2))
    if cache < LANES:  # no load fills the other lanes, and Trn1's transposes read them all
        nisa.memset(dst=keys, value=0.0)
    queries = [transposed(load(part)) for part in pieces(q, 1, LANES)]
    softmax = RunningSoftmax.empty(q.shape[0], d, FLOAT16_LIFT if v.dtype == nl.float16 else 0.0)

    def whole_block(offset: Scalar) -> None:
        """The keys are loaded one block ahead. The DMA engines would otherwise idle at the end of each iteration."""
        start = offset + first
        fetch(values, v, start)
        scores = scores_of(queries, keys)
        fetch(keys, k, at_most(start + step, cache - block))
        softmax.add(scores, values)

    fetch(keys, k, min(first, cache - block))
    nl.fori_loop(0, looped, whole_block, step=step)

    # If the last block would leave the cache, it is moved back, and its first positions have been counted already.
    last = looped + first
    start = at_most(last, cache - block)
    fetch(values, v, start)
    is_counted = nl.ones((LANES, 1, rows, q.shape[0]), nl.float32)
    # The values go too, since a weight of 0 would make NaN of an infinity among them.
    if cache % step != 0:
        keep_where([is_counted, values], 1, start - last)
    keep_where([is_counted, values], -1, length - start - 1)
    scores = scores_of(queries, keys)
    where(scores, is_counted[:, 0], scores, -math.inf)
    softmax.add(scores, values)
    softmax.finish(y)


def at_least(value: Scalar, bound: int) -> Scalar:
    return nisa.scalar_alu(value, bound, nl.maximum)


def at_most(value: Scalar, bound: int) -> Scalar:
    return nisa.scalar_alu(value, bound, nl.minimum)


def rows_a_lane(heads: int, kv_heads: int, cache: int, d: int) -> int:
    """Large blocks pay for each iteration's waits, and small ones follow the length closely. Aim for eight blocks."""
    wanted = max(4, cache // (8 * LANES))
    return max(1, min(wanted, cache // LANES, BLOCK_ELEMENTS // (kv_heads * d), BANK // heads))


def fetch(block: Tile, cache: Tile, start: Scalar) -> None:
    """In several DMAs, so that work can begin on the first kv heads while the others arrive."""
    _, _, rows, d = block.shape
    lanes = min(LANES, cache.shape[1])
    # A cache of fewer lanes is one block. AWS's library says that a run-time address needs a multiple of 16 of them.
    positions = cache if lanes < LANES else cache[:, nl.ds(start, lanes * rows)]
    source = positions.reshape_dim(1, (lanes, rows)).permute((1, 0, 2, 3))
    at_once = math.ceil(DMA_ELEMENTS / (rows * d))
    for dst, src in zip(pieces(block[0:lanes], 1, at_once), pieces(source, 1, at_once), strict=True):
        nisa.dma_copy(dst=dst, src=src)


def keep_where(blocks: list[Tile], sign: int, offset: Scalar) -> None:
    """Zero each block unless ``sign * (lane * rows + row) + offset >= 0``."""
    for block in blocks:
        _, kv_heads, rows, columns = block.shape
        for kv_head in range(kv_heads):
            part = block[:, kv_head]
            nisa.affine_select(part, [[sign, rows], [0, columns]], sign * rows, part, 0.0, nl.greater_equal, offset)


def heads_of(kv_head: int, group_size: int) -> slice:
    return slice(kv_head * group_size, (kv_head + 1) * group_size)


def scores_of(queries: list[Tile], keys: Tile) -> Tile:
    """``(lanes, rows, heads)``. The queries come transposed, with up to 128 of ``d`` across the lanes of each."""
    _, kv_heads, rows, d = keys.shape
    heads = queries[0].shape[1]
    turned = [[transposed(part) for part in pieces(keys[:, kv], 2, LANES)] for kv in range(kv_heads)]
    products, scores = tile((LANES, rows, heads), nl.float32, nl.psum), tile((LANES, rows, heads))
    for kv_head, parts in enumerate(turned):
        group = heads_of(kv_head, heads // kv_heads)
        for row in range(rows):
            for i, (key, query) in enumerate(zip(parts, queries, strict=True)):
                nisa.nc_matmul(products[:, row, group], key[:, row], query[:, group], accumulate=i > 0)
    nisa.activation(dst=scores, op=nl.copy, data=products, scale=d**-0.5)
    return scores


def transposed(source: Tile) -> Tile:
    result = tile(source.shape[::-1], source.dtype)
    transpose(result, source, engine=nisa.engine.tensor)
    return result


@dataclass
class RunningSoftmax(nl.NKIObject):
    """What the blocks so far come to, with a column for each head. Each weight is ``exp(score - peak + lift)``."""

    peak: Tile  # the largest score, in every lane
    lift: Tile  # a column. It cancels when the sums are divided by the total.
    total: Tile  # the sum of the weights of each lane's own positions
    sums: list[Tile]  # of the weighted values, with up to 128 of d across the lanes of each

    @staticmethod
    def empty(heads: int, d: int, lift: float) -> "RunningSoftmax":
        sums = [tile((min(LANES, d - first), heads)) for first in range(0, d, LANES)]
        softmax = RunningSoftmax(tile((LANES, heads)), tile((LANES, 1)), tile((LANES, heads)), sums)
        nisa.memset(dst=softmax.peak, value=LOWEST)
        nisa.memset(dst=softmax.lift, value=lift)
        for each in [softmax.total, *sums]:
            nisa.memset(dst=each, value=0.0)
        return softmax

    def add(self, scores: Tile, values: Tile) -> None:
        _, rows, heads = scores.shape
        kv_heads = values.shape[1]
        peak, total, weights = tile(self.peak.shape), tile(self.peak.shape), tile(scores.shape, values.dtype)
        nisa.tensor_reduce(dst=peak, op=nl.maximum, data=scores.permute((0, 2, 1)), axis=2)
        nisa.tensor_tensor(dst=peak, data1=peak, data2=self.peak, op=nl.maximum)
        all_reduce(peak, peak, nl.maximum, engine=nisa.engine.tensor)
        nisa.tensor_tensor(dst=scores, data1=scores, data2=peak.expand_dim(1).broadcast(1, rows), op=nl.subtract)
        nisa.activation(dst=weights, op=nl.exp, data=scores, bias=self.lift)
        self.raise_peak(peak)
        nisa.tensor_reduce(dst=total, op=nl.add, data=weights.permute((0, 2, 1)), axis=2)
        nisa.tensor_tensor(dst=self.total, data1=self.total, data2=total, op=nl.add)
        for sums, part in zip(self.sums, pieces(values, 3, LANES), strict=True):
            products = tile(sums.shape, nl.float32, nl.psum)
            for kv_head in range(kv_heads):
                group = heads_of(kv_head, heads // kv_heads)
                for row in range(rows):
                    value = part[:, kv_head, row]
                    nisa.nc_matmul(products[:, group], value, weights[:, row, group], accumulate=row > 0)
            nisa.tensor_tensor(dst=sums, data1=sums, data2=products, op=nl.add)

    def raise_peak(self, peak: Tile) -> None:
        decay = nl.exp(nl.subtract(self.peak, peak))
        for each in [self.total, *self.sums]:
            nisa.tensor_tensor(dst=each, data1=each, data2=decay[0 : each.shape[0]], op=nl.multiply)
        nisa.tensor_copy(dst=self.peak, src=peak, engine=nisa.engine.vector)

    def finish(self, y: Tile) -> None:
        """Add the other core's share, if it has one, and store the result."""
        total, sums = self.total, self.sums
        if core_count() == 2:
            peak = exchange(self.peak)
            nisa.tensor_tensor(dst=peak, data1=peak, data2=self.peak, op=nl.maximum)
            self.raise_peak(peak)
            for each in [total, *sums]:
                nisa.tensor_tensor(dst=each, data1=each, data2=exchange(each), op=nl.add)
        all_reduce(total, total, nl.add, engine=nisa.engine.tensor)
        nisa.tensor_scalar(dst=total, data=total, op0=nl.maximum, operand0=0.5)  # less only if no score counts
        nisa.reciprocal(dst=total, data=total)
        for each, part in zip(sums, pieces(y, 1, LANES), strict=True):
            result = tile(each.shape, y.dtype)
            nisa.tensor_tensor(dst=result, data1=each, data2=total[0 : each.shape[0]], op=nl.multiply)
            nisa.dma_copy(dst=part, src=transposed(result))


def reference(q: np.ndarray, k: np.ndarray, v: np.ndarray, length: np.ndarray) -> np.ndarray:
    count, group = max(0, length.item()), len(q) // len(k)
    result = np.zeros(q.shape)
    for head, query in enumerate(q.astype(np.float64) if count else []):
        keys, values = (cache[head // group, :count].astype(np.float64) for cache in (k, v))
        scores = keys @ query / np.sqrt(len(query))
        weights = np.exp(scores - np.nan_to_num(scores.max(), nan=np.nan, posinf=np.nan, neginf=0))
        result[head] = (weights[:, None] * values).sum(axis=0) / np.maximum(weights.sum(), 1)
    return result.astype(q.dtype)


if __name__ == "__main__":
    normal = np.random.default_rng(0).standard_normal
    q, length = normal((8, 128), np.float32), np.array([[1234]], np.int32)
    k, v = normal((2, 2, 3000, 128), np.float32)
    k[:, 1234:] = v[:, 1234:] = np.nan
    np.testing.assert_allclose(simulate(decode_attention)(q, k, v, length), reference(q, k, v, length), 2e-4, 1e-4)
    print(f"decode_attention on a cache of {k.shape}, simulated: matches NumPy")
