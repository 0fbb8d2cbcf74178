"""Segments and recurrences as an author writes them with ``shuffle_up`` alone: seven rounds, each carrying a pair."""

import nki.isa as nisa
import nki.language as nl

from .. import shuffle_up, where
from .device import Tile

_DISTANCES = (1, 2, 4, 8, 16, 32, 64)


def _copied(tile: Tile) -> Tile:
    copy = nl.ndarray(tile.shape, dtype=nl.float32, buffer=nl.sbuf)
    nisa.tensor_copy(dst=copy, src=tile, engine=nisa.engine.vector)
    return copy


def _shifted(tile: Tile, distance: int, fill: float) -> Tile:
    earlier = nl.ndarray(tile.shape, dtype=tile.dtype, buffer=nl.sbuf)
    shuffle_up(earlier, tile, distance, fill=fill)
    return earlier


def segmented_sum(dst: Tile, src: Tile, heads: Tile) -> None:
    sums = _copied(src)
    met_head = _copied(heads)
    nisa.tensor_scalar(dst=met_head, data=met_head, op0=nl.not_equal, operand0=0.0)
    for distance in _DISTANCES:
        longer = _shifted(sums, distance, fill=0.0)
        nisa.tensor_tensor(dst=longer, data1=longer, data2=sums, op=nl.add)
        where(sums, met_head, on_true=sums, on_false=longer)
        nisa.tensor_tensor(dst=met_head, data1=met_head, data2=_shifted(met_head, distance, fill=0.0), op=nl.maximum)
    nisa.tensor_copy(dst=dst, src=sums, engine=nisa.engine.vector)


def recurrence(dst: Tile, a: Tile, b: Tile) -> None:
    factors = _copied(a)
    states = _copied(b)
    for distance in _DISTANCES:
        earlier = _shifted(states, distance, fill=0.0)
        nisa.tensor_tensor(dst=earlier, data1=earlier, data2=factors, op=nl.multiply)
        nisa.tensor_tensor(dst=states, data1=states, data2=earlier, op=nl.add)
        if distance < 64:
            nisa.tensor_tensor(dst=factors, data1=factors, data2=_shifted(factors, distance, fill=1.0), op=nl.multiply)
    nisa.tensor_copy(dst=dst, src=states, engine=nisa.engine.vector)
