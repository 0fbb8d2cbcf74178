"""Scratch memory, as tiles that are sure to start on lane 0.

Without an allocator each tile is a tensor of its own, which leaves the compiler free to overlap the instructions on
them. An allocator is asked once for SBUF and once for PSUM, so what a call needs is measured first.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import nki.language as nl

from ...chips import LANES, PSUM_BANK_BYTES
from .dtypes import size_of
from .tiles import Alloc, Tile, ceil_div

_T = TypeVar("_T")
_U = TypeVar("_U")


def _words(count: int, dtype: str) -> int:
    return ceil_div(count * size_of(dtype), 4)


class Scratch:
    """Hands out the tiles of one call."""

    def __init__(self) -> None:
        self.turn = 0  # which of two sets of tiles is being taken, where pieces use them in turn
        self._constants: dict[Hashable, Tile] = {}
        self._shared: dict[Hashable, object] = {}
        self._is_sharing = False
        self._used = 0  # words
        self._banks: tuple[Tile, Tile] | None = None
        self.psum_dtype: str | None = None

    def take(self, count: int, dtype: str, lanes: int = LANES) -> Tile:
        """A ``(lanes, count)`` tile in SBUF. It starts on a word."""
        return self._new(count, dtype, lanes, lasts=self._is_sharing)

    def constant(self, write: Callable[..., None], count: int, dtype: str, lanes: int, *args: object) -> Tile:
        """A tile that ``write(tile, *args)`` fills at once. All takers in a call share it, so nothing may change it."""
        key = write, count, dtype, lanes, *(id(each) if isinstance(each, Tile) else repr(each) for each in args)
        if key not in self._constants:
            self._constants[key] = self._new(count, dtype, lanes, lasts=True)
            self._write(write, self._constants[key], *args)
        return self._constants[key]

    def shared(self, key: Hashable, prepare: Callable[[], _T]) -> _T:
        """What ``prepare`` returned to the call's first taker, whose piece is the widest. Its tiles outlast a plan."""
        if key not in self._shared:
            was_sharing, self._is_sharing = self._is_sharing, True
            self._shared[key] = prepare()
            self._is_sharing = was_sharing
        return cast(_T, self._shared[key])

    def banks(self, dtype: str) -> tuple[Tile, Tile]:
        """The call's two banks of PSUM. Every taker gets the same two, so all must name one dtype."""
        assert self.psum_dtype in (None, dtype), "a call's routes disagree on PSUM's dtype: a fault in nkilib_ext"
        if self._banks is None:
            self.psum_dtype, self._banks = dtype, self._psum(dtype, PSUM_BANK_BYTES // size_of(dtype))
        return self._banks

    def overlay(self, first: Callable[[], _T], second: Callable[[], _U]) -> tuple[_T, _U]:
        """What two functions return, whose tiles may lie on each other because they are never in use together."""
        start = self._used
        taken = first()
        end, self._used = self._used, start
        both = taken, second()
        self._used = max(self._used, end)
        return both

    def release(self) -> None:
        """All that was taken is dead, but for constants, what is shared, and PSUM."""
        self._used = 0

    def _new(self, count: int, dtype: str, lanes: int, lasts: bool) -> Tile:
        return request(None, 4 * _words(count, dtype) // size_of(dtype), dtype)[0:lanes, 0:count]

    def _write(self, write: Callable[..., None], *args: object) -> None:
        write(*args)

    def _psum(self, dtype: str, count: int) -> tuple[Tile, Tile]:
        first, second = (nl.ndarray((LANES, count), dtype=dtype, buffer=nl.psum) for _ in range(2))
        return first, second


class Measure(Scratch):
    """Counts what is taken, and hands out ``None`` for each tile."""

    def __init__(self) -> None:
        super().__init__()
        self._peak = self._lasting = 0

    @property
    def words(self) -> int:
        return self._peak + self._lasting

    def _new(self, count: int, dtype: str, lanes: int, lasts: bool) -> Tile:
        if lasts:
            self._lasting += _words(count, dtype)
        else:
            self._used += _words(count, dtype)
            self._peak = max(self._peak, self._used)
        return cast(Tile, None)

    def _write(self, write: Callable[..., None], *args: object) -> None:
        pass

    def _psum(self, dtype: str, count: int) -> tuple[Tile, Tile]:
        return cast(Tile, None), cast(Tile, None)


class _Allocated(Scratch):
    """Cuts the allocator's one tile: constants from its end, and the rest from its start."""

    def __init__(self, alloc: Alloc, measured: Measure) -> None:
        super().__init__()
        self._end = measured.words
        if (dtype := measured.psum_dtype) is not None:
            self._both_banks = request(alloc, 2 * PSUM_BANK_BYTES // size_of(dtype), dtype, nl.psum)
        if measured.words > 0:
            self._all_words = request(alloc, measured.words, nl.uint32, nl.sbuf)

    def _new(self, count: int, dtype: str, lanes: int, lasts: bool) -> Tile:
        words = _words(count, dtype)
        if lasts:
            first = self._end = self._end - words
        else:
            first, self._used = self._used, self._used + words
        return typed(self._all_words[0:lanes, first : first + words], count, dtype)

    def _psum(self, dtype: str, count: int) -> tuple[Tile, Tile]:
        return self._both_banks[:, 0:count], self._both_banks[:, count:]


def with_scratch(alloc: Alloc | None, prepare: Callable[[Scratch], _T]) -> _T:
    """What ``prepare`` returns, given real scratch. It may be called to measure first, so it must only take tiles."""
    if alloc is None:
        return prepare(Scratch())
    measured = Measure()
    prepare(measured)
    return prepare(_Allocated(alloc, measured))


def request(alloc: Alloc | None, count: int, dtype: str, buffer: Any = nl.sbuf) -> Tile:
    """One tile of 128 lanes, from the allocator if there is one."""
    shape = (LANES, count)
    if alloc is None:
        return nl.ndarray(shape, dtype=dtype, buffer=buffer)
    assert callable(alloc), f"alloc must be a function (shape, dtype, buffer), got {alloc!r}"
    tile = alloc(shape, dtype, buffer)
    fits = isinstance(tile, Tile) and tuple(tile.shape) == shape and tile.dtype == dtype and tile.buffer == buffer
    assert fits, f"alloc must return a {shape} {dtype} tile in {buffer}, got {tile!r}"
    return tile


def typed(words: Tile, count: int, dtype: str) -> Tile:
    """The first ``count`` elements of a scratch tile, seen as ``dtype``."""
    return words.view(dtype)[:, 0:count]
