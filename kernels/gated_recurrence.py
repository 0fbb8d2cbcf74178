"""The recurrence ``h = a * h + b`` of state-space models and gated RNNs, over a packed batch of sequences.

There are two passes. The fast one sets ``a`` to 0 at each head, and runs one scan over all the sequences. That is
right unless it meets an infinity or a NaN, which a factor of 0 does not remove, and Trn1's transposes spread. Only
then does the slow pass run, which scans each sequence by itself.
"""

import math
from functools import partial
from itertools import pairwise

import numpy as np

from nkilib_ext import copy_lanes, inclusive_scan, linear_scan, nisa, nki, nl, reduce, vote_any, where

from .arguments import check_matrix, check_shape
from .checking import Array, check, normal
from .cores import core_count, from_other_core, is_trn1, share_start, this_core
from .tiling import BANK, STRIP, TILE_ROWS, Tile, load, output, pieces, tile
from .transposes import transposed_in_psum

_LAG = 2  # groups between a scan and its way back, so that the Tensor Engine never waits for a scan
_EXPONENT_BITS = 0x7F800000


@nki.jit
def gated_recurrence(a: Tile, b: Tile, heads: Tile) -> Tile:
    """``h = a * h + b`` down ``(tokens, channels)``, from 0, with the state in float32.

    ``heads`` is ``(tokens, 1)``, of any dtype. A token where it is nonzero starts a new sequence: its result is its
    ``b``. Nothing crosses a head, not even an infinity or a NaN, but those make the kernel many times slower.
    """
    check_matrix("gated_recurrence", "a", a)
    check_shape("gated_recurrence", "b", b, (a.shape[0], a.shape[1]))
    assert isinstance(heads, nl.NkiTensor), f"gated_recurrence: heads must be an array, got {heads!r}"
    assert tuple(heads.shape) == (a.shape[0], 1), (
        f"gated_recurrence: heads must have shape {(a.shape[0], 1)}, got {heads.shape}"
    )
    y = output(a.shape, a.dtype)
    is_shared = core_count() == 2 and not is_trn1() and a.shape[1] > 1
    if is_shared or this_core() == 0:
        shares = matching_strips([y, a, b], is_shared)
    else:  # this core has no channels, or cannot hear of the other's. It repeats that one's work, to branch as it does.
        shares = matching_strips([nl.ndarray(y.shape, y.dtype, nl.private_hbm), a, b], is_shared)
    spoiled = [has_non_finite(scan_all_sequences(strip, heads)) for strip in shares]
    for flag in spoiled if is_shared else []:
        nisa.tensor_tensor(dst=flag, data1=flag, data2=from_other_core(flag), op=nl.maximum, engine=nisa.engine.vector)
    for strip, flag in zip(shares, spoiled, strict=True):  # no work moves across a branch, so the branches come last
        nl.if_else(nisa.scalar_load(flag), partial(scan_each_sequence, strip, heads))
    return y


def matching_strips(tensors: list[Tile], is_shared: bool) -> list[list[Tile]]:
    """As ``strips``, but two cores get equally many. AWS wants them to take the same branches and loops."""
    columns = tensors[0].shape[1]
    start, end = (share_start(columns, this_core() + i) for i in (0, 1)) if is_shared else (0, columns)
    longest_share = math.ceil(columns / 2) if is_shared else columns
    edges = [*(min(start + first, end - 1) for first in range(0, longest_share, STRIP)), end]
    return [[tensor[:, first:stop] for tensor in tensors] for first, stop in pairwise(edges)]


def scan_all_sequences(strip: list[Tile], heads: Tile) -> Tile:
    """The fast pass. Returns the last state of every channel.

    ``linear_scan`` would do, but it turns the state back into a row after every 128 tokens. Here the state stays a
    column, and one scan instruction takes 512 tokens.
    """
    y, a, b = strip
    groups = math.ceil(a.shape[1] / TILE_ROWS)
    states = tile((TILE_ROWS, groups))
    nisa.memset(dst=states, value=0.0)
    loads = ([load(view) for view in views] for views in zip(chunks(heads), chunks(a), chunks(b), strict=True))
    upcoming = next(loads)
    for chunk in chunks(y):
        flags, gates, inputs = upcoming
        upcoming = next(loads, [])  # now, so that these loads need not wait behind this chunk's store
        goes_on, results = tile(flags.shape), tile(gates.shape, y.dtype)
        where(goes_on, flags, 0.0, 1.0)
        for block in range(gates.shape[1]):
            nisa.tensor_scalar(dst=gates[:, block], data=gates[:, block], op0=nl.multiply, operand0=goes_on[:, block])
        gate_groups, input_groups, result_groups = (pieces(each, 2, TILE_ROWS) for each in (gates, inputs, results))
        scanned = []
        for i in range(groups + _LAG):
            if i < groups:
                scanned.append(scan_group(gate_groups[i], input_groups[i], states[:, i : i + 1]))
            if i >= _LAG:
                transpose_back(result_groups[i - _LAG], scanned[i - _LAG])
        nisa.dma_copy(dst=chunk, src=results)
    return states


def chunks(matrix: Tile) -> list[Tile]:
    """Up to 512 rows at a time, as views of ``(lanes, blocks, columns)``. A block has up to 128 neighbouring rows."""
    blocks, rest = divmod(matrix.shape[0], TILE_ROWS)
    views = []
    if blocks > 0:
        whole = matrix[0 : blocks * TILE_ROWS].reshape_dim(0, (blocks, TILE_ROWS)).permute((1, 0, 2))
        views = pieces(whole, 1, BANK // TILE_ROWS)
    if rest > 0:
        views.append(matrix[blocks * TILE_ROWS :].expand_dim(1))
    return views


def scan_group(gates: Tile, inputs: Tile, state: Tile) -> Tile:
    """Take up to 128 channels through some blocks of tokens, with each channel in a lane of its own."""
    _, blocks, channels = gates.shape
    turned = transposed_in_psum([gates[:, block] for block in range(blocks)])
    a = tile(turned.shape, gates.dtype)  # only one input may be in PSUM
    nisa.activation(dst=a, op=nl.copy, data=turned)
    b = transposed_in_psum([inputs[:, block] for block in range(blocks)])
    h, tokens = tile(b.shape), b.shape[1]
    nisa.tensor_tensor_scan(dst=h, data0=a, data1=b, initial=state[0:channels], op0=nl.multiply, op1=nl.add)
    nisa.tensor_copy(dst=state[0:channels], src=h[:, tokens - 1 : tokens], engine=nisa.engine.vector)
    return h


def transpose_back(results: Tile, h: Tile) -> None:
    back = transposed_in_psum(pieces(h, 1, TILE_ROWS))
    nisa.activation(dst=results, op=nl.copy, data=back.reshape(results.shape))


def has_non_finite(states: Tile) -> Tile:
    """A state that was ever infinite or NaN stays so. Its bits tell, since AWS does not define comparisons with NaN."""
    exponents = tile(states.shape, nl.int32)
    nisa.tensor_scalar(dst=exponents, data=states.view(nl.int32), op0=nl.bitwise_and, operand0=_EXPONENT_BITS)
    nisa.tensor_scalar(dst=exponents, data=exponents, op0=nl.equal, operand0=_EXPONENT_BITS)
    in_lane = tile((TILE_ROWS, 1), nl.int32)
    nisa.tensor_reduce(dst=in_lane, op=nl.maximum, data=exponents, axis=1)
    vote_any(in_lane, in_lane)
    return in_lane[0:1]


def scan_each_sequence(strip: list[Tile], heads: Tile) -> None:
    """The slow pass."""
    y, a, b = strip
    carry = nl.zeros((1, a.shape[1]), nl.float32)
    for first in range(0, a.shape[0], TILE_ROWS):
        block = slice(first, min(first + TILE_ROWS, a.shape[0]))
        h = scan_block(load(a[block]), load(b[block]), load(heads[block]), carry)
        copy_lanes(carry, h, dst_start=0, src_start=h.shape[0] - 1, count=1)
        nisa.dma_copy(dst=y[block], src=h)


def scan_block(a: Tile, b: Tile, heads: Tile, carry: Tile) -> Tile:
    """Scan the block once from the carry, and once more from each head, with zeros in place of all that is before."""
    engine = nisa.engine.unknown if is_trn1() else nisa.engine.tensor
    h, afresh = tile(b.shape), tile(b.shape)
    where(a, heads, 0.0, a)
    linear_scan(h, a, b, initial=carry, engine=engine)

    restarts, most_restarts = tile(heads.shape), tile((1, 1))  # how often each token has yet to be scanned again
    where(restarts, heads, 1.0, 0.0)
    inclusive_scan(restarts, restarts, nl.add)
    reduce(most_restarts, restarts, nl.maximum)
    rounds = tile((1, 1), nl.int32)
    nisa.tensor_copy(dst=rounds, src=most_restarts, engine=nisa.engine.vector)

    def restart_at_next_head(_: object) -> None:
        where(a, restarts, a, 0.0)
        where(b, restarts, b, 0.0)
        linear_scan(afresh, a, b, engine=engine)
        where(h, restarts, afresh, h)
        nisa.tensor_scalar(dst=restarts, data=restarts, op0=nl.subtract, operand0=1.0, op1=nl.maximum, operand1=0.0)

    nl.fori_loop(0, nisa.scalar_load(rounds), restart_at_next_head)
    return h


def reference(a: Array, b: Array, heads: Array) -> Array:
    h = b.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        for token in range(len(h)):
            if heads[token, 0] == 0:
                h[token] += a[token].astype(np.float64) * (h[token - 1] if token else 0)
        return h.astype(a.dtype)


if __name__ == "__main__":
    check(gated_recurrence, reference, 1 / (1 + np.exp(normal(1000, 200))), normal(1000, 200), normal(1000, 1) > 2)
