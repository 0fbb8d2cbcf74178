"""ops.bincount and ops.nonzero."""

import numpy as np
import pytest

from nkilib_ext import nki, ops, reference
from nkilib_ext.ops import counting
from tests.block.test_counting import keys_for
from tests.running import DTYPES, INTEGERS, TARGETS, a_share_of, assert_same_bits, run

LAUNCHES = [(target, cores) for cores in (1, 2) for target in TARGETS]


def check(name, *arguments, launch=("trn2", 1)):
    results = run(getattr(ops, name), *arguments, target=launch[0], cores=launch[1])
    wanted = getattr(reference.ops, name)(*arguments)
    for pair in zip(results, wanted, strict=True) if isinstance(wanted, tuple) else [(results, wanted)]:
        assert_same_bits(*pair)
    return results


COUNTS = [((1,), 1), ((127,), 256), ((128,), 2), ((3, 43), 16384), ((2, 3, 500), 4097), ((2 * 65536 + 1,), 3)]


@pytest.mark.parametrize("case", range(len(COUNTS)))
def test_bincount_of_any_shape_and_dtype(case):
    shape, bins = COUNTS[case]
    for i in a_share_of(range(6), case):
        check("bincount", keys_for(shape, bins, case, INTEGERS[(i + case // 2) % 6]), bins, launch=LAUNCHES[i])


def test_padding_is_not_counted_even_if_every_value_of_the_dtype_is_a_bin():
    assert check("bincount", np.uint8([255, 0, 255]), 256)[[0, 255]].tolist() == [1, 2]


@pytest.mark.parametrize("length", [1, 2, 128, 129, 257, 1000, 4099])
def test_nonzero_of_any_length_and_dtype(length):
    for i in a_share_of(range(6), length):
        flags = np.random.default_rng(i).random(length) < 0.2 * i + 0.1
        check("nonzero", flags.astype((*DTYPES, bool)[(length + 2 * i) % 12]), launch=LAUNCHES[i])


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("densities", [(0, 0, 0), (1, 1, 1), (1, 0, 0), (0, 0, 1), (0.01, 1, 0.5)])
def test_a_list_goes_on_from_tile_to_tile_and_from_core_to_core(densities, cores, monkeypatch):
    monkeypatch.setattr(counting, "_FLAGS_A_LANE", 2)  # so that each core has three tiles
    flags = np.random.default_rng(0).random((3, 201 * cores)) < np.reshape(densities, (3, 1))
    check("nonzero", flags, launch=(TARGETS[cores], cores))


def test_nonzero_of_more_than_a_whole_tile():
    check("nonzero", np.random.default_rng(0).random(128 * 1024 + 5) < 0.9)


def test_indices_beyond_float32_are_exact():
    """Only the end of so many flags is searched, to save the simulator's time."""

    @nki.jit
    def search_the_end(flags, listed):
        counting._list_flags(listed, flags, range(2**24, 2**24 + 9))
        return listed

    flags = np.zeros(2**24 + 9, np.uint8)
    flags[2**24 + 1 :: 2] = 1
    assert run(search_the_end, flags, np.zeros(9, np.int32)).tolist() == [2**24 + i for i in (1, 3, 5, 7)] + [-1] * 5


@pytest.mark.parametrize(
    ("keys", "bins", "message"),
    [
        (np.zeros(4, np.float32), 4, "keys must hold one of int32"),
        (np.zeros(4, np.int32), 0, "bins must be from 1 to 16384"),
        (np.zeros(4, np.int32), 16385, "bins must be from 1 to 16384"),
        (np.zeros(4, np.int32), 4.0, "bins must be an integer"),
        (3, 4, "keys must be a tensor"),
    ],
)
def test_misuse(keys, bins, message):
    with pytest.raises(AssertionError, match=f"ops.bincount: {message}"):
        run(ops.bincount, keys, bins)
