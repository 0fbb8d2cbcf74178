"""A mixture-of-experts router: each token's k best experts, and their softmax weights."""

import numpy as np

from nkilib_ext import all_reduce, broadcast, nisa, nki, nl, topk

from .arguments import check_engine, check_matrix
from .checking import Array, check, normal
from .column_softmax import LOWEST
from .tiling import TILE_ROWS, Tile, load, output, strips, tile


@nki.jit
def router_topk(logits: Tile, k: int, engine: nisa.engine = nisa.engine.unknown) -> tuple[Tile, Tile, Tile]:
    """logits is ``(experts, tokens)``. Returns ``(k, tokens)`` values, int32 experts and weights, the best first.

    A logit of ``-inf`` gets the weight 0. NaN counts as ``-inf``, so a token's experts are always distinct.
    """
    check_matrix("router_topk", "logits", logits)
    experts, tokens = logits.shape
    assert experts <= TILE_ROWS, f"router_topk: logits may have at most {TILE_ROWS} experts on axis 0, got {experts}"
    is_whole = not (k is None or isinstance(k, bool) or isinstance(k, float) or isinstance(k, str))
    assert is_whole and 1 <= k <= experts, f"router_topk: k must be an int from 1 to {experts}, got {k!r}"
    check_engine("router_topk", engine)
    values = output((k, tokens), logits.dtype)
    indices = output((k, tokens), nl.int32)
    weights = output((k, tokens), logits.dtype)
    for strip in strips([logits, values, indices, weights]):
        shape = strip[1].shape
        best = tile(shape, logits.dtype)
        chosen = tile(shape, nl.int32)
        topk(best, chosen, load(strip[0]), engine=engine)
        nisa.dma_copy(dst=strip[1], src=best)
        nisa.dma_copy(dst=strip[2], src=chosen)

        row = tile(shape)
        powers = tile(shape)
        nisa.tensor_scalar(dst=row[0:1], data=best[0:1], op0=nl.maximum, operand0=LOWEST)  # lane 0 is the largest
        broadcast(row, row)
        nisa.tensor_tensor(dst=powers, data1=best, data2=row, op=nl.subtract)
        nisa.activation(dst=powers, op=nl.exp, data=powers)
        all_reduce(row, powers, nl.add, engine=engine)
        nisa.tensor_scalar(dst=row, data=row, op0=nl.maximum, operand0=1.0)  # only a column of -inf sums to less
        nisa.activation(dst=row, op=nl.reciprocal, data=row)
        shares = tile(shape, logits.dtype)
        nisa.tensor_tensor(dst=shares, data1=powers, data2=row, op=nl.multiply)
        nisa.dma_copy(dst=strip[3], src=shares)
    return values, indices, weights


def reference(logits: Array, k: int) -> tuple[Array, Array, Array]:
    logits = np.where(np.isnan(logits), -np.inf, logits).astype(logits.dtype)
    experts = np.argsort(-logits.astype(np.float64), axis=0, kind="stable")[:k]
    values = np.take_along_axis(logits, experts, axis=0)
    powers = np.exp(values.astype(np.float64) - np.nan_to_num(values[0].astype(np.float64), neginf=0))
    return values, experts.astype(np.int32), (powers / np.maximum(powers.sum(axis=0), 1)).astype(logits.dtype)


if __name__ == "__main__":
    check(router_topk, reference, normal(128, 600), 8)
