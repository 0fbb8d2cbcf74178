"""The chip that a kernel is traced for, and what its instructions cost, in nanoseconds, by the table in ``chips``.

An instruction's price is the time for which it holds its engine, given the elements in each lane. One that reads the
result of the instruction before it pays ``wait_ns`` as well.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar

import nki.isa as nisa

from ...chips import QUADRANT, TARGETS, Feature, Target
from ...prices import Form, Kind, Term
from .dtypes import HALF_FLOATS, size_of

FEWEST_TO_PACK = 64  # columns; fewer gain too little from travelling as words

_P = ParamSpec("_P")
_R = TypeVar("_R")


def chip() -> Target:
    version = nisa.get_nc_version().name
    assert version in TARGETS, f"nkilib_ext does not know the chip {version}. It needs an entry in chips.py"
    return TARGETS[version]


@functools.lru_cache(maxsize=8192)
def _cached(function: Callable[..., Any], version: Hashable, *args: Hashable) -> Any:
    return function(*args)


def per_chip(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Remember what a function of shapes returns on each chip. It must be called by position, and see no tile."""

    @functools.wraps(function)
    def remembering(*args: _P.args, **_: _P.kwargs) -> _R:
        result: _R = _cached(function, nisa.get_nc_version(), *args)
        return result

    return remembering


def hold_ns(kind: Kind, count: float, *forms: Form, engine: str = "vector") -> float:
    return chip().prices.price(kind, engine, forms).hold.at(count)


def wait_ns(kind: Kind = Kind.COPY, engine: str = "vector") -> float:
    """From when an instruction frees its engine until another can read its result."""
    price = chip().prices.price(kind, engine, ())
    return price.result.at(0) - price.hold.at(0) + chip().prices[Term.HANDOFF]


def vector_ns(count: float) -> float:
    """A Vector instruction that takes one element a cycle, such as a reduction or a predicated copy."""
    return hold_ns(Kind.REDUCE, count)


def _packed(count: float, dtype: str) -> float:
    """The elements that a move has, if small ones travel as words."""
    return count * size_of(dtype) / 4 if count > FEWEST_TO_PACK and count * size_of(dtype) % 4 == 0 else count


def copies_as_itself(dtype: str) -> bool:
    """Whether the Vector Engine copies this dtype at least as fast as it copies words."""
    return size_of(dtype) == 4 or (dtype in HALF_FLOATS and chip().has(Feature.SCALAR_ENGINE_COPY))


def copy_ns(count: float, dtype: str) -> float:
    """A Vector copy within SBUF."""
    if size_of(dtype) == 2 and copies_as_itself(dtype):
        return hold_ns(Kind.COPY, count, Form.HALF)
    return hold_ns(Kind.COPY, _packed(count, dtype), Form.SBUF)


def scalar_copy_ns(count: float, dtype: str) -> float:
    return hold_ns(Kind.COPY, _packed(count, dtype), engine="scalar")


def shuffle_ns(count: float, dtype: str) -> float:
    return hold_ns(Kind.SHUFFLE, _packed(count, dtype))


def fill_ns(count: float) -> float:
    return hold_ns(Kind.MEMSET, count)


def quadrant_change_ns() -> float:
    """What a Vector transpose costs more if the last one joined other quadrants."""
    return chip().prices[Term.QUADRANT_CHANGE]


def transposes_ns(squares: int) -> float:
    """A run of Vector transposes between the same two quadrants."""
    return quadrant_change_ns() + squares * hold_ns(Kind.TRANSPOSE, QUADRANT)
