"""The recurrence ``h = a * h + b`` of state-space models and gated RNNs, over a packed batch of sequences.

There are two passes. The fast one sets ``a`` to 0 at each head, and runs one scan over all the sequences. That is
right unless it meets an infinity or a NaN, which a factor of 0 does not remove, and Trn1's transposes spread. Only
then does the slow pass run, which scans each sequence by itself.
"""

import math
from functools import partial

import numpy as np

from nkilib_ext import copy_lanes, inclusive_scan, linear_scan, nisa, nki, nl, reduce, simulate, vote_any, where
from nkilib_ext.tiling import Tile, ahead, check_matrix, core_count, exchange, load, output, pieces, strips, tile

LANES = 128
BLOCKS_AT_ONCE = 4  # of 128 tokens: a bank of PSUM
LAG = 2  # groups between a scan and its way back, so that the Tensor Engine never waits for a scan
EXPONENT_BITS = 0x7F800000


@nki.jit
def gated_recurrence(a: Tile, b: Tile, heads: Tile) -> Tile:
    """``h = a * h + b`` down ``(tokens, channels)``, from 0, with the state in float32.

    ``heads`` is ``(tokens, 1)``, of any dtype. A token where it is nonzero starts a new sequence: its result is its
    ``b``. Nothing crosses a head, not even an infinity or a NaN, but those make the kernel many times slower.
    """
    check_matrix("gated_recurrence", "a", a)
    check_matrix("gated_recurrence", "b", b, (a.shape[0], a.shape[1]))
    assert isinstance(heads, nl.NkiTensor), f"gated_recurrence: heads must be an array, got {heads!r}"
    assert tuple(heads.shape) == (a.shape[0], 1), (
        f"gated_recurrence: heads must have shape {(a.shape[0], 1)}, got {heads.shape}"
    )
    y = output(a.shape, a.dtype)
    # AWS wants two cores to take the same branches. Those that cannot share the channels and a flag both do all the
    # work, and the second one keeps its results to itself.
    is_shared = core_count() == 2 and a.shape[1] > 1
    if is_shared:
        work = [[each[:, strip.columns] for each in (y, a, b)] for strip in strips(a, share_rows=False)]
    else:
        is_second = nl.program_ndim() > 0 and nl.program_id(0) == 1
        results = nl.ndarray(y.shape, y.dtype, nl.private_hbm) if is_second else y
        work = [list(strip) for strip in zip(*(pieces(each, 1, 1024) for each in (results, a, b)), strict=True)]
    spoiled = [has_non_finite(scan_all_sequences(strip, heads)) for strip in work]
    for flag in spoiled if is_shared else []:
        nisa.tensor_tensor(dst=flag, data1=flag, data2=exchange(flag), op=nl.maximum, engine=nisa.engine.vector)
    for strip, flag in zip(work, spoiled, strict=True):  # no work moves across a branch, so the branches come last
        nl.if_else(nisa.scalar_load(flag), partial(scan_each_sequence, strip, heads))
    return y


def scan_all_sequences(strip: list[Tile], heads: Tile) -> Tile:
    """The fast pass. Returns the last state of every channel.

    ``linear_scan`` would do, but it turns the state back into a row after every 128 tokens. Here the state stays a
    column, and one scan instruction takes 512 tokens.
    """
    y, a, b = strip
    states = tile((LANES, math.ceil(a.shape[1] / LANES)))
    nisa.memset(dst=states, value=0.0)
    loads = ([load(view) for view in views] for views in zip(chunks(heads), chunks(a), chunks(b), strict=True))
    for chunk, (flags, gates, inputs) in zip(chunks(y), ahead(loads, 1), strict=True):
        goes_on, results = tile(flags.shape), tile(gates.shape, y.dtype)
        where(goes_on, flags, 0.0, 1.0)
        for block in range(gates.shape[1]):
            nisa.tensor_scalar(dst=gates[:, block], data=gates[:, block], op0=nl.multiply, operand0=goes_on[:, block])
        scans = map(scan_group, pieces(gates, 2, LANES), pieces(inputs, 2, LANES), pieces(states, 1, 1))
        for group, h in zip(pieces(results, 2, LANES), ahead(scans, LAG), strict=True):
            nisa.activation(dst=group, op=nl.copy, data=in_psum(pieces(h, 1, LANES)).reshape(group.shape))
        nisa.dma_copy(dst=chunk, src=results)
    return states


def chunks(matrix: Tile) -> list[Tile]:
    """Up to 512 rows at a time, as views of ``(lanes, blocks, columns)``. A block has up to 128 neighbouring rows."""
    blocks, rest = divmod(matrix.shape[0], LANES)
    views = []
    if blocks > 0:
        whole = matrix[0 : blocks * LANES].reshape_dim(0, (blocks, LANES)).permute((1, 0, 2))
        views = pieces(whole, 1, BLOCKS_AT_ONCE)
    if rest > 0:
        views.append(matrix[blocks * LANES :].expand_dim(1))
    return views


def scan_group(gates: Tile, inputs: Tile, state: Tile) -> Tile:
    """Take up to 128 channels through some blocks of tokens, with each channel in a lane of its own."""
    _, blocks, channels = gates.shape
    turned = in_psum([gates[:, block] for block in range(blocks)])
    a = tile(turned.shape, gates.dtype)  # only one input may be in PSUM
    nisa.activation(dst=a, op=nl.copy, data=turned)
    b = in_psum([inputs[:, block] for block in range(blocks)])
    h, tokens = tile(b.shape), b.shape[1]
    nisa.tensor_tensor_scan(dst=h, data0=a, data1=b, initial=state[0:channels], op0=nl.multiply, op1=nl.add)
    nisa.tensor_copy(dst=state[0:channels], src=h[:, tokens - 1 : tokens], engine=nisa.engine.vector)
    return h


def in_psum(blocks: list[Tile]) -> Tile:
    """The blocks, transposed and side by side. ``transpose`` would copy them out of PSUM, which a scan can read."""
    first, lanes = blocks[0], sum(block.shape[0] for block in blocks)
    result = tile((first.shape[1], lanes), nl.float32 if is_trn1() else first.dtype, nl.psum)
    for place, block in zip(pieces(result, 1, first.shape[0]), blocks, strict=True):
        nisa.nc_transpose(dst=place, data=block, engine=nisa.engine.tensor)
    return result


def is_trn1() -> bool:
    return bool(nisa.get_nc_version() == nisa.nc_version.gen2)


def has_non_finite(states: Tile) -> Tile:
    """A state that was ever infinite or NaN stays so. Its bits tell, since AWS does not define comparisons with NaN."""
    exponents = tile(states.shape, nl.int32)
    nisa.tensor_scalar(dst=exponents, data=states.view(nl.int32), op0=nl.bitwise_and, operand0=EXPONENT_BITS)
    nisa.tensor_scalar(dst=exponents, data=exponents, op0=nl.equal, operand0=EXPONENT_BITS)
    in_lane = tile((LANES, 1), nl.int32)
    nisa.tensor_reduce(dst=in_lane, op=nl.maximum, data=exponents, axis=1)
    vote_any(in_lane, in_lane)
    return in_lane[0:1]


def scan_each_sequence(strip: list[Tile], heads: Tile) -> None:
    """The slow pass."""
    y, a, b = strip
    carry = nl.zeros((1, a.shape[1]), nl.float32)
    for first in range(0, a.shape[0], LANES):
        block = slice(first, min(first + LANES, a.shape[0]))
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


def reference(a: np.ndarray, b: np.ndarray, heads: np.ndarray) -> np.ndarray:
    h = b.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        for token in range(len(h)):
            if heads[token, 0] == 0:
                h[token] += a[token].astype(np.float64) * (h[token - 1] if token else 0)
        return h.astype(a.dtype)


if __name__ == "__main__":
    gates, b = np.random.default_rng(0).standard_normal((2, 1000, 200), np.float32)
    a, heads = 1 / (1 + np.exp(gates)), gates[:, 0:1] > 2
    np.testing.assert_allclose(simulate(gated_recurrence)(a, b, heads), reference(a, b, heads), rtol=2e-4, atol=1e-4)
    print(f"gated_recurrence on {a.shape}, simulated: matches NumPy")
