"""What a kernel author writes by hand for 128 lanes, written plainly. The primitives are priced beside these."""

import nki.isa as nisa
import nki.language as nl

from .. import KEEP, shuffle_up, where
from .device import Op, Tile

_DISTANCES = (1, 2, 4, 8, 16, 32, 64)


def _like(tile: Tile, dtype: str) -> Tile:
    return nl.ndarray(tile.shape, dtype=dtype, buffer=nl.sbuf)


def _partial_dtype(src: Tile, op: Op) -> str:
    accumulates = op in (nl.add, nl.multiply)
    return nl.float32 if accumulates and src.dtype in (nl.bfloat16, nl.float16) else src.dtype


def four_shuffles(dst: Tile, src: Tile) -> None:
    """One zero-mask shuffle for each quadrant, as in AWS's library."""
    for first in range(0, 128, 32):
        nisa.nc_stream_shuffle(dst=dst[first : first + 32], src=src[0:1], shuffle_mask=[0] * 32)


def _five_rounds(total: Tile, values: Tile, op: Op) -> None:
    for offset in (1, 2, 4, 8, 16):
        partner = _like(values, values.dtype)
        nisa.nc_stream_shuffle(dst=partner, src=values, shuffle_mask=[lane ^ offset for lane in range(32)])
        nisa.tensor_tensor(dst=total, data1=values, data2=partner, op=op)
        values = total


def plain_butterfly(dst: Tile, src: Tile, op: Op) -> None:
    """Five rounds of xor shuffle and combine, two folds across quadrants, and two copies to spread the result."""
    total = _like(src, _partial_dtype(src, op))
    _five_rounds(total, src, op)
    partner = _like(src, total.dtype)
    for half in (64, 32):
        nisa.tensor_copy(dst=partner[0:half], src=total[half : 2 * half], engine=nisa.engine.vector)
        folded = total if half == 64 else dst
        nisa.tensor_tensor(dst=folded[0:half], data1=total[0:half], data2=partner[0:half], op=op)
    for half in (32, 64):
        nisa.tensor_copy(dst=dst[half : 2 * half], src=dst[0:half], engine=nisa.engine.vector)


def plain_ladder(dst: Tile, src: Tile) -> None:
    """Hillis and Steele's scan: five rounds of shift and add within quadrants, then two that carry across them."""
    total = _like(src, nl.float32)
    partner = _like(src, nl.float32)
    nisa.tensor_copy(dst=total, src=src, engine=nisa.engine.vector)
    for distance in (1, 2, 4, 8, 16):
        mask = [KEEP] * distance + list(range(32 - distance))
        nisa.memset(dst=partner, value=0.0)
        nisa.nc_stream_shuffle(dst=partner, src=total, shuffle_mask=mask)
        nisa.tensor_tensor(dst=total, data1=total, data2=partner, op=nl.add)
    _carry(partner, total, ((32, 0), (96, 64)))
    nisa.tensor_tensor(dst=total, data1=total, data2=partner, op=nl.add)
    _carry(partner, total, ((64, 32), (96, 32)))
    nisa.tensor_tensor(dst=dst, data1=total, data2=partner, op=nl.add)


def _carry(partner: Tile, total: Tile, carries: tuple[tuple[int, int], ...]) -> None:
    """For each ``(to, start)``, the quadrant at ``to`` gets the last lane of that at ``start``. The others get 0."""
    nisa.memset(dst=partner, value=0.0)
    for to, start in carries:
        nisa.nc_stream_shuffle(dst=partner[to : to + 32], src=total[start : start + 32], shuffle_mask=[31] * 32)


def _copied(tile: Tile) -> Tile:
    copy = _like(tile, nl.float32)
    nisa.tensor_copy(dst=copy, src=tile, engine=nisa.engine.vector)
    return copy


def _shifted(tile: Tile, distance: int, fill: float) -> Tile:
    earlier = _like(tile, tile.dtype)
    shuffle_up(earlier, tile, distance, fill=fill)
    return earlier


def segmented_sum(dst: Tile, src: Tile, heads: Tile) -> None:
    """Hillis and Steele's scan by ``shuffle_up``, on pairs of a sum and a flag."""
    sums = _copied(src)
    met_head = _copied(heads)
    nisa.tensor_scalar(dst=met_head, data=met_head, op0=nl.not_equal, operand0=0.0)
    for distance in _DISTANCES:
        longer = _shifted(sums, distance, fill=0.0)
        nisa.tensor_tensor(dst=longer, data1=longer, data2=sums, op=nl.add)
        where(sums, met_head, on_true=sums, on_false=longer)
        nisa.tensor_tensor(dst=met_head, data1=met_head, data2=_shifted(met_head, distance, fill=0.0), op=nl.maximum)
    nisa.tensor_copy(dst=dst, src=sums, engine=nisa.engine.vector)


def recurrence(dst: Tile, a: Tile, b: Tile) -> None:
    """The same scan, on pairs of a factor and a state."""
    factors = _copied(a)
    states = _copied(b)
    for distance in _DISTANCES:
        earlier = _shifted(states, distance, fill=0.0)
        nisa.tensor_tensor(dst=earlier, data1=earlier, data2=factors, op=nl.multiply)
        nisa.tensor_tensor(dst=states, data1=states, data2=earlier, op=nl.add)
        if distance < 64:
            nisa.tensor_tensor(dst=factors, data1=factors, data2=_shifted(factors, distance, fill=1.0), op=nl.multiply)
    nisa.tensor_copy(dst=dst, src=states, engine=nisa.engine.vector)


def shuffle_per_pair(dst: Tile, src: Tile, lanes: tuple[int, ...]) -> None:
    """One shuffle for each pair of quadrants between which a lane moves. It does not work in place."""
    for to in range(0, 128, 32):
        for start in range(0, 128, 32):
            mask = [lane - start if start <= lane < start + 32 else KEEP for lane in lanes[to : to + 32]]
            if min(mask) != KEEP:
                nisa.nc_stream_shuffle(dst=dst[to : to + 32], src=src[start : start + 32], shuffle_mask=mask)


def transposed_row(dst: Tile, src: Tile) -> None:
    """Four small transposes make the column a row, and four shuffles spread it."""
    for first in range(0, 128, 32):
        nisa.nc_transpose(dst=dst[0:1, first : first + 32], data=src[first : first + 32], engine=nisa.engine.vector)
    four_shuffles(dst, dst)


def lane_numbers(dst: Tile) -> None:
    nisa.iota(dst=dst, pattern=[[0, dst.shape[1]]], channel_multiplier=1)


def _numbered(tile: Tile, dtype: str) -> Tile:
    numbers = _like(tile, dtype)
    lane_numbers(numbers)
    return numbers


def _nonzero(src: Tile, dtype: str) -> Tile:
    flags = _like(src, dtype)
    nisa.tensor_scalar(dst=flags, data=src, op0=nl.not_equal, operand0=0.0)
    return flags


def _two_butterflies(dst: Tile, dst_lane: Tile, src: Tile, op: Op) -> None:
    """For each lane of dst: one butterfly finds the best value, another its lowest lane, and that is struck out."""
    numbers = _numbered(src, nl.float32)
    best = _like(src, src.dtype)
    keys = _like(src, nl.float32)
    winner = _like(src, nl.int32)
    for place in range(dst.shape[0]):
        if place > 0:
            taken = _like(src, nl.uint8)
            nisa.tensor_tensor(dst=taken, data1=numbers, data2=winner, op=nl.equal)
            nisa.tensor_copy_predicated(dst=src, src=float("-inf"), predicate=taken)
        plain_butterfly(best, src, op)
        nisa.tensor_tensor(dst=keys, data1=src, data2=best, op=nl.not_equal)
        nisa.scalar_tensor_tensor(dst=keys, data=keys, op0=nl.multiply, operand0=128.0, op1=nl.add, operand1=numbers)
        plain_butterfly(winner, keys, nl.minimum)
        first = place - place % 32
        end = min(first + 32, dst.shape[0])
        mask = [KEEP] * 32
        mask[place % 32] = 0
        nisa.nc_stream_shuffle(dst=dst[first:end], src=best[0:1], shuffle_mask=mask)
        nisa.nc_stream_shuffle(dst=dst_lane[first:end], src=winner[0:1], shuffle_mask=mask)


def largest_by_butterflies(dst: Tile, dst_lane: Tile, src: Tile) -> None:
    _two_butterflies(dst, dst_lane, src, nl.maximum)


def smallest_by_butterflies(dst: Tile, dst_lane: Tile, src: Tile) -> None:
    _two_butterflies(dst, dst_lane, src, nl.minimum)


def any_by_butterfly(dst: Tile, predicate: Tile) -> None:
    plain_butterfly(dst, _nonzero(predicate, nl.bfloat16), nl.maximum)


def all_by_butterfly(dst: Tile, predicate: Tile) -> None:
    plain_butterfly(dst, _nonzero(predicate, nl.bfloat16), nl.minimum)


def shifted_bits(dst: Tile, predicate: Tile) -> None:
    """Shift each lane's flag to its place, and gather the bits in five rounds."""
    places = _numbered(predicate, nl.uint32)
    nisa.tensor_scalar(dst=places, data=places, op0=nl.bitwise_and, operand0=31)
    nisa.tensor_tensor(dst=dst, data1=_nonzero(predicate, nl.uint32), data2=places, op=nl.left_shift)
    _five_rounds(dst, dst, nl.bitwise_or)


def plain_select(dst: Tile, predicate: Tile, on_true: Tile, on_false: float) -> None:
    """Write the false side, and the true side over it. It does not work in place."""
    flags = _nonzero(predicate, nl.uint8)
    nisa.memset(dst=dst, value=float(on_false))
    nisa.tensor_copy_predicated(dst=dst, src=on_true, predicate=flags)


def doubled(dst: Tile, src: Tile) -> None:
    nisa.tensor_scalar(dst=dst, data=src, op0=nl.multiply, operand0=2.0)


def incremented(dst: Tile, src: Tile) -> None:
    nisa.tensor_scalar(dst=dst, data=src, op0=nl.add, operand0=1.0)


def plain_branch(dst: Tile, src: Tile, predicate: Tile) -> None:
    """As ``plain_select``, between ``doubled`` and ``incremented``."""
    flags = _nonzero(predicate, nl.uint8)
    on_true = _like(src, src.dtype)
    doubled(on_true, src)
    incremented(dst, src)
    nisa.tensor_copy_predicated(dst=dst, src=on_true, predicate=flags)
