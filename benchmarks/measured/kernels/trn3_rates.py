"""The NKI microbenchmarks of trn3-bench, which run on two cores. Each keeps one engine busy.

The source publishes rates, which it takes from the difference between a long and a short run. A measured time here is
that difference: the extra work over the published rate.
"""

from functools import partial

import ml_dtypes
import numpy as np

from nkilib_ext import nisa, nki, nl

from ..case import Array, Case, Input, Source
from .steps import BANK, LANES, Tensor, copy, like, load, output

_CORES = 2
_IN_FLIGHT = 4  # PSUM banks for the matmuls, and tiles for the loads
_PEEK = 8  # the columns of each loaded tile that are read, so that the compiler keeps the load
_HARDWARE = nisa.dge_mode.hwdge


@nki.jit
def repeat_matmul(left: Tensor, right: Tensor, count: int) -> Tensor:
    result = output((_CORES, LANES, BANK), nl.float32)
    stationary, moving = load(left), load(right)
    banks = [nl.zeros((LANES, BANK), nl.float32, nl.psum) for _ in range(_IN_FLIGHT)]
    for i in range(count):
        nisa.nc_matmul(banks[i % _IN_FLIGHT], stationary, moving, accumulate=True)
    total = copy(banks[0])
    for bank in banks[1:]:
        nisa.tensor_tensor(total, total, bank, op=nl.add)
    nisa.dma_copy(result[nl.program_id(0)], total)
    return result


def _own_tiles(tiles: Tensor) -> range:
    share = tiles.shape[0] // _CORES
    return range(nl.program_id(0) * share, (nl.program_id(0) + 1) * share)


@nki.jit
def repeat_loads(tiles: Tensor, passes: int) -> Tensor:
    result = output((_CORES, LANES, _PEEK), tiles.dtype)
    ring = [like(tiles[0]) for _ in range(_IN_FLIGHT)]
    total = nl.zeros((LANES, _PEEK), nl.float32)
    for _ in range(passes):
        for turn, i in enumerate(_own_tiles(tiles)):
            tile = ring[turn % _IN_FLIGHT]
            nisa.dma_copy(tile, tiles[i], dge_mode=_HARDWARE)
            nisa.tensor_tensor(total, total, tile[:, :_PEEK], op=nl.add)
    nisa.dma_copy(result[nl.program_id(0)], total)
    return result


@nki.jit
def repeat_stores(tiles: Tensor, passes: int) -> Tensor:
    result = output((passes, *tiles.shape), tiles.dtype)
    first = load(tiles[0])
    for each_pass in range(passes):
        for i in _own_tiles(tiles):
            nisa.dma_copy(result[each_pass, i], first, dge_mode=_HARDWARE)
    return result


@nki.jit
def repeat_copies(tiles: Tensor, passes: int) -> Tensor:
    result = output((passes, *tiles.shape), tiles.dtype)
    for each_pass in range(passes):
        for i in _own_tiles(tiles):
            nisa.dma_copy(result[each_pass, i], tiles[i], dge_mode=_HARDWARE)
    return result


def _loads_reference(tiles: Array, passes: int) -> Array:
    return np.asarray(passes * tiles[:, :, :_PEEK].reshape(_CORES, -1, LANES, _PEEK).sum(axis=1))


SOURCE = Source(
    credit="jianyinglangaws' trn3-bench",
    repository="jianyinglangaws/trn3-bench",
    revision="6cd5c55081b1b7a6b4b625263402df6e1ed9da1c",
    path="microbenchmarks/README.md",
    timing="Derived from rates on two cores, which are differences between a long and a short run",
    includes_launch=False,
)
_EXTRA_FLOPS = (10000 - 2000) * _CORES * 2 * LANES * LANES * BANK
_EXTRA_BYTES = (10 - 2) * 128 * 2**20
_case = partial(Case, source=SOURCE, target="trn3")
_transfers = partial(
    _case,
    operands=lambda tiles, width, passes: [Input((tiles, LANES, width), ml_dtypes.bfloat16), passes],
    sizes={"tiles": 64, "width": 8192, "passes": 10},
    shorter_run={"passes": 2},
    samples={"tiles": (8, 16), "passes": (1, 2)},
    small={"tiles": 10, "width": 16, "passes": 2},
)
CASES = [
    _case(
        name="Matmuls back to back, bfloat16",
        measured_us=_EXTRA_FLOPS / 155.6e6,
        kernel=repeat_matmul[_CORES],
        reference=lambda left, right, count: np.stack([count * left.T @ right] * _CORES),
        operands=lambda count: [*(Input((LANES, width), ml_dtypes.bfloat16) for width in (LANES, BANK)), count],
        sizes={"count": 10000},
        shorter_run={"count": 2000},
        samples={"count": (32, 64)},
        small={"count": 8},
    ),
    _transfers(
        name="DMAs of 2 MiB, loads",
        measured_us=_EXTRA_BYTES / 1.12e6,
        kernel=repeat_loads[_CORES],
        reference=_loads_reference,
    ),
    _transfers(
        name="DMAs of 2 MiB, stores",
        measured_us=_EXTRA_BYTES / 1.20e6,
        kernel=repeat_stores[_CORES],
        reference=lambda tiles, passes: np.broadcast_to(tiles[0], (passes, *tiles.shape)),
    ),
    _transfers(
        name="DMAs of 2 MiB, within HBM",
        measured_us=2 * _EXTRA_BYTES / 1.00e6,  # this rate counts each byte as read and as written
        kernel=repeat_copies[_CORES],
        reference=lambda tiles, passes: np.stack([tiles] * passes),
    ),
]
