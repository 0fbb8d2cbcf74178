import numpy as np
import pytest

from kernels.sharded_softmax import reference, sharded_softmax
from nkilib_ext import nki, profile
from nkilib_ext.sim.machine.launching.launch import Call, as_kernel, launch_on_ranks
from nkilib_ext.sim.machine.options import Options
from tests.running import bfloat16

pytestmark = pytest.mark.embedded
# A device's exp and reciprocal are each within 5e-5. Below 6e-8, float16 has only 0.
TOLERANCES = {"float32": (2e-4, 1e-37), "bfloat16": (2**-7, 1e-37), "float16": (2**-9, 2**-24)}


def logits(ranks, rows, columns, dtype=np.float32):
    return (4 * np.random.default_rng(0).standard_normal((ranks, rows, columns))).astype(dtype)


def hostile_run(shards, lists, cores, target):
    """``nki.multi_rank_simulate`` has AWS's signature, and so no hostile mode."""
    calls = [Call((shard, nki.collectives.ReplicaGroup(lists)), {}) for shard in shards]
    results = launch_on_ranks(as_kernel(sharded_softmax[cores]), calls, Options(target, hostile=True))
    return np.stack([result for result, _ in results])


def check(shards, lists=None, cores=1, target="trn2"):
    lists = lists or [list(range(len(shards)))]
    got = hostile_run(shards, lists, cores, target)
    assert (got.shape, got.dtype) == (shards.shape, shards.dtype)
    for ranks in lists:
        wanted = np.float64(reference(list(shards[ranks])))
        np.testing.assert_allclose(np.float64(got[ranks]), wanted, *TOLERANCES[got.dtype.name], equal_nan=False)
    return got


@pytest.mark.parametrize(
    ("shape", "dtype", "target", "cores"),
    [
        ((2, 129, 1030), bfloat16, "trn2", 1),
        ((2, 5000, 5), np.float32, "trn1", 2),
        ((3, 300, 129), np.float16, "trn3", 2),
        ((3, 777, 33), bfloat16, "trn2", 2),  # two cores split these rows
        ((3, 1, 1), np.float32, "trn2", 2),
        ((8, 127, 3), np.float32, "trn2", 1),
        ((8, 5, 2), bfloat16, "trn3", 2),
        ((1, 40, 2), bfloat16, "trn1", 1),
    ],
)
def test_any_shape_on_any_number_of_ranks(shape, dtype, target, cores):
    check(logits(*shape, dtype), cores=cores, target=target)


@pytest.mark.parametrize("lists", [[[0, 1], [2, 3]], [[3, 0], [2, 1]], [[0, 2, 3], [1]]])
def test_each_list_of_ranks_has_its_own_softmax(lists):
    got = check(logits(4, 20, 3), lists)
    for ranks in lists:
        np.testing.assert_allclose(got[ranks].sum(axis=(0, 1)), 1, rtol=2e-4)


@pytest.mark.parametrize(("target", "cores"), [("trn1", 1), ("trn2", 2)])
def test_it_is_stable_and_gives_zero_for_minus_infinity(target, cores):
    x = logits(3, 150, 8) + np.float32([0, 1e4, -1e4, 1e30, 0, 0, 0, 0])
    x[:, ::3] = x[:, :, 4] = x[1, :, 5] = -np.inf  # some rows, a whole column, and one rank's share of a column
    x[2, :, 6] += 1000  # one rank has all the weight
    x[:, 1:, 7], x[0, 1, 7] = -3e38, 3e38  # the difference overflows
    got = check(x, cores=cores, target=target)
    assert not got[np.isinf(x)].any()
    assert not got[:2, :, 6].any()


def test_a_nan_or_plus_infinity_spoils_its_column_on_every_rank_and_no_other():
    x = logits(2, 40, 4)
    clean = check(x)
    x[0, 3, 0], x[1, 5, 2] = np.nan, np.inf
    got = hostile_run(x, [[0, 1]], 1, "trn2")
    assert np.isnan(got[:, :, 0::2]).all()
    assert (got[:, :, 1::2] == clean[:, :, 1::2]).all()


def test_two_cores_share_the_work_of_a_few_columns():
    arguments = logits(1, 16032, 32, bfloat16)[0], nki.collectives.ReplicaGroup([[0]])
    one, two = (profile(sharded_softmax[cores])(*arguments)[1].to_dict()["modelled_ns"] for cores in (1, 2))
    assert two < 0.9 * one


def test_there_are_two_collectives_however_many_strips():
    report = profile(sharded_softmax)(logits(1, 2, 2100)[0], nki.collectives.ReplicaGroup([[0]]))[1].to_dict()
    assert sum(each["name"] == "collective" for each in report["instructions"]) == 2


@pytest.mark.parametrize(
    ("x", "group", "message"),
    [
        (np.zeros(5, np.float32), nki.collectives.ReplicaGroup([[0]]), "x must have two axes"),
        (np.zeros((5, 2), np.int32), nki.collectives.ReplicaGroup([[0]]), "x must hold one of .* got int32"),
        (np.zeros((5, 2), np.float32), [[0]], r"replica_group must be .*ReplicaGroup.* got \[\[0\]\]"),
    ],
)
def test_misuse_is_named_before_any_instruction(x, group, message):
    def outer(x):
        with pytest.raises(AssertionError, match=f"^sharded_softmax: {message}"):
            sharded_softmax(x, group)

    assert profile(outer)(x)[1].to_dict()["instruction_count"] == 0
