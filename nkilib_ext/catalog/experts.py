"""The best hand-written forms that we know for 128 lanes, on whichever engine does the job fastest.

Unlike the primitives, each takes one layout only, and makes no promise about views, scratch or working in place.
"""

import itertools

import nki.isa as nisa
import nki.language as nl

from .. import KEEP
from .baselines import four_shuffles
from .device import Op, Tile

_BANK_COLUMNS = 512  # of float32, in one bank of PSUM


def _sbuf(lanes: int, columns: int, dtype: str) -> Tile:
    return nl.ndarray((lanes, columns), dtype=dtype, buffer=nl.sbuf)


def _ones(lanes: int, columns: int, dtype: str) -> Tile:
    ones = _sbuf(lanes, columns, dtype)
    nisa.memset(dst=ones, value=1.0)
    return ones


def _multiply(dst: Tile, zeros_and_ones: Tile, src: Tile) -> None:
    for first in range(0, src.shape[1], _BANK_COLUMNS):
        end = min(first + _BANK_COLUMNS, src.shape[1])
        sums = nl.ndarray((dst.shape[0], end - first), dtype=nl.float32, buffer=nl.psum)
        nisa.nc_matmul(
            dst=sums, stationary=zeros_and_ones, moving=src[:, first:end], is_stationary_onezero=True, accumulate=False
        )
        nisa.tensor_copy(dst=dst[:, first:end], src=sums, engine=nisa.engine.vector)


def ones_matmul(dst: Tile, src: Tile) -> None:
    """A sum by the Tensor Engine, for each lane of dst."""
    _multiply(dst, _ones(128, dst.shape[0], src.dtype), src)


def row_matmul(dst: Tile, src: Tile) -> None:
    """A broadcast: a row of ones times lane 0."""
    _multiply(dst, _ones(128, 128, src.dtype)[0:1], src[0:1])


def one_hot_matmul(dst: Tile, src: Tile, matrix_hbm: Tile) -> None:
    """Any fixed move: load a matrix whose column j has a one in the lane that goes to lane j."""
    matrix = _sbuf(128, 128, src.dtype)
    nisa.dma_copy(dst=matrix, src=matrix_hbm)
    _multiply(dst, matrix, src)


def triangle_matmul(dst: Tile, src: Tile) -> None:
    """A running sum: column j of the matrix has ones in lanes 0 to j."""
    triangle = _ones(128, 128, src.dtype)
    nisa.affine_select(
        dst=triangle,
        pattern=[[1, 128]],
        channel_multiplier=-1,
        on_true_tile=triangle,
        on_false_value=0.0,
        cmp_op=nl.greater_equal,
    )
    _multiply(dst, triangle, src)


def _psum_for_transposes(lanes: int, columns: int, dtype: str) -> Tile:
    """Trn1 transposes into float32 only, and later chips into the data's own dtype."""
    kept = nl.float32 if nisa.get_nc_version() == nisa.nc_version.gen2 else dtype
    return nl.ndarray((lanes, columns), dtype=kept, buffer=nl.psum)


def _transposed(tile: Tile) -> Tile:
    result = _psum_for_transposes(tile.shape[1], tile.shape[0], tile.dtype)
    nisa.nc_transpose(dst=result, data=tile, engine=nisa.engine.tensor)
    return result


def transposed_extreme(dst: Tile, src: Tile, op: Op) -> None:
    """Transpose, reduce along the lanes, and transpose each result back to all of dst's lanes."""
    at_once = min((src.shape[1] + 1535) // 1024, 4)  # few enough blocks that the two engines overlap
    first = 0
    while first < src.shape[1]:
        size = min(128, src.shape[1] - first)
        blocks = min(at_once, (src.shape[1] - first) // size)
        rows = _psum_for_transposes(size, blocks * 128, src.dtype)
        for i in range(blocks):
            block = src[:, first + i * size : first + (i + 1) * size]
            nisa.nc_transpose(dst=rows[:, i * 128 : (i + 1) * 128], data=block, engine=nisa.engine.tensor)
        best = _sbuf(size, blocks, src.dtype)
        nisa.tensor_reduce(dst=best, op=op, data=rows.reshape((size, blocks, 128)), axis=2)
        back = _psum_for_transposes(dst.shape[0], blocks * size, src.dtype)
        for i in range(blocks):
            repeated = best[:, i : i + 1].broadcast(1, dst.shape[0])
            nisa.nc_transpose(dst=back[:, i * size : (i + 1) * size], data=repeated, engine=nisa.engine.tensor)
        nisa.tensor_copy(dst=dst[:, first : first + blocks * size], src=back, engine=nisa.engine.vector)
        first += blocks * size


def transposed_topk(dst: Tile, dst_lane: Tile, src: Tile) -> None:
    """Transpose, search each lane eight values at a time, and transpose back. It takes neither NaN nor -inf."""
    k = dst.shape[0]
    rounded = (k + 7) // 8 * 8
    for first in range(0, src.shape[1], 128):
        size = min(128, src.shape[1] - first)
        rows = _sbuf(size, 128, nl.float32)
        nisa.activation(dst=rows, op=nl.copy, data=_transposed(src[:, first : first + size]))
        best = _sbuf(size, rounded, nl.float32)
        places = _sbuf(size, rounded, nl.uint32)
        for start in range(0, rounded, 8):
            eight = best[:, start : start + 8]
            nisa.max8(dst=eight, src=rows)
            nisa.nc_find_index8(dst=places[:, start : start + 8], data=rows, vals=eight)
            if start + 8 < rounded:
                nisa.nc_match_replace8(dst=rows, data=rows, vals=eight, imm=float("-inf"))
        numbers = _sbuf(size, k, nl.float32)
        nisa.activation(dst=numbers, op=nl.copy, data=places[:, 0:k])
        nisa.activation(dst=dst[:, first : first + size], op=nl.copy, data=_transposed(best[:, 0:k]))
        nisa.tensor_copy(dst=dst_lane[:, first : first + size], src=_transposed(numbers), engine=nisa.engine.vector)


def partition_reduce(dst: Tile, src: Tile, op: Op) -> None:
    """GpSimd's own instruction, and four shuffles if every lane wants the result."""
    nisa.tensor_partition_reduce(dst=dst[0:1], op=op, data=src)
    if dst.shape[0] > 1:
        four_shuffles(dst, dst)


def runs_of(lanes: tuple[int, ...]) -> list[tuple[slice, slice]]:
    """Each run of neighbouring lanes that moves as one, as its lanes in dst and in src."""
    shifts = (None if source == KEEP else source - lane for lane, source in enumerate(lanes))
    runs, end = [], 0
    for shift, run in itertools.groupby(shifts):
        first, end = end, end + len(list(run))
        if shift is not None:
            runs.append((slice(first, end), slice(first + shift, end + shift)))
    return runs


def dma_per_run(dst: Tile, src: Tile, lanes: tuple[int, ...]) -> None:
    """A DMA may start on any lane, so one moves each run of neighbouring lanes."""
    for to, start in runs_of(lanes):
        nisa.dma_copy(dst=dst[to], src=src[start])
