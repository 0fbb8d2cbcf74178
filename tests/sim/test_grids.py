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


def index(value):
    return nl.full((1, 1), value, nl.int32)


@pytest.mark.parametrize(
    ("select", "wanted"),
    [
        (lambda grid: grid[index(1), 2], X[128:256, 50:]),
        (lambda grid: grid[2, nisa.scalar_load(index(1))], X[256:, 25:50]),
        (lambda grid: grid[1:][index(0), 0], X[128:256, :25]),
        (lambda grid: nl.tiles(grid, tile_shape=(50, 10))[::2, 1][index(2)], X[200:250, 10:20]),
        (lambda grid: nl.tiles(grid[index(1), 0], tile_shape=(64, 25))[1, 0], X[192:256, :25]),
        (lambda grid: nl.tiles(nl.blocks(grid, tile_shape=(50, 30), block_shape=(2, 1))[index(2), 1])[1], X[250:, 30:]),
        (lambda grid: grid[nl.grid_element_offset(128), 0], X[128:256, :25]),
        (lambda grid: grid[nl.grid_element_offset(index(128)), 0], X[128:256, :25]),
    ],
)
def test_a_coordinate_may_come_from_data_or_count_elements(select, wanted):
    got = simulate(lambda x: peek(nl.load(select(nl.tiles(x, tile_shape=(128, 25))).data)))(X)
    np.testing.assert_array_equal(got, wanted, strict=True)


def test_a_vector_of_indices_gathers_and_scatters_rows():
    def kernel(x, y, rows):
        source, target = (nl.tiles(each, tile_shape=(128, 25))[1:][nl.load(rows), 1] for each in (x, y))
        staged = nl.empty_like(source, buffer=nl.sbuf)
        nisa.dma_copy(staged.data, source.data)
        nisa.dma_copy(target.data, staged.data)
        return peek(staged.data)

    rows, y, wanted = np.int32([[171], [0], [40]]), np.zeros_like(X), np.zeros_like(X)
    np.testing.assert_array_equal(simulate(kernel)(X, y, rows), X[[299, 128, 168], 25:50])
    wanted[[299, 128, 168], 25:50] = X[[299, 128, 168], 25:50]
    np.testing.assert_array_equal(y, wanted)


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
        (lambda x, grid: grid[index(0), index(0)], "one run-time index"),
        (lambda x, grid: nl.load(grid[index(2), 0].data), "holds 2, which is outside 0 to 1"),
        (lambda x, grid: grid[0, nl.zeros((4, 1), nl.int32)], "vector of indices on this axis"),
        (lambda x, grid: grid[nl.grid_element_offset(100)], "a multiple of 128"),
        (lambda x, grid: nl.grid_element_offset(-128), "from 0 up"),
        (lambda x, grid: nl.tiles(nl.load(x[:64]), tile_shape=(32, 60))[index(0)], "cannot choose lanes"),
        (lambda x, grid: nl.tiles(x, tile_shape=(4,)), "does not suit"),
        (lambda x, grid: nl.blocks(grid, block_shape=(2,)), "differ in rank"),
        (lambda x, grid: nl.tiles(grid[::2], tile_shape=(64, 25)), "gaps"),
        (lambda x, grid: nl.tiles(nl.load(x[:64]), tile_shape=(32, 60)).data, "different lanes"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(SimulationError, match=message):
        simulate(lambda x: misuse(x, nl.tiles(x, tile_shape=(128, 25))))(X)
