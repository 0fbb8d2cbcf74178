"""The library issues only the forms of instruction that docs/verification.md accounts for."""

import re

import pytest

from nkilib_ext import all_reduce, nl, shuffle_xor, where
from nkilib_ext.catalog.entries import ENTRIES, cases_on
from nkilib_ext.catalog.entry import Form
from nkilib_ext.catalog.layers import LAYER_ENTRIES
from nkilib_ext.catalog.pricing import price_case, price_kernel
from tests.running import a_share_of
from tests.standins import ROOT

pytestmark = pytest.mark.embedded
PAGE = (ROOT / "docs/verification.md").read_text()
LISTED = set(re.findall(r"`(\w+)`", PAGE[PAGE.index("## Instruction forms") :]))


def repeats(region):
    return any(stride == 0 and length > 1 for stride, length in zip(region.strides, region.shape, strict=True))


def objections(event):
    tiles = [each for each in event.inputs if each.allocation.on_chip and each.role != "dst"]
    if event.engine != "sync" and event.name not in LISTED:
        yield "is not listed"
    if any(stride < 0 for each in (*event.inputs, *event.outputs) for stride in each.strides):
        yield "walks backwards"
    if event.name in ("nc_stream_shuffle", "tensor_copy_predicated") and any(map(repeats, tiles)):
        yield "repeats an input"
    is_vector_transpose = (event.name, event.engine) == ("nc_transpose", "vector")
    if is_vector_transpose and any(repeats(each) and each.lanes * each.elements < 32 * 32 for each in tiles):
        yield "repeats less than a whole square"
    if event.name == "tensor_tensor_scan" and any(each[1:] == event.outputs[0][1:] for each in tiles):
        yield "works in place"
    by_indices = any(each.starts is not None for each in (*event.inputs, *event.outputs))
    lanes = {each.lanes for each in (*tiles, *event.outputs) if each.allocation.on_chip}
    if event.name == "dma_copy" and by_indices and not lanes <= {1, *range(16, 129, 16)}:
        yield "goes by indices on neither one lane nor a multiple of 16"
    if event.name == "nc_n_gather" and event.primitive != "gather":
        yield "may be read stale"


def assert_accounted_for(instructions):
    assert {f"{each.name} {why}" for each in instructions for why in objections(each)} == set()


@pytest.mark.parametrize("entry", ENTRIES.values(), ids=list(ENTRIES))
def test_the_primitives(entry):
    for tile, target in ((Form((45, 3), "float32"), "trn2"), (Form((100, 40), "int32"), "trn1")):
        for case in cases_on(entry, tile):
            if case.is_taken and tile.dtype in entry.dtypes:
                assert_accounted_for(price_case(case, target).instructions)


@pytest.mark.parametrize("name", LAYER_ENTRIES)
def test_the_layers_above(name):
    entry = LAYER_ENTRIES[name]
    for example in a_share_of(entry.examples):
        assert_accounted_for(price_kernel(*entry.launch(example.drawn()), "trn2").instructions)


def test_an_input_of_stride_0_is_copied_first():
    def kernel():
        dst, repeated = nl.ndarray((128, 40), nl.float32), nl.ones((128, 1), nl.float32).broadcast(1, 40)
        shuffle_xor(dst, repeated, 1)
        all_reduce(dst, repeated, nl.add)
        where(dst, dst, repeated, 0.0)

    assert_accounted_for(price_kernel(kernel, (), "trn2").instructions)
