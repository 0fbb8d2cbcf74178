"""A kernel's floor: the modelled time of plain DMAs that move as many bytes as its inputs and outputs hold."""

import functools
from typing import Any

import numpy as np

from nkilib_ext import nisa, nki, nl, profile

_LANES = 128
_LONGEST_RUN = 8192  # bytes a lane. Descriptors add under 2% to runs this long.
_SHORTEST_RUN = 512  # a small tensor is faster on a few lanes than in many tiny descriptors


def _pieces(flat: Any, most: tuple[int, int]) -> list[Any]:
    """A run of bytes, as views of ``(lanes, bytes a lane)`` that are no larger than ``most``."""
    pieces, first = [], 0
    while left := flat.shape[0] - first:
        lanes = min(most[0], max(1, left // _SHORTEST_RUN))
        run = min(most[1], left // lanes)
        pieces.append(flat[first : first + lanes * run].reshape((lanes, run)))
        first += lanes * run
    return pieces


@nki.jit
def _plain_dmas(inputs: list[Any], output_sizes: tuple[int, ...]) -> tuple[Any, ...]:
    tiles = [nl.load(piece) for tensor in inputs for piece in _pieces(tensor, (_LANES, _LONGEST_RUN))]
    outputs = tuple(nl.ndarray((size,), nl.uint8, nl.shared_hbm) for size in output_sizes)
    # Every store is of the first tile, so that it waits for one load alone.
    for tensor in outputs:
        for piece in _pieces(tensor, (tiles[0].shape[0], tiles[0].shape[1])):
            nisa.dma_copy(dst=piece, src=tiles[0][: piece.shape[0], : piece.shape[1]])
    return outputs


@functools.cache
def floor_ns(input_sizes: tuple[int, ...], output_sizes: tuple[int, ...]) -> float:
    """On one core of Trn2. The sizes are in bytes."""
    inputs = [np.zeros(size, np.uint8) for size in sorted(input_sizes, reverse=True)]
    return float(profile(_plain_dmas, "trn2")(inputs, output_sizes)[1].to_dict()["modelled_ns"])
