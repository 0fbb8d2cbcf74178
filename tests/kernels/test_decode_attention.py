import numpy as np
import pytest

from kernels.decode_attention import decode_attention, reference
from nkilib_ext import profile
from tests.running import FLOATS, TARGETS, a_share_of, assert_same_bits, bfloat16, run

# The weights are rounded to the cache's dtype, and so is the result. In float32, a device's exp is within 5e-5.
TOLERANCES = {"float32": 3e-4, "bfloat16": 2**-6, "float16": 2**-9}


def problem(heads, kv_heads, cache, d, length, dtype=np.float32):
    """Random arguments, with nothing but NaN and infinities beyond the length."""
    rng = np.random.default_rng(0)
    q = 2 * rng.standard_normal((heads, d), np.float32)
    k, v = rng.standard_normal((2, kv_heads, cache, d), np.float32)
    for each in (k, v):
        unused = each[:, max(length, 0) :]
        unused[:] = np.resize(np.float32([np.nan, np.inf, -np.inf]), d)
    return q.astype(dtype), k.astype(dtype), v.astype(dtype), np.int32([[length]])


def check(q, k, v, length, **options):
    got, wanted = run(decode_attention, q, k, v, length, **options), reference(q, k, v, length)
    assert (got.shape, got.dtype) == (q.shape, q.dtype)
    wanted, tolerance = wanted.astype(np.float64), TOLERANCES[q.dtype.name]
    np.testing.assert_allclose(got.astype(np.float64), wanted, 0, tolerance * np.abs(wanted).max(), equal_nan=False)
    return got


@pytest.mark.parametrize(
    ("cores", "length"),
    [(1, each) for each in (1, 511, 512, 513, 1537, 1700)] + [(2, each) for each in (1, 512, 513, 1024, 1025, 1699)],
)
def test_every_position_within_the_length_counts_exactly_once(length, cores):
    """Blocks have 512 positions here, so the last is moved back. With equal scores the result is a plain mean."""
    q, k, v, length = problem(2, 1, 1700, 8, length)
    got = run(decode_attention, 0 * q, k, v, length, cores=cores, target=TARGETS[length.item() % 3])
    np.testing.assert_allclose(got, [v[0, : length.item()].mean(axis=0, dtype=np.float64)] * 2, rtol=1e-4, atol=1e-6)


SHAPES = [  # heads, kv heads, cache, head size, length
    (8, 2, 1100, 128, 777),
    (4, 4, 300, 64, 300),
    (6, 1, 1300, 80, 1111),
    (4, 2, 640, 256, 600),
    (1, 1, 1, 1, 1),
    (3, 3, 127, 5, 100),
    (18, 9, 129, 16, 129),  # more kv heads than are taken at once
    (130, 1, 200, 130, 150),  # and more heads
    (2, 1, 9000, 16, 8500),
]


@pytest.mark.parametrize("index", range(len(SHAPES)))
def test_any_shape(index):
    for turn in a_share_of(range(3), index // 3):
        check(*problem(*SHAPES[index], FLOATS[(index + turn) % 3]), target=TARGETS[turn], cores=1 + (index + turn) % 2)


@pytest.mark.parametrize("cores", [1, 2])
def test_a_length_outside_the_cache_is_clamped(cores):
    for length in (0, -1, -(2**31)):
        assert not check(*problem(2, 1, 700, 8, length), cores=cores).any()
    q, k, v, length = problem(2, 1, 700, 8, 700)
    full = check(q, k, v, length, cores=cores)
    for length in (701, 2**31 - 1):
        assert_same_bits(check(q, k, v, np.int32([[length]]), cores=cores), full)


@pytest.mark.parametrize(("dtype", "cores"), [(np.float32, 2), (bfloat16, 1), (np.float16, 2)])
def test_large_scores_pick_one_value_from_any_block(dtype, cores):
    q, k, v, length = problem(3, 3, 1700, 16, 1650, dtype)
    q[:], k[:, :1650] = 6e4, -6e4  # scores of -1.4e10
    winners = [0, 600, 1649]
    k[range(3), winners] = [[6e4], [-5e4], [0]]
    np.testing.assert_allclose(
        check(q, k, v, length, cores=cores).astype(float), v[range(3), winners].astype(float), 2e-3
    )


def test_a_nan_within_the_length_reaches_only_the_heads_that_read_it():
    q, k, v, length = problem(4, 2, 600, 8, 550)
    clean = check(q, k, v, length)
    v[0, 3, 5] = np.nan
    got = run(decode_attention, q, k, v, length)
    assert np.argwhere(np.isnan(got)).tolist() == [[0, 5], [1, 5]]
    assert_same_bits(got[2:], clean[2:])


@pytest.mark.parametrize(("target", "cores"), [("trn1", 1), ("trn2", 1), ("trn3", 2)])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_an_infinity_reaches_only_the_results_that_depend_on_it(target, cores, dtype):
    """The last block is moved back, so it holds position 300 a second time."""
    q, k, v, length = problem(6, 3, 700, 16, 690, dtype)
    q[2:4, 7] = 1
    k[1, 9, 7] = -np.inf  # a score of -inf, which is a weight of 0
    clean = check(q, k, v, length, target=target, cores=cores)
    q[0, 3] = v[2, 300, 5] = np.inf
    wanted = clean.astype(np.float32)
    wanted[0], wanted[4:6, 5] = np.nan, np.inf
    got = run(decode_attention, q, k, v, length, target=target, cores=cores)
    np.testing.assert_array_equal(got.astype(np.float32), wanted)


def test_many_weights_below_the_least_float16_still_count():
    q, k, v = np.ones((1, 1), np.float16), np.zeros((1, 4000, 1), np.float16), np.full((1, 4000, 1), 6e4, np.float16)
    k[0, 0], v[0, 0] = 18, 0
    assert check(q, k, v, np.int32([[4000]])).item() == pytest.approx(3999 * 6e4 * np.exp(-18), rel=2e-3)


def report_of(heads, kv_heads, cache, d, length, dtype=bfloat16, cores=1, target="trn2"):
    q, k = np.ones((heads, d), dtype), np.ones((kv_heads, cache, d), dtype)
    return profile(decode_attention[cores], target)(q, k, k, np.int32([[length]]))[1].to_dict()


@pytest.mark.embedded
def test_modelled_time_follows_the_length_and_two_cores_share_one_kv_head():
    short, half, full = (report_of(4, 1, 8192, 128, length)["modelled_ns"] for length in (100, 4096, 8192))
    assert short < 0.3 * full
    assert half < 0.62 * full
    assert report_of(4, 1, 8192, 128, 8192, cores=2)["modelled_ns"] < 0.7 * full


@pytest.mark.embedded
@pytest.mark.parametrize("shape", [(64, 1, 8192, 128), (2, 2, 256, 4096), (1, 1, 200_000, 8)])
def test_the_largest_blocks_fit_the_smallest_chip(shape):
    memory = report_of(*shape, length=1, dtype=np.float32, target="trn1")["memory"]
    assert all(use["peak_bytes"] <= use["capacity_bytes"] for use in memory.values())


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q": np.zeros((1, 4, 8), np.float32)}, "q must have two axes"),
        ({"q": np.zeros((4, 8), np.int32)}, "q must hold one of .* got int32"),
        ({"q": np.zeros((3, 8), np.float32)}, "3 heads must be a multiple of the 2 kv heads"),
        ({"q": np.zeros((4, 4097), np.float32)}, "at most 4096, got 4097"),
        ({"k": np.zeros((2, 5, 9), np.float32)}, r"k must be \(kv_heads, cache, 8\), got \(2, 5, 9\)"),
        ({"k": np.zeros((5, 8), np.float32)}, r"k must be \(kv_heads, cache, 8\), got \(5, 8\)"),
        ({"k": None}, "k must be an array"),
        ({"v": np.zeros((2, 6, 8), np.float32)}, r"v must have k's shape \(2, 5, 8\)"),
        ({"v": np.zeros((2, 5, 8), np.float16)}, "v must have q's dtype float32, got float16"),
        ({"length": 3}, "length must be an array"),
        ({"length": np.float32([[3]])}, "length must hold .*int32.* got float32"),
        ({"length": np.int32([[3, 3]])}, r"length must have shape \(1, 1\)"),
    ],
)
def test_misuse_is_named_before_any_instruction(changes, message):
    def outer(**arguments):
        with pytest.raises(AssertionError, match=f"^decode_attention: .*{message}"):
            decode_attention(**arguments)

    good = dict(zip(("q", "k", "v", "length"), problem(4, 2, 5, 8, 3), strict=True))
    assert profile(outer)(**good | changes)[1].to_dict()["instruction_count"] == 0
