"""A mixture-of-experts router: each token's k best experts, and their softmax weights.

There are two ways. The general one works across the lanes, with ``topk`` and ``all_reduce``. The Tensor Engine does
those by transposing there and back, so for the usual k the second way transposes once, and stays so until it is done.
"""

import numpy as np

from nkilib_ext import all_reduce, broadcast, nisa, nki, nl, topk

from .arguments import check_count, check_engine, check_matrix
from .checking import Array, check, normal
from .cores import is_trn1
from .softmax_steps import HIGHEST, LOWEST, NEVER_ZERO, invert_sums
from .tiling import TILE_ROWS, Tile, output, pieces, prefetch, strips, tile, without_nan
from .transposes import transposed

_SEARCHED = 8  # the Vector Engine finds so many at once, among at least as many


@nki.jit
def router_topk(logits: Tile, k: int, engine: nisa.engine = nisa.engine.unknown) -> tuple[Tile, Tile, Tile]:
    """logits is ``(experts, tokens)``. Returns ``(k, tokens)`` values, int32 experts and weights, the best first.

    A logit of ``-inf`` gets the weight 0. NaN counts as ``-inf``, so a token's experts are always distinct.
    Logits of ``+inf`` share the whole weight.
    """
    check_matrix("router_topk", "logits", logits)
    experts, tokens = logits.shape
    assert experts <= TILE_ROWS, f"router_topk: logits may have at most {TILE_ROWS} experts on axis 0, got {experts}"
    check_count("router_topk", "k", k, experts)
    check_engine("router_topk", engine)
    values = output((k, tokens), logits.dtype)
    indices = output((k, tokens), nl.int32)
    weights = output((k, tokens), logits.dtype)
    work = strips([logits, values, indices, weights])
    for block, (_, *stores) in zip(prefetch([strip[0] for strip in work]), work, strict=True):
        # Trn1 transposes by a matmul, in which an infinity would spoil its neighbours.
        if engine == nisa.engine.tensor and k <= _SEARCHED <= experts and not is_trn1():
            results = route_transposed(block, k)
        else:
            results = route_across_lanes(block, k, engine)
        for store, result in zip(stores, results, strict=True):
            nisa.dma_copy(dst=store, src=result)
    return values, indices, weights


def route_across_lanes(logits: Tile, k: int, engine: nisa.engine) -> list[Tile]:
    shape = (k, logits.shape[1])
    best = tile(shape, logits.dtype)
    chosen = tile(shape, nl.int32)
    topk(best, chosen, logits, engine=engine)
    row, halves = tile(shape), halved(best)
    broadcast(row, halves[0:1])  # lane 0 is the largest
    powers = powers_below(halves, row)
    all_reduce(row, powers, nl.add, engine=engine)
    invert_sums(row)
    shares = tile(shape, logits.dtype)
    nisa.tensor_tensor(dst=shares, data1=powers, data2=row, op=nl.multiply)
    return [best, chosen, shares]


def route_transposed(logits: Tile, k: int) -> list[Tile]:
    """Each lane takes one token of every 128."""
    experts, tokens = logits.shape
    groups = pieces(without_nan(logits, logits.dtype), 1, TILE_ROWS)
    rows = tile((min(tokens, TILE_ROWS), len(groups), TILE_ROWS), logits.dtype, nl.psum)[:, :, 0:experts]
    eights = tile((rows.shape[0], len(groups), _SEARCHED), logits.dtype)
    for i, group in enumerate(groups):
        nisa.nc_transpose(dst=rows[0 : group.shape[1], i, :], data=group, engine=nisa.engine.tensor)
    for i, group in enumerate(groups):
        nisa.max8(dst=eights[0 : group.shape[1], i, :], src=rows[0 : group.shape[1], i, :])
    best = eights[:, :, 0:k]

    halves = halved(best)
    powers = powers_below(halves, halves[:, :, 0:1].broadcast(2, k))
    sums = tile((rows.shape[0], len(groups), 1))
    nisa.tensor_reduce(dst=sums, op=nl.add, data=powers, axis=2)
    nisa.tensor_scalar(dst=sums, data=sums, op0=nl.add, operand0=NEVER_ZERO)
    nisa.reciprocal(dst=sums, data=sums)
    shares = tile(best.shape, logits.dtype)
    nisa.tensor_tensor(dst=shares, data1=powers, data2=sums.broadcast(2, k), op=nl.multiply)

    places = tile(eights.shape, nl.uint16)
    for i, group in enumerate(groups):  # last, so that these fill the waits between the steps of the softmax
        lanes = group.shape[1]
        nisa.nc_find_index8(dst=places[0:lanes, i, :], data=rows[0:lanes, i, :], vals=eights[0:lanes, i, :])
    chosen = tile(best.shape, logits.dtype)  # the Tensor Engine takes floats, and every one of them holds 0 to 127
    nisa.activation(dst=chosen, op=nl.copy, data=places[:, :, 0:k])
    return [
        turned_back(best, tokens, logits.dtype),
        turned_back(chosen, tokens, nl.int32),
        turned_back(shares, tokens, logits.dtype),
    ]


def turned_back(results: Tile, tokens: int, dtype: str) -> Tile:
    """From ``(128, groups, k)`` to ``(k, tokens)``."""
    groups = [results[0 : min(TILE_ROWS, tokens - i * TILE_ROWS), i, :] for i in range(results.shape[1])]
    return transposed(groups, dtype)


def halved(logits: Tile) -> Tile:
    """Half of each. That frees the largest float to stand for ``+inf``, which must not be taken from itself."""
    halves = tile(logits.shape)
    nisa.tensor_scalar(dst=halves, data=logits, op0=nl.multiply, operand0=0.5, op1=nl.minimum, operand1=HIGHEST)
    return halves


def powers_below(halves: Tile, peaks: Tile) -> Tile:
    """``exp(logit - peak)``, given half of each."""
    powers = tile(halves.shape)
    nisa.scalar_tensor_tensor(dst=powers, data=peaks, op0=nl.maximum, operand0=LOWEST, op1=nl.subtract, operand1=halves)
    nisa.activation(dst=powers, op=nl.exp, data=powers, scale=-2.0)
    return powers


def reference(logits: Array, k: int) -> tuple[Array, Array, Array]:
    logits = np.where(np.isnan(logits), logits.dtype.type(-np.inf), logits)
    experts = np.argsort(-logits.astype(np.float64), axis=0, kind="stable")[:k]
    values = np.take_along_axis(logits, experts, axis=0)
    wide = np.minimum(values.astype(np.float64), 1e300)
    powers = np.exp(wide - np.nan_to_num(wide[0], neginf=0))
    return values, experts.astype(np.int32), (powers / np.maximum(powers.sum(axis=0), 1)).astype(logits.dtype)


if __name__ == "__main__":
    check(router_topk, reference, normal(128, 600), 8)
