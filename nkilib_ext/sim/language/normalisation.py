"""Functions that combine a tile with statistics of its last free axes. They compute in float32."""

import math
from collections.abc import Sequence

from ..isa import symbols
from ..isa.reductions import Axis, trailing_axes
from ..machine.errors import Rule, refuse
from ..machine.tensors.layout import whole
from ..machine.tensors.tensor import NkiTensor
from . import reductions
from .shapes import broadcast_to, checked_tile


def _first_reduced(x: NkiTensor, axis: Axis) -> int:
    axes = [whole(each, "axis") for each in (axis if isinstance(axis, Sequence) else [axis])]
    rank = checked_tile("x", x).ndim
    return trailing_axes([each + rank if each < 0 else each for each in axes], x.shape)


def _groups(x: NkiTensor, first: int) -> NkiTensor:
    """A float32 copy of shape (lanes, groups, members), where a group is what one statistic covers."""
    return symbols.copy(x, "float32").reshape((x.shape[0], math.prod(x.shape[1:first]), math.prod(x.shape[first:])))


def _for_each_member(statistic: NkiTensor, groups: NkiTensor) -> NkiTensor:
    return statistic.expand_dim(2).broadcast(2, groups.shape[2])


def softmax(x: NkiTensor, axis: Axis = -1, dtype: str | None = None) -> NkiTensor:
    groups = _groups(x, _first_reduced(x, axis))
    weights = symbols.exp(symbols.subtract(groups, _for_each_member(reductions.max(groups, 2), groups)))
    scale = symbols.reciprocal(reductions.sum(weights, 2))
    return symbols.multiply(weights, _for_each_member(scale, groups), dtype or x.dtype).reshape(x.shape)


def var(x: NkiTensor, axis: Axis, dtype: str | None = None, keepdims: bool = False) -> NkiTensor:
    """The population variance. As in AWS's, the reduced axes are kept whatever ``keepdims`` says."""
    first = _first_reduced(x, axis)
    groups = _groups(x, first)
    deviations = symbols.subtract(groups, _for_each_member(reductions.mean(groups, 2), groups))
    result = reductions.mean(symbols.multiply(deviations, deviations), 2, dtype or x.dtype)
    return result.reshape(x.shape[:first] + (1,) * (x.ndim - first))


def rms_norm(
    x: NkiTensor,
    w: NkiTensor,
    axis: Axis,
    n: int,
    epsilon: float = 1e-06,
    dtype: str | None = None,
    compute_dtype: str | None = None,
) -> NkiTensor:
    """``x / sqrt(sum(x * x) / n + epsilon) * w``. Each step's result is rounded to ``compute_dtype``."""
    groups, inner = _groups(x, _first_reduced(x, axis)), compute_dtype or "float32"
    if whole(n, "n") < 1:
        refuse(Rule.ARGUMENT, f"n is {n}", "pass the number of values that the mean is taken over")
    weights = broadcast_to(checked_tile("w", w), x.shape)
    total = reductions.sum(symbols.multiply(groups, groups, inner), 2, inner)
    scale = symbols.rsqrt(symbols.add(symbols.multiply(total, 1 / n), epsilon))
    normalised = symbols.multiply(groups, _for_each_member(scale, groups), inner).reshape(x.shape)
    return symbols.multiply(normalised, weights, dtype or x.dtype)
