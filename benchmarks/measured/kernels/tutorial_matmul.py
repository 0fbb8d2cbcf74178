"""The four float32 matmuls of AWS's guide to optimising a kernel. Each computes ``left.T @ right``."""

from functools import partial

from nkilib_ext import nisa, nki, nl

from ..case import Array, Case, Input, Source
from .steps import BANK, LANES, Tensor, copy, load, output, spans, sum_of_products


@nki.jit
def tiled(left: Tensor, right: Tensor) -> Tensor:
    """Loads both tiles just before each matmul."""
    result = output((left.shape[1], right.shape[1]), left.dtype)
    for rows in spans(left.shape[1], LANES):
        for columns in spans(right.shape[1], BANK):
            pairs = ((load(left[k, rows]), load(right[k, columns])) for k in spans(left.shape[0], LANES))
            nisa.dma_copy(result[rows, columns], copy(sum_of_products(pairs)))
    return result


def _load_stack(strip: Tensor) -> list[Tensor]:
    return [load(strip[k, :]) for k in spans(strip.shape[0], LANES)]


@nki.jit
def hoisted(left: Tensor, right: Tensor, block: int) -> Tensor:
    """Loads the whole contraction for ``block`` by ``block`` tiles of the result, then multiplies."""
    result = output((left.shape[1], right.shape[1]), left.dtype)
    row_tiles, column_tiles = spans(left.shape[1], LANES), spans(right.shape[1], BANK)
    for row_block in spans(len(row_tiles), block):
        lefts = [(rows, _load_stack(left[:, rows])) for rows in row_tiles[row_block]]
        for column_block in spans(len(column_tiles), block):
            rights = [(columns, _load_stack(right[:, columns])) for columns in column_tiles[column_block]]
            for rows, stationary in lefts:
                for columns, moving in rights:
                    total = sum_of_products(zip(stationary, moving, strict=True))
                    nisa.dma_copy(result[rows, columns], copy(total))
    return result


@nki.jit
def fully_blocked(left: Tensor, right: Tensor) -> Tensor:
    """Blocks the contraction too, and adds up the blocks' products in SBUF."""
    depth, height = left.shape
    result = output((height, right.shape[1]), left.dtype)
    banks = spans(2 * BANK, BANK)
    for columns in spans(right.shape[1], 2 * BANK):
        sums = [[nl.zeros((LANES, BANK), nl.float32) for _ in banks] for _ in range(height // LANES)]
        for k in spans(depth, 8 * LANES):
            rights = _load_stack(right[k, columns])
            for block in spans(height, 16 * LANES):
                lefts = _load_stack(left[k, block])
                for n, bank in enumerate(banks):
                    for m, rows in enumerate(spans(block.stop - block.start, LANES), start=block.start // LANES):
                        part = sum_of_products((a[:, rows], b[:, bank]) for a, b in zip(lefts, rights, strict=True))
                        nisa.tensor_tensor(sums[m][n], sums[m][n], part, op=nl.add)
        for rows, halves in zip(spans(height, LANES), sums, strict=True):
            packed = nl.ndarray((LANES, 2 * BANK), nl.float32)
            for bank, half in zip(banks, halves, strict=True):
                nisa.tensor_copy(packed[:, bank], half)
            nisa.dma_copy(result[rows, columns], packed)
    return result


def reference(left: Array, right: Array) -> Array:
    return left.T @ right


SOURCE = Source(
    credit="AWS's optimisation guide",
    repository="aws-neuron/aws-neuron-sdk",
    revision="81ce03ae261e12925e53437a0f690478e6366155",
    path="nki/guides/tutorials/kernel-optimization.rst",
    timing="The end of the timeline in its profiler screenshots; 4096 x 8192 x 8192",
    includes_launch=True,
)
_case = partial(
    Case,
    source=SOURCE,
    target="trn2",
    reference=reference,
    operands=lambda m, k, n: [Input((k, m)), Input((k, n))],
    sizes={"m": 4096, "k": 8192, "n": 8192},
    small={"m": 256, "k": 256, "n": 1024},
)
CASES = [
    _case(name="Float32 matmul, tiled", measured_us=39895, kernel=tiled, samples={"m": (128, 256), "n": (512, 1024)}),
    _case(
        name="Float32 matmul, loads hoisted",
        measured_us=28198,
        kernel=hoisted,
        options={"block": 1},
        # With fewer columns the loads would bound it, where at the measured size the Tensor Engine does.
        samples={"m": (128, 256)},
    ),
    _case(
        name="Float32 matmul, result blocked",
        measured_us=28414,
        kernel=hoisted,
        options={"block": 2},
        samples={"m": (256, 512), "n": (1024, 2048)},
    ),
    _case(
        name="Float32 matmul, fully blocked",
        measured_us=28302,
        kernel=fully_blocked,
        samples={"k": (1024, 2048), "n": (1024, 2048)},
        small={"m": 256, "k": 1152, "n": 1024},
    ),
]
