"""References for the moves."""

from collections.abc import Sequence

import numpy as np

from .lanes import Array, Mask, elements_taking_part, groups_of
from .numbers import check_number

__all__ = [
    "KEEP",
    "broadcast",
    "broadcast_column",
    "copy_lanes",
    "flip",
    "lane_id",
    "permute",
    "rotate",
    "shuffle_down",
    "shuffle_up",
    "shuffle_xor",
    "stream_shuffle_broadcast",
    "transpose",
]

KEEP = 255


def stream_shuffle_broadcast(src: Array, partitions: int) -> Array:
    """Lane 0, ``partitions`` times."""
    return np.repeat(src[:1], partitions, axis=0)


def broadcast(src: Array, lane: int = 0, width: int | None = None, partitions: int | None = None) -> Array:
    """One lane, ``partitions`` times (by default as many as src has); or with ``width``, each group's own."""
    if width is None:
        return np.repeat(src[[lane]], partitions or len(src), axis=0)
    return np.concatenate([np.repeat(group[[lane]], len(group), axis=0) for group in groups_of(src, width)])


def broadcast_column(src: Array, partitions: int) -> Array:
    """The column as a row, ``partitions`` times."""
    return np.repeat(src.reshape(1, -1), partitions, axis=0)


def permute(src: Array, lanes: Sequence[int], dst: Array | None = None) -> Array:
    """``src[lanes]``. A ``KEEP`` takes that lane of the old ``dst``, or zeros without one."""
    result = np.zeros((len(lanes), *src.shape[1:]), src.dtype) if dst is None else dst.copy()
    for lane, source in enumerate(map(int, lanes)):
        if source != KEEP:
            result[lane] = src[source]
    return result


def shuffle_xor(src: Array, offset: int, mask: Mask = None) -> Array:
    """Swap the pairs of lanes that differ by ``offset``, where both exist and take part."""
    members = elements_taking_part(src, mask)
    partners = [lane ^ offset if lane ^ offset < len(src) else lane for lane in range(len(src))]
    return np.where(members & members[partners], src[partners], src)


def shuffle_up(src: Array, delta: int, width: int | None = None, fill: float | None = None) -> Array:
    """Shift each group towards its end."""
    check_number("fill", fill, src.dtype)
    result = src.copy() if fill is None else np.full_like(src, fill)
    for shifted, group in zip(groups_of(result, width), groups_of(src, width), strict=True):
        shifted[delta:] = group[: max(len(group) - delta, 0)]
    return result


def shuffle_down(src: Array, delta: int, width: int | None = None, fill: float | None = None) -> Array:
    """Shift each group towards its start."""
    return flip(shuffle_up(flip(src, width), delta, width, fill), width)


def rotate(src: Array, shift: int, width: int | None = None) -> Array:
    """``np.roll`` in each group."""
    return np.concatenate([np.roll(group, shift, axis=0) for group in groups_of(src, width)])


def flip(src: Array, width: int | None = None) -> Array:
    """``np.flip`` in each group."""
    return np.concatenate([np.flip(group, axis=0) for group in groups_of(src, width)])


def copy_lanes(src: Array, dst_start: int, src_start: int, count: int, dst: Array | None = None) -> Array:
    """The old ``dst`` with one range replaced. Without one, zeros of src's shape, or longer if the range needs it."""
    lanes = max(len(src), dst_start + count)
    result = np.zeros((lanes, *src.shape[1:]), src.dtype) if dst is None else dst.copy()
    result[range(dst_start, dst_start + count)] = src[range(src_start, src_start + count)]
    return result


def transpose(src: Array) -> Array:
    """``src.T``, which also swaps the first and last of three axes."""
    return src.T.copy()


def lane_id(partitions: int, width: int | None = None) -> Array:
    """An int32 column of ``lane % width``."""
    return (np.arange(partitions, dtype=np.int32) % (width or partitions)).reshape(-1, 1)
