"""The blocked float32 matmul of AWS's matmul tutorial, which a hackathon team timed at many block sizes.

These are the settings that their README singles out: blocks of one tile, and the blocks that AWS suggests.
"""

from functools import partial

from nkilib_ext import nisa, nki, nl

from ..case import Case, Input, Source
from .steps import BANK, LANES, Tensor, output, spans, sum_of_products
from .tutorial_matmul import reference


def _load_block(block: Tensor) -> list[Tensor]:
    """A DMA for every 128 rows, all into one tile."""
    tile = nl.ndarray((LANES, block.shape[0] // LANES, block.shape[1]), block.dtype)
    for index, rows in enumerate(spans(block.shape[0], LANES)):
        nisa.dma_copy(tile[:, index, :], block[rows, :])
    return [tile[:, index, :] for index in range(tile.shape[1])]


@nki.jit
def blocked(left: Tensor, right: Tensor, *, m_tiles: int, n_tiles: int, k_tiles: int) -> Tensor:
    """``left.T @ right``, in blocks of that many tiles along each axis."""
    depth, height = left.shape
    result = output((height, right.shape[1]), left.dtype)
    for columns in spans(right.shape[1], n_tiles * BANK):
        sums = [nl.zeros((LANES, n_tiles * BANK), left.dtype) for _ in range(height // LANES)]
        for k in spans(depth, k_tiles * LANES):
            rights = _load_block(right[k, columns])
            for block, tiles in zip(spans(height, m_tiles * LANES), spans(len(sums), m_tiles), strict=True):
                lefts = _load_block(left[k, block])
                for bank in spans(n_tiles * BANK, BANK):
                    for total, rows in zip(sums[tiles], spans(block.stop - block.start, LANES), strict=True):
                        part = sum_of_products((a[:, rows], b[:, bank]) for a, b in zip(lefts, rights, strict=True))
                        nisa.tensor_tensor(total[:, bank], total[:, bank], part, op=nl.add)
        for rows, total in zip(spans(height, LANES), sums, strict=True):
            nisa.dma_copy(result[rows, columns], total)
    return result


SOURCE = Source(
    credit="Team Skywalker, at the Hack the Chip hackathon",
    repository="yahavb/trainium-agent-labs",
    revision="37046620210f1d2842e60e07eb8f74988c5b9786",
    path="projects/skywalker-kernel-settings-loop/README.md",
    timing="The median of the profiler's `total_time`; float32",
    includes_launch=True,
)
_ONE_TILE = {"m_tiles": 1, "n_tiles": 1, "k_tiles": 1}
_case = partial(
    Case,
    source=SOURCE,
    target="trn2",
    kernel=blocked,
    reference=reference,
    operands=lambda m, k, n: [Input((k, m)), Input((k, n))],
    sizes={"m": 2048, "k": 2048, "n": 2048},
    small={"m": 256, "k": 256, "n": 1024},
)
CASES = [
    _case(
        name="Blocked matmul, 2048 cubed, one tile", measured_us=1209.3, options=_ONE_TILE, samples={"n": (512, 1024)}
    ),
    _case(
        name="Blocked matmul, 2048 cubed, AWS's blocks",
        measured_us=905.5,
        options={"m_tiles": 16, "n_tiles": 2, "k_tiles": 8},
    ),
    _case(
        name="Blocked matmul, 4096 x 256 x 12288, one tile",
        measured_us=1629.2,
        options=_ONE_TILE,
        sizes={"m": 4096, "k": 256, "n": 12288},
        samples={"n": (2048, 3072)},
    ),
]
