import numpy as np
import pytest

from kernels.gated_recurrence import gated_recurrence, reference
from nkilib_ext import profile
from tests.running import DTYPES, FLOATS, TARGETS, a_share_of, assert_same_bits, bfloat16, run

# The state is float32 and shrinks its own errors, so little is lost but for the rounding of the result.
TOLERANCES = {"float32": 1e-5, "bfloat16": 2**-7, "float16": 2**-10}


def problem(tokens, channels, starts, dtype=np.float32):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-1, 1, (tokens, channels)), rng.standard_normal((tokens, channels))
    return a.astype(dtype), b.astype(dtype), np.isin(np.arange(tokens), starts).astype(np.int32).reshape(tokens, 1)


def check(a, b, heads, **options):
    got, wanted = run(gated_recurrence, a, b, heads, **options), reference(a, b, heads)
    assert (got.shape, got.dtype) == (a.shape, a.dtype)
    np.testing.assert_allclose(got.astype(np.float64), wanted.astype(np.float64), TOLERANCES[a.dtype.name], 1e-5)
    return got


SHAPES = [(1, 1), (127, 3), (128, 128), (129, 1030), (700, 129), (1153, 2)]


@pytest.mark.parametrize("index", range(len(SHAPES)))
def test_any_shape_with_heads_on_the_edges_of_tiles(index):
    for turn in a_share_of(range(3), index // 2):
        dtype, target = FLOATS[(index + turn) % 3], TARGETS[turn]
        starts = [0, 5, 6, 127, 256, 511, 1024, SHAPES[index][0] - 1]
        check(*problem(*SHAPES[index], starts, dtype), target=target, cores=1 + (index + turn) % 2)


def test_a_worked_example():
    a, b = np.float32([[9, 2, 2, 9, 3]]).T, np.float32([[1, 1, 1, 5, 1]]).T
    assert check(a, b, np.int32([[0, 0, 0, 1, 0]]).T).ravel().tolist() == [1, 3, 7, 5, 16]


def test_without_a_head_the_state_runs_on_in_float32():
    ones = np.ones((1200, 2), bfloat16)
    assert check(ones, ones, np.zeros((1200, 1), np.uint8))[-1].tolist() == [1200, 1200]


def test_with_every_token_a_head_the_result_is_b():
    a, b, heads = problem(200, 3, range(200))
    assert_same_bits(check(a, b, heads), b)


def test_b_may_have_another_dtype():
    a, b, heads = problem(200, 3, [50])
    check(a.astype(bfloat16), b, heads)
    check(a, b.astype(np.float16), heads)


@pytest.mark.parametrize("dtype", [*DTYPES, np.bool_])
def test_any_nonzero_flag_is_a_head(dtype):
    a, b, heads = problem(130, 2, [3, 64, 129])
    flags = heads.astype(dtype)
    flags[64] = {"b": True, "u": 128, "i": -128}.get(flags.dtype.kind, -0.25)
    assert_same_bits(run(gated_recurrence, a, b, flags), check(a, b, heads))


@pytest.mark.parametrize(("target", "cores"), [("trn1", 1), ("trn2", 2), ("trn3", 1)])
def test_nothing_that_is_not_finite_leaves_its_sequence_or_channel(target, cores):
    a, b, heads = problem(400, 6, [10, 20, 21, 128, 255, 390])
    clean = check(a, b, heads, target=target, cores=cores)
    b[5, 0], a[127, 1], b[20, 2], b[260, 3] = np.nan, np.inf, -np.inf, np.inf
    a[255, 4] = np.nan  # on a head, where it is not used
    got = check(a, b, heads, target=target, cores=cores)
    spoiled = np.zeros(a.shape, bool)
    spoiled[5:10, 0] = spoiled[127, 1] = spoiled[20, 2] = spoiled[260:390, 3] = True
    assert (np.isfinite(got) != spoiled).all()
    assert_same_bits(got[~spoiled], clean[~spoiled])


@pytest.mark.parametrize("target", ["trn1", "trn2"])
@pytest.mark.parametrize(("dtype", "growth"), [(bfloat16, 16), (np.float16, 1.5)])
def test_a_sequence_that_overflows_does_not_spoil_the_next(dtype, growth, target):
    """In float16 only the result overflows, and not the state."""
    a, b, heads = problem(200, 130, [100], dtype)
    a[:100, 129], b[:100, 129] = growth, 1
    got = check(a, b, heads, target=target)
    assert np.isinf(got[99, 129])
    assert np.isfinite(got[100:]).all()


@pytest.mark.embedded
@pytest.mark.parametrize(("target", "channels"), [("trn2", 1), ("trn2", 6), ("trn3", 2049), ("trn1", 6)])
@pytest.mark.parametrize("last_input", [1, np.nan])
def test_two_cores_take_the_same_branches_and_loops(target, channels, last_input):
    """The simulator refuses cores that do not."""
    a, b, heads = problem(5, channels, [1, 3])
    b[1, -1] = last_input
    assert np.isnan(check(a, b, heads, target=target, cores=2)).sum() == 2 * np.isnan(last_input)


@pytest.mark.embedded
def test_finite_data_skips_the_slow_pass_and_the_largest_tiles_fit_the_smallest_chip():
    a, b, heads = problem(1024, 1024, [100])
    report = profile(gated_recurrence, "trn1")(a, b, heads)[1].to_dict()
    assert "linear_scan" not in report["primitives"]
    assert all(use["peak_bytes"] <= use["capacity_bytes"] for use in report["memory"].values())
    b[0, 0] = np.inf
    assert "linear_scan" in profile(gated_recurrence)(a[:9, :9], b[:9, :9], heads[:9])[1].to_dict()["primitives"]


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": np.zeros(5, np.float32)}, "a must have two axes"),
        ({"a": np.zeros((5, 2), np.int32)}, "a must hold one of .* got int32"),
        ({"b": np.zeros((5, 3), np.float32)}, r"b must have shape \(5, 2\), got \(5, 3\)"),
        ({"b": np.zeros((5, 2), np.int8)}, "b must hold one of .* got int8"),
        ({"heads": np.zeros(5, np.int32)}, r"heads must have shape \(5, 1\), got \(5,\)"),
        ({"heads": (0, 3)}, "heads must be an array"),
    ],
)
def test_misuse_is_named_before_any_instruction(changes, message):
    def outer(**arguments):
        with pytest.raises(AssertionError, match=f"^gated_recurrence: {message}"):
            gated_recurrence(**arguments)

    good = dict(zip(("a", "b", "heads"), problem(5, 2, []), strict=True))
    assert profile(outer)(**good | changes)[1].to_dict()["instruction_count"] == 0
