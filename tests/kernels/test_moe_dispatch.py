import numpy as np
import pytest

from kernels.moe_dispatch import moe_dispatch, reference
from tests.running import FLOATS, TARGETS, a_share_of, assert_same_bits, bfloat16, random_bits, run


def check(experts, expert_count, hidden=3, dtype=bfloat16, **options):
    """The rows are random bits, among them NaN and infinities, and must arrive as they are."""
    experts = np.array(experts, np.int32)
    x = random_bits((len(experts), hidden), dtype)
    results = run(moe_dispatch, x, experts, expert_count, **options)
    for got, wanted in zip(results, reference(x, experts, expert_count), strict=True):
        assert_same_bits(got, wanted)
    rows, offsets, slots = results
    assert_same_bits(rows[slots], np.repeat(x[:, None], experts.shape[1], axis=1))
    return offsets.tolist(), slots.tolist()


CASES = [  # tokens, hidden, k, expert_count
    (1, 1, 1, 1),
    (1, 4100, 8, 128),
    (5, 33, 2, 8),
    (127, 7, 1, 127),
    (129, 64, 3, 60),
    (300, 130, 2, 2),
    (3, 2, 128, 128),
    (70, 5, 6, 33),
    (1100, 4, 8, 128),
]


@pytest.mark.parametrize("case", range(len(CASES)))
def test_any_shape_dtype_target_and_number_of_cores(case):
    tokens, hidden, k, expert_count = CASES[case]
    experts = np.random.default_rng(case).integers(0, expert_count, (tokens, k))
    for i in a_share_of(range(3), case // 3):
        check(experts, expert_count, hidden, FLOATS[(case + i) % 3], target=TARGETS[i], cores=1 if i == 0 else 2)


def test_the_order_is_stable_with_an_idle_expert_and_one_chosen_twice():
    offsets, slots = check([[3, 0], [0, 0], [1, 3]], 5)
    assert offsets == [0, 3, 4, 4, 6, 6]
    assert slots == [[4, 0], [1, 2], [3, 5]]


@pytest.mark.parametrize("expert", [0, 127])
def test_all_tokens_to_one_expert(expert):
    """There are more of them than 16-bit floats can count."""
    offsets, slots = check(np.full((1031, 4), expert), 128, cores=2)
    assert offsets == [0] * (expert + 1) + [4124] * (128 - expert)
    assert np.ravel(slots).tolist() == list(range(4124))


@pytest.mark.parametrize("target", TARGETS)
def test_ids_that_are_no_expert_sort_last(target):
    offsets, slots = check([[-1, 1], [2, 0], [2**31 - 1, -(2**31)], [1, 2**16]], 2, target=target)
    assert offsets == [0, 1, 3]
    assert slots == [[3, 1], [4, 0], [5, 6], [2, 7]]


def test_only_the_whole_id_names_an_expert():
    assert check([[256, 2**24 + 1], [1, -255]], 128) == ([0, 0] + [1] * 127, [[1, 2], [0, 3]])


def test_a_batch_of_nothing_but_padding():
    assert check([[-1], [128], [-1]], 128) == ([0] * 129, [[0], [1], [2]])
