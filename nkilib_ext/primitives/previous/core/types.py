"""The words and numbers that every primitive shares."""

from typing import Any, Callable, Union

import nki.isa as nisa
import nki.language as nl

Tile = nl.NkiTensor
Alloc = Callable[[tuple[int, ...], Any, Any], Tile]
Op = Callable[..., Any]
Lanes = Union[tuple[int, ...], list[int]]

LANES = 128
QUADRANT = 32
KEEP = 255  # as in a shuffle mask: leave this lane alone


def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


def legal_starts(lanes: int) -> list[int]:
    """Where an instruction on this many lanes may start."""
    if lanes <= QUADRANT:
        return [0, 32, 64, 96]
    return [0, 64] if lanes <= 64 else [0]


def is_function(value: Any) -> bool:
    """NKI has no ``callable``, so this rules out the values that it does have."""
    for kind in (int, float, str, tuple, list, nl.NkiTensor, nisa.engine):
        if isinstance(value, kind):
            return False
    return value is not None


def lane_range(first: int, count: int) -> list[int]:
    """``count`` lanes from ``first`` on, as a list. NKI takes ``range`` only in a loop."""
    lanes = []
    for lane in range(first, first + count):
        lanes.append(lane)
    return lanes
