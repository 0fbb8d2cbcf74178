"""What a second core gains the kernels, as modelled."""

import pytest

from benchmarks.whole_kernels import KERNELS
from nkilib_ext import profile
from tests.running import a_share_of

pytestmark = pytest.mark.embedded


def gain_of_a_second_core(label, shape):
    kernel, arguments, _ = KERNELS[label]
    one, two = (profile(kernel[cores], "trn2")(*arguments(*shape))[1].to_dict()["modelled_ns"] for cores in (1, 2))
    return 1 - two / one


@pytest.mark.parametrize("label", a_share_of(KERNELS, 1))
def test_two_cores_share_the_columns(label):
    usual = KERNELS[label][2]
    assert gain_of_a_second_core(label, usual if usual[0] == 128 else (512, 2048)) > 0.3


@pytest.mark.parametrize("label", a_share_of([label for label, (_, _, shape) in KERNELS.items() if shape[0] > 128], 2))
def test_a_second_core_helps_where_columns_are_few(label):
    assert gain_of_a_second_core(label, (12288, 96)) > 0.1
