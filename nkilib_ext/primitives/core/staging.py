"""The one place where an operand that is not as a route needs it goes through scratch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import nki.isa as nisa
import nki.language as nl

from .copies import convert, fill
from .dtypes import size_of
from .moves import move, move_ns
from .prices import FEWEST_TO_PACK, copy_ns, fill_ns, wait_ns
from .scratch import Scratch
from .tiles import KEEP, Lanes, Tile, columns, is_in_words, is_packed, starts_on_lane_zero

Given = Tile | float | None


class Operand(NamedTuple):
    """All that the choice of a route may know about a tile. The defaults describe scratch."""

    lanes: int
    columns: int
    dtype: str
    flat: bool = True
    packed: bool = True
    on_lane_zero: bool = True
    in_words: bool = True
    repeats: bool = False  # its elements, by a stride of 0


NUMBER = Operand(0, 0, "")


def describe(given: Given) -> Operand | None:
    if not isinstance(given, Tile):
        return None if given is None else NUMBER
    count, size = columns(given), size_of(given.dtype)
    flat = len(given.shape) == 2
    repeats = 0 in given.strides and count > 1 and nl.is_on_chip(given.buffer)
    in_words = size == 4 or count <= FEWEST_TO_PACK or count * size % 4 != 0 or is_in_words(given)
    packed, on_lane_zero = is_packed(given), starts_on_lane_zero(given)
    return Operand(given.shape[0], count, given.dtype, flat, packed, on_lane_zero, in_words, repeats)


@functools.cache
def straight(lanes: int) -> Lanes:
    return tuple(range(lanes))


@dataclass(frozen=True, kw_only=True)
class Need:
    """What a route needs of an operand. Without a demand, it gets any view, as one-input instructions can take."""

    dtype: str | None = None  # by default the operand's own
    flat: bool = False  # one free axis, so that columns can be sliced
    packed: bool = False  # flat, in SBUF and without gaps, so that it can be seen as another dtype
    on_lane_zero: bool = False  # flat, in SBUF and sure to start on lane 0, so that it can meet scratch
    in_words: bool = False  # laid out so that shuffles can move a small dtype as words, if that would gain
    private: bool = False  # always in scratch, so that the route may overwrite it
    lanes: Lanes | None = None  # for each lane that the route sees, the operand's lane, or KEEP for ``pad``

    def is_met_by(self, operand: Operand) -> bool:
        if operand is NUMBER or self.private or self.dtype not in (None, operand.dtype):
            return False
        if operand.repeats:  # nobody has seen a shuffle or a predicated copy take such a view
            return False
        if self.lanes is not None and self.lanes != straight(min(len(self.lanes), operand.lanes)):
            return False
        demands = self.flat or self.packed, self.packed, self.on_lane_zero, self.in_words
        offers = operand.flat, operand.packed, operand.on_lane_zero, operand.in_words
        return all(offer for demand, offer in zip(demands, offers, strict=True) if demand)


@dataclass(frozen=True, kw_only=True)
class Input(Need):
    """A number given for it fills a tile, for which ``dtype`` and ``lanes`` must be set."""

    pad: float | None = None
    engine: nisa.engine = nisa.engine.vector  # the caller's choice, for moving the lanes
    replicated: bool = False  # for work along rows: it is one column, of which every row gets a copy


@dataclass(frozen=True, kw_only=True)
class Output(Need):
    partly: bool = False  # what the route leaves alone is kept
    period: int | None = None  # for work along rows: only so many lanes are computed, and the others repeat them


def _moved_lanes(need: Need, operand: Operand) -> Lanes | None:
    """The lane list of the staging, or ``None`` if every lane stays in its place, with at most padding after it."""
    if need.lanes is None or need.lanes == straight(operand.lanes) + (KEEP,) * (len(need.lanes) - operand.lanes):
        return None
    return need.lanes[: max((lane + 1 for lane, source in enumerate(need.lanes) if source != KEEP), default=0)]


class Stage(NamedTuple):
    """How one operand goes through scratch."""

    need: Need
    dtype: str
    lanes: int
    columns: int
    given: Operand
    moved: Lanes | None
    pad: float | None

    @staticmethod
    def of(need: Need, operand: Operand, count: int) -> "Stage":
        lanes = operand.lanes if need.lanes is None else len(need.lanes)
        pad = need.pad if isinstance(need, Input) and KEEP in (need.lanes or ()) else None
        moved = None if operand is NUMBER else _moved_lanes(need, operand)
        return Stage(need, need.dtype or operand.dtype, lanes, operand.columns or count, operand, moved, pad)

    def cost(self) -> float:
        total = wait_ns() + (0 if self.pad is None else fill_ns(self.columns))
        if self.moved:
            return total + move_ns(self.moved, self.given.lanes, self.columns, self.dtype)
        return total + copy_ns(self.columns, self.dtype)

    def prepare(self, count: int, scratch: Scratch) -> Callable[[Given], Tile]:
        """A function that returns the tile in scratch, loaded if the route reads it."""
        need = self.need
        tile = scratch.take(self.columns, self.dtype, self.lanes)
        # A shuffle cannot convert.
        converts_apart = bool(self.moved) and self.dtype != self.given.dtype
        converted = scratch.take(self.columns, self.dtype, self.given.lanes) if converts_apart else tile
        is_fresh = True

        def load(given: Given) -> Tile:
            nonlocal is_fresh
            if isinstance(need, Output) and not need.partly:
                return tile
            # Padding, and what every piece gets whole, is still there unless the route may have overwritten it.
            was_fresh, is_fresh = is_fresh, need.private
            if not isinstance(given, Tile):
                if was_fresh and given is not None:
                    fill(tile, given)
            elif was_fresh or self.columns == count:
                if was_fresh and self.pad is not None:
                    fill(tile, self.pad)
                if self.moved is None or converts_apart:
                    convert(converted[0 : self.given.lanes], given)
                if self.moved:
                    engine = need.engine if isinstance(need, Input) else nisa.engine.vector
                    move(tile, converted if converts_apart else given, self.moved, engine)
            return tile

        return load
