import numpy as np
import pytest

from kernels.sample import reference, sample
from tests.running import FLOATS, TARGETS, a_share_of, bfloat16, run

ALMOST_ONE = 1 - 2**-24
SLACK = 2e-4  # a device's exp may be off by 4.8e-5, in both a running sum and the total
INF, NAN, LARGEST = np.inf, np.nan, np.finfo(np.float32).max


def normal(shape, dtype=np.float32):
    return (3 * np.random.default_rng(shape).standard_normal(shape)).astype(dtype)


def column(values):
    return np.float32(values).reshape(-1, 1)


def draw(row, draws, temperature=1.0, k=64, p=1.0, dtype=np.float32, **options):
    """The tokens that one row of logits gives for each draw. They lie far from any boundary, so they are exact."""
    arguments = np.tile(np.array(row, dtype), (len(draws), 1)), column(draws), temperature, k, p
    tokens = run(sample, *arguments, **options).ravel().tolist()
    assert tokens == reference(*arguments).ravel().tolist()
    return tokens


def check(logits, temperature, k, p, **options):
    """Each token is the reference's, for a p and a draw within a device's error of those given."""
    uniform = np.random.default_rng(k).random((len(logits), 1), np.float32)
    tokens = run(sample, logits, uniform, temperature, k, p, **options)
    assert (tokens.shape, tokens.dtype) == (uniform.shape, np.int32)
    errors = (0, -SLACK, SLACK)
    near = [reference(logits, uniform + a, temperature, k, min(p + b, 1)) for a in errors for b in errors]
    assert (tokens == np.hstack(near)).any(axis=1).all()


CASES = [  # batch, vocabulary, k, p
    (1, 1, 1, 1.0),
    (3, 5, 50, 0.9),
    (2, 8, 8, 0.5),
    (261, 67, 17, 0.95),
    (33, 1000, 33, 1.0),
    (1, 1537, 64, 0.9),
    (34, 2063, 9, 0.99),
    (3, 4096, 1, 0.3),
    (5, 25001, 20, 0.8),
]


@pytest.mark.parametrize("case", range(len(CASES)))
def test_any_shape_dtype_target_and_number_of_cores(case):
    batch, vocabulary, k, p = CASES[case]
    for i in a_share_of(range(3), case // 3):
        logits = normal((batch, vocabulary), FLOATS[(case + i) % 3])
        check(logits, 1.7, k, p, target=TARGETS[i], cores=1 if i == 0 else 2)


def test_a_real_vocabulary():
    check(normal((4, 128256), bfloat16), 0.8, 50, 0.9)


@pytest.mark.parametrize("vocabulary", [200, 3003, 24607])  # searched whole, by blocks, and by blocks of blocks
@pytest.mark.parametrize("layout", ["scattered", "at the start", "at the end", "one in each block"])
def test_every_one_of_the_top_k_can_be_drawn_in_order_with_the_first_on_a_tie(vocabulary, layout):
    """A high temperature makes them equally likely, so evenly spaced draws list them."""
    k, rng = 11, np.random.default_rng(vocabulary)
    places = {
        "scattered": rng.choice(vocabulary, 30, replace=False),
        "at the start": np.arange(30),
        "at the end": vocabulary - 1 - np.arange(30),
        "one in each block": np.arange(vocabulary - 1, 0, -16)[:30],
    }[layout]
    row = np.zeros(vocabulary)
    row[places] = rng.choice([1, 1, 1, 1, 2, 3], len(places))
    tokens = draw(row, (np.arange(k) + 0.5) / k, temperature=1e6, k=k, dtype=bfloat16)
    assert tokens == sorted(places, key=lambda place: (-row[place], place))[:k]


def test_a_tie_goes_to_the_first_token_though_a_later_block_has_a_better_maximum():
    row = np.zeros(3000)
    row[[20, 2000, 2001]] = 1, 2, 1
    assert draw(row, [0.1, 0.9], k=2) == [2000, 20]
    assert draw(np.ones(3000), [0, 0.55, ALMOST_ONE], k=10) == [0, 5, 9]


def test_the_shortest_prefix_that_reaches_p_is_renormalised():
    row = np.log([0.1, 0.4, 0.2, 0.3])
    assert draw(row, [0, 0.39, 0.41, 0.69, 0.71, 0.89, 0.91, ALMOST_ONE]) == [1, 1, 3, 3, 2, 2, 0, 0]
    assert draw(row, [0, 0.56, 0.58, ALMOST_ONE], p=0.69) == [1, 1, 3, 3]  # 0.4 of 0.7 is 0.571
    assert draw(row, [ALMOST_ONE], p=0.71) == [2]
    assert draw(row, [ALMOST_ONE], k=2, p=0.56) == [1]  # p is a share of the top k, not of the vocabulary
    assert draw(row, [0.52, 0.54], temperature=0.5) == [1, 3]  # 0.16 of 0.30 is 0.533


def test_p_must_be_reached_and_the_draw_exceeded():
    assert draw([7, 7, 7, 7], [0, 0.5, ALMOST_ONE], p=0.5) == [0, 1, 1]


@pytest.mark.parametrize("p", [1e-6, 1e-60])
def test_a_tiny_p_is_greedy(p):
    assert draw([1, 3, 3, 2], [0, ALMOST_ONE], p=p) == [1, 1]


@pytest.mark.parametrize("temperature", [1e-3, 1e-38, 1e-300])
def test_a_small_temperature_leaves_only_the_maxima(temperature):
    assert draw([100, 300, -3e38, 300, 299], [0, 0.4, 0.6, ALMOST_ONE], temperature) == [1, 1, 3, 3]


def test_a_draw_out_of_range_still_gives_a_token_that_was_kept():
    assert draw([0, 2, -INF, 1, -1], [-1, 1, 2, INF], p=0.8) == [1, 3, 3, 3]


@pytest.mark.parametrize(("vocabulary", "dtype", "target"), [(7, np.float16, "trn1"), (2005, bfloat16, "trn2")])
def test_infinities_and_nan(vocabulary, dtype, target):
    logits = np.full((6, vocabulary), -INF, dtype)
    logits[1::2] = NAN
    logits[2:4, [3, -1]] = -60000
    logits[4:6, [1, 2, -2]] = 60000, INF, INF
    for uniform, wanted in ((0, [0, 0, 3, 3, 2, 2]), (ALMOST_ONE, [0, 0, -1, -1, -2, -2])):
        arguments = logits, column([uniform] * 6), 1e6, 12, 1.0
        tokens = run(sample, *arguments, target=target)
        assert tokens.ravel().tolist() == [place % vocabulary for place in wanted]
        assert (tokens == reference(*arguments)).all()


@pytest.mark.parametrize("temperature", [1e-300, 1, 3e38])
def test_the_largest_float_loses_to_infinity(temperature):
    assert draw([LARGEST, INF, 0, INF], [0, 0.4, 0.6, ALMOST_ONE], temperature) == [1, 1, 3, 3]


@pytest.mark.parametrize("vocabulary", [9, 2005, 24607])
def test_the_lowest_float_beats_minus_infinity_and_is_listed_once(vocabulary):
    row = np.resize([-INF, NAN], vocabulary)
    places = [5, vocabulary // 2 + 2, vocabulary - 1]
    row[places] = -LARGEST
    assert draw(row, [0, 0.3, 0.35, 0.65, 0.7, ALMOST_ONE], k=12) == np.repeat(places, 2).tolist()


def test_a_gap_beyond_float32_still_leaves_a_weight_at_a_high_temperature():
    assert draw([-3e38, 3e38], [0.87, 0.89], temperature=3e38) == [1, 0]  # 1 of 1 + exp(-2) is 0.881


@pytest.mark.parametrize("uniform", [ALMOST_ONE, 1.0])
def test_never_a_token_of_probability_zero_however_the_sums_round(uniform):
    logits = normal((128, 64)) / 3
    is_out = np.arange(64) > np.arange(128)[:, None] % 60
    logits[is_out] = np.resize([-INF, NAN, -500], is_out.sum())
    tokens = run(sample, logits, column([uniform] * 128), 1.0, 64, 1.0)
    assert not np.take_along_axis(is_out, tokens, axis=1).any()


def test_draws_of_16_bits_and_numpy_scalars():
    logits, uniform = np.zeros((2, 10), np.float16), np.array([[0.3], [0.8]], bfloat16)
    assert run(sample, logits, uniform, np.float32(2), np.int64(4), 1).ravel().tolist() == [1, 3]


def test_k_may_pass_64():
    check(normal((2, 3000)), 5.0, 300, 1.0)
