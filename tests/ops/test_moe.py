"""ops.moe_dispatch and ops.moe_combine."""

import numpy as np
import pytest

from nkilib_ext import nki, ops, reference
from nkilib_ext.ops import slots as slot_finding
from tests.block.test_counting import NO_BIN, keys_for
from tests.ops.test_bincount_and_nonzero import LAUNCHES, check
from tests.running import DTYPES, FLOATS, INTEGERS, a_share_of, bfloat16, random_bits, random_values, run

CASES = [  # tokens, hidden, k, expert_count
    (1, 1, 1, 1),
    (1, 2049, 8, 127),
    (17, 33, 2, 128),
    (129, 1025, 1, 1024),
    (300, 7, 5, 256),
    (3, 2, 130, 1000),
    (257, 1024, 4, 3),
    (3, 4104, 5, 9),
    (64, 258, 2, 9),
]


def check_combine(rows, slots, weights, launch=("trn2", 1)):
    """The values are small whole numbers, so a sum in float32 is exact, and its one rounding is the reference's."""
    got = run(ops.moe_combine, rows, slots, weights, target=launch[0], cores=launch[1])
    assert got.dtype == rows.dtype
    np.testing.assert_array_equal(np.float32(got), np.float32(reference.ops.moe_combine(rows, slots, weights)))
    return np.float32(got)


@pytest.mark.parametrize("case", range(len(CASES)))
def test_dispatch_of_any_shape_moves_every_bit(case, monkeypatch):
    tokens, hidden, k, expert_count = CASES[case]
    for i in a_share_of(range(6), case):
        monkeypatch.setattr(slot_finding, "_MOST_COMPARED", 1600 * ((case + i) % 2))  # by counting, or by pairs
        x, experts = random_bits((tokens, hidden), DTYPES[(case + i) % 11]), keys_for((tokens, k), expert_count, i)
        check("moe_dispatch", x, experts.astype(INTEGERS[case * i % 6]), expert_count, launch=LAUNCHES[i])


@pytest.mark.parametrize("case", range(len(CASES)))
def test_combine_of_any_shape_rounds_once(case):
    (tokens, hidden, k, row_count), rng = CASES[case], np.random.default_rng(case)
    for i in a_share_of(range(6), case):
        rows = rng.integers(-99, 99, (row_count, hidden)).astype(FLOATS[(case + i // 3) % 3])
        weights = rng.integers(-2, 9, (tokens, k)).astype(FLOATS[i % 3])
        check_combine(rows, keys_for((tokens, k), row_count, i, INTEGERS[case * i % 6]), weights, LAUNCHES[i])


def test_the_order_is_stable_with_an_idle_expert_and_one_chosen_twice():
    _, offsets, slots = check("moe_dispatch", np.float32([[1], [2], [3]]), np.int32([[3, 0], [0, 0], [-1, 3]]), 5)
    assert offsets.tolist() == [0, 3, 3, 3, 5, 5]
    assert slots.tolist() == [[3, 0], [1, 2], [5, 4]]


@pytest.mark.parametrize(("cores", "tokens"), [(1, 901), (2, 1029)])
def test_slots_go_on_from_batch_to_batch(cores, tokens, monkeypatch):
    monkeypatch.setattr(slot_finding, "EXACT_IN_FLOAT32", 5000)  # so that two cores scan their counts as integers
    k = 7 if cores == 1 else 5
    check("moe_dispatch", random_bits((tokens, 2), bfloat16), keys_for((tokens, k), 5), 5, launch=("trn2", cores))


ROUTINGS = {
    "any": lambda rng: np.argsort(rng.random((40, 300)))[:, :3],
    "most experts are empty": lambda rng: rng.choice([7, 128, 299], (40, 3)),
    "one expert takes everything": lambda rng: np.full((40, 3), 299),
    "some ids name none": lambda rng: rng.choice([0, 1, 256, 299, 300, *NO_BIN], (40, 3)),
    "no id names one": lambda rng: rng.choice([300, *NO_BIN], (40, 3)),
}


@pytest.mark.parametrize(("routing", "launch"), list(zip(ROUTINGS, LAUNCHES[1:], strict=True)))
def test_there_and_back_is_a_dense_layer(routing, launch):
    rng, options = np.random.default_rng(0), {"target": launch[0], "cores": launch[1]}
    x, matrices = random_values((40, 6), np.float32), random_values((300, 6, 6), np.float32)
    experts = ROUTINGS[routing](rng).astype(np.int32)
    weights = np.float32(rng.random((40, 3)) * ((experts >= 0) & (experts < 300)))
    rows, offsets, slots = run(ops.moe_dispatch, x, experts, 300, **options)
    outputs = np.full_like(rows, np.nan)  # no expert writes the rows after the last offset
    for matrix, first, end in zip(matrices, offsets[:-1], offsets[1:], strict=True):
        outputs[first:end] = rows[first:end] @ matrix
    gates = np.einsum("tj,tje->te", weights, experts[:, :, None] == np.arange(300))
    dense = np.einsum("te,th,eho->to", gates, np.float64(x), matrices)
    np.testing.assert_allclose(run(ops.moe_combine, outputs, slots, weights, **options), dense, atol=1e-5)


@pytest.mark.parametrize("launch", LAUNCHES[3:5])
def test_both_halves_in_one_kernel(launch):
    @nki.jit
    def there_and_back(x, experts, weights):
        rows, _, slots = ops.moe_dispatch(x, experts, 9)
        return ops.moe_combine(rows, slots, weights)

    x, weights = random_values((50, 3), np.float32), np.full((50, 2), 0.5, np.float32)
    assert (run(there_and_back, x, keys_for((50, 2), 9), weights, target=launch[0], cores=launch[1]) == x).all()


@pytest.mark.parametrize("k", [1, 2, 5])
def test_a_nan_or_an_infinity_reaches_only_the_token_that_weighs_it(k):
    rows = np.float32([[1, 2], [np.nan, np.inf], [-np.inf, 3]])
    terms = [(1, 0.0), (1, -0.0), (3, np.nan), (-1, np.inf), (1, 1.0), (2, 2.0), (0, np.inf)]
    for j in range(k):
        slots, weights = np.zeros((len(terms), k), np.int32), np.ones((len(terms), k), np.float32)
        slots[:, j], weights[:, j] = zip(*terms, strict=True)
        assert (check_combine(rows, slots, weights, LAUNCHES[j])[:4] == (k - 1) * rows[0]).all()


X, CHOICES = np.zeros((4, 3), np.float32), np.zeros((4, 2), np.int32)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("moe_dispatch", (X[0], CHOICES, 8), "x must have two axes"),
        ("moe_dispatch", (X, CHOICES[0], 8), "experts must have two axes"),
        ("moe_dispatch", (X, X, 8), "experts must hold one of int32"),
        ("moe_dispatch", (X, CHOICES[1:], 8), "experts must have x's 4 rows"),
        ("moe_dispatch", (X, np.zeros((4, 1025), np.int32), 8), "a token may choose at most 1024 experts"),
        ("moe_dispatch", (X, CHOICES, 0), "expert_count must be from 1 to 1024"),
        ("moe_dispatch", (X, CHOICES, 1025), "expert_count must be from 1 to 1024"),
        ("moe_dispatch", (np.zeros((1, 2**21), np.int8), np.zeros((1, 1024), np.int8), 8), "rows may have at most"),
        ("moe_combine", (CHOICES, CHOICES, X), "rows must hold one of float32"),
        ("moe_combine", (X, X, X), "slots must hold one of int32"),
        ("moe_combine", (X, CHOICES, CHOICES), "weights must hold one of float32"),
        ("moe_combine", (X, CHOICES, X), "weights must have slots's shape"),
    ],
)
def test_misuse(name, arguments, message):
    with pytest.raises(AssertionError, match=f"ops.{name}: {message}"):
        run(getattr(ops, name), *arguments)
