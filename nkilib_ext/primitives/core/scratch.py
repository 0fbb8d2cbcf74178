"""Scratch memory: one request for SBUF, cut into tiles of 128 lanes, which are sure to start on lane 0."""

from dataclasses import dataclass
from typing import Any, Optional

import nki.language as nl

from ..checks import is_function
from .dtypes import size_of
from .types import LANES, Alloc, Tile, ceil_div

PSUM_BANK_BYTES = 2048


def words_for(count: int, dtype: str) -> int:
    return ceil_div(count * size_of(dtype), 4)


def typed(words: Tile, count: int, dtype: str) -> Tile:
    """The first ``count`` elements of ``dtype`` in a run of words."""
    return words.view(dtype)[:, 0:count]


@dataclass
class Scratch(nl.NKIObject):
    """A stack of words in SBUF. To free tiles, set ``used`` back to what it was."""

    words: Tile
    psum: Optional[Tile]  # two banks, on the Tensor Engine's routes only
    used: int

    def take_words(self, count: int) -> Tile:
        self.used += count
        return self.words[:, self.used - count : self.used]

    def take(self, count: int, dtype: str) -> Tile:
        return typed(self.take_words(words_for(count, dtype)), count, dtype)

    def bank(self, index: int) -> Tile:
        assert self.psum is not None
        size = self.psum.shape[1] // 2
        return self.psum[:, index * size : (index + 1) * size]


def reserve(alloc: Optional[Alloc], words: int, psum_dtype: Optional[str] = None) -> Scratch:
    """Asking for words keeps every tile aligned, whatever the allocator."""
    psum = None
    if psum_dtype is not None:
        psum = _request(alloc, 2 * PSUM_BANK_BYTES // size_of(psum_dtype), psum_dtype, nl.psum)
    return Scratch(_request(alloc, words, nl.float32, nl.sbuf), psum, 0)


def _request(alloc: Optional[Alloc], count: int, dtype: str, buffer: Any) -> Tile:
    shape = (LANES, count)
    if alloc is None:
        return nl.ndarray(shape, dtype=dtype, buffer=buffer)
    assert is_function(alloc), f"alloc must be a function (shape, dtype, buffer), got {alloc!r}"
    tile = alloc(shape, dtype, buffer)
    fits = isinstance(tile, nl.NkiTensor) and tuple(tile.shape) == shape and tile.dtype == dtype
    assert fits and tile.buffer == buffer, f"alloc must return a {shape} {dtype} tile in {buffer}, got {tile!r}"
    return tile
