"""A stable softmax down each column, as decode attention needs."""

from dataclasses import dataclass

import numpy as np

from nkilib_ext import nisa, nki, nl

from .arguments import check_engine, check_matrix
from .checking import Array, check, normal
from .cores import splits_rows
from .softmax_steps import LOWEST, exponentials, invert_sums, store_scaled
from .tiling import LONG_BLOCK, Tile, blocks, depth_for, float32_operand, output, prefetch, strips
from .totals import Total

_SOFTMAX_STRIP = 512  # columns: nothing can follow the maximum until a whole strip has arrived
_KEPT_BLOCKS = 16  # of exponentials: 128 KiB a lane. A strip that does not fit is read three times instead.


@nki.jit
def column_softmax(x: Tile, engine: nisa.engine = nisa.engine.unknown) -> Tile:
    """An entry of ``-inf`` gives 0, even if its whole column is ``-inf``. NaN or ``+inf`` makes its column NaN."""
    check_matrix("column_softmax", "x", x)
    check_engine("column_softmax", engine)
    y = output(x.shape, x.dtype)
    by_rows = splits_rows(x)
    work = strips([x, y], by_rows, _SOFTMAX_STRIP)
    room = _KEPT_BLOCKS if len(work) == 1 else _KEPT_BLOCKS // 2
    surveys = []
    for i in range(len(work) + 1):  # a strip is written while the next one waits for its sums
        if i < len(work):
            surveys.append(survey(work[i][0], room, by_rows, engine))
        if i > 0:
            write_strip(work[i - 1][1], surveys[i - 1])
    return y


@dataclass
class Survey(nl.NKIObject):
    """What two passes over a strip have found."""

    views: list[Tile]
    peak: Tile
    scale: Tile
    powers: list[Tile]  # for each view, or none if there is no room for them


def survey(strip: Tile, room: int, by_rows: bool, engine: nisa.engine) -> Survey:
    views = blocks(strip, depth_for(strip, LONG_BLOCK))
    fits = len(views) <= room
    row_shape = (views[0].shape[0], strip.shape[1])

    loads = prefetch(views)
    maximum = Total(nl.maximum, engine, by_rows=by_rows)
    for block in loads:
        maximum.add(block)
    peak = float32_operand(row_shape)
    maximum.finish(peak)
    nisa.tensor_scalar(dst=peak, data=peak, op0=nl.maximum, operand0=LOWEST)

    loads = loads if fits else prefetch(views)
    total = Total(nl.add, engine, by_rows=by_rows)
    powers = []
    for i in range(len(views) + 1):  # the sum runs a block behind, so that it never waits for the Scalar Engine
        if i < len(views):
            powers.append(exponentials(loads.get(i), peak))
        if i > 0:
            total.add(powers[i - 1])
    scale = float32_operand(row_shape)
    total.finish(scale)
    invert_sums(scale)
    return Survey(views, peak, scale, powers if fits else [])


def write_strip(strip: Tile, found: Survey) -> None:
    stores = blocks(strip, depth_for(strip, LONG_BLOCK))
    powers = found.powers
    loads = prefetch([] if powers else found.views)
    for i, store in enumerate(stores):
        while len(powers) < min(i + 2, len(stores)):
            powers.append(exponentials(loads.get(len(powers)), found.peak))
        store_scaled(store, powers[i], found.scale)


def reference(x: Array) -> Array:
    wide = x.astype(np.float64)
    peak = wide.max(axis=0)
    powers = np.exp(wide - np.select([peak == -np.inf, peak == np.inf], [0, np.nan], peak))
    return np.asarray(powers / np.maximum(powers.sum(axis=0), 1), x.dtype)


if __name__ == "__main__":
    check(column_softmax, reference, np.where(normal(1000, 64) > 1, -np.inf, 5 * normal(1000, 64)))
