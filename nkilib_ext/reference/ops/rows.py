"""References for the ops that move rows by their indices."""

import numpy as np

from ..lanes import Array

__all__ = ["index_add", "moe_combine", "moe_dispatch", "take"]


def _is_within(indices: Array, count: int) -> Array:
    return (indices.astype(np.int64) >= 0) & (indices.astype(np.int64) < count)


def take(table: Array, indices: Array) -> Array:
    """``table[indices]``, with zeros for an index that names no row."""
    result, is_row = np.zeros(indices.shape + table.shape[1:], table.dtype), _is_within(indices, len(table))
    result[is_row] = table[indices[is_row]]
    return result


@np.errstate(all="ignore")
def index_add(table: Array, indices: Array, rows: Array) -> Array:
    """A copy of the table with the rows added. Floats are summed in float64."""
    wide = np.int64 if table.dtype.kind in "iu" else np.float64
    sums, is_row = table.astype(wide), _is_within(indices, len(table))
    np.add.at(sums, indices[is_row], rows[is_row].astype(wide))
    return sums.astype(table.dtype)


def moe_dispatch(x: Array, experts: Array, expert_count: int) -> tuple[Array, Array, Array]:
    """The rows, the offsets and the slots."""
    keys = np.where(_is_within(experts, expert_count), experts.astype(np.int64), expert_count).ravel()
    order = np.argsort(keys, kind="stable")
    offsets = np.searchsorted(keys[order], np.arange(expert_count + 1))
    slots = np.argsort(order).reshape(experts.shape)
    return x[order // experts.shape[1]], offsets.astype(np.int32), slots.astype(np.int32)


@np.errstate(all="ignore")
def moe_combine(rows: Array, slots: Array, weights: Array) -> Array:
    """Each token's weighted sum of its rows, taken in float64."""
    counts = _is_within(slots, len(rows)) & (weights != 0)
    terms = weights.astype(np.float64)[:, :, None] * take(rows, slots).astype(np.float64)
    return np.asarray(np.where(counts[:, :, None], terms, 0).sum(axis=1).astype(rows.dtype))
