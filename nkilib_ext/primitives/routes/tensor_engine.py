"""The Tensor Engine's routes: a 0/1 matrix for sums and broadcasts, and transposes for everything else."""

from typing import Optional, Union

import nki.isa as nisa
import nki.language as nl

from ..core.combine import Operator, load
from ..core.copies import copy, fill, is_trn1
from ..core.dtypes import HALF_FLOATS, size_of
from ..core.groups import Groups
from ..core.scratch import PSUM_BANK_BYTES, Scratch, reserve, typed
from ..core.tiles import columns, first_row, pieces, starts_on_lane_zero
from ..core.types import LANES, Alloc, Tile, round_up
from ..router import fill_lanes, route_apart

PIECE = 512  # float32 columns in a bank of PSUM
_LARGEST_FLOAT = 3.4028234663852886e38
_MATRIX_WORDS = 2 * LANES + 1  # a short last group is built at full width; and a word for fill_lanes


def multiplied_dtype(dtype: str) -> str:
    """What to multiply these floats as."""
    return dtype if dtype in HALF_FLOATS else nl.float32


def transposed_dtype(dtype: str) -> str:
    """What to transpose these floats as. PSUM takes 16-bit results from Trn2 on."""
    return dtype if dtype in HALF_FLOATS and not is_trn1() else nl.float32


def evict(dst: Tile, psum: Tile, by_scalar: bool = True) -> None:
    """Leave PSUM, by the Scalar Engine where its copy is exact, so that the Vector Engine stays free."""
    nisa.tensor_copy(
        dst=dst, src=psum, engine=nisa.engine.scalar if by_scalar and not is_trn1() else nisa.engine.vector
    )


def lands_in(dst: Tile, dtype: str) -> bool:
    """Whether the Tensor Engine can write results of this dtype straight into dst."""
    if not nl.is_psum(dst.buffer) or dst.dtype != dtype or len(dst.shape) > 2 or dst.is_indirect():
        return False
    start = dst.offset * size_of(dtype) % PSUM_BANK_BYTES
    in_one_bank = start % 4 == 0 and start + dst.shape[1] * size_of(dtype) <= PSUM_BANK_BYTES
    return first_row(dst) == 0 and dst.strides[1] == 1 and in_one_bank


def transpose_into(dst: Tile, src: Tile, psum: Tile) -> None:
    """Transpose up to 128 x 128 into dst, through ``psum`` unless dst can take it directly.

    It is a matmul with an identity, so src must start on lane 0, as that does.
    """
    if lands_in(dst, psum.dtype):
        nisa.nc_transpose(dst=dst, data=src, engine=nisa.engine.tensor)
    else:
        psum = psum[0 : dst.shape[0], 0 : columns(dst)]
        nisa.nc_transpose(dst=psum, data=src, engine=nisa.engine.tensor)
        evict(dst, psum)


def matrix_scratch(alloc: Optional[Alloc], src: Tile) -> Scratch:
    return reserve(alloc, _MATRIX_WORDS + LANES + 4 * min(columns(src), PIECE), nl.float32)


def band(groups: Groups, outputs: int, first: list[int], last: list[int], dtype: str, scratch: Scratch) -> Tile:
    """The 0/1 matrix by which each group's ``outputs`` results each sum a run of its active lanes.

    ``first`` and ``last`` bound the run as ``[step, offset]``: result j takes lane ``step * j + offset`` of its group.
    """
    matrix = scratch.take(groups.count * outputs, multiplied_dtype(dtype))[0 : groups.lanes]
    fill(matrix, 1)
    if groups.count > 1 or first != [0, 0]:
        _keep(matrix, groups, outputs, first, 1)
    if groups.count > 1 or last != [0, groups.width - 1]:
        _keep(matrix, groups, outputs, last, -1)
    if groups.is_masked():
        inactive = []
        for active in groups.active:
            inactive.append(not active)
        fill_lanes(matrix, inactive, 0, scratch)
    return matrix


def _keep(matrix: Tile, groups: Groups, outputs: int, bound: list[int], side: int) -> None:
    """Zero the entries where ``side * (lane - bound)`` is negative."""
    nisa.affine_select(
        dst=matrix,
        pattern=[[-side * groups.width, groups.count], [-side * bound[0], outputs]],
        channel_multiplier=side,
        on_true_tile=matrix,
        on_false_value=0.0,
        cmp_op=nl.greater_equal,
        offset=-side * bound[1],
    )


def multiply(
    dst: Tile, src: Tile, matrix: Tile, initial: Union[Tile, float, None], lane: Optional[int], scratch: Scratch
) -> None:
    """``dst = matrix.T @ src + initial``, a bank of PSUM at a time. With ``lane``, of that lane of src alone."""
    matrix = matrix[:, 0 : dst.shape[0]]
    rows = matrix.shape[0]
    tiles = [dst, src, initial] if isinstance(initial, nl.NkiTensor) else [dst, src]
    cuts = pieces(tiles, PIECE)
    widest = columns(cuts[0][0])
    stages = scratch.take(2 * widest, matrix.dtype)[0:rows]
    carries = scratch.take(2 * widest, nl.float32)[0:1]
    ones = scratch.take(dst.shape[0], nl.float32)[0:1]
    if initial is not None:
        fill(ones, 1)
        if not isinstance(initial, nl.NkiTensor):
            fill(carries, initial)

    for i in range(len(cuts)):
        piece = cuts[i]
        count = columns(piece[0])
        turn = i % 2  # two of everything, so that one piece is multiplied while the last one leaves
        moving = stages[:, turn * widest : turn * widest + count]
        carry = carries[:, turn * widest : turn * widest + count]
        if starts_on_lane_zero(piece[1]) and src.dtype == matrix.dtype and lane in (None, 0):
            moving = piece[1][0:rows]
        elif lane is None:
            copy(moving, piece[1])
        elif src.dtype == matrix.dtype:
            route_apart(moving, piece[1], [lane])
        else:
            route_apart(carry.view(src.dtype)[:, 0:count], piece[1], [lane])
            copy(moving, carry.view(src.dtype)[:, 0:count])
        if len(piece) == 3:
            copy(carry, piece[2])
        direct = lands_in(piece[0], nl.float32)
        psum = piece[0] if direct else scratch.bank(turn)[0 : dst.shape[0], 0:count]
        nisa.nc_matmul(dst=psum, stationary=matrix, moving=moving, is_stationary_onezero=True, accumulate=False)
        if initial is not None:
            nisa.nc_matmul(dst=psum, stationary=ones, moving=carry, is_stationary_onezero=True, accumulate=True)
        if not direct:
            evict(piece[0], psum, (len(cuts) - i) % 2 == 1)


def extreme_words(count: int) -> int:
    """The scratch that ``extreme`` takes for a piece of this many columns."""
    return 4 * round_up(count, LANES) + 1


def extreme(dst: Tile, src: Tile, groups: Groups, operator: Operator, everywhere: bool, scratch: Scratch) -> None:
    """The maximum or minimum of each group of one piece: transpose, reduce along the lanes, and transpose back."""
    used = scratch.used
    count = columns(src)
    words = round_up(count, LANES)
    loaded = scratch.take_words(words)
    spare = scratch.take_words(words)
    results = scratch.take(words, operator.dtype)
    target = dst if len(dst.shape) == 2 else scratch.take(count, dst.dtype)[0 : dst.shape[0]]
    values = src
    if groups.is_masked() or src.dtype != operator.dtype or not starts_on_lane_zero(src):
        values = load(loaded, spare, src, groups.active, groups.lanes, _transposable(operator))[0 : groups.lanes]

    # Each stage runs over all blocks of 128 columns before the next, so that the engines overlap.
    for start in range(0, count, LANES):
        size = min(LANES, count - start)
        rows = scratch.bank(0)[0:size, start : start + groups.lanes]
        nisa.nc_transpose(dst=rows, data=values[:, start : start + size], engine=nisa.engine.tensor)
    for start in range(0, count, LANES):
        size = min(LANES, count - start)
        rows = scratch.bank(0)[0:size, start : start + groups.lanes]
        _reduce_groups(results[0:size, start : start + groups.count], rows, groups, operator)
    for start in range(0, count, LANES):
        size = min(LANES, count - start)
        block = results[0:size, start : start + groups.count]
        if everywhere:
            block = _repeated(block, groups, typed(spare, words, operator.dtype)[0:size, start : start + LANES])
        transpose_into(target[:, start : start + size], block, scratch.bank(1)[:, start : start + LANES])

    if len(dst.shape) > 2:
        copy(dst, target)
    empty = []
    for lane in range(dst.shape[0]):
        empty.append(groups.is_empty(lane // groups.width if everywhere else lane))
    if is_trn1() and True in empty:
        fill_lanes(dst, empty, operator.identity, scratch)
    scratch.used = used


def _transposable(operator: Operator) -> Operator:
    """On Trn1 a transpose is a matmul, in which an infinity spoils its neighbours."""
    if not is_trn1():
        return operator
    return Operator(operator.op, operator.dtype, _LARGEST_FLOAT if operator.op == nl.minimum else -_LARGEST_FLOAT)


def _reduce_groups(dst: Tile, rows: Tile, groups: Groups, operator: Operator) -> None:
    whole = groups.lanes // groups.width
    data = rows[:, 0 : whole * groups.width].reshape_dim(1, (whole, groups.width))
    nisa.tensor_reduce(dst=dst[:, 0:whole], op=operator.op, data=data, axis=2)
    if whole < groups.count:
        nisa.tensor_reduce(dst=dst[:, whole:], op=operator.op, data=rows[:, whole * groups.width :], axis=1)


def _repeated(results: Tile, groups: Groups, spare: Tile) -> Tile:
    """Each group's result once for each of its lanes, on the one free axis that AWS's kernels give a transpose."""
    if groups.count == 1:
        return results.broadcast(1, groups.lanes)
    whole = groups.lanes // groups.width
    split = whole * groups.width
    copy(spare[:, 0:split], results[:, 0:whole].expand_dim(2).broadcast(2, groups.width))
    if whole < groups.count:
        copy(spare[:, split : groups.lanes], results[:, whole:].broadcast(1, groups.lanes - split))
    return spare[:, 0 : groups.lanes]
