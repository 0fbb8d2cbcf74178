import numpy as np
import pytest

from nkilib_ext import nisa, nl
from nkilib_ext.tiling import output, strips, tile
from tests.running import run

SHAPES = [(1, 1), (300, 1), (127, 3), (515, 7), (129, 41), (3, 81)]


@pytest.mark.parametrize(("target", "cores"), [("trn1", 2), ("trn2", 1), ("trn2", 2)])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_blocks_cover_the_matrix_and_reduce_its_columns(shape, target, cores):
    counts = []

    def kernel(x):
        copy, sums = output(x.shape, x.dtype), output((1, x.shape[1]), x.dtype)
        mine = strips(x, width=20, block_size=14)
        counts.append(len(mine))
        for strip in mine:
            for block, store in zip(strip.loads(x), strip.blocks(copy), strict=True):
                assert block.shape[2] <= 20
                assert block.shape[1] == 1 or block.shape[1] * block.shape[2] <= 14
                nisa.dma_copy(store, block)
            row = tile((1, strip.shape[1]), x.dtype)
            strip.reduce(row, strip.loads(x), nl.add)
            nisa.dma_copy(sums[:, strip.columns], row)
        return copy, sums

    x = np.random.default_rng(0).integers(0, 9, shape).astype(np.float32)
    copy, sums = run(kernel, x, target=target, cores=cores)
    assert (copy == x).all()
    assert (sums == x.sum(axis=0)).all()
    assert len(set(counts)) == 1 or shape[1] == 1
