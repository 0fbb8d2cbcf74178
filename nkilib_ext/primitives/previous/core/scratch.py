"""Scratch memory: one request for SBUF and one for PSUM, cut into tiles that are sure to start on lane 0."""

from dataclasses import dataclass
from typing import Any, Callable, Optional

import nki.language as nl

from .dtypes import size_of
from .types import LANES, Alloc, Tile, ceil_div, is_function

PSUM_BANK_BYTES = 2048


def typed(words: Tile, count: int, dtype: str) -> Tile:
    """The first ``count`` elements of ``dtype`` in a run of words."""
    return words.view(dtype)[:, 0:count]


@dataclass
class Blank(nl.NKIObject):
    """Stands for a tile while scratch is only being measured."""

    shape: tuple[int, int]
    dtype: str


@dataclass
class Scratch(nl.NKIObject):
    """A stack of words in SBUF. Tiles that are never alive together can share memory: see ``overlay``.

    A route takes its tiles twice: first from a stack without memory, which hands out blanks and so learns how much
    to ask the allocator for, and then from the real one.
    """

    words: Optional[Tile]
    psum: Optional[Tile]
    preparations: list[list[Any]]  # see ``once``
    used: int = 0  # words, as is the peak
    peak: int = 0
    psum_dtype: Optional[str] = None

    def take(self, count: int, dtype: str, lanes: int = LANES) -> Any:
        """A ``(lanes, count)`` tile in SBUF."""
        first = self.used
        self.used += ceil_div(count * size_of(dtype), 4)
        self.peak = max(self.peak, self.used)
        if self.words is None:
            return Blank((lanes, count), dtype)
        return typed(self.words[:, first : self.used], count, dtype)[0:lanes]

    def take_words(self, count: int) -> Any:
        """Room for a tile whose dtype or width varies; see ``typed``."""
        return self.take(count, nl.float32)

    def overlay(self) -> "Overlay":
        """Begin sets of tiles that all start here, because no two sets are alive together."""
        return Overlay(self, start=self.used, end=self.used)

    def once(self, prepare: Callable[[Any], None], taken: Any) -> None:
        """Have ``prepare(taken)`` called before the route's first piece is staged, which it can then overlap."""
        self.preparations.append([prepare, taken])

    def prepare(self) -> None:
        for preparation in self.preparations:
            function, taken = preparation
            function(taken)

    def give_back(self) -> None:
        """Forget all that was taken. The peak stays."""
        self.used = 0
        self.preparations = []

    def peak_bytes(self) -> int:
        return 4 * self.peak

    def take_psum(self, dtype: str) -> Any:
        """Both of the call's banks of PSUM, as one tile. Every taker gets the same tile, so all name one dtype."""
        assert self.psum_dtype is None or self.psum_dtype == dtype, "one call's routes must agree on PSUM's dtype"
        self.psum_dtype = dtype
        return Blank((LANES, _psum_columns(dtype)), dtype) if self.psum is None else self.psum


@dataclass
class Overlay(nl.NKIObject):
    """Take one set of tiles from the scratch, call ``next_set``, take another, and so on. Then call ``close``."""

    scratch: Scratch
    start: int
    end: int  # of the largest set so far

    def next_set(self) -> None:
        self.end = max(self.end, self.scratch.used)
        self.scratch.used = self.start

    def close(self) -> None:
        """What is taken from now on lies beyond every set."""
        self.scratch.used = max(self.end, self.scratch.used)


def measuring() -> Scratch:
    return Scratch(words=None, psum=None, preparations=[])


def reserve(alloc: Optional[Alloc], measured: Scratch) -> Scratch:
    """The memory for what was taken from ``measured``. Asking for words keeps every tile aligned."""
    scratch = Scratch(words=None, psum=None, preparations=[])
    if measured.psum_dtype is not None:
        scratch.psum = _request(alloc, _psum_columns(measured.psum_dtype), measured.psum_dtype, nl.psum)
    if measured.peak > 0:
        scratch.words = _request(alloc, measured.peak, nl.float32, nl.sbuf)
    return scratch


def allocate(alloc: Optional[Alloc], tiles: int, count: int, dtype: str) -> list[Tile]:
    """Equal tiles of 128 lanes, in one request, for a call that needs scratch outside any route."""
    measured = measuring()
    for _ in range(tiles):
        measured.take(count, dtype)
    scratch = reserve(alloc, measured)
    taken = []
    for _ in range(tiles):
        taken.append(scratch.take(count, dtype))
    return taken


def _psum_columns(dtype: str) -> int:
    return 2 * PSUM_BANK_BYTES // size_of(dtype)


def _request(alloc: Optional[Alloc], count: int, dtype: str, buffer: Any) -> Tile:
    shape = (LANES, count)
    if alloc is None:
        return nl.ndarray(shape, dtype=dtype, buffer=buffer)
    assert is_function(alloc), f"alloc must be a function (shape, dtype, buffer), got {alloc!r}"
    tile = alloc(shape, dtype, buffer)
    fits = isinstance(tile, nl.NkiTensor) and tuple(tile.shape) == shape and tile.dtype == dtype
    assert fits and tile.buffer == buffer, f"alloc must return a {shape} {dtype} tile in {buffer}, got {tile!r}"
    return tile
