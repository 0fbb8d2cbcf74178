import numpy as np
import pytest

from nkilib_ext import Total, nisa, nl, profile, reference
from tests.running import TARGETS, a_share_of, assert_same_bits, bfloat16, random_bits, random_values, run

DEFAULT, TENSOR = nisa.engine.unknown, nisa.engine.tensor


def alloc(shape, dtype, buffer):
    return nl.ndarray(shape, dtype, buffer)


def total_of(tiles, op, dst_shape, dst_dtype, engine=DEFAULT, target="trn2", alloc=None):
    """Also finishes after every tile, which must not disturb the later ones."""
    shapes, flat = [tile.shape for tile in tiles], np.concatenate([tile.ravel() for tile in tiles])

    def kernel(flat):
        total, dst, first = Total(getattr(nl, op), engine, alloc), nl.ndarray(dst_shape, dst_dtype, nl.sbuf), 0
        for shape in shapes:
            tile = nl.load(flat[first : (first := first + int(np.prod(shape)))].reshape(shape))
            total.add(tile)
            nisa.memset(tile, 0)
            total.finish(dst)
        result = nl.ndarray(dst_shape, dst_dtype, nl.shared_hbm)
        nl.store(result, dst)
        return result

    return run(kernel, flat, target=target)


SHAPES = [  # of the tiles, and of dst
    ([(5, 3), (128, 3), (70, 3)], (1, 3)),
    ([(128, 600), (1, 600)], (128, 600)),
    ([(100, 2100), (33, 2100)], (40, 2100)),
    ([(64, 3, 5), (65, 3, 5)], (7, 3, 5)),
    ([(128, 7, 3), (128, 2, 3), (9, 1, 3)], (128, 3)),
    ([(100, 901, 1), (128, 900, 1)], (1, 1)),
    ([(128, 3, 1100), (4, 2, 1100)], (3, 1100)),
    ([(20, 1, 40)], (20, 40)),
]
JOBS = [
    ("add", np.float32, DEFAULT),
    ("add", bfloat16, TENSOR),
    ("add", np.float32, TENSOR),
    ("maximum", bfloat16, DEFAULT),
    ("minimum", np.float32, TENSOR),
    ("add", np.int32, DEFAULT),
    ("add", np.int8, TENSOR),
    ("maximum", np.int32, DEFAULT),
    ("multiply", np.uint32, DEFAULT),
    ("bitwise_xor", np.uint16, DEFAULT),
]


@pytest.mark.parametrize(("op", "dtype", "engine"), JOBS)
def test_any_tiles(op, dtype, engine):
    turn = JOBS.index((op, dtype, engine))
    for place, (shapes, dst_shape) in a_share_of(enumerate(SHAPES), turn):
        tiles = [random_values(shape, dtype, seed) for seed, shape in enumerate(shapes)]
        is_float_sum = op == "add" and np.dtype(dtype).kind not in "iu"
        dst_dtype = "float32" if is_float_sum else "int32" if op == "add" else np.dtype(dtype).name
        got = total_of(tiles, op, dst_shape, dst_dtype, engine, TARGETS[place % 3], alloc if place % 2 else None)
        rows = np.concatenate([tile.reshape(-1, *dst_shape[1:]) for tile in tiles])
        wanted = getattr(np, op).reduce(rows.astype(np.float64 if is_float_sum else dst_dtype), dtype=None)
        wanted = np.broadcast_to(wanted.astype(got.dtype), dst_shape)
        if is_float_sum:
            np.testing.assert_allclose(got, wanted, atol=len(rows) * 1e-6)
        else:
            assert_same_bits(got, wanted.copy())


@pytest.mark.parametrize("engine", [DEFAULT, TENSOR])
def test_an_infinity_stays_in_its_column(engine):
    tile = np.ones((128, 4, 3), np.float32)
    tile[77, 2, 1] = np.inf
    assert total_of([tile, tile], "add", (1, 3), "float32", engine).tolist() == [[1024, np.inf, 1024]]


def test_a_product_takes_the_lanes_in_order():
    tiles = [np.float32([[0], [5]]), np.full((128, 1), 5, np.float32)]
    assert total_of(tiles, "multiply", (2, 1), "float32").tolist() == [[0], [0]]


def test_the_twin():
    twin = reference.Total(nl.add)
    tiles = [random_bits((lanes, 4), np.int32, lanes) for lanes in (3, 128)]
    for tile in tiles:
        twin.add(tile)
    assert_same_bits(total_of(tiles, "add", (1, 4), "int32"), twin.finish())


def test_without_a_tile_it_gives_the_identity():
    def kernel():
        dst, result = nl.ndarray((3, 2), nl.float32, nl.sbuf), nl.ndarray((3, 2), nl.float32, nl.shared_hbm)
        Total(nl.minimum).finish(dst)
        nl.store(result, dst)
        return result

    assert (run(kernel) == np.inf).all()


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("op", "method", "shape", "dtype", "message"),
    [
        (nl.add, "add", (8, 5, 3), nl.float32, "same free shape"),
        (nl.add, "add", (8, 2, 4), nl.float32, "same free shape"),
        (nl.add, "add", (8, 4, 3), nl.bfloat16, "dtype"),
        (nl.add, "finish", (1, 12), nl.float32, "same free shape"),
        (nl.add, "finish", (1, 3), nl.int32, "do not mix"),
        (nl.multiply, "finish", (1, 3), nl.float32, "same free shape"),
    ],
)
def test_misuse(op, method, shape, dtype, message):
    def kernel(misuses):
        total = Total(op)
        total.add(nl.zeros((8, 4, 3), nl.float32))
        if misuses:
            with pytest.raises(AssertionError, match=f"^Total.{method}: .*{message}"):
                getattr(total, method)(nl.ndarray(shape, dtype, nl.sbuf))

    assert len({profile(kernel)(each)[1].to_dict()["instruction_count"] for each in (False, True)}) == 1
