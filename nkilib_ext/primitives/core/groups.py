"""Groups of lanes, and which of their lanes take part: what a call's ``width`` and ``mask`` say."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...chips import LANES, QUADRANT
from .checks import check_per_lane, check_range, check_whole, is_whole
from .overlap import check_overlaps
from .tiles import KEEP, Lanes, Tile, ceil_div

Mask = Sequence[int] | Tile | None


@dataclass(frozen=True)
class Groups:
    lanes: int
    width: int  # at most ``lanes``; the last group may be shorter
    left_out: frozenset[int] = frozenset()  # the lanes that take no part

    @property
    def count(self) -> int:
        return ceil_div(self.lanes, self.width)

    def spans(self) -> list[tuple[int, int]]:
        """The first lane and the size of each group."""
        return [(first, min(self.width, self.lanes - first)) for first in range(0, self.lanes, self.width)]

    def start(self, lane: int) -> int:
        """The first lane of this lane's group."""
        return lane - lane % self.width

    def size(self, lane: int) -> int:
        return min(self.width, self.lanes - self.start(lane))

    def block(self, largest: int) -> int:
        """The largest power of two, up to a limit, such that aligned runs of that many lanes never span two groups."""
        return min(largest, 1 << (self.lanes - 1).bit_length() if self.count == 1 else self.width & -self.width)

    def flipped(self) -> Lanes:
        """The lane list that reverses each group."""
        return tuple(lane for first, size in self.spans() for lane in reversed(range(first, first + size)))

    def taking_part(self, lanes: int) -> Lanes:
        """The lane list of a tile padded to this many lanes, with ``KEEP`` for those that are absent or left out."""
        return tuple(KEEP if lane >= self.lanes or lane in self.left_out else lane for lane in range(lanes))


def make_groups(name: str, lanes: int, width: int | None, mask: Mask = None) -> Groups:
    """A tile as ``mask`` says nothing at trace time, so it leaves out no lane here: see ``check_mask``."""
    size = lanes if width is None else min(lanes, check_range(name, "width", width, 1, LANES))
    if mask is None or isinstance(mask, Tile):
        return Groups(lanes, size)
    assert not is_whole(mask), (
        f"{name}: mask must be a tuple of lanes, got the integer {mask}. Turn bits into lanes with lane_mask(bits)"
    )
    assert isinstance(mask, tuple | list), (
        f"{name}: mask must be a tuple or list of lanes, or a tile of flags, got {mask!r}"
    )
    named = {check_whole(name, "each lane in mask", lane) for lane in mask}
    assert min(named, default=0) >= 0, f"{name}: each lane in mask must be 0 or more, got {min(named)}"
    assert len(named) == len(mask), (
        f"{name}: mask must name each lane once, got {mask!r}. It lists the lanes that take part, and not a flag "
        f"for each: for flags, pass [lane for lane, flag in enumerate(flags) if flag]"
    )
    return Groups(lanes, size, frozenset(range(lanes)) - named)


def check_mask(name: str, mask: Mask, outputs: dict[str, Tile], like_role: str, like: Tile) -> None:
    """If ``mask`` is a tile, it has a flag for each element or each lane of ``like``."""
    if isinstance(mask, Tile):
        check_per_lane(name, "mask", mask, like_role, like)
        check_overlaps(name, outputs, {"mask": mask})


def lane_mask(bits: int) -> tuple[int, ...]:
    """Turn a CUDA-style 32-bit mask into the tuple of lanes that ``mask=`` takes, for all four quadrants.

        >>> lane_mask(0xAAAAAAAA)[:4]
        (1, 3, 5, 7)
        >>> lane_mask(0x1)
        (0, 32, 64, 96)

    Args:
        bits: From 0 to 0xFFFFFFFF. Bit ``i`` stands for lane ``i`` of each quadrant.
    """
    bits = check_whole("lane_mask", "bits", bits)
    assert 0 <= bits <= 0xFFFFFFFF, f"lane_mask: bits must be from 0 to 0xFFFFFFFF, got {bits}"
    return tuple(lane for lane in range(LANES) if bits >> lane % QUADRANT & 1)
