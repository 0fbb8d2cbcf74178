"""The one rule for tiles that share memory.

A call works through its tiles a few columns at a time, and reads each column before it writes it. So an output may lie
on an input column for column, at any lane offset. Any other overlap would be right at some widths and wrong at others.
"""

from collections.abc import Mapping
from typing import NamedTuple

from .dtypes import size_of
from .tiles import Tile, columns, first_lane


class _Bytes(NamedTuple):
    """Where a view's elements lie within each of its lanes."""

    start: int
    size: int  # of an element
    axes: tuple[tuple[int, int], ...]  # the length and the stride of each axis that is longer than 1

    def as_bits(self) -> int:
        """A number with one bit set for each byte."""
        bits = (1 << self.size) - 1 << self.start
        for length, stride in self.axes:
            done = 1
            while done < length:
                more = min(done, length - done)
                bits |= bits << more * stride if stride > 0 else bits >> -more * stride
                done += more
        return bits


def _bytes_of(tile: Tile) -> _Bytes:
    size = size_of(tile.dtype)
    axes = zip(tile.shape[1:], tile.strides[1:], strict=True)
    start = 0 if tile.is_indirect() else tile.offset % tile.strides[0] * size
    return _Bytes(start, size, tuple((length, stride * size) for length, stride in axes if length > 1))


def check_overlaps(name: str, outputs: Mapping[str, Tile], inputs: Mapping[str, object]) -> None:
    """Refuse outputs that lie on themselves, on each other, or askew on an input. Inputs that are no tiles pass."""
    earlier: dict[str, Tile] = {}
    for role, output in outputs.items():
        assert not _repeats(output), (
            f"{name}: {role} must not repeat its elements, got strides {output.strides} for shape {output.shape}"
        )
        for other_role, other in earlier.items():
            assert not may_overlap(output, other), (
                f"{name}: {other_role} and {role} must not overlap, since both are written. Give each its own tile"
            )
        for other_role, given in inputs.items():
            assert not isinstance(given, Tile) or given is output or _is_safe(output, given), (
                f"{name}: {role} may overlap {other_role} only with the same columns and element size, got shapes "
                f"{output.shape} and {given.shape} in one tile. Copy {other_role} to another tile first. "
                f"To work in place at a run-time address, pass one view as both"
            )
        earlier[role] = output


def _repeats(tile: Tile) -> bool:
    if len(tile.shape) == 2:
        return tile.strides[1] == 0 and tile.shape[1] > 1
    place = _bytes_of(tile)
    lowest = sum(min(0, (length - 1) * stride) for length, stride in place.axes)
    return place._replace(start=-lowest).as_bits().bit_count() < columns(tile) * place.size


def _is_safe(output: Tile, given: Tile) -> bool:
    if not may_overlap(output, given):
        return True
    return not output.is_indirect() and not given.is_indirect() and _bytes_of(output) == _bytes_of(given)


def may_overlap(first: Tile, second: Tile) -> bool:
    # NKI has no public way to ask whether two views have one parent. Its views, like ours, share this attribute.
    storage = getattr(first, "_storage", None)
    if storage is None or storage is not getattr(second, "_storage", None):
        return False
    if first.is_indirect() or second.is_indirect():
        return True
    shares_lanes = -second.shape[0] < first_lane(second) - first_lane(first) < first.shape[0]
    return shares_lanes and _bytes_of(first).as_bits() & _bytes_of(second).as_bits() != 0
