"""References for moves by run-time indices and flags. ``dst`` is the old destination; by default it holds zeros."""

import numpy as np

from .lanes import Array, per_lane

__all__ = ["compact", "gather", "rank_by_key", "scatter"]


def _destination(dst: Array | None, src: Array, lanes: int) -> Array:
    return np.zeros((lanes, *src.shape[1:]), src.dtype) if dst is None else dst.copy()


def gather(src: Array, lanes: Array, dst: Array | None = None) -> Array:
    """``lanes`` has an index for each lane of the result, or for each of its elements."""
    lanes = np.asarray(lanes)
    result = _destination(dst, src, len(lanes))
    sources = np.broadcast_to(per_lane(lanes, result), result.shape)
    found = np.nonzero((sources >= 0) & (sources < len(src)))
    result[found] = src[(sources[found], *found[1:])]
    return result


def scatter(src: Array, lanes: Array, dst: Array | None = None) -> Array:
    """One lane after another, so that the highest wins. Without ``dst``, the result has src's shape."""
    result = _destination(dst, src, len(src))
    for row, target in zip(src, np.ravel(lanes), strict=True):
        if 0 <= target < len(result):
            result[target] = row
    return result


def compact(src: Array, predicate: Array, dst: Array | None = None, count: Array | None = None) -> tuple[Array, Array]:
    """The new ``dst`` and ``count``. Of the old ``count`` only the shape matters; by default it has src's lanes."""
    result, flagged = _destination(dst, src, len(src)), src[np.ravel(predicate) != 0]
    result[: len(flagged)] = flagged[: len(result)]
    return result, np.full((len(src), 1) if count is None else count.shape, len(flagged), np.int32)


def rank_by_key(keys: Array) -> tuple[Array, Array]:
    """``rank`` and ``count``, as int32."""
    rank, count = np.zeros(keys.shape, np.int32), np.zeros(keys.shape, np.int32)
    for lane in range(len(keys)):
        same = keys == keys[lane]
        rank[lane], count[lane] = same[:lane].sum(axis=0), same.sum(axis=0)
    return rank, count
