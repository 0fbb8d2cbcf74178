"""block.sort and block.topk. They share their routes with the ops, whose tests try each one."""

import math

import numpy as np
import pytest

from nkilib_ext import block, nki, nl, reference
from nkilib_ext.block.ordering.shortlist import DEALT
from nkilib_ext.catalog.device import stored
from nkilib_ext.catalog.examples import KIB, Example
from nkilib_ext.catalog.layers import LAYER_ENTRIES
from nkilib_ext.sim.machine.dtypes import SIZE
from tests import running
from tests.ops.test_sort import NUMBERS, awkward
from tests.running import TARGETS, run

taken = {}


def alloc(shape, dtype, buffer):
    taken[buffer] = taken.get(buffer, 0) + math.prod(shape[1:]) * SIZE[dtype]
    return nl.ndarray(shape, dtype, buffer)


@nki.jit
def first(name, x, shape, allocates=False, dtypes=None):
    dst, dst_index = (nl.ndarray(shape, dtype) for dtype in dtypes or (x.dtype, nl.int32))
    getattr(block, name)(dst, dst_index, nl.load(x), alloc=alloc if allocates else None)
    return stored(dst), stored(dst_index)


def check(name, x, shape, allocates=False, **launch):
    taken.clear()
    wanted = reference.block.sort(x) if name == "sort" else reference.block.topk(x, math.prod(shape))
    for got, each in zip(run(first, name, x, shape, allocates, **launch), wanted, strict=True):
        np.testing.assert_array_equal(got, each.reshape(shape), strict=True)
    bound = LAYER_ENTRIES[f"block.{name}"].scratch_bytes
    assert taken.get(nl.sbuf, 0) <= bound(Example(src=x, k=math.prod(shape)))
    assert taken.get(nl.psum, 0) <= 4 * KIB


SMALL = [("sort", (1, 1), None), ("sort", (65, 3), None), ("topk", (1, 1), (1, 1)), ("topk", (128, 33), (50, 1))]
LARGE = [
    *[("sort", shape, None) for shape in [(128, 16), (128, 24), (1, 2048), (128, 1024), (127, 1025), (128, 2048)]],
    *[("topk", (128, columns), shape) for columns in (16, 100, 1024, 4000) for shape in [(1, 8), (4, 64), (128, 16)]],
    ("topk", (128, 8192), (1, 2048)),
]


@pytest.mark.parametrize("case", range(len(SMALL + LARGE)))
def test_any_shape_within_its_scratch(case):
    if case >= len(SMALL) and not running.thorough:
        pytest.skip("needs --thorough")
    name, shape, results = (SMALL + LARGE)[case]
    check(name, awkward(shape, NUMBERS[case % 4], case), results or shape, True, target=TARGETS[case % 3])


@pytest.mark.parametrize("cores", [1, 2])
def test_all_the_winners_in_one_bucket(cores):
    x = np.zeros((100, 40), np.float32)
    x.ravel()[::DEALT] = np.arange(32)
    check("topk", x, (2, 10), allocates=cores == 1, cores=cores)


@pytest.mark.parametrize(
    ("name", "shape", "results", "dtypes", "message"),
    [
        ("sort", (2, 2049), (2, 2049), None, "src may have at most 2048 columns"),
        ("sort", (2, 3), (3, 2), None, "dst must have src's shape"),
        ("sort", (2, 3), (2, 3), ("bfloat16", "int32"), "dst must hold one of float32, got bfloat16"),
        ("topk", (2, 3), (1, 3), ("float32", "uint32"), "dst_index must hold one of int32"),
        ("topk", (2, 3), (1, 7), None, "k, the number of elements in dst, must be from 1 to 6"),
        ("topk", (128, 30), (1, 2049), None, "k, the number of elements in dst, must be from 1 to 2048"),
    ],
)
def test_misuse(name, shape, results, dtypes, message):
    with pytest.raises(AssertionError, match=f"block.{name}: {message}"):
        run(first, name, np.zeros(shape, np.float32), results, False, dtypes)
