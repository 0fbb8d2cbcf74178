"""What a kernel author writes by hand for 128 lanes, written plainly. The primitives are priced beside these."""

import nki
import nki.isa as nisa
import nki.language as nl

from ..primitives.types import KEEP, Op, Tile
from .calls import OPS, loaded, stored


def _like(tile: Tile, dtype: str) -> Tile:
    return nl.ndarray(tile.shape, dtype=dtype, buffer=nl.sbuf)


def _partial_dtype(src: Tile, op: Op) -> str:
    return nl.float32 if op in (nl.add, nl.multiply) and src.dtype in (nl.bfloat16, nl.float16) else src.dtype


def four_shuffles(dst: Tile, src: Tile) -> None:
    """One zero-mask shuffle for each quadrant, as in AWS's library."""
    for first in range(0, 128, 32):
        nisa.nc_stream_shuffle(dst=dst[first : first + 32], src=src[0:1], shuffle_mask=[0] * 32)


def plain_butterfly(dst: Tile, src: Tile, op: Op) -> None:
    """Five rounds of xor shuffle and combine, two folds across quadrants, and two copies to spread the result."""
    total = _like(src, _partial_dtype(src, op))
    values = src
    for offset in (1, 2, 4, 8, 16):
        mask = []
        for lane in range(32):
            mask.append(lane ^ offset)
        partner = _like(src, values.dtype)
        nisa.nc_stream_shuffle(dst=partner, src=values, shuffle_mask=mask)
        nisa.tensor_tensor(dst=total, data1=values, data2=partner, op=op)
        values = total
    for half in (64, 32):
        nisa.tensor_copy(dst=partner[0:half], src=total[half : 2 * half], engine=nisa.engine.vector)
        nisa.tensor_tensor(
            dst=total[0:half] if half == 64 else dst[0:half], data1=total[0:half], data2=partner[0:half], op=op
        )
    for half in (32, 64):
        nisa.tensor_copy(dst=dst[half : 2 * half], src=dst[0:half], engine=nisa.engine.vector)


def ones_matmul(dst: Tile, src: Tile) -> None:
    """A sum by the Tensor Engine, 512 columns at a time."""
    ones = nl.ndarray((128, 128), dtype=src.dtype, buffer=nl.sbuf)
    nisa.memset(dst=ones, value=1.0)
    for first in range(0, src.shape[1], 512):
        end = min(first + 512, src.shape[1])
        sums = nl.ndarray((128, end - first), dtype=nl.float32, buffer=nl.psum)
        nisa.nc_matmul(
            dst=sums, stationary=ones, moving=src[:, first:end], is_stationary_onezero=True, accumulate=False
        )
        nisa.tensor_copy(dst=dst[:, first:end], src=sums, engine=nisa.engine.vector)


def plain_ladder(dst: Tile, src: Tile) -> None:
    """A running sum: five rounds of shift and add within quadrants, then two that carry across them."""
    total = _like(src, nl.float32)
    partner = _like(src, nl.float32)
    nisa.tensor_copy(dst=total, src=src, engine=nisa.engine.vector)
    for distance in (1, 2, 4, 8, 16):
        mask = [KEEP] * distance
        for lane in range(32 - distance):
            mask.append(lane)
        nisa.memset(dst=partner, value=0.0)
        nisa.nc_stream_shuffle(dst=partner, src=total, shuffle_mask=mask)
        nisa.tensor_tensor(dst=total, data1=total, data2=partner, op=nl.add)
    for carries in (((32, 0), (96, 64)), ((64, 32), (96, 32))):
        nisa.memset(dst=partner, value=0.0)
        for carry in carries:
            to, start = carry
            nisa.nc_stream_shuffle(dst=partner[to : to + 32], src=total[start : start + 32], shuffle_mask=[31] * 32)
        nisa.tensor_tensor(dst=total if carries[0][0] == 32 else dst, data1=total, data2=partner, op=nl.add)


def shuffle_per_pair(dst: Tile, src: Tile, lanes: tuple[int, ...]) -> None:
    """One shuffle for each pair of quadrants between which a lane moves. It does not work in place."""
    for to in range(0, 128, 32):
        for start in range(0, 128, 32):
            mask = []
            for lane in lanes[to : to + 32]:
                mask.append(lane - start if start <= lane < start + 32 else KEEP)
            if min(mask) != KEEP:
                nisa.nc_stream_shuffle(dst=dst[to : to + 32], src=src[start : start + 32], shuffle_mask=mask)


@nki.jit
def call_baseline(src_hbm: Tile, name: str, op: str, lanes: tuple[int, ...]) -> Tile:
    src = loaded(src_hbm)
    dst = loaded(src_hbm)
    if name == "four shuffles":
        four_shuffles(dst, src)
    elif name == "plain butterfly":
        plain_butterfly(dst, src, OPS[op])
    elif name == "ones matmul":
        ones_matmul(dst, src)
    elif name == "plain ladder":
        plain_ladder(dst, src)
    else:
        shuffle_per_pair(dst, src, lanes)
    return stored(dst)
