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
from .tiling import TILE_ROWS, Tile, output, pieces, prefetch, strips, tile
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
    views = []
    for strip in work:
        views.append(strip[0])
    loads = prefetch(views)
    for i in range(len(work)):
        # Trn1 transposes by a matmul, in which an infinity would spoil its neighbours.
        if engine == nisa.engine.tensor and k <= _SEARCHED <= experts and not is_trn1():
            results = route_transposed(loads.get(i), k)
        else:
            results = route_across_lanes(loads.get(i), k, engine)
        for j in range(3):
            nisa.dma_copy(dst=work[i][1 + j], src=results[j])
    return values, indices, weights


def route_across_lanes(logits: Tile, k: int, engine: nisa.engine) -> list[Tile]:
    shape = (k, logits.shape[1])
    best = tile(shape, logits.dtype)
    chosen = tile(shape, nl.int32)
    topk(best, chosen, logits, engine=engine)
    row = tile(shape)
    broadcast(row, made_finite(best[0:1]))  # lane 0 is the largest
    powers = powers_below(best, row)
    all_reduce(row, powers, nl.add, engine=engine)
    invert_sums(row)
    shares = tile(shape, logits.dtype)
    nisa.tensor_tensor(dst=shares, data1=powers, data2=row, op=nl.multiply)
    return [best, chosen, shares]


def route_transposed(logits: Tile, k: int) -> list[Tile]:
    """Each lane takes one token of every 128."""
    experts, tokens = logits.shape
    is_number = tile(logits.shape, nl.uint16)
    nisa.tensor_scalar(dst=is_number, data=logits, op0=nl.greater_equal, operand0=float("-inf"))
    nisa.tensor_copy_predicated(dst=logits, src=float("-inf"), predicate=is_number, reverse_pred=True)

    groups = pieces(logits, 1, TILE_ROWS)
    rows = tile((min(tokens, TILE_ROWS), len(groups), TILE_ROWS), logits.dtype, nl.psum)[:, :, 0:experts]
    eights = tile((rows.shape[0], len(groups), _SEARCHED), logits.dtype)
    for i in range(len(groups)):
        nisa.nc_transpose(dst=rows[0 : groups[i].shape[1], i, :], data=groups[i], engine=nisa.engine.tensor)
    for i in range(len(groups)):
        lanes = groups[i].shape[1]
        nisa.max8(dst=eights[0:lanes, i, :], src=rows[0:lanes, i, :])
    best = eights[:, :, 0:k]

    powers = powers_below(best, made_finite(best[:, :, 0:1]).broadcast(2, k))
    sums = tile((rows.shape[0], len(groups), 1))
    nisa.tensor_reduce(dst=sums, op=nl.add, data=powers, axis=2)
    nisa.tensor_scalar(dst=sums, data=sums, op0=nl.add, operand0=NEVER_ZERO)
    nisa.reciprocal(dst=sums, data=sums)
    shares = tile(best.shape, logits.dtype)
    nisa.tensor_tensor(dst=shares, data1=powers, data2=sums.broadcast(2, k), op=nl.multiply)

    places = tile(eights.shape, nl.uint16)
    for i in range(len(groups)):  # last, so that these fill the waits between the steps of the softmax
        lanes = groups[i].shape[1]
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
    groups = []
    for i in range(results.shape[1]):
        groups.append(results[0 : min(TILE_ROWS, tokens - i * TILE_ROWS), i, :])
    return transposed(groups, dtype)


def made_finite(peaks: Tile) -> Tile:
    """So that no infinity is ever subtracted from itself."""
    finite = tile(peaks.shape)
    nisa.tensor_scalar(dst=finite, data=peaks, op0=nl.maximum, operand0=LOWEST, op1=nl.minimum, operand1=HIGHEST)
    return finite


def powers_below(best: Tile, peaks: Tile) -> Tile:
    """``exp(best - peaks)``, in which ``+inf`` counts as the largest float."""
    powers = tile(best.shape)
    nisa.scalar_tensor_tensor(dst=powers, data=best, op0=nl.minimum, operand0=HIGHEST, op1=nl.subtract, operand1=peaks)
    nisa.activation(dst=powers, op=nl.exp, data=powers)
    return powers


def reference(logits: Array, k: int) -> tuple[Array, Array, Array]:
    logits = np.where(np.isnan(logits), logits.dtype.type(-np.inf), logits)
    experts = np.argsort(-logits.astype(np.float64), axis=0, kind="stable")[:k]
    values = np.take_along_axis(logits, experts, axis=0)
    wide = np.minimum(values.astype(np.float64), np.finfo(np.float32).max)
    powers = np.exp(wide - np.nan_to_num(wide[0], neginf=0))
    return values, experts.astype(np.int32), (powers / np.maximum(powers.sum(axis=0), 1)).astype(logits.dtype)


if __name__ == "__main__":
    check(router_topk, reference, normal(128, 600), 8)
