"""The ops along an axis, against their twins, in every layout and on data that would defeat each shortcut."""

import numpy as np
import pytest

from nkilib_ext import nki, nl, ops, profile, reference, simulate
from nkilib_ext.catalog.expectations import as_arrays
from nkilib_ext.ops import layout
from tests.running import FLOATS, INTEGERS, TARGETS, a_share_of, assert_same_bits, bfloat16, random_values, run

EXACT = ("max", "min", "argmax", "argmin")
NAMES = ("sum", "cumsum", *EXACT, "logsumexp", "mean_var")
BIG, LARGEST = np.float32(3e38), np.finfo(np.float32).max
# (outer, rows, inner), each for a part of the layout
SHAPES = [
    (1, 1, 1),
    (300, 1, 1),
    (2, 2, 3),
    (1, 3, 70001),  # lanes along the inner axis, in several strips and with a narrow one left over
    (1, 65537, 1),  # every lane a split, with a row left over; two cores share the rows
    (3, 7919, 3),
    (1, 257, 301),  # columns that cross the lanes in a whole block and a short one
    (3, 97, 1031),  # lanes along all three axes
    (131, 511, 1),
    (259, 513, 1),  # long rows, and outer indices left over
    (9001, 5, 2),  # several steps of groups
    (43, 131, 17),
    (3001, 27, 1),  # short rows, summed a few at a time
]


def check(name, x, axis=None, tolerance=4e-6, **options):
    """Sums may be off by a few roundings of the sum of their own terms' magnitudes, and not by anyone else's."""
    results = as_arrays(run(getattr(ops, name), x, axis, **options))
    with np.errstate(all="ignore"):
        sizes = np.nan_to_num(np.abs(x.astype(np.float64)), nan=0, posinf=0)
        wanted_results = as_arrays(getattr(reference.ops, name)(x, axis))
        scales = {
            "sum": lambda: [sizes.sum(axis, keepdims=True)],
            "cumsum": lambda: [sizes.cumsum(axis)],
            "logsumexp": lambda: [10 + np.abs(wanted_results[0].astype(np.float64))],
            "mean_var": lambda: [sizes.mean(axis, keepdims=True), 10 * wanted_results[1].astype(np.float64)],
        }
        for index, (got, wanted) in enumerate(zip(results, wanted_results, strict=True)):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            allowed, last_place = 0, {"bfloat16": 2**-7, "float16": 2**-10}.get(got.dtype.name, 0)
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
            if name in scales and x.dtype in FLOATS:
                least = 2.0**-148 * x.size if name == "cumsum" else 1e-44  # its careful pass scales the terms down
                allowed = tolerance * scales[name]()[index] + least + last_place * np.abs(wanted)
                allowed = np.where(np.isfinite(wanted), allowed, 0)
            wrong = ~((got == wanted) | (np.abs(got - wanted) <= allowed) | (np.isnan(got) & np.isnan(wanted)))
            assert not wrong.any(), f"{name} of {x.shape} {x.dtype}, {options}: {got[wrong][0]}, not {wanted[wrong][0]}"


def settings(turn):
    return {"target": TARGETS[turn % 3], "cores": 1 + turn // 3 % 2}


def cases(name, shapes=SHAPES):
    """A third of the shapes, each with a number that picks its dtype, target and cores."""
    phase = NAMES.index(name)
    return [(index // 3 + phase * 2 + index % 3, shape) for index, shape in a_share_of(enumerate(shapes), phase)]


@pytest.mark.parametrize("name", NAMES)
def test_floats_in_every_layout(name):
    for turn, shape in cases(name):
        x = np.random.default_rng(turn).normal(0, 3, shape).astype(FLOATS[turn // 2 % 3])
        check(name, x.round() if name in EXACT and x.dtype == np.float32 else x, 1, **settings(turn + 1))


@pytest.mark.parametrize("name", NAMES)
def test_an_infinity_or_nan_reaches_only_its_own_results(name):
    for turn, shape in cases(name, SHAPES[1:] + SHAPES[:1]):
        rng = np.random.default_rng(turn)
        x = rng.normal(0, 3, shape).astype(FLOATS[turn % 3])
        x.flat[rng.integers(0, x.size, 4)] = np.inf, -np.inf, np.inf, np.nan
        check(name, x, 1, **settings(turn + 4))


@pytest.mark.parametrize("name", NAMES[:-2])
def test_integers_are_exact_and_sums_wrap(name):
    for turn, shape in cases(name, SHAPES[2:] + SHAPES[:2]):
        check(name, random_values(shape, INTEGERS[turn % 6], turn), 1, **settings(turn // 2))


@pytest.mark.parametrize("name", NAMES)
def test_any_axis_of_any_rank(name):
    x = random_values((2, 3, 1, 4, 5), np.float32)
    for axis in a_share_of([None, *range(-5, 5)], NAMES.index(name)):
        check(name, x, axis if axis is None else np.int64(axis))


@pytest.mark.parametrize(("name", "dtype"), [("mean_var", np.float32), ("argmin", bfloat16), ("cumsum", np.float16)])
def test_partial_results_of_many_steps(name, dtype):
    x = np.random.default_rng(0).standard_normal((70, 200, 250), np.float32)
    check(name, (x + np.linspace(5, -5, 200, dtype=np.float32)[:, None]).astype(dtype), 1)


@pytest.mark.parametrize("name", NAMES)
def test_columns_of_special_values(name):
    specials = [-np.inf, np.inf, np.nan, 0.0, 1e-42, -LARGEST, LARGEST]
    x = np.tile(np.float32(specials), (131, 2))
    x[77, len(specials) :] = 1
    if name == "logsumexp":  # -inf and the largest numbers are no cause for a careful pass, so try them without one
        check(name, x[:, [0, 5, 6, 7, 12, 13]], 0)
    check(name, x, 0)


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("target", TARGETS)
def test_words_that_float32_cannot_tell_apart(name, target):
    x = (2**31 - 1 - np.random.default_rng(0).integers(0, 60, (3001, 2))).astype(np.int32)
    check(name, x, 0, target=target)


@pytest.mark.parametrize("shape", [(1, 70000, 1), (128, 31, 257)])
def test_the_first_wins_however_many_follow(shape):
    x = np.zeros(shape, bfloat16)
    firsts = np.random.default_rng(0).integers(0, shape[1], (shape[0], 1, shape[2]))
    x[np.arange(shape[1])[:, None] >= firsts] = 1
    assert_same_bits(run(ops.argmax, x, 1), firsts.astype(np.int32))


def test_an_index_beyond_float32():
    x = np.zeros(2**24 + 1000, np.int8)
    x[[2**24 + 1, 2**24 + 2, -1]] = 1
    assert run(ops.argmax, x) == 2**24 + 1


@pytest.mark.parametrize("shape", [(40000, 1), (400, 37)])
def test_sums_overflow_only_where_a_result_does(shape):
    x = np.resize(np.float32([-1, 1, 1, -1, -1, 1, 0, 0]) * 2.0**127 * 1.5, shape[::-1]).T.copy()
    assert_same_bits(run(ops.cumsum, x, 0), x.cumsum(0))
    assert not run(ops.sum, np.sort(x, axis=0), 0).any()


@pytest.mark.parametrize("name", ["sum", "cumsum", "max"])
def test_subnormals_are_not_flushed(name):
    x = (np.random.default_rng(0).integers(1, 9, (3000, 3)) * 2.0**-149).astype(np.float32)
    assert_same_bits(run(getattr(ops, name), x, 0), getattr(reference.ops, name)(x, 0))


@pytest.mark.parametrize("shape", [(1, 100003, 1), (2, 1009, 40), (130, 700, 1)])
@pytest.mark.parametrize(("dtype", "mean"), [(np.float32, 1e7), (bfloat16, 200), (np.float16, -1500)])
def test_a_mean_that_dwarfs_the_variance(shape, dtype, mean):
    check("mean_var", (mean + np.random.default_rng(0).integers(0, 2, shape)).astype(dtype), 1)


@pytest.mark.parametrize("shape", [(1, 100003, 1), (2, 1009, 40)])
def test_variance_with_a_far_first_element_or_none_at_all(shape):
    x = np.full(shape, 1e6 + 0.1, np.float32)
    mean, variance = run(ops.mean_var, x, 1)
    assert (mean == x[0, 0, 0]).all()
    assert not variance.any()
    for first in (1e8, 1e20):  # the square of the second overflows, but the variance does not
        x = random_values(shape, np.float32)
        x[:, 0] = first
        check("mean_var", x, 1, tolerance=1e-4)  # each later addition in its lane rounds as coarsely as the first


@pytest.mark.parametrize("name", NAMES)
def test_two_cores_share_an_odd_number_of_rows(name, monkeypatch):
    monkeypatch.setattr(layout, "_EXCHANGE_NS", 0)  # so that they share even a small job
    for value in a_share_of([9, np.inf, np.nan], NAMES.index(name)):
        x = np.random.default_rng(0).integers(-8, 8, (30_001, 3)).astype(np.float32)
        x[[777, 20_000, -1], [0, 1, 2]] = value
        check(name, x, 0, cores=2)


def test_an_extreme_among_the_rows_that_the_splits_leave_over():
    x, rows = np.zeros((1021, 8), bfloat16), np.arange(1021 - 8 * 20, 1021, 20) + 19
    x[rows, range(8)] = x[-1] = 1
    assert run(ops.argmax, x, 0).tolist() == [rows.tolist()]


@pytest.mark.embedded
@pytest.mark.parametrize("name", a_share_of(NAMES, 1))
def test_both_passes_keep_to_their_scratch(name):
    x = np.zeros((256, 33, 255), np.float32)
    x[0, 0, 0] = np.nan
    assert profile(getattr(ops, name), "trn1")(x, 1)[1].to_dict()["memory"]["sbuf"]["peak_bytes"] < 128 * 1024


@nki.jit
def least_range_of_a_view(x):
    """Each op reads, on both cores, what the one before it wrote."""
    return ops.min(ops.max(ops.cumsum(x[1:, 2:40], axis=0), axis=1)), ops.sum(x[5])


@pytest.mark.parametrize(("target", "cores"), [("trn3", 1), ("trn2", 2), ("trn1", 2)])
def test_ops_follow_each_other_inside_a_kernel(target, cores):
    x = np.random.default_rng(0).integers(-9, 9, (300, 50)).astype(np.float32)
    x[290, 7] = np.inf  # so that a careful pass overwrites the first results
    least, total = run(least_range_of_a_view, x, target=target, cores=cores)
    assert (least, total) == (x[1:, 2:40].cumsum(0).max(1).min(), x[5].sum())


@pytest.mark.embedded
def test_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.arange(60).reshape(3, 4, 5).to(torch.bfloat16).transpose(0, 2)
    assert torch.equal(simulate(ops.argmax)(x, axis=-1), x.argmax(-1, keepdim=True).int())
    assert (reference.ops.max(x, 0) == simulate(ops.max)(x, 0).float().numpy()).all()


@pytest.mark.embedded
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.sum(x, 2), r"ops.sum: axis, for shape \(4, 8\), must be from -2 to 1, got 2"),
        (lambda x: ops.max(x, (0, 1)), "ops.max: axis.* must be an integer"),
        (lambda x: ops.cumsum(x, True), "ops.cumsum: axis.* must be an integer"),
        (lambda x: ops.mean_var(x.view(nl.int32)), "ops.mean_var: x must hold one of float32, bfloat16, float16"),
        (lambda x: ops.argmax(nl.load(x)), "ops.argmax: x must be in HBM"),
        (lambda x: ops.min([1.0]), "ops.min: x must be a tensor, got list"),
        (lambda x: ops.sum(x[0:1, 0:1].broadcast(0, 2**16).broadcast(1, 2**15)), "ops.sum: x may have at most"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(AssertionError, match=message):
        run(call, np.zeros((4, 8), np.float32))
