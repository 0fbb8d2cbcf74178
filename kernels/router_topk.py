"""A mixture-of-experts router: each token's k best experts, and their softmax weights.

The logits are transposed, so that each lane has whole tokens. The search and the softmax then stay within a lane.
"""

import math
from numbers import Integral

import numpy as np

from nkilib_ext import nisa, nki, nl, ops, simulate, transpose
from nkilib_ext.tiling import Strip, Tile, ahead, check_engine, check_matrix, load, meet, output, pieces, strips, tile

LANES = 128
MOST_EXPERTS = 1024
EIGHT = 8  # one instruction finds so many, among at least as many
HIGHEST = 3.4028234663852886e38  # of float32
NEVER_ZERO = 2.0**-40  # a token of -inf sums to 0, and any other to at least 1, which this leaves as it is


@nki.jit
def router_topk(logits: Tile, k: int, engine: nisa.engine = nisa.engine.unknown) -> tuple[Tile, Tile, Tile]:
    """logits is ``(experts, tokens)``. Returns ``(k, tokens)`` values, int32 experts and weights, the best first.

    A logit of ``-inf`` gets the weight 0. NaN counts as ``-inf``, so a token's experts are always distinct.
    Logits of ``+inf`` share the whole weight. Every ``engine`` gives the same.
    """
    check_matrix("router_topk", "logits", logits)
    experts, tokens = logits.shape
    assert experts <= MOST_EXPERTS, f"router_topk: logits may have at most 1024 experts on axis 0, got {experts}"
    is_whole = isinstance(k, Integral) and not isinstance(k, bool)
    assert is_whole and 1 <= k <= experts, f"router_topk: k must be an int from 1 to {experts}, got {k!r}"
    check_engine("router_topk", engine)
    values, indices, weights = (output((k, tokens), dtype) for dtype in (logits.dtype, nl.int32, logits.dtype))

    width = LANES * min(16, 4096 // experts)  # so that a lane holds at most 4096 logits
    spans = [span for strip in strips(logits, width, share_rows=False) for span in even(strip)]
    rows = ahead((by_token(logits[:, span]) for span in spans), 1)
    if k <= EIGHT:
        found = (best_eight(each, k) for each in rows)
    else:
        turned = output((tokens, experts), logits.dtype)
        for span, each in zip(spans, rows, strict=True):
            nisa.dma_copy(dst=in_groups(turned[span]), src=each)
        meet(turned)
        all_best, all_chosen = ops.topk(turned, k)
        found = ((load(in_groups(all_best[span])), load(in_groups(all_chosen[span]))) for span in spans)
    for span, (best, chosen) in zip(spans, found, strict=True):
        for matrix, results in ((values, best), (indices, chosen), (weights, softmax(best))):
            store_by_column(matrix[:, span], results)
    return values, indices, weights


def even(strip: Strip) -> list[slice]:
    """The strip's tokens as whole groups of 128, and one short group. Each lane takes one token of every group."""
    first, end = strip.columns.start, strip.columns.stop
    middle = end - (end - first) % LANES
    return [span for span in (slice(first, middle), slice(middle, end)) if span.start < span.stop]


def in_groups(matrix: Tile) -> Tile:
    """A ``(tokens, count)`` matrix, seen as ``(lanes, groups, count)``."""
    return matrix.reshape_dim(0, (-1, min(matrix.shape[0], LANES))).permute((1, 0, 2))


def by_token(logits: Tile) -> Tile:
    """From ``(experts, tokens)`` in HBM to ``(lanes, groups, experts)``, with at least eight of those."""
    experts, lanes = logits.shape[0], min(logits.shape[1], LANES)
    rows = tile((lanes, logits.shape[1] // lanes, max(experts, EIGHT)), logits.dtype)
    if experts < EIGHT:
        nisa.memset(dst=rows, value=-math.inf)
    for source, target in zip(pieces(logits, 0, LANES), pieces(rows[:, :, 0:experts], 2, LANES), strict=True):
        transpose(target, load(source).reshape_dim(1, (-1, lanes)), engine=nisa.engine.tensor)
    return rows


def store_by_column(matrix: Tile, results: Tile) -> None:
    """The way back, to ``(k, tokens)`` in HBM. One transpose serves all the groups."""
    lanes, groups, _ = results.shape
    for target, source in zip(pieces(matrix, 0, LANES // groups), pieces(results, 2, LANES // groups), strict=True):
        packed = tile((lanes, target.shape[0] * groups), matrix.dtype)
        turned = tile(packed.shape[::-1], matrix.dtype)
        nisa.tensor_copy(packed.reshape_dim(1, (-1, groups)), source.permute((0, 2, 1)), engine=nisa.engine.vector)
        transpose(turned, packed, engine=nisa.engine.tensor)
        nisa.dma_copy(dst=target.reshape_dim(1, (groups, lanes)), src=turned, dge_mode=nisa.dge_mode.none)


def best_eight(rows: Tile, k: int) -> tuple[Tile, Tile]:
    lanes, count, _ = rows.shape
    is_number, numbers = tile(rows.shape, nl.uint16), tile(rows.shape, rows.dtype)
    nisa.tensor_tensor(dst=is_number, data1=rows, data2=rows, op=nl.equal)  # AWS does not say where NaN ranks
    nisa.select_reduce(dst=numbers, predicate=is_number, on_true=rows, on_false=-math.inf)
    best, places = tile((lanes, count, EIGHT)), tile((lanes, count, EIGHT), nl.uint32)
    for i in range(count):
        nisa.max8(dst=best[:, i], src=numbers[:, i])
    for i in range(count):
        nisa.nc_find_index8(dst=places[:, i], data=numbers[:, i], vals=best[:, i])
    return best[:, :, 0:k], places.view(nl.int32)[:, :, 0:k]


def softmax(best: Tile) -> Tile:
    """Along the last axis, whose first entry is the largest."""
    lanes, count, k = best.shape
    # Halving frees the largest float to stand for +inf, which must not be taken from itself.
    halves, powers, sums = tile(best.shape), tile(best.shape), tile((lanes, count, 1))
    nisa.tensor_scalar(dst=halves, data=best, op0=nl.multiply, operand0=0.5, op1=nl.minimum, operand1=HIGHEST)
    nisa.scalar_tensor_tensor(powers, halves[:, :, 0:1].broadcast(2, k), nl.maximum, -HIGHEST, nl.subtract, halves)
    nisa.activation(dst=powers, op=nl.exp, data=powers, scale=-2.0)
    nisa.tensor_reduce(dst=sums, op=nl.add, data=powers, axis=2)
    nisa.tensor_scalar(dst=sums, data=sums, op0=nl.add, operand0=NEVER_ZERO, engine=nisa.engine.vector)
    nisa.reciprocal(dst=sums, data=sums)
    nisa.tensor_tensor(dst=powers, data1=powers, data2=sums.broadcast(2, k), op=nl.multiply)
    return powers


def reference(logits: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    logits = np.where(np.isnan(logits), logits.dtype.type(-np.inf), logits)
    experts = np.argsort(-logits.astype(np.float64), axis=0, kind="stable")[:k]
    values = np.take_along_axis(logits, experts, axis=0)
    wide = np.minimum(values.astype(np.float64), 1e300)
    powers = np.exp(wide - np.nan_to_num(wide[0], neginf=0))
    return values, experts.astype(np.int32), (powers / np.maximum(powers.sum(axis=0), 1)).astype(logits.dtype)


if __name__ == "__main__":
    logits = np.random.default_rng(0).standard_normal((256, 600), np.float32)
    np.testing.assert_allclose(simulate(router_topk)(logits, 8), reference(logits, 8), rtol=2e-4)
    print(f"router_topk on {logits.shape}, simulated: matches NumPy")
