"""Run a few instructions on tiles, and look at what they leave there."""

import numpy as np

from nkilib_ext import nisa, nl, peek, simulate


def rand(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def new(*shape, dtype=nl.float32, buffer=nl.sbuf):
    return nl.ndarray(shape, dtype, buffer)


def t(*shape, dtype=nl.float32, buffer=nl.sbuf):
    return nl.zeros(shape or (128, 4), dtype, buffer)


def tile_of(tensor):
    """A copy in SBUF, cut from 128 lanes so that hostile mode leaves it on lane 0."""
    tile = new(128, *tensor.shape[1:], dtype=tensor.dtype)[0 : tensor.shape[0]]
    nisa.dma_copy(tile, tensor)
    return tile


def results(body, *arrays, target="trn3", hostile=False):
    """Call ``body`` with a tile for each array. The tiles that it returns come back with undefined elements masked."""

    def kernel(*tensors):
        return [peek(tile) for tile in body(*map(tile_of, tensors))]

    return simulate(kernel, target, hostile)(*arrays)


def assert_close(got, wanted, tolerance=1e-5):
    assert not np.ma.getmaskarray(got).any()
    np.testing.assert_allclose(np.ma.getdata(got), wanted, rtol=tolerance, atol=tolerance)
