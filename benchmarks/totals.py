"""The column sums of a tall matrix in HBM: by ``Total``, and by a matmul that accumulates in PSUM."""

import numpy as np

from nkilib_ext import Total, nisa, nl
from nkilib_ext.catalog.pricing import price_kernel

from .times import Times

SHAPE = (5000, 1024)


def _by_total(x: nl.NkiTensor, sums: nl.NkiTensor) -> None:
    total = Total(nl.add, engine=nisa.engine.tensor)
    for first in range(0, x.shape[0], 128):
        total.add(nl.load(x[first : min(first + 128, x.shape[0])]))
    row = nl.ndarray(sums.shape, nl.float32)
    total.finish(row)
    nl.store(sums, row)


def _by_matmul(x: nl.NkiTensor, sums: nl.NkiTensor) -> None:
    ones = nl.ones((128, 1), nl.float32)
    banks = {start: nl.ndarray((1, 512), nl.float32, nl.psum) for start in range(0, x.shape[1], 512)}
    for first in range(0, x.shape[0], 128):
        tile = nl.ndarray((128, x.shape[1]), x.dtype)[0 : min(128, x.shape[0] - first)]
        nisa.dma_copy(tile, x[first : first + tile.shape[0]])
        for start, bank in banks.items():
            part = tile[:, start : start + 512]
            nisa.nc_matmul(bank, ones[0 : tile.shape[0]], part, is_stationary_onezero=True, accumulate=first > 0)
    row = nl.ndarray(sums.shape, nl.float32)
    for start, bank in banks.items():
        nisa.tensor_copy(row[:, start : start + 512], bank)
    nl.store(sums, row)


def column_sums(by_hand: bool) -> Times:
    x, sums = np.ones(SHAPE, np.float32), np.zeros((1, SHAPE[1]), np.float32)
    price = price_kernel(_by_matmul if by_hand else _by_total, (x, sums), "trn2")
    assert (sums == SHAPE[0]).all()
    return Times.of(price)
