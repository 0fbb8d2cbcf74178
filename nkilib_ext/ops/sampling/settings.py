"""Each row's settings as columns, brought into range, and the weights that its temperature gives."""

from typing import NamedTuple

import nki.isa as nisa
import nki.language as nl

from ...block.operators import are_nan
from ...block.ordering.workspace import Workspace
from ...block.scratch import Tile
from ...block.transfers import dma
from ..tensors import reshaped

Setting = Tile | float  # a tensor has an element for each row
LARGEST, SMALLEST = 3.4028234663852886e38, 2.0**-126  # of the normal float32 numbers
_SHRINK = 256  # gaps between logits are divided by this
_COLDEST = 2.0**-119  # so that 256 / temperature is finite


class Settings(NamedTuple):
    vocabulary: int
    uniform: Setting
    temperature: Setting
    top_k: Setting
    top_p: Setting
    min_p: Setting

    @property
    def may_cut_by_count(self) -> bool:
        return isinstance(self.top_k, nl.NkiTensor) or 0 < self.top_k < self.vocabulary

    @property
    def may_cut_by_share(self) -> bool:
        return isinstance(self.top_p, nl.NkiTensor) or self.top_p < 1

    def columns(self, rows: slice, work: Workspace, parts: int = 1) -> "Columns":
        """The rows follow each other down the lanes, and that repeats ``parts`` times."""
        temperature = _load(self.temperature, 1.0, rows, parts, work)
        top_k = _load(self.top_k, 0.0, rows, parts, work)
        limit = work.pair(work.scalar(top_k, nl.less, 1.0, nl.multiply, float(self.vocabulary)), nl.maximum, top_k)
        work.scalar(limit, nl.minimum, float(self.vocabulary), out=limit)
        uniform = _clamp(_load(self.uniform, 0.0, rows, parts, work), 0.0, 1 - 2.0**-24, work)
        best = work.full(limit.shape, 0.0)
        nisa.activation(dst=best, op=nl.exp, data=best)  # on a device this need not be exactly 1
        min_p = _clamp(_load(self.min_p, 0.0, rows, parts, work), 0.0, 1.0, work)
        return Columns(
            uniform=work.fused(temperature, nl.greater, 0.0, nl.multiply, uniform),  # 0 draws the likeliest token
            scale=_scale_of(temperature, work),
            limit=limit,
            top_p=_clamp(_load(self.top_p, 1.0, rows, parts, work), SMALLEST, 1.0, work),
            floor=work.scalar(min_p, nl.multiply, best, nl.maximum, SMALLEST),
        )

    def scale(self, rows: slice, work: Workspace, parts: int) -> Tile:
        """Only that column."""
        return _scale_of(_load(self.temperature, 1.0, rows, parts, work), work)


class Columns(NamedTuple):
    uniform: Tile  # below 1, so that its product with a total is less than that total
    scale: Tile  # -256 / temperature
    limit: Tile  # how many tokens top_k keeps, from 1 to the vocabulary
    top_p: Tile  # above 0
    floor: Tile  # the least weight that min_p keeps, above 0


def _load(setting: Setting, default: float, rows: slice, parts: int, work: Workspace) -> Tile:
    shape = (parts * (rows.stop - rows.start), 1)
    if not isinstance(setting, nl.NkiTensor):
        return work.full(shape, setting)
    column = work.tile(shape)
    dma(column, reshaped(setting, (setting.size, 1))[rows].expand_dim(0).broadcast(0, parts))
    nisa.tensor_copy_predicated(dst=column, src=default, predicate=are_nan(column, work))
    return column


def _clamp(column: Tile, low: float, high: float, work: Workspace) -> Tile:
    return work.scalar(column, nl.maximum, low, nl.minimum, high)


def _scale_of(temperature: Tile, work: Workspace) -> Tile:
    scale = work.scalar(_clamp(temperature, _COLDEST, LARGEST, work), nl.multiply, -1 / _SHRINK)
    nisa.reciprocal(dst=scale, data=scale)
    return scale


def weights_of(logits: Tile, best: Tile, scale: Tile, work: Workspace, sums: Tile | None = None) -> Tile:
    """``exp((logit - best) / temperature)``, for logits without NaN. It is 0 for -inf, and 1 for +inf.

    The gaps are shrunk. Then none overflows, and the largest float is free to stand for a best of +inf. It lies so far
    above the rest that they get 0 at any temperature.
    """
    peak = work.scalar(work.scalar(best, nl.multiply, 1 / _SHRINK, nl.maximum, -LARGEST), nl.minimum, LARGEST)
    weights = work.tile(logits.shape)
    nisa.activation(dst=weights, op=nl.relu, data=logits, scale=-1 / _SHRINK, bias=peak)
    if sums is None:
        nisa.activation(dst=weights, op=nl.exp, data=weights, scale=scale)
    else:
        nisa.activation_reduce(weights, nl.exp, weights, nl.add, sums, scale=scale)
    return weights
