"""The references against values worked out by hand, since everything else is checked against them."""

import inspect

import numpy as np
import pytest

import nkilib_ext
from nkilib_ext import KEEP, nl
from nkilib_ext import reference as ref
from nkilib_ext.catalog.calls import Call
from nkilib_ext.catalog.entries import ENTRIES, PRIMITIVES, cases_on
from nkilib_ext.catalog.entry import Case, Form
from nkilib_ext.catalog.expectations import expected, mismatch
from nkilib_ext.catalog.trials import prepare
from tests.running import trial_of

X = np.array([[3], [1], [4], [1], [5], [9]], np.int16)


def total_of(*tiles):
    total = ref.Total(nl.add)
    for tile in tiles:
        total.add(tile)
    return total.finish()


BY_HAND = [
    (lambda: ref.stream_shuffle_broadcast(X, 2), [3, 3]),
    (lambda: ref.broadcast(X, 2, partitions=3), [4, 4, 4]),
    (lambda: ref.broadcast(X, 1, 4), [1, 1, 1, 1, 9, 9]),
    (lambda: ref.broadcast_column(X[:2], 2), [3, 1, 3, 1]),
    (lambda: ref.permute(X, (5, KEEP, 0), dst=-X[:3]), [9, -1, 3]),
    (lambda: ref.shuffle_xor(X, 2), [4, 1, 3, 1, 5, 9]),
    (lambda: ref.shuffle_xor(X, 1, (0, 2, 3)), [3, 1, 1, 4, 5, 9]),
    (lambda: ref.shuffle_up(X, 1, 4), [3, 3, 1, 4, 5, 5]),
    (lambda: ref.shuffle_down(X, 3, 4, fill=0), [1, 0, 0, 0, 0, 0]),
    (lambda: ref.rotate(X, -1, 4), [1, 4, 1, 3, 9, 5]),
    (lambda: ref.flip(X, 4), [1, 4, 1, 3, 9, 5]),
    (lambda: ref.copy_lanes(X, 1, 4, 2), [0, 5, 9, 0, 0, 0]),
    (lambda: ref.transpose(X.reshape(3, 2)), [3, 4, 5, 1, 1, 9]),
    (lambda: ref.transpose(X.reshape(1, 3, 2)), [3, 4, 5, 1, 1, 9]),
    (lambda: total_of(X[:4], X[2:]), [28]),
    (lambda: ref.lane_id(5, 3), [0, 1, 2, 0, 1]),
    (lambda: ref.reduce(X, nl.add, 4), [9, 14]),
    (lambda: ref.reduce(X * 1000, np.multiply, 3), [12 * 10**9 - 3 * 2**32, 45 * 10**9 - 10 * 2**32]),
    (lambda: ref.all_reduce(X, np.minimum, 4, (0, 2)), [3, 3, 3, 3, 32767, 32767]),
    (lambda: ref.reduce(X, nl.bitwise_and, 4, (4, 5)), [-1, 1]),
    (lambda: ref.inclusive_scan(X, np.add, 4, initial=10), [13, 14, 18, 19, 15, 24]),
    (lambda: ref.exclusive_scan(X, np.maximum, 4, reverse=True), [4, 4, 1, -32768, 9, -32768]),
    (lambda: np.stack(ref.argmin(X, 4)), [1, 5, 1, 4]),
    (lambda: np.stack(ref.argmax(X, mask=(1, 3))), [1, 1]),
    (lambda: np.stack(ref.topk(X, 6)), [9, 5, 4, 3, 1, 1, 5, 4, 2, 0, 1, 3]),
    (lambda: ref.vote_any(X // 5, 4), [0, 0, 0, 0, 1, 1]),
    (lambda: ref.vote_all(X // 3, 2, (0, 2, 3)), [1, 1, 0, 0, 1, 1]),
    (lambda: ref.ballot(X[:3] // 3), [5, 5, 5]),
    (lambda: ref.where(X % 3, X, 0), [0, 1, 4, 1, 5, 0]),
    (lambda: ref.branch(X, (0, 5), np.negative, np.square), [-3, 1, 16, 1, 25, -9]),
    (lambda: ref.branch(X, (), None, np.negative), [-3, -1, -4, -1, -5, -9]),
]


@pytest.mark.parametrize(("result", "wanted"), BY_HAND)
def test_by_hand(result, wanted):
    assert result().ravel().tolist() == wanted


@pytest.mark.parametrize("name", PRIMITIVES)
def test_a_reference_takes_its_primitives_arguments_in_order(name):
    ours = inspect.signature(getattr(nkilib_ext, name)).parameters.values()
    left_out = ("engine", "alloc", *(output.name for output in ENTRIES[name].outputs))
    shared = [(each.name, each.default) for each in ours if each.name not in left_out]
    theirs = [(each.name, each.default) for each in inspect.signature(getattr(ref, name)).parameters.values()]
    assert [each for each in theirs if each[0] not in ("partitions", "k", "dtype", *left_out)] == shared


@pytest.mark.parametrize(
    ("call", "damage"),
    [(Call("flip"), 1), (Call("all_reduce", op="maximum"), 1), (Call("reduce"), 64), (Call("inclusive_scan"), 64)],
)
def test_the_comparison_notices_a_few_last_places(call, damage):
    src = np.linspace(1, 2, 256, dtype=np.float32).reshape(128, 2)
    (result,) = expected(trial_of(call, src))
    assert mismatch(trial_of(call, src), (result,)) is None
    result.view(np.int32)[-1, -1] += damage
    assert "1 of" in mismatch(trial_of(call, src), (result,))


def test_the_comparison_notices_a_wrong_lane():
    values, lanes = expected(trial_of(Call("argmax"), X))
    assert mismatch(trial_of(Call("argmax"), X), (values, lanes - 1)).startswith("dst_lane[0, 0] is 4, expected 5")


@pytest.mark.parametrize("count", [0, 1, 3])
def test_the_comparison_notices_an_output_too_few_or_too_many(count):
    trial = trial_of(Call("argmax"), X)
    results = (expected(trial) * 2)[:count]
    assert mismatch(trial, results) == f"the kernel gave {count} output(s), expected 2: dst, dst_lane"


def test_a_sum_in_groups_of_an_int8():
    assert ref.reduce(np.ones((128, 1)), np.add, width=np.int8(64)).ravel().tolist() == [64, 64]


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.uint64])
@pytest.mark.parametrize("name", PRIMITIVES)
def test_numpy_integers_mean_what_pythons_do(name, kind):
    def narrowed(value):
        if isinstance(value, tuple):
            return tuple(map(narrowed, value))
        return kind(value) if type(value) is int and np.iinfo(kind).min <= value <= np.iinfo(kind).max else value

    entry = ENTRIES[name]
    for case in cases_on(entry, Form((128, 2), entry.dtypes[0])):
        call = case.call.but(**{key: narrowed(value) for key, value in case.call.arguments.items()})
        trial = prepare(case)
        assert mismatch(trial, expected(trial._replace(case=Case(entry, call, case.tile)))) is None
