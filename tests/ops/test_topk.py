"""ops.topk, by each of its routes."""

import numpy as np
import pytest

from nkilib_ext import nki, nl, ops, reference
from nkilib_ext.block.ordering import best
from nkilib_ext.block.ordering.shortlist import DEALT, shortlist_rows
from nkilib_ext.block.ordering.workspace import Workspace
from tests import running
from tests.ops.test_sort import NUMBERS, awkward
from tests.running import FLOATS, TARGETS, a_share_of, assert_same_bits, bfloat16, run


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_right(results, x, k):
    for got, wanted in zip(results, reference.ops.topk(x, k), strict=True):
        assert_same_bits(got, wanted)


def check(x, k, **launch):
    assert_right(run(ops.topk, x, k, **launch), x, k)


@pytest.fixture
def force(monkeypatch):
    """Make rows of one length take a route, where they can. The shorter problems within it choose for themselves."""

    def forcing(route, length):
        def plan(job):
            wanted = route if job.length == length else None
            return min(best.plans(job), key=lambda each: (each.route.__name__ != wanted, each.ns))

        monkeypatch.setattr(best, "plan", plan)

    return forcing


WORDS = (np.int32, np.uint32)
CASES = [  # route, rows, length, k
    ("search_lanes", 1, 2, 1),
    ("search_lanes", 261, 7, 3),
    ("search_lanes", 259, 1030, 8),
    ("search_lanes", 130, 40, 17),
    ("rank_rows", 17, 5, 2),
    ("rank_rows", 3, 129, 67),
    ("rank_rows", 1, 1000, 256),
    ("sort_rows", 3, 70, 9),
    ("sort_rows", 5, 4099, 3),
    ("shortlist_rows", 1, 508, 1),
    ("shortlist_rows", 3, 16257, 50),
    ("shortlist_rows", 2, 3001, 131),
    ("search_groups", 3, 1024, 5),
    ("search_groups", 7, 1001, 20),
    ("search_groups", 131, 333, 33),
]


@pytest.mark.parametrize(("route", "rows", "length", "k"), CASES)
def test_each_route_on_any_dtype_and_target_and_on_two_cores(route, rows, length, k, force):
    force(route, length)
    case = CASES.index((route, rows, length, k))
    dtypes = [each for each in NUMBERS if route in ("rank_rows", "sort_rows", "search_groups") or each not in WORDS]
    for i in range(2 * len(dtypes)) if running.thorough else [case]:
        x = awkward((rows, length), dtypes[i % len(dtypes)], i)
        check(x, k, target=TARGETS[(i + i // 9) % 3], cores=1 + i // 3 % 2)


@pytest.mark.parametrize("route", ["search_lanes", "shortlist_rows", "search_groups"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_zero_keeps_its_sign(route, dtype, force):
    force(route, 1200)
    x = np.random.default_rng(0).choice(np.array([0.0, -0.0, -1], dtype), (2, 1200))
    check(x, 12, target=TARGETS[FLOATS.index(dtype)], cores=1 + (dtype is np.float16))


@pytest.mark.parametrize("route", ["search_lanes", "shortlist_rows", "search_groups"])
def test_minus_infinity_and_nan_fill_up_in_order_after_the_lowest_float(route, force):
    force(route, 600)
    for dtype in FLOATS if running.thorough or route == "search_lanes" else FLOATS[:1]:
        x = np.resize(np.array([-np.inf, np.nan, -np.inf], dtype), (3, 600))
        x[1:, [599, 3, 11, 250]] = np.nextafter(dtype(-np.inf), dtype(0))
        x[2, 0:9] = 1
        check(x, 20)


@nki.jit
def by_shortlist_alone(x, k):
    values, indices = (nl.ndarray((1, k), dtype, nl.shared_hbm) for dtype in (x.dtype, nl.int32))
    work, result = Workspace(), nl.ndarray((1, 1), nl.int32, nl.shared_hbm)
    failed = work.full((1, 1), 0, nl.int32)
    shortlist_rows(values, indices, x, failed, False, work)
    nl.store(result, failed)
    return values, indices, result


PLACES = np.arange(20000)
USUAL = {
    "normal": lambda x: x,
    "rising": np.sort,
    "falling": lambda x: -np.sort(x),
    "equal": np.ones_like,
    "few values": np.round,
    "frequent tokens first": lambda x: x - 2 * np.log1p(PLACES),
    "nearly all masked": lambda x: np.where(x > 3.2, x, -np.inf),
    "large every 128": lambda x: x + 10 * (PLACES % 128 == 0),
    "one last place apart": lambda x: 1 + np.round(x) * 2**-23,
}


@pytest.mark.parametrize("kind", USUAL)
def test_usual_data_needs_no_fallback(kind):
    for k in (50, 256, 1000) if running.thorough else (100,):
        x = USUAL[kind](normal(20000)).astype(np.float32)[None]
        *results, failed = run(by_shortlist_alone, x, k)
        assert not failed
        assert_right(results, x, k)


def nine_winners_in_one_bucket():
    x = normal(4000)
    x[5::DEALT][:9] += 10
    return x, 20


def too_many_between_two_pivots():
    """Seven each in 30 buckets, above the best of all the others."""
    lane, turn = np.arange(4000) % DEALT, np.arange(4000) // DEALT
    return normal(4000) + 20 * ((lane < 30) & (turn < 7)), 80


def every_pivot_too_good():
    """The 127 pivots are the 127 best, and more are wanted."""
    x, lanes = normal(4000), np.arange(DEALT)
    x[lanes + -lanes % 3 * DEALT] += 20
    return x, 200


@pytest.mark.parametrize("make", [nine_winners_in_one_bucket, too_many_between_two_pivots, every_pivot_too_good])
def test_each_failure_of_a_shortlist_is_noticed_and_made_good(make, force):
    row, k = make()
    row = row.astype(np.float32)
    assert run(by_shortlist_alone, row[None], k)[2]
    force("shortlist_rows", 4000)
    launches = [("trn2", 2, 2), ("trn3", 2, 1), ("trn1", 1, 2), ("trn1", 2, 1), ("trn2", 2, 3), ("trn2", 1, 17)]
    for target, cores, rows in a_share_of(launches, k // 10 % 7)[: None if running.thorough else 1]:
        x = normal((rows, 4000))
        x[-1] = row  # so that only one core fails
        check(x, k, target=target, cores=cores)


def test_a_real_vocabulary_and_any_rank():
    check(normal((1, 1, 128256), bfloat16), 256)
    check(normal(9), 9)


@pytest.mark.parametrize(("shape", "k"), [((2**24,), 2048), ((3, 600001), 50), ((201088,), 2048), ((300, 8193), 64)])
def test_the_largest_sizes(shape, k):
    if not running.thorough:
        pytest.skip("needs --thorough")
    x = normal(shape, bfloat16)
    x[..., -2:] = 9
    check(x, k)


@pytest.mark.parametrize(
    ("shape", "k", "message"),
    [
        ((2**24 + 1,), 1, "x's last axis may be at most 16777216 long"),
        ((2, 5), 6, r"k, for shape \(2, 5\), must be from 1 to 5"),
        ((5,), 0, "k, .* must be from 1 to 5"),
        ((5000,), 2049, "k, .* must be from 1 to 2048"),
        ((5,), 2.0, "k, .* must be an integer"),
    ],
)
def test_misuse(shape, k, message):
    with pytest.raises(AssertionError, match=f"ops.topk: {message}"):
        run(ops.topk, np.zeros(shape, np.int8), k)
