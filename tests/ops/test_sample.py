"""ops.sample. A draw is made among the best tokens, or by searching the whole row, and most cases try both."""

import numpy as np
import pytest

from nkilib_ext import nki, ops, reference
from nkilib_ext.ops import sampling
from tests import running
from tests.running import FLOATS, TARGETS, bfloat16, run

INF, NAN, LARGEST, ALMOST_ONE = np.inf, np.nan, float(np.finfo(np.float32).max), 1 - 2.0**-24
SLACK = 1e-4  # a device's exp is within 400 last places
NAMES = ("uniform", "temperature", "top_k", "top_p", "min_p")
DEFAULTS = (0.5, 1.0, 0, 1.0, 0.0)


def column(values, dtype=np.float32):
    return np.array(values, dtype).reshape(-1, 1)


def assert_draws(requests, vocabulary=None, dtype=np.float32, **launch):
    """Each request is a row, its settings and its token. The draws lie far from any boundary, or exactly on one."""
    logits = np.full((len(requests), vocabulary or max(len(row) for row, _, _ in requests)), -INF, dtype)
    for each, (row, _, _) in zip(logits, requests, strict=True):
        each[: len(row)] = row
    settings = [
        column([given.get(name, default) for _, given, _ in requests], np.int32 if name == "top_k" else np.float32)
        for name, default in zip(NAMES, DEFAULTS, strict=True)
    ]
    wanted = [token for _, _, token in requests]
    assert reference.ops.sample(logits, *settings).ravel().tolist() == wanted
    assert run(ops.sample, logits, *settings, **launch).ravel().tolist() == wanted


def draws(row, uniforms, tokens, **settings):
    return [(row, {"uniform": each, **settings}, token) for each, token in zip(uniforms, tokens, strict=True)]


SHARES = np.log([0.1, 0.4, 0.2, 0.3])
ONE, NEXT = np.float32(1), np.nextafter(np.float32(1), np.float32(2))
AMONG_THE_BEST = {
    "softmax": draws(SHARES, [0, 0.39, 0.41, 0.69, 0.71, 0.89, 0.91, ALMOST_ONE], [1, 1, 3, 3, 2, 2, 0, 0]),
    "temperature": draws(SHARES, [0.52, 0.54], [1, 3], temperature=0.5),  # 0.16 of 0.30 is 0.533
    "top_p renormalises": draws(SHARES, [0.56, 0.58, ALMOST_ONE], [1, 3, 3], top_p=0.69),  # 0.4 of 0.7 is 0.571
    "top_p is a share of the top k": draws(SHARES, [ALMOST_ONE], [1], top_k=2, top_p=0.56),
    "min_p comes after top_p": draws(SHARES, [ALMOST_ONE], [3], top_p=0.5, min_p=0.6),
    "top_p of 0 and 1": draws(SHARES, [ALMOST_ONE], [1], top_p=0) + draws(SHARES, [ALMOST_ONE], [0], top_p=1),
    "temperature 0": draws([1, 3, 3], [0, ALMOST_ONE], [1, 1], temperature=0),
    "a tiny temperature": draws([299, 300, -3e38, 300], [0.4, 0.6, ALMOST_ONE], [1, 3, 3], temperature=1e-44),
    "an infinite temperature": draws([-INF, -5, 9], [0.4, 0.6, ALMOST_ONE], [2, 1, 1], temperature=INF),
    "a tie at top_k": draws([7, 9, 7, 7], [ALMOST_ONE], [2], top_k=3),
    "a tie at top_p": draws([7, 7, 7, 7], [0, 0.5, ALMOST_ONE], [0, 1, 1], top_p=0.5),
    "a tie at min_p": draws([7, 6, 7, 7], [ALMOST_ONE], [3], min_p=1),
    "one last place apart": draws([ONE, NEXT, ONE], [0, ALMOST_ONE], [1, 0], top_k=2),
    "a row of -inf, or of NaN": draws([-INF], [0.7], [0]) + draws([NAN] * 4, [0.7], [0]),
    "+inf": draws([LARGEST, INF, 0, INF], [0, 0.4, 0.6, ALMOST_ONE], [1, 1, 3, 3], temperature=1e30),
    "NaN": draws([NAN, -LARGEST, NAN, -LARGEST], [0, ALMOST_ONE], [1, 3]),
    "probability 0": draws([0, -500, 0, -INF], [ALMOST_ONE, 1], [2, 2]),
    "uniform out of range": draws(SHARES, [-1, NAN, 2, INF], [1, 1, 0, 0]),
    "NaN is the default": draws(SHARES, [0.91], [0], temperature=NAN, top_p=NAN, min_p=NAN),
    "settings below their range": draws(SHARES, [0.91], [0], top_k=-(2**31), min_p=-INF)
    + draws(SHARES, [0.91], [1], temperature=-1)
    + draws(SHARES, [0.91], [1], top_p=-INF),
    "settings above their range": draws(SHARES, [0.91], [0], top_k=2**31 - 1, top_p=INF)
    + draws(SHARES, [0.91], [1], min_p=INF),
}


@pytest.fixture
def choose(monkeypatch):
    """Whether whole rows are searched at once, or only after their best tokens have left a doubt."""
    return lambda at_once: monkeypatch.setattr(sampling, "_is_search_quicker", lambda *_: at_once)


@pytest.mark.parametrize(("vocabulary", "at_once"), [(4, False), (257, False), (4, True)])
def test_requests_among_the_best_tokens_in_one_batch(vocabulary, at_once, choose):
    choose(at_once)
    assert_draws([request for requests in AMONG_THE_BEST.values() for request in requests], vocabulary)


EQUAL, STEPS = np.zeros(512), np.resize([-3.0, -2], 600)
BEYOND_THE_BEST = {
    "equal": draws(EQUAL, [0, 0.5, 0.75, ALMOST_ONE], [0, 256, 384, 511]),
    "both zeros are equal": draws(np.resize([-0.0, 0], 512), [0.75], [384]),
    "a tie at top_k": draws(STEPS, [0, ALMOST_ONE], [1, 198], top_k=400),
    "top_k beyond those with weight": draws(EQUAL[:300], [ALMOST_ONE], [299], top_k=400),
    "a tie at top_p": draws(EQUAL, [0.999, ALMOST_ONE], [383, 383], top_p=0.75),
    "a tie at min_p": draws(STEPS, [ALMOST_ONE], [599], min_p=1),
    "all three cuts": draws(STEPS, [ALMOST_ONE], [599], top_k=500, top_p=0.9, min_p=0.5),
    "one last place apart": draws(np.resize([ONE, NEXT], 600), [0.499, 0.501], [599, 0], top_k=600),
    "+inf": draws(np.resize([LARGEST, INF], 600), [0.899, ALMOST_ONE], [539, 599], temperature=1e30),
    "NaN": draws(np.resize([NAN, -LARGEST], 600), [ALMOST_ONE], [599]),
    "probability 0": draws(np.resize([0, -500], 600), [ALMOST_ONE, 1], [598, 598]),
    "beside others": draws([-INF], [0.7], [0]) + draws(STEPS, [0.99], [1], temperature=0),
}


def test_requests_beyond_the_best_tokens_in_one_batch(choose):
    choose(at_once=False)
    requests = [request for requests in BEYOND_THE_BEST.values() for request in requests]
    for target in TARGETS if running.thorough else ["trn2"]:
        assert_draws(requests, target=target)


def test_temperature_0_in_a_tensor_is_greedy_when_no_other_setting_cuts(choose):
    choose(at_once=True)
    tokens = run(ops.sample, np.array([[1, 3, 3]] * 2, bfloat16), column([0.9, 0.9]), column([0, 1]))
    assert tokens.ravel().tolist() == [1, 2]


def test_tokens_above_65535():
    row = np.full(70001, -20.0)
    row[-512:] = 0
    assert_draws(draws(row, [0.25, 0.75], [69617, 69873], min_p=0.5), dtype=bfloat16)


def assert_near(tokens, logits, uniform, temperature, top_k, top_p, min_p):
    """Each token ranks between the reference's for settings that are a device's error away on either side."""
    order = reference.ops.sort(logits, descending=True)[1]
    first, last = (
        reference.ops.sample(logits, uniform + error, temperature, top_k, top_p + error, min_p * (1 - error))
        for error in (-SLACK, SLACK)
    )
    ranks = [(order == each).argmax(axis=-1) for each in (first, tokens, last)]
    assert (tokens.shape, tokens.dtype) == (uniform.shape, np.int32)
    assert (ranks[0] <= ranks[1]).all()
    assert (ranks[1] <= ranks[2]).all()


NUMBERS = [  # shape, temperature, top_k, top_p, min_p
    ((1,), 1.0, 0, 1.0, 0.0),
    ((2, 3, 5), 0.7, 50, 0.9, 0.0),
    ((261, 67), 1.7, 17, 0.95, 0.05),
    ((3, 1001), 0, 0, 0.5, 0.0),
    ((3, 5003), 0.8, 50, 0.9, 0.0),
    ((1, 2063), 3.0, 0, 1.0, 0.0),
    ((3, 2500), 3.0, 2049, 0.9, 0.01),
    ((5, 700), 0.3, 0, 0.9, 0.0),
]


@pytest.mark.parametrize("case", range(len(NUMBERS)))
def test_numbers_as_settings_at_any_shape_on_any_target_and_on_two_cores(case):
    shape, *settings = NUMBERS[case]
    rng = np.random.default_rng(case)
    for i in range(6) if running.thorough else [case * 5 % 6]:
        logits = (2 * rng.standard_normal(shape)).astype(FLOATS[(i + i // 3 + case) % 3])
        arguments = logits, rng.random((*shape[:-1], 1), np.float32), *settings
        assert_near(run(ops.sample, *arguments, target=TARGETS[i % 3], cores=1 + i // 3), *arguments)


@pytest.mark.parametrize(("batch", "vocabulary"), [(261, 300), (5, 128256), (1, 2**20)])
def test_mixed_batches_of_several_tiles(batch, vocabulary, choose):
    if not running.thorough:
        pytest.skip("needs --thorough")
    rng = np.random.default_rng(batch)
    choices = [0, 0.5, 1, 3], [0, 0, 40, 256, 280], [0.5, 0.95, 1], [0, 0, 0.01]
    for i in range(3):
        choose(at_once=i == 2)
        settings = [column(rng.choice(each, batch), np.int32 if 256 in each else np.float32) for each in choices]
        logits = (2 * rng.standard_normal((batch, vocabulary))).astype(FLOATS[i])
        arguments = logits, rng.random((batch, 1), np.float32), *settings
        assert_near(run(ops.sample, *arguments, target=TARGETS[i], cores=2), *arguments)


def test_a_core_with_fewer_tiles_takes_the_same_branches(monkeypatch, choose):
    choose(at_once=False)
    monkeypatch.setattr(sampling.vocabulary, "_USUAL", 2)  # so that a tile has one row
    assert_draws(draws(EQUAL, [0, 0, 0.75], [0, 0, 384]), dtype=bfloat16, cores=2)


@pytest.mark.parametrize(("vocabulary", "top_k", "top_p", "kept"), [(12, 10, 0.9, 9), (300, 0, 1.0, 300)])
def test_frequencies_by_chi_square(vocabulary, top_k, top_p, kept):
    """The probabilities are worked out here, without the reference. The bound is passed by chance once in 1000."""
    if vocabulary > 256 and not running.thorough:
        pytest.skip("needs --thorough")
    rng, count = np.random.default_rng(0), 1024 if kept < 10 else 4096
    order, weights = rng.permutation(vocabulary), np.linspace(2, 1, vocabulary)
    logits = np.empty((count, vocabulary), np.float32)
    logits[:, order] = 0.5 * np.log(weights)
    tokens = run(ops.sample, logits, rng.random((count, 1), np.float32), 0.5, top_k, top_p)
    seen, expected = np.bincount(tokens.ravel(), minlength=vocabulary)[order], weights[:kept] / weights[:kept].sum()
    assert seen[:kept].sum() == count
    assert ((seen[:kept] - count * expected) ** 2 / (count * expected)).sum() < {9: 26.1, 300: 380.3}[kept]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"logits": np.zeros((2, 9), np.int32)}, "logits must hold one of float32"),
        ({"logits": np.zeros((2, 2**20 + 1), np.float16)}, "the vocabulary may have 1048576 tokens"),
        ({"uniform": np.zeros(2, np.float32)}, r"uniform must have shape \(2, 1\)"),
        ({"uniform": 0.5}, "uniform must be a tensor"),
        *[
            ({"temperature": each}, "temperature must be a tensor, or a number from 0")
            for each in (-1, NAN, None, True)
        ],
        ({"top_k": -1}, "top_k must be from 0"),
        ({"top_k": 2.0}, "top_k must be an integer"),
        ({"top_k": column([1, 2])}, "top_k must hold one of int32"),
        ({"top_p": 1.01}, "top_p must be a tensor, or a number from 0 to 1"),
        ({"min_p": column([0, 0, 0])}, r"min_p must have shape \(2, 1\)"),
    ],
)
def test_misuse(wrong, message):
    arguments = {"logits": np.zeros((2, 9), np.float32), **dict(zip(NAMES, DEFAULTS, strict=True))}
    with pytest.raises(AssertionError, match=f"ops.sample: {message}"):
        run(ops.sample, *(arguments | {"uniform": column([0, 0])} | wrong).values())


@nki.jit
def from_padded(logits, uniform, top_k):
    return ops.sample(logits[:, 1:-2], uniform[:, 1:2], 1.0, top_k), *ops.topk(logits[:, ::2], 5)


@pytest.mark.parametrize("top_k", [1, 20, 0])
def test_views_with_gaps_inside_a_kernel(top_k):
    for shape in [(3, 303), (2, 9003), (40, 9003)] if running.thorough else [(3, 103)]:
        rng = np.random.default_rng(top_k)
        logits, uniform = rng.standard_normal(shape, np.float32), rng.random((shape[0], 2), np.float32)
        tokens, _, indices = run(from_padded, logits, uniform, top_k)
        assert_near(tokens, logits[:, 1:-2], uniform[:, 1:2], 1.0, top_k, 1.0, 0.0)
        assert (indices == reference.ops.topk(logits[:, ::2], 5)[1]).all()
