"""Grids of tiles and of blocks, against NumPy's slices."""

import numpy as np
import pytest

from nkilib_ext import SimulationError, nisa, nl, peek, simulate

pytestmark = pytest.mark.embedded
X = np.arange(300 * 60, dtype=np.float32).reshape(300, 60)


def test_a_grid_counts_tiles_and_clamps_the_last():
    def kernel(x):
        grid = nl.tiles(x, tile_shape=(128, 25))
        assert (grid.shape, grid.tile_shape, grid.element_shape) == ((3, 3), (128, 25), (300, 60))
        assert (grid[0].shape, grid[::2].index_step_elements, grid[-1, -1].shape) == ((3,), (256, 25), ())
        assert [each.is_remainder for each in (grid[0, 0], grid[-1], grid[..., -1])] == [False, True, True]
        assert [each.is_data_representable for each in (grid, grid[:2], grid[0, ::2])] == [False, True, False]
        return peek(grid[-1, -1].data), peek(grid[1].data), peek(grid[1:][0][1].data)

    for got, wanted in zip(simulate(kernel)(X), [X[256:, 50:], X[128:256], X[128:256, 25:50]], strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("hostile", [False, True])
@pytest.mark.parametrize("tile_shape", [(128, 25), (64, 20), (32, 64)])
def test_blocks_move_in_one_dma_and_open_into_their_tiles(tile_shape, hostile):
    def kernel(x):
        out = nl.empty_like(x, buffer=nl.shared_hbm)
        sources, targets = (nl.blocks(each, tile_shape=tile_shape, block_shape=(2, 2)) for each in (x, out))
        for i, j in np.ndindex(sources.shape):
            block = nl.empty_like(sources[i, j], buffer=nl.sbuf)
            nisa.dma_copy(block.data, sources[i, j].data)
            inside, destination = nl.tiles(block), nl.tiles(targets[i, j])
            for place in np.ndindex(inside.shape):
                nl.store(destination[place].data, nl.add(inside[place].data, 1.0))
        return out

    np.testing.assert_array_equal(simulate(kernel, hostile=hostile)(X[:256]), X[:256] + 1)


def test_a_strided_selection_is_packed_and_can_be_cut_again():
    def kernel(x):
        chosen = nl.tiles(x, tile_shape=(100, 10))[1, ::2, 1::2]
        packed = nl.empty_like(chosen, buffer=nl.sbuf)
        nisa.dma_copy(packed.data, chosen.data)
        assert (packed.shape, packed.element_shape) == ((2, 3), (200, 30))
        return peek(nl.tiles(packed[1], tile_shape=(100, 4))[0, 2].data)

    got = simulate(kernel)(np.stack([-X, X]))
    np.testing.assert_array_equal(got, X[200:, [18, 19, 30, 31]])


def test_allocated_tiles_do_not_overlap():
    def kernel():
        grid = nl.alloc_blocks(
            tile_shape=(128, 4), block_shape=(1, 2), element_shape=(300, 10), buffer=nl.sbuf, dtype=nl.int32
        )
        assert (grid.shape, grid.block_shape) == ((3, 2), (1, 2))
        tiles = [tile.data for row in nl.tiles(grid) for tile in row]
        for number, tile in enumerate(tiles):
            nisa.memset(tile, number)
        return [np.unique(peek(tile)).tolist() for tile in tiles]

    assert simulate(kernel)() == [[number] for number in range(9)]


def test_empty_like_transposes_and_places():
    def kernel(x):
        tile = nl.tiles(x, tile_shape=(128, 25))[2, 2]
        alias = nl.empty_like(nl.zeros((4, 4), nl.int32), address=(0, 64))
        nisa.memset(nl.ndarray((4, 4), nl.int32, address=(0, 64)), 7)
        like = [nl.empty_like(each, buffer=nl.sbuf, transpose_axes=(1, 0)) for each in (x, tile)]
        return [each.data.shape for each in like], peek(alias).min()

    assert simulate(kernel)(X) == ([(60, 300), (10, 44)], 7)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x, grid: grid[3], "3 selects none of 3"),
        (lambda x, grid: grid[::-1], "selects none"),
        (lambda x, grid: grid[0, 0, 0], "3 indices"),
        (lambda x, grid: grid.data, "differ in size"),
        (lambda x, grid: grid[nl.zeros((1, 1), nl.int32)], "run-time index into a grid is not modelled"),
        (lambda x, grid: nl.tiles(x, tile_shape=(4,)), "does not suit"),
        (lambda x, grid: nl.blocks(grid, block_shape=(2,)), "differ in rank"),
        (lambda x, grid: nl.tiles(grid[::2], tile_shape=(64, 25)), "gaps"),
        (lambda x, grid: nl.tiles(nl.load(x[:64]), tile_shape=(32, 60)).data, "different lanes"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(SimulationError, match=message):
        simulate(lambda x: misuse(x, nl.tiles(x, tile_shape=(128, 25))))(X)
