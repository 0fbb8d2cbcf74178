"""The tuned bfloat16 matmuls of nki-autotune's kernel library, which were compiled without instruction scheduling."""

from functools import partial

import ml_dtypes

from nkilib_ext import nisa, nki, nl

from ..case import Case, Input, Source
from .steps import BANK, LANES, Tensor, copy, load, output, spans

_DEPTH = 8 * LANES  # of one block of the contraction


def _load_stack(block: Tensor) -> list[Tensor]:
    return [load(block[k, :]) for k in spans(block.shape[0], LANES)]


def _add_products(sums: list[Tensor], lefts: list[Tensor], rights: list[Tensor]) -> None:
    """Adds to each tile of ``sums`` the product of its 128 columns of ``lefts`` with ``rights``."""
    for total, rows in zip(sums, spans(lefts[0].shape[1], LANES), strict=True):
        part = nl.zeros((LANES, BANK), nl.float32, nl.psum)
        for left, right in zip(lefts, rights, strict=True):
            nisa.nc_matmul(part, left[:, rows], right)
        nisa.tensor_tensor(total, total, copy(part, total.dtype), op=nl.add)


@nki.jit
def left_transposed(left: Tensor, right: Tensor) -> Tensor:
    """``left.T @ right``, a strip of 512 columns at a time."""
    depth, height = left.shape
    result = output((height, right.shape[1]), left.dtype)
    for columns in spans(right.shape[1], BANK):
        sums = [nl.zeros((LANES, BANK), left.dtype) for _ in range(height // LANES)]
        for k in spans(depth, _DEPTH):
            rights = _load_stack(right[k, columns])
            for rows, tiles in zip(spans(height, 4 * LANES), spans(len(sums), 4), strict=True):
                _add_products(sums[tiles], _load_stack(left[k, rows]), rights)
        for rows, total in zip(spans(height, LANES), sums, strict=True):
            nisa.dma_copy(result[rows, columns], total)
    return result


def _time_us(utilisation: float) -> float:
    """The source gives the share of the Tensor Engine's peak, which is 128 x 128 products a cycle at 2.4 GHz."""
    return 2048**3 / (128 * 128 * 2400) / utilisation


SOURCE = Source(
    credit="AWS Labs' nki-autotune",
    repository="awslabs/nki-autotune",
    revision="d57bcc3be3318f9cec05c7f48c162d3d2b1706e0",
    path="kernel_library/README.md",
    timing="Derived from the profiler's Tensor Engine utilisation; 2048 x 2048 x 2048",
    includes_launch=True,
)
_case = partial(Case, source=SOURCE, target="trn2", sizes={"m": 2048, "k": 2048, "n": 2048})
CASES = [
    _case(
        name="Bfloat16 matmul, left transposed",
        measured_us=_time_us(0.9092),
        kernel=left_transposed,
        reference=lambda left, right: left.T @ right,
        operands=lambda m, k, n: [Input((k, m), ml_dtypes.bfloat16), Input((k, n), ml_dtypes.bfloat16)],
        small={"m": 640, "k": 1152, "n": 512},
    ),
]
