"""From a call's ``width`` and ``mask`` to its groups of lanes."""

from typing import Any, Optional, Union

import nki.language as nl

from .checks import check_per_lane, check_range, check_whole, is_sequence, is_whole
from .core.groups import Groups
from .core.types import LANES, QUADRANT, Lanes, Tile, ceil_div

Mask = Union[Lanes, Tile, None]


def make_groups(name: str, lanes: int, width: Optional[int], mask: Optional[Lanes] = None) -> Groups:
    size = lanes if width is None else min(lanes, check_range(name, "width", width, 1, LANES))
    return Groups(lanes, size, ceil_div(lanes, size), active_lanes(name, lanes, mask))


def known_lanes(name: str, mask: Mask, like_role: str, like: Tile) -> Optional[Lanes]:
    """What ``mask`` says at trace time. A tile of flags says nothing yet, so it is only checked against ``like``."""
    if isinstance(mask, nl.NkiTensor):
        check_per_lane(name, "mask", mask, like_role, like)
        return None
    return mask


def active_lanes(name: str, lanes: int, mask: Any) -> list[bool]:
    if mask is None:
        return [True] * lanes
    assert not is_whole(mask), (
        f"{name}: mask must be a tuple of lanes, got the integer {mask}, which may not compile. "
        f"Turn bits into lanes outside the kernel, with lane_mask(bits)"
    )
    assert is_sequence(mask), f"{name}: mask must be a tuple or list of lanes, or a tile of flags, got {mask!r}"
    active = [False] * lanes
    for entry in mask:
        lane = check_whole(name, "each lane in mask", entry)
        assert lane >= 0, f"{name}: each lane in mask must be 0 or more, got {lane}"
        if lane < lanes:
            active[lane] = True
    return active


def lane_mask(bits: int) -> tuple[int, ...]:
    """Turn a CUDA-style 32-bit mask into the tuple of lanes that ``mask=`` takes, for all four quadrants.

    Call it outside kernels: NKI's integers are signed 32-bit, so such a literal may not compile inside one.

        >>> lane_mask(0xAAAAAAAA)[:4]
        (1, 3, 5, 7)
        >>> lane_mask(0x1)
        (0, 32, 64, 96)

    Args:
        bits: From 0 to 0xFFFFFFFF. Bit ``i`` stands for lane ``i`` of each quadrant.
    """
    bits = check_whole("lane_mask", "bits", bits)
    assert bits >= 0 and bits >> QUADRANT == 0, f"lane_mask: bits must be from 0 to 0xFFFFFFFF, got {bits}"
    lanes = []
    for lane in range(LANES):
        if (bits >> (lane % QUADRANT)) & 1:
            lanes.append(lane)
    return tuple(lanes)
