"""The Vector Engine's mean and variance along each lane."""

import numpy as np

from ...prices import Kind
from ..machine.dtypes import Array
from ..machine.errors import Rule, refuse
from ..machine.tensors.operand import Operand
from ..machine.trace.flows import WHOLE_LANE
from .declarations import Reads, Writes
from .definition import instruction
from .outcome import Outcome

_MOST_ELEMENTS = 512


def _moments(values: Array) -> list[Array]:
    """For each lane: the count, the mean, and the sum of squared deviations. All are 0 if there are no elements."""
    lanes, count = values.shape
    mean = values.sum(axis=1, keepdims=True) / max(count, 1)
    return [np.full(lanes, count), mean[:, 0], np.square(values - mean).sum(axis=1)]


@instruction(
    dst=Writes(rank=3, lanes_of="data", count=6),
    data=Reads(WHOLE_LANE, rank=5),
    engine="vector",
    cost=Kind.STATISTICS,
    arithmetic=True,
)
def bn_stats(dst: Operand, data: Operand, name: str | None = None) -> Outcome:
    """The count, the mean and ``variance * count`` of each lane's even elements, and then of its odd ones."""
    if data.count > _MOST_ELEMENTS:
        way_out = "call it on each piece, with the results side by side, and combine them with nisa.bn_aggr"
        refuse(Rule.SIZE, f"{data} has more than {_MOST_ELEMENTS} elements a lane", way_out)
    values = data.floats().astype(np.float64)
    return Outcome(dst.cast(np.column_stack([*_moments(values[:, 0::2]), *_moments(values[:, 1::2])])))


@instruction(
    dst=Writes(rank=3, lanes_of="data", count=2),
    data=Reads(WHOLE_LANE, rank=5),
    engine="vector",
    cost=Kind.MERGED_STATISTICS,
    arithmetic=True,
)
def bn_aggr(dst: Operand, data: Operand, name: str | None = None) -> Outcome:
    """The mean and the variance of each lane, from the triples that ``bn_stats`` wrote."""
    if data.count % 3:
        refuse(Rule.SIZE, f"{data} does not hold whole triples", "pass the results of nisa.bn_stats, side by side")
    counts, means, squares = data.floats().astype(np.float64).reshape(data.lanes, -1, 3).transpose(2, 0, 1)
    total = counts.sum(axis=1)
    mean = (counts * means).sum(axis=1) / total
    variance = (squares + counts * np.square(means - mean[:, None])).sum(axis=1) / total
    return Outcome(dst.cast(np.column_stack([mean, variance])))
