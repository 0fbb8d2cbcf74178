"""The reference sampler, in float64."""

import numpy as np

from ..lanes import Array
from .selection import sort

__all__ = ["sample"]


def sample(
    logits: Array,
    uniform: Array,
    temperature: Array | float = 1.0,
    top_k: Array | int = 0,
    top_p: Array | float = 1.0,
    min_p: Array | float = 0.0,
) -> Array:
    """One token for each row. A setting of NaN counts as its default, and one out of range as the nearest in range."""
    given = (uniform, 0, 1), (temperature, 1, 1e300), (top_k, 0, 2**32), (top_p, 1, 1), (min_p, 0, 1)
    settings = [
        np.broadcast_to(np.clip(np.nan_to_num(np.asarray(each, np.float64), nan=default), 0, highest), uniform.shape)
        for each, default, highest in given
    ]
    rows = logits.reshape(-1, logits.shape[-1])
    tokens = [_draw(*request) for request in zip(rows, *(each.ravel() for each in settings), strict=True)]
    return np.array(tokens, np.int32).reshape(uniform.shape)


@np.errstate(over="ignore", invalid="ignore")
def _draw(row: Array, uniform: float, temperature: float, top_k: float, top_p: float, min_p: float) -> int:
    logits, tokens = sort(row.astype(np.float64), descending=True)
    if temperature == 0 or logits[0] == -np.inf:
        return int(tokens[0])
    logits = logits[: int(top_k) or None]
    weights = np.exp(np.where(logits == logits[0], 0, logits - logits[0]) / temperature)
    sums = np.cumsum(weights)
    kept = min(int(np.argmax(sums >= top_p * sums[-1])) + 1, int(np.count_nonzero(weights >= min_p)))
    return int(tokens[np.searchsorted(sums[: kept - 1], uniform * sums[kept - 1], side="right")])
